//! The interface between a run and whatever is done in it.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use hb_api::step::AdapterContext;
use hb_api::{Fault, Result};
use hb_store::project::Project;
use hb_store::records::Records;
use hb_store::settings::Settings;

use crate::approvals::PendingHold;
use crate::info::Profile;
use crate::lifecycle::Ending;
use crate::run::Run;
use crate::steps::StepObserver;
use crate::supervisor::{SandboxNeeds, Workload};

/// One kind of run. It owns its own state, and acts only through the [`Run`] that it is given.
pub trait Workflow: Any + Send + Sync {
    /// What kind of run this is. It is called once, before the run exists.
    fn profile(&self, records: &Records) -> Profile;

    /// Which sandbox it needs. It is called once, just before the sandbox starts.
    fn sandbox(&self, _run: &Run) -> Result<SandboxNeeds> {
        Ok(Workload::Browser.into())
    }

    /// Does the work, and returns how the run ends.
    ///
    /// It is called once the user has agreed to the feature's notice. No sandbox starts until it
    /// calls [`Lifecycle::request_sandbox`](crate::Lifecycle::request_sandbox). If the run ends for
    /// another reason, the future is dropped before that end is recorded.
    ///
    /// An error fails the run, except that a refusal stops it.
    fn run(self: Arc<Self>, run: Arc<Run>) -> BoxFuture<'static, Result<Ending>>;

    /// Called once the end is recorded, before anyone who waits for it wakes up. It may block.
    fn ended(&self, _run: &Run, _end: &RunEnd<'_>) {}

    /// A function that is told of each browser step as it is recorded.
    fn step_observer(&self) -> Option<StepObserver> {
        None
    }

    /// The fields that this workflow adds to a hold, wherever it is shown.
    fn hold_context(&self, _run: &Run, _hold: &PendingHold) -> AdapterContext {
        AdapterContext::default()
    }

    /// Reads the policy that the run is to be under, and fails unless it is trusted.
    fn read_project(&self, file: &Path, records: &Records, _: &Settings) -> Result<Project> {
        Project::read_trusted(file, records)
    }

    /// Whether the settings agree to the notice, for a user who has never answered it.
    fn has_consent_in(&self, _settings: &Settings) -> bool {
        false
    }

    /// Fails if nobody could answer the notice, so that the run does not wait in vain.
    fn check_user_can_consent(&self) -> Result<()> {
        Ok(())
    }
}

/// How a run has ended.
pub struct RunEnd<'a> {
    pub ending: &'a Ending,
    /// The summary, as it is recorded.
    pub summary: &'a str,
    /// The error for a command that was still waiting.
    pub fault: &'a Fault,
}
