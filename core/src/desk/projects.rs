//! The site tiers of each accepted policy, and the answers that are remembered beside it.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures_util::future::join_all;
use hb_browser::{Code, Fault, Result, clip};
use hb_policy::{Policy, Tier, saved_text};
use serde::Deserialize;
use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut, InlineTable};

use crate::daemon::Daemon;
use crate::home::{person, replace_file, unrecorded};
use crate::project::Project;
use crate::run::supervisor;

const TIERS: [&str; 3] = ["writable", "read_only", "blocked"];
const MAX_SITES: usize = 500;

#[derive(Deserialize)]
pub(super) struct Listing {
    policy: PathBuf,
    site: String,
    /// One of `TIERS`. With none, the site is taken off them all.
    tier: Option<String>,
    expires: Option<jiff::Timestamp>,
}

impl Daemon {
    pub(super) async fn projects(&self) -> Result<Value> {
        let mut policies = self.records.trusted_policies().map_err(unrecorded)?;
        policies.retain(|file| file.exists());
        let all = policies.iter().map(|file| Some(&**file)).chain([None]);
        Ok(json!({ "projects": join_all(all.map(|policy| self.project(policy))).await }))
    }

    /// Changes a policy that the person has accepted, and accepts the change. One with other changes is left alone.
    pub(super) fn list_site(
        &self,
        Listing { policy, site, tier, expires }: &Listing,
    ) -> Result<()> {
        let refuse = |why: String| {
            Fault::new(Code::BadPolicy, why, "Change the file itself, and run `hb policy trust`.")
        };
        let before =
            saved_text(&Project::read_trusted(policy, &self.records)?.content).unwrap_or_default();
        let mut file: DocumentMut =
            before.parse().map_err(|_| refuse("The policy is no plain TOML.".into()))?;
        let wanted = canonical(site)?;
        let is_it = |entry: &toml_edit::Value| {
            let written = entry.as_str().or_else(|| entry.as_inline_table()?.get("site")?.as_str());
            written.is_some_and(|written| canonical(written).is_ok_and(|it| it == wanted))
        };
        for key in TIERS {
            if tier.as_deref() == Some(key) {
                file.entry(key).or_insert(toml_edit::value(Array::new()));
            }
            let Some(list) = file.get_mut(key) else { continue };
            let list = list
                .as_array_mut()
                .ok_or_else(|| refuse(format!("`{key}` is written as tables.")))?;
            list.retain(|entry| !is_it(entry));
            match expires {
                _ if tier.as_deref() != Some(key) => {}
                Some(end) => list.push(InlineTable::from_iter([
                    ("site", wanted.clone()),
                    ("expires", end.to_string()),
                ])),
                None => list.push(&wanted),
            }
        }
        let content = file.to_string().into_bytes();
        Policy::parse(&content).map_err(|error| {
            Fault::new(Code::BadPolicy, error.to_string(), "Nothing was changed.")
        })?;
        replace_file(policy, &content)?;
        self.records.trust_policy(policy, &content, &person()).map_err(unrecorded)
    }

    /// Runs `hb-supervisor answers` for a project.
    pub(super) async fn answers(&self, policy: Option<&Path>, words: &[&str]) -> Result<Value> {
        let (mut command, state) =
            (supervisor(&self.home, &self.page.env()), self.home.state_without_policy());
        command.env_remove(hb_model::KEY);
        match policy {
            Some(file) => command.args(["answers", "--json", "--policy"]).arg(file),
            None if !state.exists() => return Ok(json!({ "answers": [] })),
            None => command.args(["answers", "--json", "--state"]).arg(state),
        };
        let failed = |why: &dyn std::fmt::Display| Fault::system("use the remembered answers", why);
        let said = command
            .args(words)
            .stdin(Stdio::null())
            .output()
            .await
            .map_err(|error| failed(&error))?;
        serde_json::from_slice(&said.stdout)
            .map_err(|_| failed(&clip(String::from_utf8_lossy(&said.stderr).trim(), 300)))
    }

    async fn project(&self, policy: Option<&Path>) -> Value {
        let project = policy.map(|file| Project::read_trusted(file, &self.records)).transpose();
        let mut sites = project.iter().flatten().flat_map(|it| it.policy.listed_sites());
        let listed: Vec<_> = (sites.by_ref().take(MAX_SITES))
            .map(|(site, tier, expires)| json!({ "site": site, "tier": tier, "expires": expires }))
            .collect();
        let unlisted = sites.count();
        let answers = self.answers(policy, &[]).await;
        let fault = project.as_ref().err().or(answers.as_ref().err());
        json!({
            "policy": policy.map(Path::to_string_lossy),
            "folder": policy.and_then(Path::parent).map(Path::to_string_lossy),
            "sites": listed, "unlisted": unlisted,
            "answers": answers.as_ref().ok().and_then(|it| it.get("answers")).unwrap_or(&json!([])),
            "error": fault.map(|fault| format!("{} {}", fault.message, fault.next)),
        })
    }
}

/// A site as a policy spells it, however it was typed.
fn canonical(site: &str) -> Result<String> {
    let (mut policy, next) =
        (Policy::default(), "Write it like example.com, *.example.com or localhost:3000.");
    policy.add(Tier::Blocked, site).map_err(|error| {
        // Its help is for a file or a flag.
        let cause = error.to_string().lines().next().map(|cause| format!("{cause}."));
        Fault::new(Code::Usage, cause.unwrap_or_default(), next)
    })?;
    Ok(policy.listed_sites().pop().map(|(site, ..)| site).unwrap_or_default())
}
