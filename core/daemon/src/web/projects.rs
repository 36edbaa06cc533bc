//! The site tiers of each trusted policy, and the answers that are remembered for it.

use std::fmt::Display;
use std::path::Path;
use std::process::Stdio;

use futures_util::future::join_all;
use hb_api::model::SECRET_VARIABLES;
use hb_api::{Code, Fault, Result, clip};
use hb_policy::{Listing, Policy, Tier, canonical_site, decode_text};
use hb_run::{Services, supervisor_command};
use hb_store::disk::replace_file;
use hb_store::project::Project;
use hb_store::records::Records;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use toml_edit::{Array, DocumentMut, InlineTable};

use super::protocol::{ListedSite, ProjectInfo, ProjectList, RememberedAnswer, TierChange};

const MAX_SITES: usize = 500;

/// Each project with a trusted policy, and then the runs that have no policy.
pub(crate) async fn list(services: &Services) -> Result<ProjectList> {
    let mut policies = services.records.policies.paths()?;
    policies.retain(|file| file.exists());
    let all = policies.iter().map(|file| Some(&**file)).chain([None]);
    Ok(ProjectList { projects: join_all(all.map(|policy| describe(services, policy))).await })
}

async fn describe(services: &Services, policy: Option<&Path>) -> ProjectInfo {
    #[derive(Default, Deserialize)]
    struct AnswerList {
        answers: Vec<RememberedAnswer>,
    }

    let project = policy.map(|file| Project::read_trusted(file, &services.records)).transpose();
    let mut listings = project.iter().flatten().flat_map(|project| project.policy.listings());
    let listed_site =
        |Listing { site, kind, expires }| ListedSite { site, tier: kind.code(), expires };
    let sites = listings.by_ref().take(MAX_SITES).map(listed_site).collect();
    let unlisted = listings.count();
    let answers = run_answers_command::<AnswerList>(services, policy, &[]).await;
    let fault = project.as_ref().err().or(answers.as_ref().err());
    ProjectInfo {
        policy: policy.map(|file| file.to_string_lossy().into()),
        folder: policy.and_then(Path::parent).map(|folder| folder.to_string_lossy().into()),
        sites,
        unlisted,
        error: fault.map(|fault| format!("{} {}", fault.message, fault.next)),
        answers: answers.unwrap_or_default().answers,
    }
}

pub(crate) async fn forget_answer(
    services: &Services,
    policy: Option<&Path>,
    id: &str,
) -> Result<()> {
    run_answers_command::<IgnoredAny>(services, policy, &["revoke", "--", id]).await.map(drop)
}

/// Runs `hb-supervisor answers`, which owns the format of the remembered answers.
async fn run_answers_command<T: DeserializeOwned + Default>(
    services: &Services,
    policy: Option<&Path>,
    arguments: &[&str],
) -> Result<T> {
    let mut command = supervisor_command(&services.home, &services.card_page.env());
    for name in SECRET_VARIABLES {
        command.env_remove(name);
    }
    let state = services.home.state_without_policy();
    match policy {
        Some(file) => command.args(["answers", "--json", "--policy"]).arg(file),
        None if !state.exists() => return Ok(T::default()),
        None => command.args(["answers", "--json", "--state"]).arg(state),
    };
    let failed = |cause: &dyn Display| Fault::system("use the remembered answers", cause);
    let output = command.args(arguments).stdin(Stdio::null()).output().await;
    let output = output.map_err(|error| failed(&error))?;
    serde_json::from_slice(&output.stdout)
        .map_err(|_| failed(&clip(String::from_utf8_lossy(&output.stderr).trim(), 300)))
}

/// Edits a trusted policy, and trusts the result. A policy with untrusted edits is refused.
pub(crate) fn set_tier(records: &Records, change: &TierChange) -> Result<()> {
    let project = Project::read_trusted(&change.policy, records)?;
    let content = with_tier(&decode_text(&project.content).unwrap_or_default(), change)?;
    Policy::parse(content.as_bytes())
        .map_err(|error| Fault::new(Code::BadPolicy, error.to_string(), "Nothing was changed."))?;
    replace_file(&change.policy, content.as_bytes())?;
    Ok(records.policies.trust(&change.policy, content.as_bytes())?)
}

/// The policy's text with the site in no list but that of its new tier. Comments are kept.
fn with_tier(policy: &str, change: &TierChange) -> Result<String> {
    let cannot_edit = |cause: String| {
        Fault::new(Code::BadPolicy, cause, "Edit the file itself, and run `hb policy trust`.")
    };
    let mut document: DocumentMut =
        policy.parse().map_err(|_| cannot_edit("The policy is not plain TOML.".into()))?;
    let site = canonical_site(&change.site).map_err(|error| {
        let next = "Write it like example.com, *.example.com or localhost:3000.";
        Fault::new(Code::Usage, format!("{}.", error.message()), next)
    })?;
    let names_site = |entry: &toml_edit::Value| {
        let written = entry.as_str().or_else(|| entry.as_inline_table()?.get("site")?.as_str());
        written.is_some_and(|written| canonical_site(written).is_ok_and(|listed| listed == site))
    };
    for key in [Tier::Writable, Tier::ReadOnly, Tier::Blocked].map(Tier::key) {
        let is_new_tier = change.tier.as_deref() == Some(key);
        if is_new_tier {
            document.entry(key).or_insert(toml_edit::value(Array::new()));
        }
        let Some(list) = document.get_mut(key) else { continue };
        let list = list
            .as_array_mut()
            .ok_or_else(|| cannot_edit(format!("`{key}` is written as tables.")))?;
        list.retain(|entry| !names_site(entry));
        match change.expires {
            _ if !is_new_tier => {}
            Some(expires) => list.push(InlineTable::from_iter([
                ("site", site.clone()),
                ("expires", expires.to_string()),
            ])),
            None => list.push(&site),
        }
    }
    Ok(document.to_string())
}
