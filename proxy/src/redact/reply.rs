//! Takes a secret out of the reply to a request that carried it.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Poll, ready};
use std::time::Duration;

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use async_compression::zstd::DParameter;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryFutureExt, stream};
use hyper::Response;
use hyper::body::{Body as _, Frame};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, BufReader};
use tokio::time::sleep;
use tokio_util::io::{ReaderStream, StreamReader};

use super::messages::Messages;
use super::{Next, Redactor};
use crate::body::{Body, Cut, Length, empty, guarded, next_of, wrap};
use crate::budget::Budget;
use crate::lock;
use crate::preview::{MAX_WINDOW_BITS, coding, is_zlib};

/// After the origin has been silent for this long, all that is surely no secret goes on.
const PAUSE: Duration = Duration::from_millis(10);

const MAX_CODINGS: usize = 3;

type Reader = Pin<Box<dyn AsyncBufRead + Send>>;

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

/// Keeps a client from having a secret cut into ranges, or compressed beside its own guesses.
pub(crate) fn ask_for_plain_reply(headers: &mut HeaderMap) {
    for name in
        ["range", "if-range", "request-range", "grpc-accept-encoding", "connect-accept-encoding"]
    {
        headers.remove(name);
    }
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
}

/// The reply without the secret. The error says why hb cannot look inside it.
pub(crate) fn redact_reply(
    redactor: &Arc<Redactor>,
    response: Response<Body>,
    budget: &Arc<Budget>,
) -> Result<Response<Body>, String> {
    let (mut head, mut body) = response.into_parts();
    redact_fields(redactor, &mut head.headers);
    head.headers.remove(header::ACCEPT_RANGES);
    let phrase = head.extensions.remove::<ReasonPhrase>();
    if let Some(Ok(phrase)) =
        phrase.map(|phrase| ReasonPhrase::try_from(redactor.bytes(phrase.as_bytes())))
    {
        head.extensions.insert(phrase);
    }
    if body.is_end_stream() {
        return Ok(Response::from_parts(head, body));
    }
    let stated = coding(&head.headers);
    if !stated.is_empty() {
        let codings: Option<Vec<_>> = stated.rsplit(',').map(Coding::parse).collect();
        let codings = codings.filter(|all| all.len() <= MAX_CODINGS);
        let codings = codings
            .ok_or_else(|| format!("is compressed with {stated:.40}, which hb cannot undo"))?;
        let reserved = budget.reserve(codings.iter().map(Coding::window_bytes).sum());
        reserved.check().map_err(|_| "is compressed, and too many such replies are being read")?;
        body = guarded(decompressed(body, codings), reserved);
        for name in [
            "content-encoding",
            "content-length",
            "content-digest",
            "content-md5",
            "digest",
            "repr-digest",
        ] {
            head.headers.remove(name);
        }
    }
    let messages = Messages::of(&head.headers);
    Ok(Response::from_parts(head, redacted(redactor.clone(), body, messages)))
}

fn redact_fields(redactor: &Arc<Redactor>, fields: &mut HeaderMap) {
    let named: Vec<_> =
        fields.keys().filter(|name| redactor.is_in_name(name.as_str())).cloned().collect();
    for name in named {
        fields.remove(name);
    }
    for value in fields.values_mut() {
        let redacted = HeaderValue::from_bytes(&redactor.bytes(value.as_bytes()));
        *value = redacted.unwrap_or(HeaderValue::from_static(""));
    }
}

