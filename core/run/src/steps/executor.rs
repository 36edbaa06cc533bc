//! Has the browser carry one step out, once it is that step's turn and it is permitted.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hb_api::browser::{Command, Output};
use hb_api::step::StepBody;
use hb_api::{Code, Fault, Result};
use hb_browser::{Attachment, AttachmentKind, Performed};
use tokio::time::{sleep, timeout};

use super::blocking::BlockDetector;
use super::deferred::DeferredSteps;
use super::permissions::Permissions;
use super::step::Step;
use crate::approvals::ApprovalQueue;
use crate::info::RunInfo;
use crate::lifecycle::Lifecycle;
use crate::login::LoginGuard;

/// How long a deferred step that is no longer blocked may keep the next step waiting.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
const CATCH_UP_POLL_INTERVAL: Duration = Duration::from_millis(10);

const ASKED: &str = "The user will be asked about the next such write. Unless the page sends it again by itself, \
    repeat what led to it, such as typing or `refresh`. Then use `wait`.";

pub(super) struct Executor {
    pub(super) info: Arc<RunInfo>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) approvals: Arc<ApprovalQueue>,
    pub(super) login: Arc<LoginGuard>,
    pub(super) permissions: Permissions,
    pub(super) blocks: BlockDetector,
    pub(super) deferred: Arc<DeferredSteps>,
}

impl Executor {
    pub(super) async fn execute(
        self: Arc<Self>,
        step: Arc<Step>,
        client_folder: PathBuf,
    ) -> Result<StepBody> {
        self.permissions.check_tool(&step.command)?;
        let browser = self.lifecycle.browser().await?;
        let _ = timeout(CATCH_UP_TIMEOUT, self.let_earlier_steps_finish(&step)).await;
        let attempt = step.attempt.get_or_init(|| {
            browser.attempt(Some(step.number), &step.command, step.browser_timeout)
        });
        // Whether the step is blocked depends on its attempt.
        self.info.changes.notify();
        if let Command::Ask { id } = &step.command {
            self.approvals.ask_about_withheld(id).await?;
            let mut body = StepBody::default();
            body.remarks.add_note(ASKED);
            return Ok(body);
        }
        if step.waits_for_answer() {
            self.approvals.wait_for_asked_write().await;
            self.info.changes.until(|| self.has_answer_for(&step)).await;
        }
        let command = step.command.clone();
        let command = self.permissions.obtain(&browser, attempt, command, &client_folder).await?;
        let _acting = command.is_action().then(|| self.login.action_in_progress());
        // A `wait` outlasts a takeover, but must not look at the page during it.
        loop {
            self.approvals.until(|state| !state.is_taken_over()).await;
            let performing = async {
                if command.is_action() || step.is_wait() {
                    let _ = step.trace.set(attempt.trace(&command).await);
                }
                let mut performed = browser.execute(&command, attempt).await?;
                // A download leaves the earlier page in the tab.
                if let (Command::Open { url, account: Some(name), .. }, Output::Opened { .. }) =
                    (&step.command, &performed.output)
                {
                    browser.logins().check_account(name, url, &mut performed.remarks).await?;
                }
                Result::Ok(performed)
            };
            tokio::select! {
                biased;
                () = self.approvals.until(|state| state.is_taken_over()) => {}
                result = performing => return result.and_then(|performed| self.save_attachment(step.number, performed)),
            }
            if command.is_action() {
                let message = "The user took the page over meanwhile.";
                return Err(Fault::new(Code::StaleRef, message, "Take a new snapshot."));
            }
        }
    }

    async fn let_earlier_steps_finish(&self, step: &Step) {
        let can_finish = |earlier: &Arc<Step>| {
            earlier.number < step.number && self.blocks.block_of(earlier).is_none()
        };
        while self.deferred.unfinished().iter().any(can_finish) {
            sleep(CATCH_UP_POLL_INTERVAL).await;
        }
    }

    /// Whether a `wait` with no condition has something to report, or nothing to wait for.
    fn has_answer_for(&self, step: &Step) -> bool {
        let state = self.approvals.state();
        (state.pending().is_empty() || state.has_unreported())
            && self.approvals.handover_blocking(&step.command).is_none()
            && self.deferred.unfinished().is_empty()
    }

    /// Saves a picture, or a text that is too long for a reply, and puts its path in the output.
    fn save_attachment(&self, step: u32, performed: Performed) -> Result<StepBody> {
        let Performed { mut output, remarks, attachment } = performed;
        if let Some(Attachment { kind, bytes }) = attachment {
            let (folder, extension) = match kind {
                AttachmentKind::Png => ("screenshots", "png"),
                AttachmentKind::Text => ("results", "txt"),
                AttachmentKind::Binary => ("results", "bin"),
            };
            let name = format!("step-{step}.{extension}");
            let path = self.info.records().files.save(&self.info.id, folder, &name, &bytes)?;
            output.set_path(self.info.folder().join(path).to_string_lossy().into());
        }
        Ok(StepBody { output, remarks, ..StepBody::default() })
    }
}
