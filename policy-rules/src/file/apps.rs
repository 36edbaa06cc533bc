//! Reads `[apps]`.

use super::value::Value;
use crate::apps::{App, AppEntry, AppTier, Apps, LISTS};
use crate::error::Diagnostic;

const TIERS: [(&str, AppTier); 6] = [
    ("full", AppTier::Full),
    ("click_only", AppTier::ClickOnly),
    ("view_only", AppTier::ViewOnly),
    ("off_limits", AppTier::OffLimits),
    ("production", AppTier::OffLimits),
    ("personal_data", AppTier::OffLimits),
];

/// Each action is checked against every entry, so their number is bounded.
const MAX_ENTRIES: usize = 1000;

pub(super) fn read(value: Value<'_>) -> Result<Apps, Diagnostic> {
    let keys: Vec<_> = TIERS.iter().map(|(key, _)| *key).chain(["default", "unlock"]).collect();
    let table = value.table(&keys)?;
    let mut apps = Apps::default();
    if let Some(default) = table.get("default") {
        apps.default = default.choice(&AppTier::ALL.map(|tier| (tier.code(), tier)))?;
    }
    let locks: Vec<_> =
        LISTS.iter().filter(|list| !list.is_fixed).map(|list| (list.key, list.key)).collect();
    for kind in table.list("unlock")? {
        apps.unlocked.push(kind.choice(&locks)?);
    }
    for (key, tier) in TIERS {
        for item in table.list(key)? {
            if apps.entries.len() == MAX_ENTRIES {
                let message = format!("`apps` has over {MAX_ENTRIES} entries");
                return Err(item.error(message, "set its `default`, or use * in names"));
            }
            let entry = entry(item, key, tier)?;
            check_effect(&apps, &entry).map_err(|error| item.attach(error))?;
            apps.entries.push(entry);
        }
    }
    Ok(apps)
}

fn entry(item: Value<'_>, key: &'static str, tier: AppTier) -> Result<AppEntry, Diagnostic> {
    let (name, title) = match item.is_table() {
        true => {
            item.table(&["app", "title"]).map(|table| (table.get("app"), table.get("title")))?
        }
        false => (Some(item), None),
    };
    if name.is_none() && title.is_none() {
        return Err(item.error("this entry is empty", "give it an `app`, a `title` or both"));
    }
    let title = title.map(text).transpose()?;
    Ok(AppEntry { key, tier, name: name.map(program).transpose()?, title })
}

/// Accepts a path or a `.desktop` file's name too, and reduces it to the program's name.
fn program(value: Value<'_>) -> Result<String, Diagnostic> {
    let typed = text(value)?;
    let name = typed.rsplit('/').next().unwrap_or_default().trim_end_matches(".desktop");
    match name.is_empty() || name.contains([',', '、', ';']) {
        true => {
            Err(value.error("this is not one app's name", "write it like [\"mousepad\", \"gimp\"]"))
        }
        false => Ok(name.into()),
    }
}

fn text(value: Value<'_>) -> Result<String, Diagnostic> {
    let text = value.string()?.trim();
    if !(1..=200).contains(&text.chars().count()) {
        return Err(value.error(
            "this is empty, or over 200 characters",
            "write a name, or a few words of a title",
        ));
    }
    match crate::inert(text) == text {
        true => Ok(text.into()),
        false => Err(value.error("this has an invisible character", "retype it")),
    }
}

/// Rejects an entry that appears to allow something, but would have no effect.
fn check_effect(apps: &Apps, entry: &AppEntry) -> Result<(), Diagnostic> {
    if entry.tier == AppTier::Full && entry.title.is_some() {
        return Err(Diagnostic::new(
            "a title can only restrict, since a window chooses its own",
            "name the app alone",
        ));
    }
    let app = App { programs: entry.name.iter().cloned().collect(), ..App::default() };
    match apps.blocking_list(&app).filter(|_| entry.tier != AppTier::OffLimits) {
        Some(list) if list.is_fixed => Err(Diagnostic::new(
            format!("this is {}, which is always off limits", list.kind),
            "remove it",
        )),
        Some(list) => Err(Diagnostic::new(
            format!("this is {}, which is off limits by default", list.kind),
            format!("add unlock = [\"{}\"] to [apps]", list.key),
        )),
        None => Ok(()),
    }
}
