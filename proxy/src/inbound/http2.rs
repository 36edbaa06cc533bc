//! Serves HTTP/2 on one client connection. Each stream is a task, so a held one stalls no other.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::Request;
use hyper::body::{Body as _, Incoming, SizeHint};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Server;
use super::connection::{ClientConnection, LINGER};
use super::exchange::exchange;
use crate::http::body::{Body, BodyError, Length, NextFrame, incoming, poll_frame, wrap};
use crate::io::Io;

/// What a client may send ahead on a stream. Held bodies are buffered at once, so they use none of it.
pub(super) const STREAM_WINDOW: u32 = 256 << 10;
const CONNECTION_WINDOW: u32 = 64 * STREAM_WINDOW;

/// A reset drops the frames that wait to be written, so it is delayed for this long.
const RESET_DELAY: Duration = Duration::from_millis(50);

/// Runs streams among the proxy's own tasks, so that they end when it does.
#[derive(Clone)]
struct StreamExecutor(Arc<Server>);

/// A request's body. If it is left unread, it is drained for a while instead of reset, since some
/// clients throw a reply away when a reset follows it.
struct Upload {
    body: Body,
    ended: bool,
}

pub(super) async fn serve(client: Arc<ClientConnection>, io: Io) {
    let limits = client.limits;
    let has_had_request = AtomicBool::new(false);
    let flooded = CancellationToken::new();
    let service = service_fn(|request: Request<Incoming>| {
        has_had_request.store(true, Relaxed);
        let sender = client.identify(request.headers());
        let sender = sender.map(|identified| identified.unwrap_or_else(|| client.clone()));
        if sender.as_ref().is_ok_and(|sender| sender.tenant.budget.is_flooded()) {
            flooded.cancel();
        }
        Box::pin(async move {
            let request = request.map(Upload::body);
            let response = match sender {
                Ok(sender) => exchange(&sender, request).await.response,
                Err(refusal) => *refusal,
            };
            Ok::<_, Infallible>(response.map(delay_reset))
        })
    });
    let count = |value: usize| u32::try_from(value).unwrap_or(u32::MAX);
    let connection = Builder::new(StreamExecutor(client.server.clone()))
        .max_concurrent_streams(count(limits.streams))
        // A page that is closed cancels all its requests at once.
        .max_pending_accept_reset_streams(limits.streams)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        // A head up to twice the limit is still read, so that the refusal can say why.
        .max_header_list_size(count(2 * limits.header_bytes))
        .auto_date_header(false)
        .serve_connection(TokioIo::new(io), service);
    let mut connection = pin!(connection);
    let unused = async {
        sleep(limits.header_time).await;
        if has_had_request.load(Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        _ = &mut connection => return,
        () = flooded.cancelled() => return,
        () = client.server.lifecycle.stopping.child_token().cancelled_owned() => {}
        () = client.idle_timer.idle_for(limits.idle_time) => {}
        () = unused => {}
    }
    connection.as_mut().graceful_shutdown();
    client.idle_timer.reset();
    // Open streams may finish, and so may a request that was sent before the GOAWAY arrived.
    let abandoned = async {
        sleep(LINGER).await;
        if has_had_request.load(Relaxed) {
            client.idle_timer.idle_for(limits.idle_time).await;
        }
    };
    tokio::select! {
        _ = connection => {}
        () = abandoned => {}
    }
}

/// A client that gets no status for a write may send it again, so the frames before an error are written first.
fn delay_reset(body: Body) -> Body {
    let mut reset = None;
    wrap(body, Length::Same, move |body, cx| {
        if reset.is_none() {
            match ready!(poll_frame(body, cx)) {
                Some(Err(cause)) => {
                    reset = Some(sleep(RESET_DELAY).map(|()| Some(Err(cause))).boxed())
                }
                next => return Poll::Ready(next),
            }
        }
        reset.as_mut().map_or(Poll::Ready(None), |reset| reset.poll_unpin(cx))
    })
}

impl Upload {
    fn body(body: Incoming) -> Body {
        Self { body: incoming(body), ended: false }.boxed_unsync()
    }
}

impl hyper::body::Body for Upload {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let next = ready!(poll_frame(&mut self.body, cx));
        self.ended = !matches!(next, Some(Ok(_)));
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let mut body = std::mem::take(&mut self.body);
        if !self.ended
            && !body.is_end_stream()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
            runtime.spawn(async { timeout(LINGER, drain).await });
        }
    }
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        self.0.lifecycle.clients.spawn(stream);
    }
}
