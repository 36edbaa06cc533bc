//! Runs that the person starts.

use std::path::PathBuf;
use std::sync::Arc;

use hb_browser::{Code, Command, Fault, Result, typed_url};
use hb_policy::{Keep, MASK, mask_url};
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
    pub(super) async fn again(
        self: &Arc<Self>,
        Again { url, mut name, project, by_hand }: Again,
    ) -> Result<Value> {
        check_name(&name, "a run")?;
        if url.contains(MASK) {
            let message = "The address still has a part that hb has not kept.";
            return Err(Fault::new(
                Code::Usage,
                message,
                "Put the real value in place of [masked].",
            ));
        }
        if self.open_runs().iter().any(|run| run.name == name) {
            name = format!("{name:.50}-{}", random_hex(4));
        }
        let policy = project::in_folder(project.as_deref())?;
        let url = String::from(typed_url(&url, None)?);
        let open = |url: String| Command::Open { url, new_tab: false, account: None };
        // Of what the person opens by hand, the record keeps only the site.
        let command = open(if by_hand { mask_url(&url, Keep::Origin) } else { url.clone() });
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
            run.take_over().await?;
            tokio::spawn(async move { run.steer(&open(url)).await });
        } else {
            tokio::spawn(async move { run.step(browse.command, None, &folder).await });
        }
        Ok(json!({ "run": id }))
    }
}
