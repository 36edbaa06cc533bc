//! A run's end is reported accurately, and a stop works even when parts of the machine fail.

mod damage;
mod downloads;
mod frozen;
mod full_disk;
mod readers;
mod writes;

use std::path::PathBuf;

use hb_tests::{Agent, Running, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::text;

fn signal(pid: Pid, signal: Signal) {
    kill_process(pid, signal).unwrap();
}

fn in_folder(status: &Value, path: &str) -> PathBuf {
    PathBuf::from(text(&status["folder"])).join(path)
}

/// The ways in which a run can end.
#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Close,
    Stop,
    DaemonKilled,
    SupervisorKilled,
    Idle,
}

/// Ends the latest run, and returns its record.
fn end_by(agent: &Agent, way: End) -> Value {
    let status = agent.op("ok", &["status"]);
    match way {
        End::Close => drop(agent.ok(&["close"])),
        End::Stop => drop(agent.op("ok", &["stop"])),
        End::DaemonKilled => agent.kill_daemon(),
        End::SupervisorKilled => signal(Agent::supervisor_of(&status).unwrap(), Signal::KILL),
        End::Idle => {}
    }
    // A daemon that is dying may still accept the first request.
    let record = || agent.json(&["op", "status", "--details"]);
    eventually("the end", || Some(record()).filter(|record| record["ended"].is_string()))
}

/// Stops the daemon, and waits until its process has exited. Only then has it closed the database.
fn stop_daemon(agent: &Agent) {
    let process = PathBuf::from(format!("/proc/{}/cwd", agent.json(&["daemon", "status"])["pid"]));
    agent.json(&["daemon", "stop"]);
    eventually("the daemon to exit", || process.read_link().err());
}

/// Starts another program that runs `statement` on the records, and keeps them open until its stdin closes.
fn sqlite(agent: &Agent, statement: &str) -> Running {
    let script = "import sqlite3, sys
records = sqlite3.connect('home/records.db', isolation_level=None, timeout=60)
print(records.execute(sys.argv[1]).fetchall(), flush=True)
sys.stdin.read()
records.close()";
    let program = Running::start(agent.project.command("python3").args(["-c", script, statement]));
    program.stdout.wait_for("\n");
    program
}

/// The rows that `statement` returns, as Python prints them.
fn sql(agent: &Agent, statement: &str) -> String {
    sqlite(agent, statement).finish().stdout.trim().into()
}

/// An agent with the routine "tea", scheduled for an hour from now.
fn with_schedule() -> Agent {
    let agent = crate::routines::with_routine(crate::routines::FORM);
    agent.at_terminal(&["op", "schedule", "add", "tea", "--every", "1h"], &["y"]);
    agent
}

pub(crate) fn make_schedule_due(agent: &Agent) {
    sql(agent, "UPDATE schedules SET due = strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '-1 minute')");
}

/// Waits until the pause is in the database, and checks that the schedule has not fired.
#[track_caller]
fn assert_paused_and_never_fired(agent: &Agent) {
    let listed = agent.op("ok", &["schedule", "list"]);
    assert_eq!(listed["schedules"][0]["paused"], "Everything was stopped.");
    let paused = || sql(agent, "SELECT paused FROM schedules");
    eventually("the pause to be recorded", || paused().contains("stopped").then_some(()));
    agent.json(&["daemon", "stop"]);
    assert_eq!(sql(agent, "SELECT run FROM runs WHERE feature = 'routine'"), "[]");
}
