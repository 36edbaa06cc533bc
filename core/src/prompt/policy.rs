//! What the user reads before they accept a policy, a change to it, or its deletion.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use hb_policy::{Policy, decode_text};
use hb_prompt::Terminal;
use hb_store::disk::display_path;
use hb_store::project::Project;
use similar::{ChangeTag, TextDiff};

use super::Question;

/// A longer diff would push the list of what the policy allows off the screen.
const MAX_CHANGED_LINES: usize = 40;

/// `accepted` is the file's content when the user last accepted it.
pub(crate) fn policy_change(
    project: &Project,
    accepted: Option<&[u8]>,
    terminal: &Terminal,
) -> Question {
    let state = if accepted.is_some() { "has changed" } else { "is new" };
    let mut card = format!("hb: this policy {state}\n  {}\n", display_path(&project.file));
    let old = accepted.and_then(|bytes| Policy::parse(bytes).ok()).unwrap_or_default().statements();
    let new = project.policy.statements();
    let mut counts = Vec::new();
    for (heading, added) in by_heading(missing_from(&old, &new)) {
        counts.push(format!("{heading}: {}", added.len()));
        card += &format!("New {heading}:\n{}", terminal.quote(&added.join("\n")));
    }
    let removed: Vec<_> = missing_from(&new, &old).map(|(_, text)| text).collect();
    if !removed.is_empty() {
        counts.push(format!("removed: {}", removed.len()));
        card += &format!("No longer there:\n{}", terminal.quote(&removed.join("\n")));
    }
    for file in project.secret_files() {
        let target = file.canonicalize().unwrap_or(file);
        card += &format!("It reads a secret from {}\n", display_path(&target));
    }
    card += &changed_lines(accepted.unwrap_or_default(), &project.content, terminal);
    // A long list scrolls out of view, so its totals are part of the question.
    let totals =
        if counts.is_empty() { String::new() } else { format!("In all, {}.\n", counts.join("; ")) };
    Question::new(card, format!("{totals}Accept this policy?"))
}

/// `fallback` says which policy applies to the folder instead.
pub(crate) fn policy_deletion(
    file: &Path,
    accepted: &[u8],
    fallback: &str,
    terminal: &Terminal,
) -> Question {
    let statements = Policy::parse(accepted).unwrap_or_default().statements();
    let lines: Vec<_> = statements.iter().map(|(_, text)| &**text).collect();
    let card = format!(
        "hb: this policy has been deleted\n  {}\nNo longer there:\n{}Runs in its folder would start {fallback}.\n",
        display_path(file),
        terminal.quote(&lines.join("\n"))
    );
    Question::new(card, "Continue without this policy?")
}

/// One thing that a policy says: a heading such as "writable sites", and the entry under it.
type Statement = (&'static str, String);

/// The statements of `other` that `list` does not have.
fn missing_from<'a>(
    list: &'a [Statement],
    other: &'a [Statement],
) -> impl Iterator<Item = (&'static str, &'a str)> {
    let known: HashSet<_> = list.iter().collect();
    other
        .iter()
        .filter(move |statement| !known.contains(statement))
        .map(|(heading, text)| (*heading, &**text))
}

fn by_heading<'a>(
    statements: impl Iterator<Item = (&'static str, &'a str)>,
) -> Vec<(&'static str, Vec<&'a str>)> {
    let mut groups: Vec<(_, Vec<_>)> = Vec::new();
    for (heading, text) in statements {
        match groups.last_mut() {
            Some((last, texts)) if *last == heading => texts.push(text),
            _ => groups.push((heading, vec![text])),
        }
    }
    groups
}

fn changed_lines(old: &[u8], new: &[u8], terminal: &Terminal) -> String {
    let [old, new] = [old, new].map(|bytes| decode_text(bytes).unwrap_or_default());
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*old, &*new);
    let is_setting = |line: &str| !line.trim().is_empty() && !line.trim().starts_with('#');
    let lines: Vec<_> = diff
        .iter_all_changes()
        .filter(|change| change.tag() != ChangeTag::Equal && is_setting(change.value()))
        .map(|change| format!("{} {:.200}", change.tag(), change.value().trim_end()))
        .collect();
    match lines.len() {
        0 => "Only comments, blank lines or the encoding differ.\n".into(),
        1..=MAX_CHANGED_LINES => {
            format!("The lines that differ:\n{}", terminal.quote(&lines.join("\n")))
        }
        count => format!("{count} lines differ, which is too many to show here.\n"),
    }
}
