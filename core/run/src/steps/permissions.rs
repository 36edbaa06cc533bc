//! The tools that are off unless the policy turns them on, and the commands that ask the user each time.

use std::path::Path;
use std::sync::Arc;

use hb_api::browser::Command;
use hb_api::{Code, Fault, Result};
use hb_browser::{Attempt, Browser};
use hb_policy::{Keep, mask_url};
use tokio::task::block_in_place;

use crate::approvals::{ApprovalQueue, Question, QuestionKind};
use crate::info::{Preapproval, RunInfo};
use crate::login::LoginGuard;
use crate::supervisor::Control;
use crate::transfers::Upload;

/// The user must be able to read the whole script.
const MAX_SCRIPT_CHARS: usize = 10_000;

pub(super) struct Permissions {
    pub(super) info: Arc<RunInfo>,
    pub(super) approvals: Arc<ApprovalQueue>,
    pub(super) login: Arc<LoginGuard>,
}

impl Permissions {
    /// Fails if `command` needs a tool that the policy has not turned on.
    pub(super) fn check_tool(&self, command: &Command) -> Result<()> {
        let tools = self.info.policy().tools();
        let key = match command {
            Command::Eval { .. } if !tools.javascript => "javascript",
            Command::Upload { .. } if !tools.upload => "upload",
            Command::Console { .. } | Command::Errors { .. } if !tools.console => "console",
            Command::Network { .. } if !tools.network => "network",
            _ => return Ok(()),
        };
        let next = format!(
            "The user can put `{key} = true` under [tools] in hb-policy.toml, and run \
             `hb policy trust`. That applies from the next run."
        );
        Err(Fault::new(Code::ToolOff, format!("The policy has not turned `{key}` on."), next))
    }

    /// Gets every approval that `command` needs, and returns it in the form that the browser takes.
    ///
    /// The paths of an upload are relative to `client_folder`.
    pub(super) async fn obtain(
        &self,
        browser: &Arc<Browser>,
        attempt: &Attempt,
        command: Command,
        client_folder: &Path,
    ) -> Result<Command> {
        let command = match (command, &self.info.project) {
            (Command::Eval { script }, _) => {
                check_script_length(&script)?;
                let url = attempt.bind_document(None)?;
                self.ask(QuestionKind::Javascript, &url, &script).await?;
                Command::Eval { script }
            }
            (Command::Upload { r#ref, files }, Some(project)) => {
                let home = &self.info.services.home;
                let uploads =
                    block_in_place(|| Upload::read_all(home, project, client_folder, &files))?;
                let lines: Vec<_> = uploads.iter().map(Upload::describe).collect();
                let url = attempt.bind_document(Some(r#ref))?;
                self.ask(QuestionKind::Upload, &url, &lines.join("\n")).await?;
                let files =
                    Upload::copy_all_into_sandbox(&uploads, &Control::of(&self.info)).await?;
                Command::Upload { r#ref, files }
            }
            (Command::Open { url, new_tab, account: Some(name) }, _) => {
                let account = self.info.services.accounts().read(&name)?;
                if self.info.profile.preapproval != Preapproval::AllSteps {
                    let url = mask_url(&url, Keep::Names);
                    self.approvals.ask(Question::account(&url, &name, &account.sites))?.await?;
                }
                self.login.log_in(browser, account).await?;
                Command::Open { url, new_tab, account: None }
            }
            (command, _) => self.check_tool(&command).map(|()| command)?,
        };
        self.login.check(browser, attempt, &command).await?;
        Ok(command)
    }

    async fn ask(&self, kind: QuestionKind, url: &str, preview: &str) -> Result<()> {
        self.approvals.ask(Question::new(kind, url, preview))?.await
    }
}

fn check_script_length(script: &str) -> Result<()> {
    if script.chars().count() <= MAX_SCRIPT_CHARS {
        return Ok(());
    }
    let message = format!("A script may have {MAX_SCRIPT_CHARS} characters.");
    Err(Fault::new(Code::Usage, message, "Shorten it, so that the user can read it."))
}
