//! Where a run is between its start and its end, and why it ends.

mod ending;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use hb_api::{Code, Fault, Result};
use hb_browser::Browser;
use hb_desktop::Desktop;
use tokio::time::{Instant, sleep_until};

pub use self::ending::{Ending, OUTCOME_UNKNOWN};
use crate::changes::{Changes, Observed};

pub struct Lifecycle {
    state: Observed<LifecycleState>,
    changes: Changes,
}

/// The state of a run's sandbox.
#[derive(Clone)]
pub enum Stage {
    /// The workflow has not asked for a sandbox.
    NotRequested,
    /// The run waits for a free slot.
    Queued,
    Starting,
    Browser(Arc<Browser>),
    Desktop(Arc<Desktop>),
    /// The workflow's own command runs there.
    Command,
    /// The end is recorded. The error is for commands that were still waiting.
    Over(Fault),
}

#[derive(Clone)]
struct LifecycleState {
    stage: Stage,
    ending: Option<Ending>,
    /// Whether anyone has stopped the run, even if it was ending already.
    was_stopped: bool,
    /// Whether the run has achieved anything. If not, a close does not count as success.
    has_done_work: bool,
    uses: usize,
    last_used: Instant,
}

/// Keeps a run from ending as idle. The idle time starts again when it is dropped.
pub(crate) struct InUse(Arc<Lifecycle>);

impl Lifecycle {
    pub(crate) fn new(changes: &Changes) -> Arc<Self> {
        let state = LifecycleState {
            stage: Stage::NotRequested,
            ending: None,
            was_stopped: false,
            has_done_work: false,
            uses: 0,
            last_used: Instant::now(),
        };
        Arc::new(Self { state: Observed::new(state, changes), changes: changes.clone() })
    }

    pub(crate) fn stage(&self) -> Stage {
        self.state.get().stage.clone()
    }

    pub(crate) fn set_stage(&self, stage: Stage) {
        self.state.update(|state| state.stage = stage);
    }

    /// Has the sandbox start as soon as a slot is free. Later calls do nothing.
    pub fn request_sandbox(&self) {
        self.state.update(|state| {
            if matches!(state.stage, Stage::NotRequested) {
                state.stage = Stage::Queued;
            }
        });
    }

    /// Whether the run has not got a slot yet.
    pub fn is_queued(&self) -> bool {
        matches!(self.stage(), Stage::NotRequested | Stage::Queued)
    }

    /// Whether the sandbox is up, or the run is over.
    pub fn has_started(&self) -> bool {
        !matches!(self.stage(), Stage::NotRequested | Stage::Queued | Stage::Starting)
    }

    pub fn is_ending(&self) -> bool {
        self.state.get().ending.is_some()
    }

    pub fn is_over(&self) -> bool {
        matches!(self.stage(), Stage::Over(_))
    }

    pub fn current_browser(&self) -> Option<Arc<Browser>> {
        if let Stage::Browser(browser) = self.stage() { Some(browser) } else { None }
    }

    pub fn current_desktop(&self) -> Option<Arc<Desktop>> {
        if let Stage::Desktop(desktop) = self.stage() { Some(desktop) } else { None }
    }

    /// Waits until the browser is up.
    pub async fn browser(&self) -> Result<Arc<Browser>> {
        let find = || match self.stage() {
            Stage::Browser(browser) => Some(Ok(browser)),
            Stage::Over(fault) => Some(Err(fault)),
            Stage::Desktop(_) => Some(Err(wrong_sandbox("That run has a desktop."))),
            Stage::NotRequested | Stage::Queued | Stage::Starting | Stage::Command => None,
        };
        self.changes.until_some(find).await
    }

    /// Waits until the desktop is up.
    pub async fn desktop(&self) -> Result<Arc<Desktop>> {
        let find = || match self.stage() {
            Stage::Desktop(desktop) => Some(Ok(desktop)),
            Stage::Over(fault) => Some(Err(fault)),
            Stage::Browser(_) | Stage::Command => {
                Some(Err(wrong_sandbox("That run has no desktop.")))
            }
            Stage::NotRequested | Stage::Queued | Stage::Starting => None,
        };
        self.changes.until_some(find).await
    }

    /// Waits until the end is recorded, and returns the error for commands that still wait.
    pub async fn over(&self) -> Fault {
        let find = || if let Stage::Over(fault) = self.stage() { Some(fault) } else { None };
        self.changes.until_some(find).await
    }

    /// Ends the run, and waits until that is recorded.
    pub async fn end(&self, ending: Ending) {
        self.begin_ending(ending);
        self.over().await;
    }

    /// Starts to end the run. The first ending counts, except that a stop cuts a close short.
    pub(crate) fn begin_ending(&self, ending: Ending) {
        self.state.update(|state| {
            state.was_stopped |= ending == Ending::Stopped;
            if let (None, _) | (Some(Ending::Closed | Ending::Idle), Ending::Stopped) =
                (&state.ending, &ending)
            {
                state.ending = Some(ending);
            }
        });
    }

    /// Starts to end the run for a reason of its own, unless it is ending already.
    ///
    /// [`Ending::Stopped`] here does not cut anything short: a task that stops at its limit still
    /// saves its desktop's files.
    pub(crate) fn conclude(&self, ending: Ending) {
        self.state.update(|state| _ = state.ending.get_or_insert(ending));
    }

    /// Takes in a stop that a client made while the daemon did not answer.
    ///
    /// That client has killed the sandbox, so an earlier failure may be only the stop's effect.
    pub fn note_external_stop(&self) {
        self.state.update(|state| {
            state.was_stopped = true;
            let doubt = state.ending.take().filter(Ending::has_write_in_doubt);
            state.ending = doubt.or(Some(Ending::Stopped));
        });
    }

    pub(crate) fn note_work_done(&self) {
        self.state.update(|state| state.has_done_work = true);
    }

    /// Why the run is ending. A stop can change that until the end is recorded.
    pub(crate) fn current_ending(&self) -> Option<Ending> {
        let state = self.state.get();
        match state.ending.clone()? {
            Ending::Closed if !state.has_done_work => Some(Ending::Unused),
            ending => Some(ending),
        }
    }

    /// Waits until the run starts to end.
    pub(crate) async fn ending(&self) -> Ending {
        self.changes.until_some(|| self.current_ending()).await
    }

    /// Runs `work`, unless someone has stopped the run or does so meanwhile.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.changes.until(|| self.state.get().was_stopped) => None,
            value = work => Some(value),
        }
    }

    pub(crate) fn in_use(self: &Arc<Self>) -> InUse {
        self.state.update(|state| state.uses += 1);
        InUse(self.clone())
    }

    /// Waits until the run has not been in use for `limit`.
    pub(crate) async fn idle_for(&self, limit: Duration) {
        loop {
            let idle_since = || {
                let state = self.state.get();
                (state.uses == 0).then_some(state.last_used)
            };
            let deadline = self.changes.until_some(idle_since).await + limit;
            if deadline <= Instant::now() {
                return;
            }
            sleep_until(deadline).await;
        }
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.state.update(|state| {
            state.uses -= 1;
            state.last_used = Instant::now();
        });
    }
}

fn wrong_sandbox(message: &str) -> Fault {
    Fault::new(Code::Usage, message, "Reload the page.")
}
