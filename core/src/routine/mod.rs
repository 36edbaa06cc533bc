//! `hb op routine`, and the making of a routine from a run.

mod command;

use hb_api::Language;
pub(crate) use hb_store::legacy::routine::*;

pub(crate) use self::command::{RoutineCommand, carry_out, read_input};

/// The language of the user's locale.
pub(crate) fn usual_language() -> Language {
    let variables = ["LC_ALL", "LC_MESSAGES", "LANG"].into_iter();
    let locale =
        variables.filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty());
    if locale.is_some_and(|locale| locale.starts_with("ja")) { Language::Ja } else { Language::En }
}