fn redacted(redactor: Arc<Redactor>, body: Body, mut messages: Option<Messages>) -> Body {
    let length = body.size_hint().exact().map_or(Length::Unknown, Length::Exactly);
    let mut redaction = redactor.start();
    let (mut pause, mut last) = (None, None);
    wrap(body, length, move |body, cx| {
        loop {
            if let Some(last) = &mut last {
                return Poll::Ready(Option::take(last));
            }
            let passed = match next_of(body, cx) {
                Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                    Ok(data) => {
                        pause = Some(sleep(PAUSE).boxed());
                        match &mut messages {
                            Some(messages) => messages.pass(&mut redaction, &data)?,
                            None => redaction.pass(&data, Next::Soon),
                        }
                    }
                    Err(mut frame) => {
                        frame
                            .trailers_mut()
                            .into_iter()
                            .for_each(|fields| redact_fields(&redactor, fields));
                        last = Some(Some(Ok(frame)));
                        redaction.pass(&[], Next::Never)
                    }
                },
                Poll::Ready(Some(Err(cut))) => {
                    last = Some(Some(Err(cut)));
                    redaction.pass(&[], Next::Later)
                }
                Poll::Ready(None) => {
                    last = Some(None);
                    redaction.pass(&[], Next::Never)
                }
                Poll::Pending => {
                    ready!(pause.as_mut().map_or(Poll::Pending, |pause| pause.poll_unpin(cx)));
                    pause = None;
                    redaction.pass(&[], Next::Later)
                }
            };
            if !passed.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(passed.into()))));
            }
        }
    })
}

/// `body` with `codings` undone in order. Its trailers follow.
fn decompressed(body: Body, codings: Vec<Coding>) -> Body {
    let source = Arc::new(Mutex::new((body, None)));
    let shared = source.clone();
    let compressed = stream::poll_fn(move |cx| {
        let (body, trailers) = &mut *lock(&shared);
        Poll::Ready(match ready!(next_of(body, cx)).map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => Some(Ok::<Bytes, _>(data)),
            Some(Err(cut)) => Some(Err(io::Error::other(cut))),
            ended => {
                (*body, *trailers) = (empty(), ended.and_then(|frame| frame.ok()?.err()));
                None
            }
        })
    });
    let opening = async move {
        let mut reader: Reader = Box::pin(StreamReader::new(compressed.fuse()));
        for coding in codings {
            reader = coding.undo(reader).await?;
        }
        Ok(ReaderStream::with_capacity(reader, 16 << 10))
    };
    let mut content = opening.try_flatten_stream().fuse().boxed();
    wrap(empty(), Length::Unknown, move |_, cx| {
        if let Some(piece) = ready!(content.poll_next_unpin(cx)) {
            return Poll::Ready(Some(
                piece.map(Frame::data).map_err(|error| Cut(error.to_string())),
            ));
        }
        let (body, trailers) = &mut *lock(&source);
        loop {
            match ready!(next_of(body, cx)) {
                // What follows the compressed content is no part of it.
                Some(Ok(frame)) if frame.is_data() => {}
                next => return Poll::Ready(next.or_else(|| trailers.take().map(Ok))),
            }
        }
    })
}

impl Coding {
    fn parse(name: &str) -> Option<Self> {
        match name.trim() {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" => Some(Self::Deflate),
            "br" => Some(Self::Brotli),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// How much of its output a decoder keeps.
    fn window_bytes(&self) -> usize {
        match self {
            Self::Gzip | Self::Deflate => 32 << 10,
            Self::Brotli | Self::Zstd => 1 << MAX_WINDOW_BITS,
        }
    }

    async fn undo(self, mut reader: Reader) -> io::Result<Reader> {
        let start = reader.fill_buf().await?;
        Ok(match self {
            _ if start.is_empty() => reader,
            Self::Gzip => {
                let mut gzip = GzipDecoder::new(reader);
                gzip.multiple_members(true);
                Box::pin(BufReader::new(gzip))
            }
            Self::Deflate if is_zlib(start) => Box::pin(BufReader::new(ZlibDecoder::new(reader))),
            Self::Deflate => Box::pin(BufReader::new(DeflateDecoder::new(reader))),
            // An extension that HTTP does not have, with a window of up to 1 GiB.
            Self::Brotli if start.starts_with(&[0x11]) => {
                return Err(io::ErrorKind::InvalidData.into());
            }
            Self::Brotli => Box::pin(BufReader::new(BrotliDecoder::new(reader))),
            Self::Zstd => {
                let mut zstd = ZstdDecoder::with_params(
                    reader,
                    &[DParameter::window_log_max(MAX_WINDOW_BITS)],
                );
                zstd.multiple_members(true);
                Box::pin(BufReader::new(zstd))
            }
        })
    }
}
