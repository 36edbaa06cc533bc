//! A task in words, which hb's own model carries out in a browser or on a desktop.

mod browser;
mod desktop;
mod shortcuts;
mod turns;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use hb_api::record::RunKind;
use hb_api::{Code, Fault, Feature, Result};
use hb_model::{Screenshots, browse_conversation, desktop_conversation};
use hb_run::{Ending, Profile, Run, SandboxNeeds, StepObserver, Workflow, Workload};
use hb_store::records::Records;
use hb_store::routines::SavedRoutine;

use self::browser::BrowserTools;
use self::desktop::DesktopTools;
use self::shortcuts::Shortcuts;
use self::turns::TaskLoop;
use crate::caller::Caller;
use crate::children::Launcher;
use crate::conclusion::conclude;
use crate::driver::StepDriver;
use crate::model::{ModelAccess, ModelSession};
use crate::recording::note_step;

const MAX_TASK_CHARS: usize = 20_000;

pub struct BrowserTask {
    task: String,
    model: ModelAccess,
    caller: Caller,
    launcher: Arc<dyn Launcher>,
}

impl BrowserTask {
    pub fn new(
        task: &str,
        model: ModelAccess,
        caller: Caller,
        launcher: Arc<dyn Launcher>,
    ) -> Result<Self> {
        Ok(Self { task: checked_task(task)?, model, caller, launcher })
    }

    async fn carry_out(&self, run: &Run) -> Result<String> {
        let driver = StepDriver::new(run, &self.caller.folder);
        let screenshots = self.model.screenshots;
        let shortcuts = Shortcuts::new(&driver, &*self.launcher, &self.caller);
        let conversation = browse_conversation(
            &self.task,
            &shortcuts.list(""),
            run.info.policy().tools(),
            screenshots,
        );
        let session = ModelSession::new(&driver, &self.model, &self.caller, conversation);
        let mut tools = BrowserTools::new(&driver, shortcuts, screenshots);
        let result = TaskLoop::new(&driver, session, &mut tools).run().await;
        tools.shortcuts.children.check_outcomes(result)
    }
}

impl Workflow for BrowserTask {
    fn profile(&self, _: &Records) -> Profile {
        Profile::new(Feature::Browse, RunKind::Task, self.task.clone())
    }

    fn run(self: Arc<Self>, run: Arc<Run>) -> BoxFuture<'static, Result<Ending>> {
        Box::pin(async move { Ok(conclude(&run, self.carry_out(&run).await)) })
    }

    fn step_observer(&self) -> Option<StepObserver> {
        Some(note_step)
    }
}

pub struct DesktopTask {
    task: String,
    /// The saved steps of an earlier run of this task, for the model to follow.
    plan: Option<SavedRoutine>,
    model: ModelAccess,
    caller: Caller,
}

impl DesktopTask {
    pub fn new(
        task: &str,
        plan: Option<SavedRoutine>,
        model: ModelAccess,
        caller: Caller,
    ) -> Result<Self> {
        let task = checked_task(task)?;
        if model.screenshots == Screenshots::Forbidden {
            let message = "The model sees a desktop only in screenshots, and the settings do not let its endpoint receive those.";
            let next = "The user can add it to pictures_to, in settings.toml.";
            return Err(Fault::new(Code::Model, message, next));
        }
        Ok(Self { task, plan, model, caller })
    }

    async fn carry_out(&self, run: &Run) -> Result<String> {
        let driver = StepDriver::new(run, &self.caller.folder);
        let mut tools = DesktopTools::start(&driver).await?;
        let context = tools.context(self.plan.as_ref().map(|saved| &saved.routine));
        let conversation = desktop_conversation(&self.task, &context);
        let session = ModelSession::new(&driver, &self.model, &self.caller, conversation);
        TaskLoop::new(&driver, session, &mut tools).run().await
    }
}

impl Workflow for DesktopTask {
    fn profile(&self, _: &Records) -> Profile {
        Profile {
            routine: self.plan.as_ref().map(|saved| saved.name.clone()),
            ..Profile::new(Feature::Desktop, RunKind::Desktop, self.task.clone())
        }
    }

    fn sandbox(&self, _: &Run) -> Result<SandboxNeeds> {
        Ok(Workload::Desktop.into())
    }

    fn run(self: Arc<Self>, run: Arc<Run>) -> BoxFuture<'static, Result<Ending>> {
        Box::pin(async move { Ok(conclude(&run, self.carry_out(&run).await)) })
    }
}

fn checked_task(task: &str) -> Result<String> {
    let task = task.trim();
    if (1..=MAX_TASK_CHARS).contains(&task.chars().count()) {
        return Ok(task.into());
    }
    let message = format!("A task has 1 to {MAX_TASK_CHARS} characters.");
    Err(Fault::new(Code::Usage, message, "Say in a few sentences what is to be done, and where."))
}
