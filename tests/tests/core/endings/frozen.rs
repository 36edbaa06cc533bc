//! A stop works even if the daemon or a supervisor is suspended, or the database is locked.

use hb_tests::{Agent, Running, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{assert_paused_and_never_fired, make_schedule_due, signal, sql, sqlite, with_schedule};
use crate::routines::WRITABLE;
use crate::{assert_has, text};

/// Starts a run whose page keeps writing, and returns its status once the writes arrive.
pub(super) fn start_writer(agent: &Agent, name: &str) -> Value {
    agent.project.shop.set_page(&format!(
        "<script>let left = 600; const timer = setInterval(() =>
            left-- ? navigator.sendBeacon('/order', '{name}') : clearInterval(timer), 100)</script>"
    ));
    agent.ok(&["open", &agent.project.shop.https("/page"), "--run", name]);
    await_write(agent, name);
    agent.op("ok", &["status", name])
}

fn writes_of(agent: &Agent, name: &str) -> usize {
    agent.writes().iter().filter(|write| write.ends_with(name)).count()
}

fn await_write(agent: &Agent, name: &str) {
    let before = writes_of(agent, name);
    eventually("a write", || (writes_of(agent, name) > before).then_some(()));
}

/// The stop may have interrupted a write, and then the record must say that too.
#[track_caller]
pub(super) fn assert_stopped(record: &Value) {
    let summary = text(&record["summary"]);
    assert_has(summary, &["It was stopped."]);
    let state = if summary.contains("no known outcome: POST") { "unknown" } else { "stopped" };
    assert_eq!(record["state"], state, "{record}");
}

#[track_caller]
fn await_stop(agent: &Agent, name: &str) {
    let status = || agent.op("ok", &["status", name]);
    assert_stopped(&eventually("the end", || {
        Some(status()).filter(|run| run["ended"].is_string())
    }));
}

#[test]
fn stop_ends_the_runs_of_a_frozen_daemon_which_then_records_it_and_pauses_its_schedules() {
    let agent = with_schedule();
    let [first, second, third] =
        ["first", "second", "third"].map(|name| start_writer(&agent, name));
    let daemon = agent.daemon_pid();
    signal(daemon, Signal::STOP);
    signal(Agent::supervisor_of(&third).unwrap(), Signal::STOP);
    for words in [&["op", "runs"][..], &["daemon", "status"], &["browser", "snapshot"]] {
        agent.run(words).assert_says(1, &["is suspended", "kill -CONT", "hb op stop"]);
    }

    assert_eq!(agent.op("ok", &["stop", "first"])["stopped"], json!([first["run"]]));
    assert_eq!(Agent::supervisor_of(&first), None);
    await_write(&agent, "second");
    let count = writes_of(&agent, "first");
    await_write(&agent, "second");
    await_write(&agent, "second");
    assert_eq!(writes_of(&agent, "first"), count);

    assert_eq!(agent.op("ok", &["stop"])["stopped"].as_array().unwrap().len(), 2);
    assert_eq!([&second, &third].map(Agent::supervisor_of), [None, None]);
    make_schedule_due(&agent);
    let count = agent.writes().len();
    signal(daemon, Signal::CONT);
    ["first", "second", "third"].iter().for_each(|name| await_stop(&agent, name));
    // The stop has been carried out, and does not affect a later run.
    agent.ok(&["open", "about:blank"]);
    assert_eq!(agent.ok(&["close"])["state"], "done");
    assert_paused_and_never_fired(&agent);
    assert_eq!(agent.writes().len(), count);
}

#[test]
fn running_command_reports_a_suspended_daemon_and_daemon_stop_kills_it() {
    let agent = Agent::trusted(WRITABLE);
    let run = start_writer(&agent, "default");
    let mut waiting = Running::start(&mut agent.command(&["browser", "wait", "--text", "never"]));
    eventually("the wait", || agent.op("ok", &["status", "--details"])["steps"].get(1).cloned());
    signal(agent.daemon_pid(), Signal::STOP);
    waiting.finish().assert_says(1, &["is suspended", "may have taken effect"]);
    assert_has(text(&agent.json(&["daemon", "stop"])["message"]), &["killed"]);
    assert_eq!(Agent::supervisor_of(&run), None);
    await_stop(&agent, "default");
}

#[test]
fn stop_needs_neither_the_databases_lock_nor_valid_settings() {
    let agent = with_schedule();
    let run = start_writer(&agent, "writer");
    let mut locker = sqlite(&agent, "BEGIN IMMEDIATE");
    agent.set("not toml");
    let stopped = agent.op("ok", &["stop"]);
    assert_eq!(Agent::supervisor_of(&run), None);
    assert_has(text(&stopped["message"]), &["now paused: 1", "database is locked"]);
    assert_stopped(&stopped["runs"][0]);
    assert_has(text(&stopped["runs"][0]["summary"]), &["not recorded yet: database is locked"]);
    locker.finish();
    let open = || sql(&agent, "SELECT run FROM runs WHERE ended IS NULL");
    eventually("the record", || (open() == "[]").then_some(()));
    assert_paused_and_never_fired(&agent);
}

#[test]
fn daemon_that_a_stop_starts_fires_no_schedule_first() {
    let agent = with_schedule();
    agent.json(&["daemon", "stop"]);
    make_schedule_due(&agent);
    assert_has(text(&agent.op("ok", &["stop"])["message"]), &["now paused: 1"]);
    assert_paused_and_never_fired(&agent);
    agent.at_terminal(&["op", "schedule", "add", "tea", "--every", "1s"], &["y"]);
    eventually("a run after the new approval", || agent.writes().get(1).cloned());
}

#[test]
fn stop_and_close_end_a_run_whose_supervisor_is_frozen() {
    let agent = Agent::trusted(WRITABLE);
    for words in [&["op", "stop"], &["browser", "close"]] {
        let run = start_writer(&agent, "default");
        signal(Agent::supervisor_of(&run).unwrap(), Signal::STOP);
        // This step's screenshot can never be taken.
        agent.fails("timeout", &["snapshot", "--timeout", "0.1"]);
        assert_eq!(agent.json(words)["status"], "ok");
        assert_eq!(Agent::supervisor_of(&run), None);
        assert!(agent.op("ok", &["status"])["ended"].is_string());
    }
}
