//! How far an adapter's run has got. Its execution writes this, and the clients that wait for it read it.

use std::sync::Mutex;
use std::time::Duration;

use hb_run::approvals::PendingHold;
use hb_run::{Run, timeout_unless_paused};
use hb_store::lock;

#[derive(Default)]
pub(super) struct AdapterProgress {
    /// How many holds the run had had when the adapter's function was called.
    holds_before_call: Mutex<Option<u64>>,
    /// The number of the proxy's hold that the adapter waits for.
    blocked_on: Mutex<Option<u64>>,
}

impl AdapterProgress {
    pub(super) fn note_call(&self, run: &Run) {
        *lock(&self.holds_before_call) = Some(run.approvals.state().count());
    }

    /// `None` until the adapter's function has been called.
    pub(super) fn holds_before_call(&self) -> Option<u64> {
        *lock(&self.holds_before_call)
    }

    pub(super) fn blocked_on(&self) -> Option<u64> {
        *lock(&self.blocked_on)
    }

    pub(super) fn set_blocked_on(&self, run: &Run, hold: Option<u64>) {
        if hold == self.blocked_on() {
            return;
        }
        // The status comes first, so that a client which is told `held` finds the hold listed.
        match hold {
            Some(_) => run.status.start_waiting(),
            None => run.status.stop_waiting(),
        }
        *lock(&self.blocked_on) = hold;
        run.info.changes.notify();
    }

    /// The question or the request that the adapter waits for.
    pub(super) fn blocking_hold(&self, run: &Run) -> Option<PendingHold> {
        let blocked_on = self.blocked_on();
        let blocks = |hold: &&PendingHold| !hold.is_from_proxy() || Some(hold.number) == blocked_on;
        run.approvals.state().pending().iter().find(blocks).cloned()
    }

    /// `None` if `work` takes longer than `limit`. Time spent waiting for the user does not count.
    pub(super) async fn timeout<T>(
        &self,
        run: &Run,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let is_blocked = || self.blocked_on().is_some() || run.approvals.state().has_question();
        timeout_unless_paused(limit, &run.info.changes, is_blocked, work).await
    }
}
