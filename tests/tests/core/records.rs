//! What is recorded of a run, however it ends.

use std::path::Path;

use hb_tests::{Agent, Running, eventually};
use serde_json::{Value, json};

use crate::{assert_has, text};

const HOLDS: [&str; 2] = ["op", "holds"];

/// Whether any process has the run's folder as its working directory, as the run's supervisor does.
fn has_supervisor(status: &Value) -> bool {
    let is_there = |entry: std::fs::DirEntry| {
        entry
            .path()
            .join("cwd")
            .read_link()
            .is_ok_and(|cwd| cwd == Path::new(text(&status["folder"])))
    };
    std::fs::read_dir("/proc").unwrap().flatten().any(is_there)
}

#[test]
fn record_has_the_steps_holds_and_files_of_a_run() {
    let agent = Agent::at("order?token=abc", "");
    agent.ok(&["fill", &agent.at_line("Name"), "Ada"]);
    agent.click("Place the order");
    agent.at_terminal(&HOLDS, &["y"]);
    agent.ok(&["wait"]);
    let closed = agent.ok(&["close"]);
    assert!(!has_supervisor(&closed));
    agent.run(&["daemon", "stop"]);

    let record = agent.json(&["op", "status", text(&closed["run"]), "--details"]);
    assert_eq!(
        [&record["state"], &record["asked"]],
        ["done", &format!("open {}", agent.url("order?token=[masked]"))]
    );
    assert_has(text(&record["asked_by"]), &["uid ", "the command line"]);
    assert_has(text(&record["versions"]["browser"]), &["Chrome/"]);
    assert_has(text(&record["summary"]), &["Approved writes sent: 1."]);
    let steps = record["steps"].as_array().unwrap();
    let actions: Vec<_> = steps.iter().map(|step| text(&step["action"])).collect();
    assert_eq!(actions, ["open", "snapshot", "fill", "snapshot", "click", "wait"]);
    let click = &steps[4];
    assert_eq!([&click["target"], &click["status"]], ["button \"Place the order\"", "ok"]);
    assert!(click["before"].is_string() && click["before"] != click["after"], "{click}");
    assert_eq!(
        [&record["holds"][0]["step"], &record["holds"][0]["outcome"]],
        [&json!(5), &json!("sent")]
    );

    let files = record["files"].as_array().unwrap();
    let sums: String = files
        .iter()
        .map(|file| format!("{}  {}\n", text(&file["sha256"]), text(&file["path"])))
        .collect();
    assert_has(
        &sums,
        &["audit.jsonl", text(&click["after"]), text(&record["holds"][0]["screenshot"])],
    );
    assert!(files.iter().all(|file| file["expires"].as_str() > record["ended"].as_str()));
    let mut check = Running::start(
        agent.project.command("sha256sum").arg("-c").current_dir(text(&record["folder"])),
    );
    check.write(sums);
    check.finish().assert_says(0, &[]);
}

#[test]
fn stop_ends_every_run_and_a_held_write_is_never_sent() {
    let agent = Agent::at("order", "");
    agent.click("Place the order");
    agent.ok(&["open", &agent.url("tricky"), "--run", "b"]);
    let mut waiting =
        Running::start(&mut agent.command(&["browser", "wait", "--text", "never", "--run", "b"]));
    eventually("the wait", || {
        agent.json(&["op", "status", "b", "--details"])["steps"].get(1).cloned()
    });
    let stopped = agent.json(&["op", "stop"]);
    assert_eq!(stopped["runs"].as_array().unwrap().len(), 2);
    for run in stopped["runs"].as_array().unwrap() {
        assert_eq!(run["state"], "stopped");
        eventually("its processes to go", || (!has_supervisor(run)).then_some(()));
    }
    waiting.finish().assert_says(1, &["It was stopped"]);
    assert_eq!(
        agent.json(&["op", "status", "default", "--details"])["holds"][0]["outcome"],
        "withdrawn"
    );
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn run_that_is_cut_off_is_unknown_after_an_approved_write_and_is_not_retried() {
    let agent = Agent::at("order", "");
    agent.click("Place the order");
    agent.at_terminal(&HOLDS, &["y"]);
    agent.ok(&["open", &agent.url("order"), "--run", "reader"]);
    assert!(has_supervisor(&agent.json(&["op", "status", "default"])));
    agent.kill_daemon();
    for (name, state) in [("default", "unknown"), ("reader", "failed")] {
        let status = agent.json(&["op", "status", name]);
        assert_eq!(status["state"], state);
        eventually("its processes to go", || (!has_supervisor(&status)).then_some(()));
    }
    assert_has(text(&agent.fails("no-run", &["refresh"])["error"]), &["unknown"]);
    assert_eq!(agent.writes().len(), 1);
}

#[test]
fn write_with_no_reply_makes_the_run_unknown_however_it_ends() {
    let agent = Agent::at("tricky", "");
    agent.click("Order and lose the reply");
    agent.at_terminal(&HOLDS, &["y"]);
    assert_eq!(agent.fails("refused", &["wait"])["reason"], "outcome-unknown");
    assert_eq!(agent.ok(&["close"])["state"], "unknown");

    agent.ok(&["open", &agent.url("tricky")]);
    agent.click("Order and get no reply");
    let mut terminal = hb_tests::Pty::start(&agent.command(&HOLDS));
    terminal.answer(1, "y");
    eventually("the write", || (agent.writes().len() == 2).then_some(()));
    assert_eq!(agent.json(&["op", "stop", "default"])["state"], "unknown");
    assert_eq!(agent.writes(), ["POST /die", "POST /stall"]);
}
