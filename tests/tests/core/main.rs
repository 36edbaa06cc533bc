//! Black-box tests of `hb`, with the host's Chromium under bubblewrap.

mod actions;
mod adapters;
mod attribution;
mod builds;
mod card;
mod cluster;
mod connections;
mod daemon;
mod desktop;
mod endings;
mod fidelity;
mod golden;
mod guards;
mod holds;
mod large_pages;
mod manual;
mod mcp;
mod observation;
mod pages;
mod playwright;
mod privacy;
mod records;
mod routines;
mod snapshots;
mod tasks;
mod trust;
mod tutorial;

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

fn has_engine() -> bool {
    let info = std::process::Command::new("docker").arg("info").output();
    can_run(info.is_ok_and(|output| output.status.success()), "no Docker engine answers")
}

/// If it is not `possible`, the test is skipped and named, but not in CI.
fn can_run(possible: bool, why_not: &str) -> bool {
    if !possible {
        assert!(std::env::var("CI").is_err(), "{why_not}");
        let said =
            format!("SKIPPED {}: {why_not}\n", std::thread::current().name().unwrap_or_default());
        // The harness would swallow `eprintln!`.
        std::io::Write::write_all(&mut std::io::stderr(), said.as_bytes()).unwrap();
    }
    possible
}
