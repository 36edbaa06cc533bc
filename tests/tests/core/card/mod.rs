//! The card page, in a real browser.

mod access;
mod accounts;
mod actions;
mod adapters;
mod answer_key;
mod approval_queue;
mod handover;
mod japanese;
mod layout;
mod libraries;
mod popups;
mod routines;
mod runs;
mod settings;
mod share;
mod unsent;

use std::path::{Path, PathBuf};

use hb_tests::{Agent, Tab, eventually};
use serde_json::Value;

use crate::text;

const ORDER: &str = "POST /order name=&count=1&day=&colour=b";
pub(crate) const PASSWORD: &str = "Tr0ub4dor&3";

#[track_caller]
fn await_writes(agent: &Agent, writes: &[&str]) {
    eventually("the writes", || (agent.writes().len() >= writes.len()).then_some(()));
    assert_eq!(agent.writes(), writes);
}

/// An agent at a page with this content, and the user's card page.
fn at_page(html: &str) -> (Agent, Tab) {
    let agent = Agent::trusted(Agent::POLICY);
    agent.project.shop.set_page(html);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    let tab = Tab::open(&agent);
    (agent, tab)
}

/// Has the agent open a page with this content, and the user take it over.
fn operate(agent: &Agent, html: &str) -> Tab {
    agent.project.shop.set_page(html);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    let tab = Tab::open(agent);
    tab.click("Operate by hand");
    tab.sees("Your keys are not recorded");
    tab
}

#[track_caller]
fn await_read(agent: &Agent, target: &str) {
    let line = format!("GET {target}");
    eventually(&line, || agent.project.shop.log().contains(&line).then_some(()));
}

fn post(agent: &Agent, run: &str, body: &str) {
    agent.held(&["--run", run, "fetch", "/order", "--method", "POST", "--body", body]);
}

/// Waits until the first element that fits `selector` has `words`.
#[track_caller]
fn sees_in(tab: &Tab, selector: &str, words: &str) {
    tab.ask(&format!("expect(page.locator({selector:?}).first).to_contain_text({words:?})"));
}

fn folder_of(record: &Value) -> PathBuf {
    text(&record["folder"]).into()
}

/// The files below `folder` that contain `words`.
pub(crate) fn files_with(folder: &Path, words: &str) -> Vec<PathBuf> {
    let inside = |path: PathBuf| match std::fs::read(&path) {
        Ok(bytes) if String::from_utf8_lossy(&bytes).contains(words) => vec![path],
        _ if path.is_dir() => files_with(&path, words),
        _ => Vec::new(),
    };
    folder.read_dir().unwrap().flat_map(|entry| inside(entry.unwrap().path())).collect()
}

/// Logs in on the members' page, which the user has taken over.
#[track_caller]
pub(crate) fn log_in(agent: &Agent, tab: &Tab) {
    tab.sees("Your keys are not recorded");
    tab.ask("click_in_view(450, 320)");
    tab.ask("page.keyboard.type('ada')");
    tab.press("Tab");
    tab.ask(&format!("page.keyboard.type({PASSWORD:?})"));
    tab.press("Enter");
    tab.sees("user=ada");
    tab.lacks(PASSWORD);
    tab.click("Allow once");
    await_writes(agent, &["POST /store/session user=ada&password=Tr0ub4dor%263"]);
    tab.ask("expect(page.locator('.address')).to_contain_text('/store/order')");
}
