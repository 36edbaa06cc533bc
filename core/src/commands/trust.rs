//! `hb policy trust`.

use std::path::Path;

use hb_api::{Code, Fault, Result};
use hb_store::disk::display_path;
use hb_store::home::Home;
use hb_store::project::{self, Project};
use hb_store::records::Records;
use serde::Serialize;

use super::Report;
use crate::client;
use crate::prompt::{self, Prompt};

#[derive(Serialize)]
pub(crate) struct PolicyFile {
    policy: String,
}

pub(crate) async fn run() -> Result<Report<PolicyFile>> {
    let records = Home::find()?.records()?;
    let file = project::governing(&client::current_folder()?, &records)?.ok_or_else(|| {
        let next =
            "Without a policy, hb asks about each site. `hb-proxy init` writes one to start from.";
        Fault::new(Code::Usage, "There is no hb-policy.toml in this folder or above it.", next)
    })?;
    let message = match project::is_missing(&file) {
        true => accept_deletion(&file, &records).await?,
        false => accept_content(&file, &records).await?.into(),
    };
    Ok(Report::new(message, PolicyFile { policy: display_path(&file) }))
}

async fn accept_content(file: &Path, records: &Records) -> Result<&'static str> {
    let project = Project::read(file)?;
    let accepted = records.policies.trusted_content(file)?;
    if accepted.as_ref() == Some(&project.content) {
        return Ok("This policy has been accepted already.");
    }
    let user = Prompt::require("Accepting a policy")?;
    if !user.confirm(&prompt::policy_change(&project, accepted.as_deref(), user.terminal())).await?
    {
        let next = "Change the file, and run this again.";
        return Err(Fault::refused("denied", "The policy was not accepted.", next));
    }
    // This stores the content that was shown, because the file may have changed since.
    records.policies.trust(file, &project.content)?;
    Ok("Accepted. It applies to the runs that start from now on.")
}

async fn accept_deletion(file: &Path, records: &Records) -> Result<String> {
    let user = Prompt::require("Continuing without a deleted policy")?;
    let accepted = records.policies.trusted_content(file)?.unwrap_or_default();
    let above = file.ancestors().nth(2).map(|folder| project::governing(folder, records));
    let fallback = match above.transpose()?.flatten() {
        Some(other) => format!("under {}", display_path(&other)),
        None => "with no policy, so that hb asks about each site".into(),
    };
    if !user.confirm(&prompt::policy_deletion(file, &accepted, &fallback, user.terminal())).await? {
        let message = "The policy is still missing, so no run starts in its folder.";
        return Err(Fault::refused("denied", message, "Put the file back."));
    }
    records.policies.forget(file)?;
    Ok(format!("Runs in that folder now start {fallback}."))
}
