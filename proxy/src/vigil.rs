//! Watches over a body that streams through, and cuts it when it is idle or no longer allowed.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::{Body as _, SizeHint};
use tokio_util::task::AbortOnDropHandle;

use crate::body::{Body, Cut, Next, next_of};
use crate::lock;
use crate::pulse::Pulse;
use crate::refusal::Refusal;
use crate::standing::Standing;

#[derive(Clone)]
pub(crate) struct Vigil {
    pub(crate) standing: Arc<Standing>,
    /// Whether the body is being sent with no person's yes.
    pub(crate) unasked: bool,
    /// Shared by both directions, so that either keeps the other alive.
    pub(crate) pulse: Arc<Pulse>,
    pub(crate) idle_time: Duration,
    pub(crate) clean_trailers: fn(&mut HeaderMap),
}

struct Watched {
    vigil: Vigil,
    source: Arc<Mutex<Source>>,
    /// A task of its own, since a body whose reader stalls is not polled.
    alarm: Option<AbortOnDropHandle<()>>,
}

struct Source {
    /// Once it is cut, the cause.
    body: Result<Body, String>,
    reader: Option<Waker>,
}

impl Vigil {
    pub(crate) fn over(self, body: Body) -> Body {
        if body.is_end_stream() {
            return body;
        }
        let source = Arc::new(Mutex::new(Source { body: Ok(body), reader: None }));
        Watched { vigil: self, source, alarm: None }.boxed_unsync()
    }

    async fn sound_alarm(self, source: Arc<Mutex<Source>>) {
        let refusal = tokio::select! {
            refusal = self.standing.lost(self.unasked) => Some(refusal),
            () = self.pulse.silent_for(self.idle_time) => None,
        };
        self.cut(&mut lock(&source), refusal);
    }

    /// No reply can say why a stream ends, so a refusal goes to the person and the log.
    fn cut(&self, source: &mut Source, refusal: Option<Refusal>) {
        if source.body.is_err() {
            return;
        }
        let cause = refusal
            .as_ref()
            .map_or("nothing moved for longer than idle_seconds", |refusal| &refusal.cause);
        source.body = Err(cause.into());
        if let Some(refusal) = &refusal {
            self.standing.gateway.refuse(self.standing.record(), refusal);
        }
        source.reader.take().into_iter().for_each(Waker::wake);
    }
}

impl hyper::body::Body for Watched {
    type Data = Bytes;
    type Error = Cut;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Next> {
        let Self { vigil, source: shared, alarm } = self.get_mut();
        let mut source = lock(shared);
        if let Err(refusal) = vigil.standing.confirm(vigil.unasked) {
            vigil.cut(&mut source, Some(refusal));
        }
        let body = source.body.as_mut().map_err(|cause| Cut(cause.clone()))?;
        let polled = next_of(body, cx);
        // Most bodies come in one piece, and need no task.
        if !body.is_end_stream() {
            alarm.get_or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(vigil.clone().sound_alarm(shared.clone())))
            });
        }
        source.reader = polled.is_pending().then(|| cx.waker().clone());
        let mut next = ready!(polled);
        vigil.pulse.beat();
        if let Some(trailers) = next.as_mut().and_then(|frame| frame.as_mut().ok()?.trailers_mut())
        {
            (vigil.clean_trailers)(trailers);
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
