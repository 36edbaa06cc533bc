//! Makes steps for a workflow, and keeps count of the time that it waits for the user.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_api::browser::{Command, Need};
use hb_api::record::HandoverOutcome;
use hb_api::step::StepReply;
use hb_api::{Code, Fault, Result};
use hb_browser::Browser;
use hb_run::approvals::Approvals;
use hb_run::{Run, UserTime};
use tokio::time::timeout;

/// How long a run waits for a free slot and for its sandbox to start.
const SANDBOX_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct StepDriver<'a> {
    pub(crate) run: &'a Run,
    /// Paths of uploads are relative to this folder.
    folder: &'a Path,
    pub(crate) user_time: UserTime,
}

impl<'a> StepDriver<'a> {
    pub(crate) fn new(run: &'a Run, folder: &'a Path) -> Self {
        Self { run, folder, user_time: UserTime::default() }
    }

    /// Starts the sandbox on first use, so that a task which only runs adapters needs none.
    pub(crate) async fn start_sandbox(&self) -> Result<()> {
        let lifecycle = &self.run.lifecycle;
        lifecycle.request_sandbox();
        timeout(SANDBOX_TIMEOUT, self.run.until(|| lifecycle.has_started())).await.map_err(|_| {
            let message = "As many runs are open as `max_runs` allows, so this one got no sandbox.";
            Fault::new(Code::Timeout, message, "End one, and try again.")
        })
    }

    pub(crate) async fn browser(&self) -> Result<Arc<Browser>> {
        self.start_sandbox().await?;
        self.run.lifecycle.browser().await
    }

    /// Makes one browser step, and waits until its holds are answered.
    pub(crate) async fn perform(&self, command: Command) -> StepReply {
        if let Err(fault) = self.browser().await {
            return fault.into();
        }
        self.run.steps.perform_through_holds(command, self.folder, &self.user_time).await
    }

    /// Asks the user to take over, and waits until that has ended.
    pub(crate) async fn hand_over(&self, need: Need, note: &str) -> Result<HandoverOutcome> {
        self.start_sandbox().await?;
        self.user_time.count(self.run.approvals.hand_over(need, note)).await
    }

    /// Waits until the user has answered the holds that the next step must not overtake.
    pub(crate) async fn wait_for_answers(&self) {
        self.user_time.count(self.run.approvals.wait_for_answers()).await;
    }

    /// Waits until the user does not have control.
    pub(crate) async fn wait_for_control(&self) {
        self.wait_for_user(|approvals| !approvals.is_taken_over()).await;
    }

    pub(crate) async fn wait_for_user(&self, condition: impl FnMut(&Approvals) -> bool) {
        self.user_time.count(self.run.approvals.until(condition)).await;
    }
}
