//! Removes a secret from the reply to a request that carried it.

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

use super::messages::GrpcMessages;
use super::{MoreInput, Redactor};
use crate::budget::Budget;
use crate::http::body::{Body, BodyError, Length, poll_frame, with_guard, wrap};
use crate::http::compressed::{MAX_WINDOW_BITS, coding, is_zlib};
use crate::http::remove_headers;
use crate::lock;

/// After the origin has been silent for this long, everything that cannot be the start of a secret is forwarded.
const FLUSH_DELAY: Duration = Duration::from_millis(10);

const MAX_CODINGS: usize = 3;

type BoxedReader = Pin<Box<dyn AsyncBufRead + Send>>;

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

/// Stops a client from getting a secret split across ranges, or compressed together with its own guesses.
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
    budget: &Budget,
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
        body = with_guard(decompressed(body, codings), reserved);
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
    let messages = GrpcMessages::of(&head.headers);
    Ok(Response::from_parts(head, redacted(redactor.clone(), body, messages)))
}

fn redact_fields(redactor: &Arc<Redactor>, fields: &mut HeaderMap) {
    remove_headers(fields, |name| redactor.is_in_name(name.as_str()));
    for value in fields.values_mut() {
        let redacted = HeaderValue::from_bytes(&redactor.bytes(value.as_bytes()));
        *value = redacted.unwrap_or(HeaderValue::from_static(""));
    }
}

fn redacted(redactor: Arc<Redactor>, body: Body, mut messages: Option<GrpcMessages>) -> Body {
    let length = body.size_hint().exact().map_or(Length::Unknown, Length::Exactly);
    let mut redaction = redactor.start();
    let mut pause = None;
    let mut last = None;
    wrap(body, length, move |body, cx| {
        loop {
            if let Some(last) = &mut last {
                return Poll::Ready(Option::take(last));
            }
            let passed = match poll_frame(body, cx) {
                Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                    Ok(data) => {
                        pause = Some(sleep(FLUSH_DELAY).boxed());
                        match &mut messages {
                            Some(messages) => messages.feed(&mut redaction, &data)?,
                            None => redaction.feed(&data, MoreInput::Soon),
                        }
                    }
                    Err(mut frame) => {
                        frame
                            .trailers_mut()
                            .into_iter()
                            .for_each(|fields| redact_fields(&redactor, fields));
                        last = Some(Some(Ok(frame)));
                        redaction.feed(&[], MoreInput::Never)
                    }
                },
                Poll::Ready(Some(Err(error))) => {
                    last = Some(Some(Err(error)));
                    redaction.feed(&[], MoreInput::Later)
                }
                Poll::Ready(None) => {
                    last = Some(None);
                    redaction.feed(&[], MoreInput::Never)
                }
                Poll::Pending => {
                    ready!(pause.as_mut().map_or(Poll::Pending, |pause| pause.poll_unpin(cx)));
                    pause = None;
                    redaction.feed(&[], MoreInput::Later)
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
        Poll::Ready(match ready!(poll_frame(body, cx)).map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => Some(Ok::<Bytes, _>(data)),
            Some(Err(error)) => Some(Err(io::Error::other(error))),
            ended => {
                (*body, *trailers) = (Body::default(), ended.and_then(|frame| frame.ok()?.err()));
                None
            }
        })
    });
    let opening = async move {
        let mut reader: BoxedReader = Box::pin(StreamReader::new(compressed.fuse()));
        for coding in codings {
            reader = coding.undo(reader).await?;
        }
        Ok(ReaderStream::with_capacity(reader, 16 << 10))
    };
    let mut content = opening.try_flatten_stream().fuse().boxed();
    wrap(Body::default(), Length::Unknown, move |_, cx| {
        if let Some(chunk) = ready!(content.poll_next_unpin(cx)) {
            return Poll::Ready(Some(
                chunk.map(Frame::data).map_err(|error| BodyError(error.to_string())),
            ));
        }
        let (body, trailers) = &mut *lock(&source);
        loop {
            match ready!(poll_frame(body, cx)) {
                // What follows the compressed content is discarded.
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
    fn window_bytes(&self) -> u64 {
        match self {
            Self::Gzip | Self::Deflate => 32 << 10,
            Self::Brotli | Self::Zstd => 1 << MAX_WINDOW_BITS,
        }
    }

    async fn undo(self, mut reader: BoxedReader) -> io::Result<BoxedReader> {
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
