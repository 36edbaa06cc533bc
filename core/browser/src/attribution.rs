//! Tells the run what has caused each write that the proxy would hold.

use std::sync::Arc;
use std::time::Duration;

use hb_control::{Kind, Unattributed};
use tokio::time::{Instant, timeout};

use crate::dom::Dom;
use crate::page::Page;
use crate::state::{ActionRecord, Destination, Manner, Outline, Sent, State, WriteCause};

/// How far the browser's report of a request may lag behind the request.
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);

/// The same while the page handles a click, because it reports nothing until its script has returned.
const BUSY_REPORT_TIMEOUT: Duration = Duration::from_secs(8);

/// For how many seconds a request may still reach the proxy, after its page has gone or has aborted it.
const ORPHAN_TIME: f64 = 5.0;

/// A page that waits for a navigation answers no calls.
const LOCATE_TIMEOUT: Duration = Duration::from_millis(150);

/// The causes of the pages' writes.
pub struct WriteCauses<'a>(pub(crate) &'a Page);

impl WriteCauses<'_> {
    /// Waits briefly for the browser's report of `write`.
    pub async fn of(&self, write: &Unattributed) -> WriteCause {
        let destination = match write.kind {
            Kind::WebSocket => Destination::SOCKET,
            _ => Destination::of(&write.method, &write.url),
        };
        let claim = |state: &mut State| {
            let now = state.causes.now();
            let is_current = |sent: &Sent| {
                now - sent.at < ORPHAN_TIME
                    || sent.request.as_ref().is_none_or(|id| state.network.is_in_flight(id))
            };
            state.causes.sent.claim(&write.id, destination, &write.sha256, is_current)
        };
        let deadline = Instant::now() + BUSY_REPORT_TIMEOUT;
        loop {
            let is_busy = self.0.state.lock().causes.inputs.is_in_progress();
            match timeout(REPORT_TIMEOUT, self.0.state.until(claim)).await {
                Ok(Ok(cause)) => return cause,
                Err(_) if is_busy && Instant::now() < deadline => {}
                _ => return WriteCause::Unknown,
            }
        }
    }

    /// How the write was sent whose cause [`Self::of`] has found to be an action.
    pub fn manner_of(&self, write: &Unattributed) -> Manner {
        let state = self.0.state.lock();
        let claimed =
            state.causes.sent.iter().find(|sent| sent.claimed_by.as_ref() == Some(&write.id));
        claimed
            .filter(|sent| sent.cause.action().is_some())
            .map(|sent| sent.manner)
            .unwrap_or_default()
    }

    /// What agents have typed, latest first.
    pub fn typed(&self) -> Vec<String> {
        self.0.state.lock().causes.typed()
    }

    /// Takes the present values of all fields as their old ones, as is right once they have been saved.
    pub fn forget_changes(&self) {
        self.0.state.lock().frames.forget_changed_fields();
    }

    /// How many writes of this step have no reply yet. WebSocket messages do not count.
    pub fn unanswered_writes(&self, step: u32) -> usize {
        let state = self.0.state.lock();
        let is_counted = |sent: &&Sent| {
            sent.is_write
                && sent.cause.action().is_some_and(|action| action.step == Some(step))
                && sent.request.as_ref().is_some_and(|id| state.network.is_in_flight(id))
        };
        state.causes.sent.iter().filter(is_counted).count()
    }

    /// Waits until the request of this hold is over, and returns whether its page went without the reply.
    pub async fn is_given_up(&self, hold: &str) -> bool {
        let ending = self.0.state.until(|state| {
            let mut sent = state.causes.sent.iter();
            let claimed = sent.find(|sent| sent.claimed_by.as_deref() == Some(hold));
            match claimed.and_then(|sent| sent.request.as_ref()) {
                Some(request) => (!state.network.is_in_flight(request)).then_some(true),
                None => Some(false),
            }
        });
        ending.await.unwrap_or(false)
    }

    /// The action of this step, if it is recent and can cause writes.
    pub fn action_of(&self, step: u32) -> Option<Arc<ActionRecord>> {
        self.0.state.lock().causes.inputs.latest(|action| action.step == Some(step))
    }

    /// Where the target of an action is now. `None` if it is no longer shown.
    pub async fn locate(&self, outline: &Outline) -> Option<[f64; 4]> {
        let Some((frame, node)) = &outline.element else { return Some(outline.area) };
        let asking = async { Dom(self.0).by_id(frame, *node).await?.shown_area().await };
        let Ok(answer) = timeout(LOCATE_TIMEOUT, asking).await else { return Some(outline.area) };
        let area = answer.ok()??;
        let is_in_iframe = self.0.state.lock().frames.get(frame).ok()?.parent.is_some();
        Some(if is_in_iframe { outline.area } else { area })
    }
}
