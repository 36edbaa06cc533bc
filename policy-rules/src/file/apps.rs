//! Reads `[apps]`.

use super::error::Fault;
use super::value::Value;
use crate::apps::{App, AppEntry, AppTier, Apps, LISTS};

const TIERS: [(&str, AppTier); 6] = [
    ("full", AppTier::Full),
    ("click_only", AppTier::ClickOnly),
    ("view_only", AppTier::ViewOnly),
    ("off_limits", AppTier::OffLimits),
    ("production", AppTier::OffLimits),
    ("personal_data", AppTier::OffLimits),
];

/// Each action is judged against all of them.
const MAX_ENTRIES: usize = 1000;

pub(super) fn read(value: Value<'_>) -> Result<Apps, Fault> {
    let keys: Vec<_> = TIERS.iter().map(|it| it.0).chain(["default", "unlock"]).collect();
    let (table, mut apps) = (value.table(&keys)?, Apps::default());
    if let Some(default) = table.get("default") {
        apps.default = default.choice(&AppTier::ALL.map(|tier| (tier.code(), tier)))?;
    }
    let locks: Vec<_> = LISTS.iter().filter(|it| !it.is_fixed).map(|it| (it.key, it.key)).collect();
    for kind in table.list("unlock")? {
        apps.unlocked.push(kind.choice(&locks)?);
    }
    for (key, tier) in TIERS {
        for item in table.list(key)? {
            if apps.entries.len() == MAX_ENTRIES {
                let message = format!("`apps` has over {MAX_ENTRIES} entries");
                return Err(item.fault(message, "set its `default`, or use * in names"));
            }
            let entry = entry(item, key, tier)?;
            check_effect(&apps, &entry).map_err(|fault| item.blame(fault))?;
            apps.entries.push(entry);
        }
    }
    Ok(apps)
}

fn entry(item: Value<'_>, key: &'static str, tier: AppTier) -> Result<AppEntry, Fault> {
    let (name, title) = match item.is_table() {
        true => item.table(&["app", "title"]).map(|it| (it.get("app"), it.get("title")))?,
        false => (Some(item), None),
    };
    if name.is_none() && title.is_none() {
        return Err(item.fault("this entry is empty", "give it an `app`, a `title` or both"));
    }
    let title = title.map(text).transpose()?;
    Ok(AppEntry { key, tier, name: name.map(program).transpose()?, title })
}

/// A pasted path, or the name of a desktop entry's file, stands for the name in it.
fn program(value: Value<'_>) -> Result<String, Fault> {
    let typed = text(value)?;
    let name = typed.rsplit('/').next().unwrap_or_default().trim_end_matches(".desktop");
    match name.is_empty() || name.contains([',', '、', ';']) {
        true => {
            Err(value.fault("this is not one app's name", "write it like [\"mousepad\", \"gimp\"]"))
        }
        false => Ok(name.into()),
    }
}

fn text(value: Value<'_>) -> Result<String, Fault> {
    let text = value.string()?.trim();
    if !(1..=200).contains(&text.chars().count()) {
        return Err(value.fault(
            "this is empty, or over 200 characters",
            "write a name, or a few words of a title",
        ));
    }
    match crate::inert(text) == text {
        true => Ok(text.into()),
        false => Err(value.fault("this has an invisible character", "retype it")),
    }
}

/// An entry that seems to allow what it cannot is an error.
fn check_effect(apps: &Apps, entry: &AppEntry) -> Result<(), Fault> {
    if entry.tier == AppTier::Full && entry.title.is_some() {
        return Err(Fault::new(
            "a title can only restrict, since a window chooses its own",
            "name the app alone",
        ));
    }
    let app = App { programs: entry.name.iter().cloned().collect(), ..App::default() };
    match apps.lock_on(&app).filter(|_| entry.tier != AppTier::OffLimits) {
        Some(list) if list.is_fixed => Err(Fault::new(
            format!("this is {}, which is always off limits", list.kind),
            "remove it",
        )),
        Some(list) => Err(Fault::new(
            format!("this is {}, which is off limits by default", list.kind),
            format!("add unlock = [\"{}\"] to [apps]", list.key),
        )),
        None => Ok(()),
    }
}
