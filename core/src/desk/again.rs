//! Runs that the person starts.

use std::path::PathBuf;
use std::sync::Arc;

use hb_browser::{Code, Command, Fault, Result, typed_url};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::home::check_name;
use crate::wire::Browse;
use crate::{project, random_hex};

#[derive(Deserialize)]
pub(super) struct Again {
    url: String,
    name: String,
    project: Option<PathBuf>,
    by_hand: bool,
}

impl Daemon {
    /// Opens the page in a fresh sandbox. No step of an earlier run is repeated, and so no write.
    pub(super) fn again(
        self: &Arc<Self>,
        Again { url, mut name, project, by_hand }: Again,
    ) -> Result<Value> {
        check_name(&name, "a run")?;
        if self.open_runs().iter().any(|run| run.name == name) {
            name = format!("{name:.50}-{}", random_hex(4));
        }
        let policy = project::in_folder(project.as_deref())?;
        let command =
            Command::Open { url: typed_url(&url, None)?.into(), new_tab: false, account: None };
        let (folder, through) = (project.unwrap_or_default(), "the card page".into());
        let browse = Browse {
            command,
            run: name,
            timeout: None,
            folder: folder.clone().into(),
            through,
            env: self.page.env(),
        };
        let run = self.find_or_start(&browse, policy.as_deref())?;
        let run =
            run.ok_or_else(|| Fault::new(Code::NoRun, "The run did not start.", "Try again."))?;
        let id = run.id.clone();
        if by_hand {
            run.take_over()?;
            tokio::spawn(async move { run.steer(&browse.command).await });
        } else {
            tokio::spawn(async move { run.step(browse.command, None, &folder).await });
        }
        Ok(json!({ "run": id }))
    }
}
