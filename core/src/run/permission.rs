//! The tools that are off unless the policy turns them on, and all that asks the person at each use.

use std::path::Path;
use std::sync::Arc;

use hb_browser::{Attempt, Browser, Code, Command, Fault, Result};
use hb_policy::{Keep, mask_url};

use super::Run;
use super::holds::Question;
use super::uploads::Upload;

/// The person must be able to read all of a script.
const MAX_SCRIPT_CHARS: usize = 10_000;

impl Run {
    pub(super) fn check_tool(&self, command: &Command) -> Result<()> {
        let tools = self.policy().tools();
        let key = match command {
            Command::Eval { .. } if !tools.javascript => "javascript",
            Command::Upload { .. } if !tools.upload => "upload",
            Command::Console { .. } | Command::Errors { .. } if !tools.console => "console",
            Command::Network { .. } if !tools.network => "network",
            _ => return Ok(()),
        };
        let next = format!(
            "The person can put `{key} = true` under [tools] in hb-policy.toml, and run \
             `hb policy trust`. That applies from the next run."
        );
        Err(Fault::new(Code::ToolOff, format!("The policy has not turned `{key}` on."), next))
    }

    /// Asks the person if `command` needs that, and gives it as the browser must get it.
    pub(super) async fn permit(
        self: &Arc<Self>,
        (browser, attempt): (&Browser, &Attempt),
        command: Command,
        from: &Path,
    ) -> Result<Command> {
        match (command, &self.project) {
            (Command::Eval { script }, _) => {
                if script.chars().count() > MAX_SCRIPT_CHARS {
                    let message = format!("A script may have {MAX_SCRIPT_CHARS} characters.");
                    return Err(Fault::new(
                        Code::Usage,
                        message,
                        "Shorten it, so that the person can read it.",
                    ));
                }
                self.ask_about(&browser.confine(attempt, None)?, Question::Javascript, &script)
                    .await?;
                Ok(Command::Eval { script })
            }
            (Command::Upload { r#ref, files }, Some(project)) => {
                let uploads =
                    tokio::task::block_in_place(|| self.read_uploads(project, from, &files))?;
                let lines: Vec<_> = uploads.iter().map(Upload::line).collect();
                let url = browser.confine(attempt, Some(r#ref))?;
                self.ask_about(&url, Question::Upload, &lines.join("\n")).await?;
                let mut files = Vec::new();
                for upload in &uploads {
                    files.push(self.hand_in(upload).await?);
                }
                Ok(Command::Upload { r#ref, files })
            }
            (Command::Open { url, new_tab, account: Some(name) }, _) => {
                let accounts = self.daemon.accounts();
                let account = accounts.read(&name)?;
                let lines: Vec<_> = [&name].into_iter().chain(&account.sites).cloned().collect();
                // The person saw the account when they approved the schedule.
                if self.scheduled().is_none() {
                    let place = mask_url(&url, Keep::Names);
                    self.ask_about(&place, Question::Account, &lines.join("\n")).await?;
                }
                self.note_login(account.sites.clone());
                browser.log_in(&accounts.unlock(account).await?).await?;
                Ok(Command::Open { url, new_tab, account: None })
            }
            (command, _) => self.check_tool(&command).map(|()| command),
        }
    }

    async fn ask_about(
        self: &Arc<Self>,
        url: &str,
        question: Question,
        preview: &str,
    ) -> Result<()> {
        let answer = self.ask(question, url, preview)?;
        self.picture_holds();
        answer.await
    }
}
