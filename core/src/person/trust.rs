//! `hb policy trust`.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use hb_browser::{Code, Fault, Result};
use hb_policy::{Policy, saved_text};
use hb_prompt::Terminal;
use hb_records::Records;
use serde_json::json;
use similar::TextDiff;

use super::{confirm, need_terminal};
use crate::client;
use crate::home::{Home, person, unrecorded};
use crate::project::{self, Project, shown};
use crate::reply::Reply;

/// More lines of the file would push what it grants off the screen.
const MAX_CHANGED_LINES: usize = 40;

pub(crate) async fn trust() -> Result<Reply> {
    let records = Home::find()?.records()?;
    let file = project::governing(&client::folder()?, &records)?.ok_or_else(|| {
        let next = "With none, each site is asked about. `hb-proxy init` writes one to start from.";
        Fault::new(Code::Usage, "There is no hb-policy.toml in this folder or above it.", next)
    })?;
    if project::is_gone(&file) {
        return accept_deletion(&file, &records).await;
    }
    let project = Project::read(&file)?;
    let before = records.trusted_policy(&file).map_err(unrecorded)?;
    let done = |message: &str| Ok(Reply::ok(json!({ "policy": shown(&file), "message": message })));
    if before.as_ref() == Some(&project.content) {
        return done("This policy has been accepted already.");
    }
    let terminal = need_terminal("Accepting a policy")?;
    let (card, question) = card(&project, before.as_deref(), &terminal);
    if !confirm(&terminal, &card, &question).await? {
        let next = "Change the file, and run this again.";
        return Err(Fault::refused("denied", "The policy was not accepted.", next));
    }
    // What counts is what was shown, whatever the file holds by now.
    records.trust_policy(&file, &project.content, &person()).map_err(unrecorded)?;
    done("Accepted. It applies to the runs that start from now on.")
}

async fn accept_deletion(file: &Path, records: &Records) -> Result<Reply> {
    let terminal = need_terminal("Going on without a deleted policy")?;
    let content = records.trusted_policy(file).map_err(unrecorded)?.unwrap_or_default();
    let statements = Policy::parse(&content).unwrap_or_default().statements();
    let lines: Vec<_> = statements.iter().map(|(_, statement)| &**statement).collect();
    let above = file.ancestors().nth(2).map(|folder| project::governing(folder, records));
    let successor = match above.transpose()?.flatten() {
        Some(other) => format!("under {}", shown(&other)),
        None => "with no policy, so that each site is only asked about".into(),
    };
    let card = format!(
        "hb: this policy has been deleted\n  {}\nNo longer there:\n{}Runs in its folder would start {successor}.\n",
        shown(file),
        terminal.quote(&lines.join("\n"))
    );
    if !confirm(&terminal, &card, "Go on without this policy?").await? {
        let message = "The policy is still missed, so no run starts in its folder.";
        return Err(Fault::refused("denied", message, "Put the file back."));
    }
    records.forget_policy(file).map_err(unrecorded)?;
    let message = format!("Runs in that folder now start {successor}.");
    Ok(Reply::ok(json!({ "policy": shown(file), "message": message })))
}

fn card(project: &Project, before: Option<&[u8]>, terminal: &Terminal) -> (String, String) {
    let state = if before.is_some() { "has changed" } else { "is new" };
    let mut card = format!("hb: this policy {state}\n  {}\n", shown(&project.file));
    let earlier = before.and_then(|bytes| Policy::parse(bytes).ok()).unwrap_or_default();
    let (old, new) = (earlier.statements(), project.policy.statements());
    let (kept, known) = (HashSet::<&_>::from_iter(&new), HashSet::<&_>::from_iter(&old));
    let mut counts = Vec::new();
    for group in new.chunk_by(|a, b| a.0 == b.0) {
        let Some((heading, _)) = group.first() else { continue };
        let added: Vec<_> =
            group.iter().filter(|it| !known.contains(it)).map(|it| &*it.1).collect();
        if !added.is_empty() {
            counts.push(format!("{heading}: {}", added.len()));
            card += &format!("New {heading}:\n{}", terminal.quote(&added.join("\n")));
        }
    }
    let removed: Vec<_> = old.iter().filter(|it| !kept.contains(it)).map(|it| &*it.1).collect();
    if !removed.is_empty() {
        counts.push(format!("removed: {}", removed.len()));
        card += &format!("No longer there:\n{}", terminal.quote(&removed.join("\n")));
    }
    for file in project.secret_files() {
        let real = file.canonicalize().unwrap_or(file);
        card += &format!("It reads a secret from {}\n", shown(&real));
    }
    card += &changed_lines(before.unwrap_or_default(), &project.content, terminal);
    // A long list scrolls away, so its sum stands right at the cursor.
    let sum =
        if counts.is_empty() { String::new() } else { format!("In all, {}.\n", counts.join("; ")) };
    (card, format!("{sum}Accept this policy?"))
}

fn changed_lines(before: &[u8], now: &[u8], terminal: &Terminal) -> String {
    let [before, now] = [before, now].map(|bytes| saved_text(bytes).unwrap_or_default());
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &now);
    let changes = diff.iter_all_changes().filter(|it| it.tag() != similar::ChangeTag::Equal);
    let changes =
        changes.filter(|it| !it.value().trim().is_empty() && !it.value().trim().starts_with('#'));
    let lines: Vec<_> =
        changes.map(|it| format!("{} {:.200}", it.tag(), it.value().trim_end())).collect();
    match lines.len() {
        0 => "Only comments, blank lines or the encoding differ.\n".into(),
        1..=MAX_CHANGED_LINES => {
            format!("The lines that differ:\n{}", terminal.quote(&lines.join("\n")))
        }
        count => format!("{count} lines differ, which is too many to show here.\n"),
    }
}
