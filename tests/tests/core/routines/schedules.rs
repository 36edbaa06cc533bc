//! Schedules from end to end. The rules of their timing have unit tests in `hb-daemon`.

use hb_tests::{Agent, eventually};
use serde_json::Value;

use super::{FORM, with_routine};
use crate::endings::make_schedule_due;
use crate::{assert_has, text};

/// Approves a schedule at this interval, and returns what the terminal showed.
fn approve(agent: &Agent, interval: &str) -> String {
    agent
        .at_terminal(&["op", "schedule", "add", "tea", "--every", interval, "-i", "who=Bo"], &["y"])
}

/// Approves a schedule that fires once, right away.
fn approve_and_fire(agent: &Agent) {
    approve(agent, "1h");
    make_schedule_due(agent);
}

/// Waits until this field of the schedule is set, and returns it.
#[track_caller]
fn await_field(agent: &Agent, key: &str) -> Value {
    eventually(key, || {
        let value = agent.op("ok", &["schedule", "list"])["schedules"][0][key].take();
        (!value.is_null()).then_some(value)
    })
}

/// The runs of the routine, oldest first.
fn fired(agent: &Agent) -> Vec<Value> {
    let runs = agent.op("ok", &["runs", "--limit", "99"])["runs"].as_array().unwrap().clone();
    runs.into_iter().rev().filter(|run| run["feature"] == "routine").collect()
}

#[track_caller]
fn await_done(agent: &Agent, count: usize) {
    let done = || fired(agent).iter().filter(|run| run["state"] == "done").count();
    eventually("a scheduled run to finish", || (done() == count).then_some(()));
}

#[test]
fn schedule_needs_approval_never_overlaps_outlives_the_daemon_and_is_voided_by_a_change() {
    let agent = with_routine(FORM);
    let unattended = agent.op("refused", &["schedule", "add", "tea", "--every", "1h"]);
    assert_eq!(unattended["reason"], "no-approver");
    agent.op("usage", &["schedule", "add", "tea", "--at", "25:00"]);
    agent.project.shop.set_page(&format!("{FORM}<script src=/slow></script>"));
    let terms = approve(&agent, "1h");
    assert_has(&terms, &["only sites", "any query and body", "with \"Bo\"", "every 1h"]);
    make_schedule_due(&agent);
    await_field(&agent, "last_run");
    make_schedule_due(&agent);
    assert_has(text(&await_field(&agent, "skipped")), &["still running"]);
    let by_hand = agent.op("not-ready", &["routine", "run", "tea"]);
    assert_has(text(&by_hand["error"]), &["running it now"]);
    assert_eq!(fired(&agent).len(), 1);
    agent.project.shop.set_page(FORM);
    agent.project.shop.release();
    await_done(&agent, 1);

    agent.kill_daemon();
    make_schedule_due(&agent);
    await_done(&agent, 2);
    assert_eq!(agent.writes()[1..], ["POST /order who=Bo"; 2]);

    agent.op("ok", &["routine", "save", "default", "tea"]);
    assert_has(text(&await_field(&agent, "paused")), &["voids the approval"]);
    let terms = agent.at_terminal(&["op", "schedule", "resume", "tea"], &["n"]);
    assert_has(&terms, &["version 2", "every 1h"]);
    await_field(&agent, "paused");
    agent.at_terminal(&["op", "schedule", "resume", "tea"], &["y"]);
    await_field(&agent, "due");
    agent.op("ok", &["schedule", "pause", "tea"]);
    assert_eq!(await_field(&agent, "paused"), "The user paused it.");
}

#[test]
fn proxy_stops_what_was_not_approved_on_a_writable_site_and_the_run_asks() {
    let agent = with_routine(FORM);
    let other =
        format!("{FORM}<img src='https://localhost:{}/items'>", agent.project.shop.tls_port);
    for (page, kind) in [(FORM.replace("/order", "/delete"), "write"), (other, "first-visit")] {
        agent.project.shop.set_page(&page);
        approve_and_fire(&agent);
        assert_eq!(agent.awaits("waiting")["holds"][0]["kind"], kind);
        agent.at_terminal(&["op", "holds"], &["n"]);
        assert_has(text(&await_field(&agent, "paused")), &["denied"]);
    }
    assert_eq!(agent.writes(), ["POST /order who=Ada"]);
    assert!(!agent.project.shop.log().contains(&"GET /items".into()));
}

#[test]
fn schedule_pauses_after_a_write_whose_outcome_is_unknown() {
    let agent = with_routine(FORM);
    let file = agent.project.path("home/routines/tea/1/routine.json");
    let clean = std::fs::read_to_string(&file).unwrap();
    for (path, cause) in [("/die", "no known outcome"), ("/stall", "is unknown")] {
        std::fs::write(&file, clean.replace("/order", path)).unwrap();
        agent.project.shop.set_page(&FORM.replace("/order", path));
        approve_and_fire(&agent);
        eventually("the write", || agent.writes().pop().filter(|write| write.contains(path)));
        if path == "/stall" {
            agent.kill_daemon();
        }
        assert_has(text(&await_field(&agent, "paused")), &[cause]);
        assert_eq!(fired(&agent).pop().unwrap()["state"], "unknown");
    }
    assert_eq!(agent.writes()[1..], ["POST /die who=Bo", "POST /stall who=Bo"]);
}

/// This is the one test in which the real clock makes a schedule due.
#[test]
fn schedule_outlasts_a_site_that_is_down_and_pauses_at_a_page_that_is_gone() {
    let agent = with_routine(FORM);
    let file = agent.project.path("home/routines/tea/1/routine.json");
    let clean = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, clean.replace("/page", "/status?503")).unwrap();
    approve(&agent, "1s");
    eventually("a second run", || (fired(&agent).len() > 1).then_some(()));
    assert_has(text(&agent.op("ok", &["stop"])["message"]), &["now paused: 1"]);
    assert_eq!(await_field(&agent, "paused"), "Everything was stopped.");
    std::fs::write(&file, clean.replace("/page", "/status?404")).unwrap();
    approve_and_fire(&agent);
    assert_has(text(&await_field(&agent, "paused")), &["HTTP 404"]);
}

#[test]
fn unit_starts_the_daemon_of_this_home_and_replaces_no_other() {
    let agent = Agent::new(Agent::POLICY);
    let file = text(&agent.op("ok", &["schedule", "unit", "--install"])["file"]).to_owned();
    let home = format!("Environment=\"HB_HOME={}\"", agent.project.path("home").display());
    assert_has(&std::fs::read_to_string(&file).unwrap(), &["hb\" daemon serve", &home]);
    std::fs::write(&file, "mine").unwrap();
    agent.op("usage", &["schedule", "unit", "--install"]);
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "mine");
}
