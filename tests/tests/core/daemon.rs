//! The daemon, its runs and its settings.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use hb_tests::{Agent, Running, eventually};
use serde_json::json;

use crate::{assert_has, text};

#[test]
fn concurrent_clients_start_one_private_daemon_despite_stale_files() {
    let agent = Agent::new("");
    let home = agent.project.path(&"long".repeat(40));
    fs::create_dir_all(home.join("daemon")).unwrap();
    for stale in ["daemon/socket", "daemon/lock"] {
        fs::write(home.join(stale), "stale").unwrap();
    }
    let start = |words: &[&str]| Running::start(agent.command(words).env("HB_HOME", &home));
    let clients: Vec<_> = (0..8).map(|_| start(&["op", "runs"])).collect();
    for mut client in clients {
        client.finish().assert_says(0, &[]);
    }
    let mode = |name| home.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["daemon", "daemon/socket", "records.db"].map(mode), [0o700, 0o600, 0o600]);
    assert_has(&start(&["daemon", "status"]).finish().stdout, &["The daemon is running"]);
    start(&["daemon", "stop"]).finish().assert_says(0, &[]);
    let own = format!("HB_HOME={}\0", home.display());
    let is_left = |entry: fs::DirEntry| {
        String::from_utf8_lossy(&fs::read(entry.path().join("environ")).unwrap_or_default())
            .contains(&own)
    };
    eventually("no daemon", || {
        (!fs::read_dir("/proc").unwrap().flatten().any(is_left)).then_some(())
    });
}

#[test]
fn idle_run_stops_and_then_the_idle_daemon_exits() {
    let agent = Agent::new(Agent::POLICY);
    agent.set("backend = 'bubblewrap'\nrun_idle_seconds = 1\ndaemon_idle_seconds = 1");
    agent.at_terminal(&["policy", "trust"], &["y"]);
    agent.at_terminal(&["op", "consent", "browse"], &["y"]);
    agent.ok(&["open", &agent.url("order")]);
    eventually("the daemon to exit", || {
        (!agent.project.path("home/daemon/socket").exists()).then_some(())
    });
    assert_eq!(agent.json(&["daemon", "status"])["running"], false);
    assert_has(text(&agent.fails("no-run", &["snapshot"])["error"]), &["left idle"]);
}

#[test]
fn named_runs_and_projects_share_nothing() {
    let agent = Agent::at("order", "");
    agent.ok(&["fetch", "/spoof"]);
    agent.ok(&["--run", "other", "open", &agent.url("login")]);
    assert!(!agent.project.shop.requests().pop().unwrap().headers.contains_key("cookie"));
    assert_eq!(agent.click("Place the order")["status"], "held");
    let other = agent.ok(&["snapshot", "--run", "other"]);
    assert_eq!((text(&other["title"]), &other["waiting"]), ("Log in", &json!(null)));

    fs::create_dir(agent.project.path("inner")).unwrap();
    let from_inner = || {
        Running::start(agent.command(&["browser", "tabs"]).current_dir(agent.project.path("inner")))
            .finish()
    };
    from_inner().assert_says(0, &[]);
    agent.project.write("inner/hb-policy.toml", "");
    from_inner().assert_says(1, &["No run \"default\" is open in this project"]);
}

#[test]
fn run_past_the_limit_is_queued() {
    let agent = Agent::new(Agent::POLICY);
    agent.set("backend = 'bubblewrap'\nmax_runs = 1");
    agent.at_terminal(&["policy", "trust"], &["y"]);
    agent.at_terminal(&["op", "consent", "browse"], &["y"]);
    agent.ok(&["open", "about:blank"]);
    let mut second =
        Running::start(&mut agent.command(&["browser", "open", "about:blank", "--run", "b"]));
    eventually("the queue", || {
        (agent.json(&["op", "status", "b"])["state"] == "queued").then_some(())
    });
    agent.ok(&["close"]);
    second.finish().assert_says(0, &[]);
}

#[test]
fn bad_input_is_reported_and_starts_nothing() {
    let agent = Agent::trusted(Agent::POLICY);
    for words in [
        &["click", "button"][..],
        &["nonsense"],
        &["open", "two words"],
        &["open", "about:blank", "--run", "../x"],
        &["open", "about:blank", "--timeout", "30000"],
        &["open", "about:blank", "--jq", ".["],
        &["console", "--since", "yesterday"],
    ] {
        agent.fails("usage", words);
    }
    agent.set("max_run = 2");
    assert_has(
        text(&agent.fails("usage", &["open", "about:blank"])["error"]),
        &["line 3", "max_runs"],
    );
    assert_eq!(agent.json(&["op", "runs"])["runs"], json!([]));

    // Notepad saves a file as UTF-16 with a byte-order mark and CRLF.
    let saved = "\u{feff}backend = 'docker'\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    fs::write(agent.project.path("home/settings.toml"), saved.collect::<Vec<_>>()).unwrap();
    let mut open = agent.command(&["browser", "open", "about:blank"]);
    open.env("DOCKER_HOST", format!("unix://{}", agent.project.path("none.sock").display()));
    Running::start(&mut open).finish().assert_says(1, &["none.sock", "doctor"]);
    assert_eq!(agent.json(&["op", "status"])["state"], "failed");
}
