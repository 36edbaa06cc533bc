//! The bodies of requests and replies.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming, SizeHint};

pub(crate) type Body = UnsyncBoxBody<Bytes, Cut>;

/// Why a body ended early.
///
/// It has no source on purpose. hyper would pass an HTTP/2 code from there on to the other side,
/// where some codes mean that all is well, or that the request may be sent again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Cut(pub(crate) String);

pub(crate) type Next = Option<Result<Frame<Bytes>, Cut>>;

/// A body whose frames come from `poll`. `poll`, and all that it owns, is dropped with the body.
struct Wrapped<F> {
    inner: Body,
    length: Length,
    poll: F,
}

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

pub(crate) fn empty() -> Body {
    Body::default()
}

pub(crate) fn incoming(body: Incoming) -> Body {
    body.map_err(|error| Cut(error.to_string())).boxed_unsync()
}

pub(crate) fn of_length(
    length: u64,
    pieces: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Body {
    let frames = pieces.map_ok(Frame::data).map_err(|error| Cut(error.to_string()));
    wrap(StreamBody::new(frames).boxed_unsync(), Length::Exactly(length), next_of)
}

pub(crate) fn wrap(
    inner: Body,
    length: Length,
    poll: impl FnMut(&mut Body, &mut Context<'_>) -> Poll<Next> + Send + Unpin + 'static,
) -> Body {
    Wrapped { inner, length, poll }.boxed_unsync()
}

pub(crate) fn next_of(body: &mut Body, cx: &mut Context<'_>) -> Poll<Next> {
    hyper::body::Body::poll_frame(Pin::new(body), cx)
}

/// `body`, with a guard that is dropped when hyper is done with it.
pub(crate) fn guarded(body: Body, guard: impl Send + Unpin + 'static) -> Body {
    wrap(body, Length::Same, move |body, cx| {
        let _ = &guard;
        next_of(body, cx)
    })
}

/// Takes in all of a small body, and gives two like it.
pub(crate) async fn twice(body: Body) -> Result<(Body, Body), Cut> {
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

/// Waits for the first data, and gives an empty body if there is none.
pub(crate) async fn unless_empty(mut body: Body) -> Result<Body, Cut> {
    while let Some(frame) = body.frame().await.transpose()? {
        if frame.data_ref().is_some_and(|data| !data.is_empty()) {
            let mut first = Some(Ok(frame));
            return Ok(wrap(body, Length::Unknown, move |body, cx| match first.take() {
                None => next_of(body, cx),
                first => Poll::Ready(first),
            }));
        }
    }
    Ok(empty())
}

impl<F: FnMut(&mut Body, &mut Context<'_>) -> Poll<Next> + Unpin> hyper::body::Body for Wrapped<F> {
    type Data = Bytes;
    type Error = Cut;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Next> {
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
