//! A truncated or damaged file is reported, and no record is lost because of it.

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use hb_tests::{Agent, Control};
use serde_json::json;

use super::{in_folder, sql, stop_daemon};
use crate::{assert_has, text};

/// An agent with no daemon, and the audit log of its one run, which ended 100 days ago.
fn with_old_run(settings: &str) -> (Agent, PathBuf) {
    let agent = Agent::trusted(Agent::POLICY);
    agent.set(settings);
    agent.ok(&["open", "about:blank"]);
    let log = in_folder(&agent.ok(&["close"]), "audit.jsonl");
    stop_daemon(&agent);
    sql(&agent, "UPDATE runs SET ended = strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '-100 days')");
    (agent, log)
}

#[test]
fn damaged_records_are_named_and_nothing_is_changed_or_removed() {
    let (agent, log) = with_old_run("backend = 'bubblewrap'");
    let file = agent.project.path("home/records.db");
    let whole = fs::read(&file).unwrap();
    let mut zeroed = whole.clone();
    zeroed[whole.len() - 4096..].fill(0);
    for (content, words) in [
        (Some(&[][..]), "is empty"),
        (Some(&whole[..1]), "records.db"),
        (Some(&whole[..whole.len() / 2]), "cut short or damaged"),
        (Some(&whole[..whole.len() - 1]), "cut short or damaged"),
        (Some(&zeroed), "cut short or damaged"),
        (Some(&[b'x'; 8192]), "is not a database"),
        (None, "is missing"),
    ] {
        match content {
            Some(bytes) => fs::write(&file, bytes).unwrap(),
            None => fs::remove_file(&file).unwrap(),
        }
        for command in [&["op", "runs"][..], &["browser", "open", "about:blank"]] {
            agent.run(command).assert_says(1, &[words, "Nothing has been removed", "backup"]);
        }
        agent.run(&["op", "stop"]).assert_says(0, &[words]);
        assert!(fs::read(&file).ok().as_deref() == content && log.exists(), "{words}");
    }

    // With intact records the run expires, but a folder that they do not list stays.
    fs::write(&file, &whole).unwrap();
    let unknown = agent.project.path("home/runs/20200101-000000-abcdef");
    fs::create_dir(&unknown).unwrap();
    assert_eq!(agent.op("ok", &["runs"])["runs"][0]["state"], "done");
    hb_tests::eventually("its expiry", || (!log.exists()).then_some(()));
    stop_daemon(&agent);
    assert!(unknown.exists());

    // The advice for a fresh start works.
    fs::remove_file(&file).unwrap();
    fs::rename(agent.project.path("home/runs"), agent.project.path("runs")).unwrap();
    assert_eq!(agent.op("ok", &["runs"])["message"], "There are no runs yet.");
}

#[test]
fn truncated_settings_are_reported_and_nothing_expires() {
    let (agent, log) = with_old_run("backend = 'bubblewrap'\nkeep_files_days = 3650\n");
    let file = agent.project.path("home/settings.toml");
    let whole = fs::read_to_string(&file).unwrap();
    let before = |words: &str| Some(whole[..whole.rfind(words).unwrap()].to_owned());
    for (content, words) in [
        (Some(String::new()), "it is empty"),
        (before("50"), "its end is missing"),
        (before("keep_files"), "it has lost `keep_files_days = 3650`"),
        (Some("max_runs = 2\n".into()), "it has lost `keep_files_days = 3650`"),
        (before("wrap"), "its end is missing"),
        (Some("\0".repeat(whole.len())), "settings.toml"),
        (None, "it is missing"),
    ] {
        match content {
            Some(content) => fs::write(&file, content).unwrap(),
            None => fs::remove_file(&file).unwrap(),
        }
        assert_has(text(&agent.fails("usage", &["open", "about:blank"])["error"]), &[words]);
        agent.run(&["op", "runs"]).assert_says(0, &[words, "no record expires"]);
        stop_daemon(&agent);
        assert!(log.exists(), "{words}");
    }

    let copy = agent.project.path("home/daemon/settings.last");
    assert_has(text(&agent.op("ok", &["runs"])["warning"]), &[copy.to_str().unwrap()]);
    fs::copy(copy, &file).unwrap();
    assert!(agent.op("ok", &["runs"])["warning"].is_null());
    stop_daemon(&agent);
    // A shorter period that the user has set explicitly takes effect.
    fs::write(&file, whole.replace("3650", "36")).unwrap();
    agent.op("ok", &["runs"]);
    hb_tests::eventually("its expiry", || (!log.exists()).then_some(()));
}

#[test]
fn daemons_log_is_bounded_and_its_lines_expire() {
    let agent = Agent::new("");
    let log = agent.project.path("home/daemon/log");
    fs::create_dir(log.parent().unwrap()).unwrap();
    let recent = format!("{}: recent\n", jiff::Timestamp::now());
    let after_a_start = |content: String| {
        fs::write(&log, content).unwrap();
        agent.op("ok", &["runs"]);
        stop_daemon(&agent);
        fs::read_to_string(&log).unwrap()
    };
    assert_eq!(after_a_start(format!("a panic\n2020-01-01T00:00:00Z: old\n{recent}")), recent);
    let kept = after_a_start(recent.repeat(50_000));
    assert!(kept.starts_with(&recent) && kept.len() <= 1 << 20);
}

#[test]
fn sandboxs_log_is_bounded_says_so_and_has_no_query() {
    let agent = Agent::at("order", "");
    let run = agent.op("ok", &["status"]);
    let script = "yes 'see https://a.test/?ticket=swordfish' | head -c 3000000 >&2; echo";
    let control = Control::connect(&in_folder(&run, "control.sock"));
    control
        .into_stream("exec", json!({ "argv": ["sh", "-c", script] }))
        .read_exact(&mut [0])
        .unwrap();
    agent.ok(&["close"]);
    let log = fs::read_to_string(in_folder(&run, "sandbox.log")).unwrap();
    assert!(log.len() < (1 << 20) + 1000 && !log.contains("swordfish"), "{} bytes", log.len());
    assert!(log.contains("ticket=[masked]") && log.trim_end().ends_with("The rest was dropped."));
}
