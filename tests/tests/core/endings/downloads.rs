//! A download has its real name only if it is complete. Otherwise it is a `.part` file, which the run's summary names.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hb_tests::{Agent, Control, Model, Scripted, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{End, end_by, in_folder, signal};
use crate::{assert_has, text};

pub(super) const BIG: usize = 48 << 20;

/// Serves `report.bin` in four ways: `/big` at once, `/slow` over 7 seconds, `/stall` never in full, and `/flaky`
/// truncated until `/repair` has been requested.
pub(super) fn server() -> Scripted {
    let is_repaired = AtomicBool::new(false);
    Scripted::start(move |head, mut tcp| {
        let path = head.split([' ', '?']).nth(1).unwrap_or_default();
        if path == "/repair" {
            is_repaired.store(true, Ordering::SeqCst);
            return drop(tcp.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nrepaired"));
        }
        let (piece, count) = if path == "/big" { (BIG, 1) } else { (8192, 14) };
        let _ = write!(
            tcp,
            "HTTP/1.1 200 OK\r\ncontent-type: application/octet-stream\r\nconnection: close\r\n\
            content-disposition: attachment; filename=report.bin\r\ncontent-length: {}\r\n\r\n",
            piece * count
        );
        for _ in 0..count {
            let _ = tcp.write_all(&vec![7; piece]);
            match path {
                "/stall" => return drop(tcp.read(&mut [0])),
                "/flaky" if !is_repaired.load(Ordering::SeqCst) => return,
                // The slowness is what is tested: it outlasts the 4 seconds that a close waits for a stalled download.
                "/slow" => std::thread::sleep(Duration::from_millis(500)),
                _ => {}
            }
        }
    })
}

/// Starts a run that downloads from `path`, and returns its status.
pub(super) fn start_download(agent: &Agent, server: &Scripted, path: &str) -> Value {
    agent.ok(&["open", "about:blank"]);
    let status = agent.op("ok", &["status"]);
    agent.ok(&["open", &server.url(path)]);
    status
}

#[track_caller]
pub(super) fn assert_is_part(record: &Value, state: &str) {
    assert_eq!(record["state"], state, "{record}");
    assert_has(text(&record["summary"]), &["only a part: downloads/report.bin.part."]);
    assert_has(&record["files"].to_string(), &["\"downloads/report.bin.part\""]);
    assert!(!in_folder(record, "downloads/report.bin").exists());
}

#[test]
fn download_that_is_under_way_is_a_named_part_however_the_run_ends() {
    let server = server();
    let agent = Agent::trusted(&server.policy("read_only"));
    for (way, state) in [
        (End::Stop, "stopped"),
        (End::DaemonKilled, "failed"),
        (End::SupervisorKilled, "failed"),
        (End::Close, "failed"),
    ] {
        let part =
            in_folder(&start_download(&agent, &server, "/stall"), "downloads/report.bin.part");
        eventually("its part", || part.exists().then_some(()));
        assert_is_part(&end_by(&agent, way), state);
    }
    assert!(agent.op("ok", &["status"])["untrusted"].is_string(), "a page chose that name");
}

#[test]
fn interrupted_copy_never_has_the_real_name_and_a_close_lets_it_finish() {
    let server = server();
    let agent = Agent::trusted(&server.policy("read_only"));
    for (way, state) in
        [(End::Stop, "stopped"), (End::DaemonKilled, "failed"), (End::Close, "done")]
    {
        agent.ok(&["open", "about:blank"]);
        let status = agent.op("ok", &["status"]);
        let supervisor = Agent::supervisor_of(&status).unwrap();
        let _opening =
            hb_tests::Running::start(&mut agent.command(&["browser", "open", &server.url("/big")]));
        let size = |name| in_folder(&status, name).metadata().map_or(0, |file| file.len() as usize);
        eventually("the copy", || (size("downloads/report.bin.part") > 0).then_some(()));
        if way == End::Close {
            assert_eq!(agent.ok(&["close"])["state"], state);
            assert_eq!(size("downloads/report.bin"), BIG);
            assert!(!in_folder(&status, "downloads/report.bin.part").exists());
        } else {
            // The copy goes through the supervisor, so suspending that halts it.
            signal(supervisor, Signal::STOP);
            assert_is_part(&end_by(&agent, way), state);
            assert!((1..BIG).contains(&size("downloads/report.bin.part")));
            assert_eq!(Agent::supervisor_of(&status), None);
        }
    }
}

#[test]
fn close_waits_for_a_download_that_makes_progress() {
    let server = server();
    let agent = Agent::trusted(&server.policy("read_only"));
    let status = start_download(&agent, &server, "/slow");
    assert_eq!(agent.ok(&["close"])["state"], "done");
    assert_eq!(std::fs::read(in_folder(&status, "downloads/report.bin")).unwrap(), [7; 8192 * 14]);
}

#[test]
fn failed_download_does_not_fail_the_run_once_a_retry_succeeds() {
    let server = server();
    let agent = Agent::trusted(&server.policy("read_only"));
    let status = start_download(&agent, &server, "/flaky");
    assert_eq!(agent.ok(&["downloads"])["downloads"][0]["state"], "failed");
    agent.ok(&["open", &server.url("/repair")]);
    agent.ok(&["open", &server.url("/flaky")]);
    let closed = agent.ok(&["close"]);
    assert_eq!(closed["state"], "done");
    assert_has(text(&closed["summary"]), &["started again from the same URL: report.bin."]);
    let files = in_folder(&status, "downloads").read_dir().unwrap();
    assert_eq!(files.map(|file| file.unwrap().file_name()).collect::<Vec<_>>(), ["report.bin"]);
}

#[test]
fn desktops_file_that_was_not_fetched_is_a_named_part() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.at_terminal(&["op", "consent", "desktop"], &["y"]);
    for (way, state) in [(End::Stop, "stopped"), (End::DaemonKilled, "failed")] {
        let pause = json!(["ask_person", { "reason": "instruction", "note": "A pause" }]);
        let _model = Model::start(&agent, json!([{ "says": [pause] }]));
        let run = agent.op("ok", &["desktop", "--detach", "Wait"]);
        agent.awaits("waiting");
        let script = json!({ "argv": ["sh", "-c", "echo tea >/downloads/report.bin; echo"] });
        let control = Control::connect(&in_folder(&run, "control.sock"));
        control.into_stream("exec", script).read_exact(&mut [0]).unwrap();
        let part = in_folder(&run, "downloads/report.bin.part");
        eventually("its part", || part.exists().then_some(()));
        assert_is_part(&end_by(&agent, way), state);
    }
}

#[test]
fn download_whose_long_url_differs_only_at_its_end_is_not_a_retry() {
    let server = server();
    let agent = Agent::trusted(&server.policy("read_only"));
    let path = |number: u8| format!("/flaky?filter={}&file={number}", "a".repeat(3000));
    start_download(&agent, &server, &path(1));
    assert_eq!(agent.ok(&["downloads"])["downloads"][0]["state"], "failed");
    agent.ok(&["open", &server.url("/repair")]);
    agent.ok(&["open", &server.url(&path(2))]);
    let record = end_by(&agent, End::Close);
    assert_is_part(&record, "failed");
    assert!(in_folder(&record, "downloads/report-2.bin").exists());
}
