//! Routines that run with nobody there.

use hb_tests::{Agent, eventually};
use serde_json::Value;

use super::{FORM, with_routine};
use crate::{assert_has, text};

fn approve(agent: &Agent) -> String {
    agent.person(&["op", "schedule", "add", "tea", "--every", "1s", "-i", "who=Bo"], &["y"])
}

#[track_caller]
fn awaits(agent: &Agent, key: &str) -> Value {
    eventually(key, || {
        Some(agent.op("ok", &["schedule", "list"])["schedules"][0][key].take())
            .filter(|it| !it.is_null())
    })
}

fn fired(agent: &Agent) -> Vec<Value> {
    let runs = agent.op("ok", &["runs", "--limit", "99"])["runs"].as_array().unwrap().clone();
    runs.into_iter().rev().filter(|run| run["feature"] == "routine").collect()
}

#[test]
fn schedule_needs_a_yes_never_overlaps_outlives_the_daemon_and_is_voided_by_a_change() {
    let agent = with_routine(FORM);
    assert_eq!(
        agent.op("refused", &["schedule", "add", "tea", "--every", "1s"])["reason"],
        "no-approver"
    );
    agent.op("usage", &["schedule", "add", "tea", "--at", "25:00"]);
    agent.project.shop.set_page(&format!("{FORM}<script src=/slow></script>"));
    assert_has(&approve(&agent), &["only sites", "any query and body", "with \"Bo\"", "every 1s"]);
    assert_has(text(&awaits(&agent, "skipped")), &["still running"]);
    assert_has(
        text(&agent.op("not-ready", &["routine", "run", "tea"])["error"]),
        &["running it now"],
    );
    assert_eq!(fired(&agent).len(), 1);
    agent.project.shop.set_page(FORM);
    agent.project.shop.release();
    eventually("a second run", || {
        (fired(&agent).iter().filter(|it| it["state"] == "done").count() > 1).then_some(())
    });

    agent.op("ok", &["schedule", "pause", "tea"]);
    eventually("quiet", || fired(&agent).iter().all(|it| !it["ended"].is_null()).then_some(()));
    let count = fired(&agent).len();
    assert!(
        fired(&agent).windows(2).all(|pair| text(&pair[0]["ended"]) <= text(&pair[1]["started"]))
    );
    assert_eq!(agent.writes()[1..], vec!["POST /order who=Bo"; count]);
    agent.person(&["op", "schedule", "add", "tea", "--every", "4s"], &["y"]);
    agent.kill_daemon();
    eventually("a run of the next daemon", || {
        fired(&agent).get(count).filter(|it| it["state"] == "done").cloned()
    });

    agent.op("ok", &["routine", "save", "default", "tea"]);
    assert_has(text(&awaits(&agent, "paused")), &["voids the approval"]);
    assert_has(
        &agent.person(&["op", "schedule", "resume", "tea"], &["n"]),
        &["version 2", "every 4s"],
    );
    awaits(&agent, "paused");
}

#[test]
fn proxy_stops_what_was_not_approved_on_a_writable_site_and_the_run_asks() {
    let agent = with_routine(FORM);
    let other =
        format!("{FORM}<img src='https://localhost:{}/items'>", agent.project.shop.tls_port);
    for (page, kind) in [(FORM.replace("/order", "/delete"), "write"), (other, "first-visit")] {
        agent.project.shop.set_page(&page);
        approve(&agent);
        assert_eq!(agent.awaits("waiting")["holds"][0]["kind"], kind);
        agent.person(&["op", "holds"], &["n"]);
        assert_has(text(&awaits(&agent, "paused")), &["denied"]);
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
        approve(&agent);
        eventually("the write", || agent.writes().pop().filter(|it| it.contains(path)));
        if path == "/stall" {
            agent.kill_daemon();
        }
        assert_has(text(&awaits(&agent, "paused")), &[cause]);
        assert_eq!(fired(&agent).pop().unwrap()["state"], "unknown");
    }
    assert_eq!(agent.writes()[1..], ["POST /die who=Bo", "POST /stall who=Bo"]);
}

#[test]
fn schedule_outlasts_a_site_that_is_down_and_pauses_at_a_page_that_is_gone() {
    let agent = with_routine(FORM);
    let file = agent.project.path("home/routines/tea/1/routine.json");
    let clean = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, clean.replace("/page", "/status?503")).unwrap();
    approve(&agent);
    eventually("a second run", || (fired(&agent).len() > 1).then_some(()));
    assert_has(text(&agent.op("ok", &["stop"])["message"]), &["now paused: 1"]);
    assert_eq!(awaits(&agent, "paused"), "Everything was stopped.");
    std::fs::write(&file, clean.replace("/page", "/status?404")).unwrap();
    approve(&agent);
    assert_has(text(&awaits(&agent, "paused")), &["HTTP 404"]);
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
