//! The workflow that replays a routine.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use hb_api::record::{RunKind, Versions};
use hb_api::{Code, Fault, Feature, Language, Result, clip};
use hb_audit::Requests;
use hb_browser::Browser;
use hb_policy::PolicyBuilder;
use hb_routine::{Inputs, RoutineStep, StepAction, describe_step};
use hb_run::{
    Ending, LastPage, Preapproval, Profile, Run, RunEnd, SandboxNeeds, StepObserver, Workflow,
    Workload, log,
};
use hb_store::records::Records;
use hb_store::routines::SavedRoutine;

use super::broken_step::BrokenStep;
use super::failure::{BROKEN, pauses_schedule};
use super::player::Player;
use crate::caller::Caller;
use crate::conclusion::conclude;
use crate::driver::StepDriver;
use crate::recording::{masked_inputs, note_step};

pub struct Replay {
    saved: SavedRoutine,
    inputs: Inputs,
    /// Paths of uploads are relative to this folder.
    folder: PathBuf,
    /// For a scheduled run, the policy that keeps it to what the user has approved.
    narrowing: Option<PolicyBuilder>,
}

impl Replay {
    pub fn new(saved: SavedRoutine, inputs: Inputs, caller: Caller) -> Self {
        Self { saved, inputs, folder: caller.folder, narrowing: None }
    }

    pub fn scheduled(
        saved: SavedRoutine,
        inputs: Inputs,
        folder: PathBuf,
        narrowing: PolicyBuilder,
    ) -> Self {
        Self { saved, inputs, folder, narrowing: Some(narrowing) }
    }

    pub fn saved(&self) -> &SavedRoutine {
        &self.saved
    }

    pub fn is_scheduled(&self) -> bool {
        self.narrowing.is_some()
    }

    async fn replay(&self, run: &Run) -> Result<String> {
        let SavedRoutine { name, version, routine, .. } = &self.saved;
        let driver = StepDriver::new(run, &self.folder);
        let browser = driver.browser().await?;
        let mut player = Player::new(&driver, &browser, routine, &self.inputs);
        for (index, step) in routine.steps.iter().enumerate() {
            let description = describe_step(step, Language::En, &masked_inputs(&self.inputs));
            if let Err(fault) = player.play(step, &description).await {
                let message = format!(
                    "The routine {name} stopped at step {}: {description} What it found: {}",
                    index + 1,
                    fault.message
                );
                return Err(Fault { message, ..self.explain(run, &browser, (index, step), fault) });
            }
        }
        if !player.reaches_last_page().await {
            let expected = clip(&routine.ending.join(" "), 600);
            let message = format!(
                "The routine {name} did its steps, but its last page has none of what it once showed: {expected}."
            );
            let next = "See what the site has done, and whether it wants a login. If all is well, save the routine again.";
            return Err(Fault { code: Code::Routine, ..Fault::refused(BROKEN, message, next) });
        }
        Ok(format!("The routine {name}, version {version}, did its {} steps.", routine.steps.len()))
    }

    /// Adds advice to a step's failure. If an element was missing, it also saves what a repair needs.
    fn explain(
        &self,
        run: &Run,
        browser: &Browser,
        (index, step): (usize, &RoutineStep),
        fault: Fault,
    ) -> Fault {
        let is_repairable = fault.code == Code::WrongTarget
            && BrokenStep::new(&self.saved, index, &fault, browser).save(run).is_some();
        let has_given_input =
            step.input.as_ref().is_some_and(|name| self.inputs.contains_key(name));
        let next = match step.action {
            StepAction::Select { .. } if is_repairable && has_given_input => {
                "Check the input that you gave.".into()
            }
            _ if is_repairable => {
                format!(
                    "`hb op routine repair {}` has the model propose a repair.",
                    self.saved.name
                )
            }
            StepAction::Open { .. } if run.info.project.is_none() => {
                "It ran with no policy. If it needs a project's, run it in that folder.".into()
            }
            _ => String::new(),
        };
        let reason = if is_repairable { Some(BROKEN.into()) } else { fault.reason };
        Fault { code: Code::Routine, message: fault.message, next, reason }
    }
}

impl Workflow for Replay {
    fn profile(&self, _: &Records) -> Profile {
        let SavedRoutine { name, version, .. } = &self.saved;
        Profile {
            routine: Some(name.clone()),
            versions: Versions { routine: Some(*version), ..Versions::default() },
            preapproval: if self.is_scheduled() {
                Preapproval::AllSteps
            } else {
                Preapproval::Nothing
            },
            last_page: LastPage::Result,
            ..Profile::new(Feature::Browse, RunKind::Routine, format!("routine run {name}"))
        }
    }

    fn sandbox(&self, _: &Run) -> Result<SandboxNeeds> {
        let narrowing = self.narrowing.as_ref().map(PolicyBuilder::to_toml);
        Ok(SandboxNeeds { workload: Workload::Browser, narrowing })
    }

    fn run(self: Arc<Self>, run: Arc<Run>) -> BoxFuture<'static, Result<Ending>> {
        Box::pin(async move { Ok(conclude(&run, self.replay(&run).await)) })
    }

    fn ended(&self, run: &Run, end: &RunEnd<'_>) {
        // A log that cannot be read may hide a write.
        let has_written = || {
            let writes =
                Requests::read(&run.info.audit_log(), 1, |request| request.outcome().is_some());
            writes.map_or(true, |writes| writes.total() > 0)
        };
        if self.is_scheduled() && pauses_schedule(end.ending, has_written) {
            let reason = format!("Its run {} did not finish. {}", run.id(), end.summary);
            log::if_unrecorded(run.records().schedules.pause(&self.saved.name, &reason));
        }
    }

    fn step_observer(&self) -> Option<StepObserver> {
        Some(note_step)
    }
}
