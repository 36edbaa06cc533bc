//! The bodies of requests and replies.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming, SizeHint};

use crate::lock;

pub(crate) type Body = UnsyncBoxBody<Bytes, BodyError>;

/// Why a body ended early.
///
/// It has no `source` on purpose. hyper would forward an HTTP/2 error code that it finds there, and some codes tell
/// the peer that all is well, or that the request may be sent again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BodyError(pub(crate) String);

pub(crate) type NextFrame = Option<Result<Frame<Bytes>, BodyError>>;

/// A body whose frames come from `poll`. `poll`, and all that it owns, is dropped with the body.
struct Wrapped<F> {
    inner: Body,
    length: Length,
    poll: F,
}

/// A body that goes back to its [`Loan`] if it is dropped unread.
struct Lent {
    body: Body,
    loan: Option<Loan>,
}

#[derive(Clone, Default)]
pub(crate) struct Loan(Arc<Mutex<Option<Body>>>);

/// What a wrapped body says about its length.
#[derive(Clone, Copy)]
pub(crate) enum Length {
    Same,
    Unknown,
    Exactly(u64),
}

pub(crate) fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

pub(crate) fn incoming(body: Incoming) -> Body {
    body.map_err(|error| BodyError(error.to_string())).boxed_unsync()
}

/// The same, but it is no error if TLS ends without its closing alert.
pub(crate) fn incoming_until_closed(body: Incoming) -> Body {
    let is_closed = |error: &hyper::Error| {
        let cause =
            std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
        cause.is_some_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
    };
    let frames =
        futures_util::StreamExt::take_while(http_body_util::BodyStream::new(body), move |frame| {
            std::future::ready(!frame.as_ref().is_err_and(is_closed))
        });
    StreamBody::new(frames.map_err(|error| BodyError(error.to_string()))).boxed_unsync()
}

pub(crate) fn of_length(
    length: u64,
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Body {
    let frames = chunks.map_ok(Frame::data).map_err(|error| BodyError(error.to_string()));
    wrap(StreamBody::new(frames).boxed_unsync(), Length::Exactly(length), poll_frame)
}

pub(crate) fn wrap(
    inner: Body,
    length: Length,
    poll: impl FnMut(&mut Body, &mut Context<'_>) -> Poll<NextFrame> + Send + Unpin + 'static,
) -> Body {
    Wrapped { inner, length, poll }.boxed_unsync()
}

pub(crate) fn poll_frame(body: &mut Body, cx: &mut Context<'_>) -> Poll<NextFrame> {
    hyper::body::Body::poll_frame(Pin::new(body), cx)
}

/// Attaches `guard` to `body`, so that it is dropped when hyper is done with the body.
pub(crate) fn with_guard(body: Body, guard: impl Send + Unpin + 'static) -> Body {
    wrap(body, Length::Same, move |body, cx| {
        let _ = &guard;
        poll_frame(body, cx)
    })
}

/// Lets `body` be tried on a connection that may turn out to be closed.
pub(crate) fn lend(body: Body) -> (Body, Loan) {
    let loan = Loan::default();
    (Lent { body, loan: Some(loan.clone()) }.boxed_unsync(), loan)
}

/// Reads all of a small body, and returns two copies of it.
pub(crate) async fn duplicate(body: Body) -> Result<(Body, Body), BodyError> {
    let collected = body.collect().await?;
    let trailers = collected.trailers().cloned();
    let bytes = collected.to_bytes();
    let copy = || match trailers.clone() {
        None => whole(bytes.clone()),
        Some(trailers) => {
            let frames = [Frame::data(bytes.clone()), Frame::trailers(trailers)].map(Ok);
            StreamBody::new(futures_util::stream::iter(frames)).boxed_unsync()
        }
    };
    Ok((copy(), copy()))
}

/// Waits for the first data, and returns an empty body if there is none.
pub(crate) async fn unless_empty(mut body: Body) -> Result<Body, BodyError> {
    while let Some(frame) = body.frame().await.transpose()? {
        if frame.data_ref().is_some_and(|data| !data.is_empty()) {
            let mut first = Some(Ok(frame));
            return Ok(wrap(body, Length::Unknown, move |body, cx| match first.take() {
                None => poll_frame(body, cx),
                first => Poll::Ready(first),
            }));
        }
    }
    Ok(Body::default())
}

impl<F: FnMut(&mut Body, &mut Context<'_>) -> Poll<NextFrame> + Unpin> hyper::body::Body
    for Wrapped<F>
{
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let Self { inner, poll, .. } = self.get_mut();
        poll(inner, cx)
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.length, Length::Same) && self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        match self.length {
            Length::Same => self.inner.size_hint(),
            Length::Unknown => SizeHint::new(),
            Length::Exactly(length) => SizeHint::with_exact(length),
        }
    }
}

impl Loan {
    /// The body, if it was dropped before anything had read from it.
    pub(crate) fn take_back(self) -> Option<Body> {
        lock(&self.0).take()
    }
}

impl hyper::body::Body for Lent {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        self.loan = None;
        poll_frame(&mut self.body, cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(Loan(place)) = &self.loan {
            *lock(place) = Some(std::mem::take(&mut self.body));
        }
    }
}

#[cfg(test)]
mod tests {
    use hyper::Request;
    use hyper::client::conn::http1::handshake;
    use hyper_util::rt::TokioIo;
    use tokio::io::{AsyncReadExt, duplex};

    use super::*;

    /// Offers a body to an origin that closes its connection after `reads` reads, and takes it back.
    async fn left_after(reads: usize) -> Option<Body> {
        let (io, mut origin) = duplex(4096);
        let (mut sender, driver) = handshake(TokioIo::new(io)).await.unwrap();
        let (lent, loan) = lend(whole("item=42".into()));
        let sending = sender.try_send_request(Request::post("/").body(lent).unwrap());
        let closing = async move {
            for _ in 0..reads {
                origin.read_u8().await.unwrap();
            }
        };
        let (_, _, sent) = tokio::join!(biased; closing, driver, sending);
        drop(sent.unwrap_err());
        loan.take_back()
    }

    #[tokio::test]
    async fn lent_body_comes_back_whole_only_if_none_of_it_has_left() {
        let unsent = left_after(0).await.unwrap();
        assert_eq!(unsent.collect().await.unwrap().to_bytes(), "item=42");
        assert!(left_after(1).await.is_none());
    }
}
