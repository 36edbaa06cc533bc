//! How the scheduler starts runs. It is a trait so that the scheduler's tests need no sandbox.

use std::sync::Arc;

use hb_api::Result;
use hb_run::{RunHandle, RunSpec};
use hb_store::{project, schedule};
use hb_workflows::routine::Replay;

use super::approval::CheckedTerms;
use super::occurrence::RoutineState;
use crate::registry::Registry;

pub(crate) trait RoutineRunner: Send + Sync {
    fn state_of(&self, routine: &str) -> RoutineState;

    /// Starts an unattended run, and returns its id.
    fn start_routine(&self, checked: CheckedTerms) -> Result<String>;

    /// Tells a run to stop, and does not wait for its end.
    fn cancel(&self, run: &str);
}

impl RoutineRunner for Registry {
    fn state_of(&self, routine: &str) -> RoutineState {
        let is_of_routine = |run: &RunHandle| run.info.profile.routine.as_deref() == Some(routine);
        match self.find(is_of_routine) {
            Some(_) => RoutineState::Running,
            None => RoutineState::NotRunning,
        }
    }

    fn start_routine(&self, CheckedTerms { terms, saved, policy }: CheckedTerms) -> Result<String> {
        let narrowing = schedule::narrowing(&saved.routine, &policy);
        let folder = terms.project.unwrap_or("/".into());
        let policy = project::governing(&folder, &self.services().records)?;
        let spec = RunSpec {
            name: &terms.routine,
            through: "its schedule",
            env: self.services().card_page.env(),
            policy: policy.as_deref(),
            parent: None,
        };
        let replay = Replay::scheduled(saved, terms.inputs, folder, narrowing);
        Ok(self.start(spec, Arc::new(replay))?.id().into())
    }

    fn cancel(&self, run: &str) {
        if let Some(run) = self.get(run) {
            run.lifecycle.note_external_stop();
        }
    }
}
