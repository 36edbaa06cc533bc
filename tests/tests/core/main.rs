//! Black-box tests of `hb`, with the host's Chromium under bubblewrap.

mod actions;
mod card;
mod daemon;
mod desktop;
mod golden;
mod guards;
mod holds;
mod manual;
mod mcp;
mod observation;
mod person;
mod records;
mod routines;
mod screen_tests;
mod sites;
mod snapshots;
mod tasks;

use serde_json::Value;

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}
