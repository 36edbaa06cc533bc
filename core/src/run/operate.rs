//! What the person does with a page that they have taken over.

use std::time::Duration;

use hb_browser::{Code, Command, Fault, Input, Result};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Run;

/// A navigation goes on by itself, and shows in the live view.
const TO_FAIL: Duration = Duration::from_secs(2);
const TO_READ_A_LOGIN: Duration = Duration::from_secs(10);

impl Run {
    /// An input for a page that is not the person's is dropped.
    pub(crate) fn operate(&self, input: &Input) {
        if let Some(browser) = self.check_taken_over().ok().and_then(|()| self.browser_now()) {
            if matches!(input, Input::Key { .. } | Input::Text { .. }) {
                self.note_login_page(&browser);
            }
            browser.operate(input);
        }
    }

    /// The buttons of a browser's window. They are no steps, and are not recorded.
    pub(crate) async fn steer(&self, command: &Command) -> Result<Value> {
        use Command::*;
        let browser = self.browser().await?;
        self.await_private_log().await;
        self.check_taken_over()?;
        let moves = matches!(command, Open { .. } | Back {} | Forward {} | Refresh {});
        if !moves && !matches!(command, Tab { .. } | CloseTab { .. } | Dialog { .. }) {
            return Err(Fault::new(
                Code::Usage,
                "That is no button of the window.",
                "Reload the page.",
            ));
        }
        browser.note_operated();
        let attempt = browser.attempt(command, TO_FAIL);
        timeout(TO_FAIL, browser.perform(command, &attempt)).await.unwrap_or(Ok(json!({})))
    }

    pub(crate) async fn save_account(&self, name: &str) -> Result<Value> {
        self.check_taken_over()?;
        let login =
            timeout(TO_READ_A_LOGIN, self.browser().await?.login()).await.map_err(|_| {
                let next = "Answer what waits for you, and save again.";
                Fault::new(Code::Timeout, "The page does not answer.", next)
            })??;
        // A policy in the home folder makes no project of all that is below it.
        let is_project = |folder: &&std::path::Path| {
            !std::env::home_dir().is_some_and(|it| it.starts_with(folder))
        };
        let project = self.project.as_ref().map(|it| it.folder()).filter(is_project);
        let is_outside = !project.is_some_and(|folder| self.daemon.home.path().starts_with(folder));
        self.daemon.accounts().save(name, login, is_outside).await
    }
}
