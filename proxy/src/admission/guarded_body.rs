//! Cuts a streaming body when it stalls, or when the policy no longer allows it.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, SizeHint};
use hyper::header::HeaderName;
use tokio_util::task::AbortOnDropHandle;

use super::policy_watch::{Permission, PolicyWatch};
use crate::http::body::{Body, BodyError, NextFrame, poll_frame};
use crate::http::remove_headers;
use crate::io::IdleTimer;
use crate::lock;
use crate::refusal::Refusal;

#[derive(Clone)]
pub(super) struct BodyGuard {
    pub(super) watch: Arc<PolicyWatch>,
    pub(super) permission: Permission,
    pub(super) idle_timer: Arc<IdleTimer>,
    pub(super) idle_time: Duration,
    pub(super) is_forbidden_trailer: fn(&HeaderName) -> bool,
}

struct GuardedBody {
    guard: BodyGuard,
    source: Arc<Mutex<Source>>,
    /// A separate task, because a body is not polled while its reader stalls.
    watchdog: Option<AbortOnDropHandle<()>>,
}

struct Source {
    /// The cause, once the body is cut.
    body: Result<Body, String>,
    reader: Option<Waker>,
}

impl BodyGuard {
    /// An empty body needs no guard, and then `guard` is not called.
    pub(super) fn wrap(body: Body, guard: impl FnOnce() -> Self) -> Body {
        if body.is_end_stream() {
            return body;
        }
        let source = Arc::new(Mutex::new(Source { body: Ok(body), reader: None }));
        GuardedBody { guard: guard(), source, watchdog: None }.boxed_unsync()
    }

    async fn run_watchdog(self, source: Arc<Mutex<Source>>) {
        let refusal = tokio::select! {
            refusal = self.watch.until_lost(self.permission) => Some(refusal),
            () = self.idle_timer.idle_for(self.idle_time) => None,
        };
        self.cut(&mut lock(&source), refusal);
    }

    fn cut(&self, source: &mut Source, refusal: Option<Refusal>) {
        if source.body.is_err() {
            return;
        }
        source.body = Err(match refusal {
            Some(refusal) => self.watch.refuse(refusal).cause,
            None => "no data arrived for longer than idle_seconds".into(),
        });
        source.reader.take().into_iter().for_each(Waker::wake);
    }
}

impl hyper::body::Body for GuardedBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let Self { guard, source: shared, watchdog } = self.get_mut();
        let mut source = lock(shared);
        if let Err(refusal) = guard.watch.confirm(guard.permission) {
            guard.cut(&mut source, Some(refusal));
        }
        let body = source.body.as_mut().map_err(|cause| BodyError(cause.clone()))?;
        let polled = poll_frame(body, cx);
        // Most bodies arrive in one frame, and need no task.
        if !body.is_end_stream() {
            watchdog.get_or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(guard.clone().run_watchdog(shared.clone())))
            });
        }
        source.reader = polled.is_pending().then(|| cx.waker().clone());
        let mut next = ready!(polled);
        guard.idle_timer.reset();
        if let Some(trailers) = next.as_mut().and_then(|frame| frame.as_mut().ok()?.trailers_mut())
        {
            remove_headers(trailers, guard.is_forbidden_trailer);
        }
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        lock(&self.source).body.as_ref().is_ok_and(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        lock(&self.source).body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}
