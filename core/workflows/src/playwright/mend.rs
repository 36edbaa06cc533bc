//! The workflow in which a model fixes failed tests.
//!
//! Each patch is tried in a child run, and is committed to a new branch only if the tests then pass.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use hb_api::record::{RunKind, RunState};
use hb_api::{Code, Fault, Feature, Result, clip};
use hb_model::{MendTool, ToolOutcome, mend_conversation};
use hb_run::{Ending, Profile, Run, Workflow};
use hb_store::git;
use hb_store::playwright::{Patch, TestResults, TestSuite};
use hb_store::records::Records;

use super::sources::Sources;
use super::test_run::TestRun;
use crate::caller::Caller;
use crate::children::{ChildRuns, Launcher, wait_for_child};
use crate::conclusion::conclude;
use crate::driver::StepDriver;
use crate::model::{ModelAccess, ModelSession, fenced};

const COMMIT_TITLE: &str = "Mend failing tests";

/// A run whose tests have failed.
pub struct Failure {
    pub run: String,
    pub results: TestResults,
    pub suite: TestSuite,
    pub wants_pull_request: bool,
}

pub struct Mend {
    failure: Failure,
    model: ModelAccess,
    caller: Caller,
    launcher: Arc<dyn Launcher>,
}

enum Trial {
    Passed,
    /// With an explanation for the model.
    Failed(String),
}

impl Mend {
    pub fn new(
        failure: Failure,
        model: ModelAccess,
        caller: Caller,
        launcher: Arc<dyn Launcher>,
    ) -> Self {
        Self { failure, model, caller, launcher }
    }

    async fn mend(&self, driver: &StepDriver<'_>, trials: &mut ChildRuns<'_>) -> Result<String> {
        let sources = Sources::of(&self.failure.suite.folder).await.map_err(|error| {
            let message = format!("A mend goes on a git branch: {error}");
            Fault::new(Code::Model, message, "Commit the project, and try again.")
        })?;
        let failures =
            self.failure.results.for_model(&driver.run.records().folder(&self.failure.run));
        let context = fenced(&format!("{failures}\nThe files:\n{}", sources.listing()));
        let mut session =
            ModelSession::new(driver, &self.model, &self.caller, mend_conversation(&context));
        loop {
            let turn = session.next_turn().await?;
            if turn.calls.is_empty() {
                let reason = clip(&turn.stop_reason.to_string(), 60);
                let message =
                    format!("The model found no fix ({reason}). {}", clip(&turn.text, 2000));
                return Err(Fault::new(Code::Model, message, ""));
            }
            let mut outcomes = Vec::new();
            for call in &turn.calls {
                session.budget.take_step().await?;
                let result = match MendTool::parse(call) {
                    Ok(MendTool::ReadFile { path }) => sources.read(&path),
                    Ok(MendTool::TryPatch { edits, why }) => match sources.patch(&edits) {
                        Ok(patch) => match session
                            .budget
                            .within_time(self.try_patch(driver, trials, &patch))
                            .await??
                        {
                            Trial::Passed => return self.commit(driver.run, &patch, &why).await,
                            Trial::Failed(explanation) => Err(explanation),
                        },
                        Err(error) => Err(error),
                    },
                    Err(invalid) => Err(invalid.to_string()),
                };
                outcomes.push(match result {
                    Ok(text) => ToolOutcome::text(&fenced(&text)),
                    Err(text) => ToolOutcome::Failed(fenced(&text)),
                });
            }
            session.conversation.add_outcomes(turn.calls.iter().zip(outcomes));
        }
    }

    async fn try_patch(
        &self,
        driver: &StepDriver<'_>,
        trials: &mut ChildRuns<'_>,
        patch: &Patch,
    ) -> Result<Trial> {
        let suite = TestSuite { patch: patch.clone(), ..self.failure.suite.clone() };
        let caller = self.caller.for_child();
        let child = self.launcher.start_child(
            driver.run,
            Arc::new(TestRun::new(suite, caller.clone())),
            &caller,
        )?;
        let outcome = async {
            wait_for_child(driver, &child).await;
            self.launcher.outcome(child.id())
        };
        let (_, outcome) = trials.step("test", child.id(), outcome).await?;
        let results = TestResults::read(&child.folder()).unwrap_or_default();
        match outcome.body.as_ref().map(|status| status.record.state) {
            Some(RunState::Done) if results.ran() >= self.failure.results.ran() => {
                Ok(Trial::Passed)
            }
            Some(RunState::Done) => {
                Ok(Trial::Failed("Fewer tests ran than before. Do not skip or remove one.".into()))
            }
            Some(RunState::Failed) => Ok(Trial::Failed(format!(
                "The tests still fail.\n{}",
                results.for_model(&child.folder())
            ))),
            _ => {
                let cause = outcome.fault().map_or("", |fault| &fault.message);
                Err(Fault::new(
                    Code::Unfinished,
                    format!("The trial {} did not finish. {cause}", child.id()),
                    "",
                ))
            }
        }
    }

    /// Returns the run's summary.
    async fn commit(&self, run: &Run, patch: &Patch, why: &str) -> Result<String> {
        let folder = &self.failure.suite.folder;
        let branch = format!("hb/mend-{}", run.id());
        let why = clip(why, 600);
        let message = format!("{COMMIT_TITLE}\n\nA model wrote this. Its reason: {why}");
        git::commit_on_new_branch(folder, &branch, patch, &message).await.map_err(|error| {
            Fault::new(Code::Model, format!("Cannot make the branch {branch}: {error}"), "")
        })?;
        let files = patch.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let mut summary =
            format!("The tests pass with the patch on the branch {branch}, which changes {files}.");
        if self.failure.wants_pull_request {
            let url = git::pull_request(folder, &branch, COMMIT_TITLE, &self.caller.env).await;
            let url =
                url.map_err(|error| Fault::new(Code::Model, format!("{summary} {error}"), ""))?;
            summary += &format!(" Its draft pull request is <{url}>.");
        }
        Ok(format!("{summary} Read it before you merge. The model says: {why}"))
    }
}

impl Workflow for Mend {
    fn profile(&self, _: &Records) -> Profile {
        Profile::new(Feature::Test, RunKind::Mend, format!("test mend {}", self.failure.run))
    }

    fn run(self: Arc<Self>, run: Arc<Run>) -> BoxFuture<'static, Result<Ending>> {
        Box::pin(async move {
            let driver = StepDriver::new(&run, &self.caller.folder);
            let mut trials = ChildRuns::new(&driver);
            let result = self.mend(&driver, &mut trials).await;
            Ok(conclude(&run, trials.check_outcomes(result)))
        })
    }
}
