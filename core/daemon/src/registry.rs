//! The open runs. Every run starts here, so the limit on runs and a shutdown apply to all of them.

use std::sync::{Arc, Mutex, MutexGuard};

use hb_api::{Code, Fault, Result};
use hb_run::{RunHandle, RunSpec, Services, Workflow};
use hb_store::lock;

/// Runs that are queued or wait for consent count too.
const MAX_OPEN_RUNS: usize = 256;

pub(crate) struct Registry {
    services: Arc<Services>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    runs: Vec<RunHandle>,
    is_closed: bool,
}

impl Registry {
    pub(crate) fn new(services: Arc<Services>) -> Self {
        Self { services, state: Mutex::default() }
    }

    pub(crate) fn services(&self) -> &Arc<Services> {
        &self.services
    }

    /// Oldest first.
    pub(crate) fn open_runs(&self) -> Vec<RunHandle> {
        self.state().runs.clone()
    }

    /// The oldest open run that `matches`.
    pub(crate) fn find(&self, matches: impl Fn(&RunHandle) -> bool) -> Option<RunHandle> {
        self.state().runs.iter().find(|run| matches(run)).cloned()
    }

    pub(crate) fn get(&self, id: &str) -> Option<RunHandle> {
        self.find(|run| run.id() == id)
    }

    pub(crate) fn require(&self, id: &str) -> Result<RunHandle> {
        self.get(id).ok_or_else(|| Fault::new(Code::NoRun, "That run has ended.", "See its card."))
    }

    pub(crate) fn start(
        &self,
        spec: RunSpec<'_>,
        workflow: Arc<dyn Workflow>,
    ) -> Result<RunHandle> {
        self.find_or_start(|_| false, spec, workflow)
    }

    /// Searches and starts under one lock, so that two concurrent commands get the same run.
    pub(crate) fn find_or_start(
        &self,
        matches: impl Fn(&RunHandle) -> bool,
        spec: RunSpec<'_>,
        workflow: Arc<dyn Workflow>,
    ) -> Result<RunHandle> {
        let mut state = self.state();
        if let Some(run) = state.runs.iter().find(|run| matches(run)) {
            return Ok(run.clone());
        }
        if state.is_closed || state.runs.len() >= MAX_OPEN_RUNS {
            let message = "The daemon is stopping, or has too many runs.";
            return Err(Fault::new(Code::NotReady, message, "See `hb op runs`, and try again."));
        }
        let run = RunHandle::start(&self.services, spec, workflow)?;
        state.runs.push(run.clone());
        self.services.changed.send_replace(());
        Ok(run)
    }

    /// Refuses new runs from now on, and returns the open ones.
    pub(crate) fn close(&self) -> Vec<RunHandle> {
        let mut state = self.state();
        state.is_closed = true;
        state.runs.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state.runs.retain(|run| !run.lifecycle.is_over());
        state
    }
}

/// Stops these runs, and waits until their ends are recorded.
pub(crate) async fn stop(runs: &[RunHandle]) {
    hb_run::stop(runs.iter().map(|handle| handle.run.clone()).collect()).await;
}
