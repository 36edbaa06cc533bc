//! A download is whole under its real name, or else a part that the run's end names.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hb_tests::{Agent, Control, Model, Scripted, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{end_by, in_folder, signal};
use crate::{assert_has, text};

pub(super) const BIG: usize = 48 << 20;

/// Gives `report.bin`: at `/big` at once, at `/slow` in 7 seconds, at `/stall` never in full, and at `/flaky` cut until `/mend` has been fetched.
pub(super) fn server() -> Scripted {
    let is_mended = AtomicBool::new(false);
    Scripted::start(move |head, mut tcp| {
        let path = head.split([' ', '?']).nth(1).unwrap_or_default();
        if path == "/mend" {
            is_mended.store(true, Ordering::SeqCst);
            return drop(tcp.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nmended"));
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
                "/flaky" if !is_mended.load(Ordering::SeqCst) => return,
                "/slow" => std::thread::sleep(Duration::from_millis(500)),
                _ => {}
            }
        }
    })
}

/// Starts a run that downloads from `path`, and gives its status.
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
        ("stop", "stopped"),
        ("daemon killed", "failed"),
        ("supervisor killed", "failed"),
        ("close", "failed"),
    ] {
        let part =
            in_folder(&start_download(&agent, &server, "/stall"), "downloads/report.bin.part");
        eventually("its part", || part.exists().then_some(()));
        assert_is_part(&end_by(&agent, way), state);
    }
    assert!(agent.op("ok", &["status"])["untrusted"].is_string(), "a page chose that name");
}

#[test]
fn copy_that_is_cut_never_has_the_real_name_and_a_close_lets_it_finish() {
    let server = server();
    let agent = Agent::trusted(&server.policy("read_only"));
    for (way, state) in [("stop", "stopped"), ("daemon killed", "failed"), ("close", "done")] {
        agent.ok(&["open", "about:blank"]);
        let status = agent.op("ok", &["status"]);
        let supervisor = Agent::supervisor_of(&status).unwrap();
        let _opening =
            hb_tests::Running::start(&mut agent.command(&["browser", "open", &server.url("/big")]));
        let size = |name| in_folder(&status, name).metadata().map_or(0, |file| file.len() as usize);
        eventually("the copy", || (size("downloads/report.bin.part") > 0).then_some(()));
        if way == "close" {
            assert_eq!(agent.ok(&["close"])["state"], state);
            assert_eq!(size("downloads/report.bin"), BIG);
            assert!(!in_folder(&status, "downloads/report.bin.part").exists());
        } else {
            // The copy goes through the supervisor, so it stays where it is.
            signal(supervisor, Signal::STOP);
            assert_is_part(&end_by(&agent, way), state);
            assert!((1..BIG).contains(&size("downloads/report.bin.part")));
            assert_eq!(Agent::supervisor_of(&status), None);
        }
    }
}

#[test]
fn close_waits_for_a_download_that_keeps_moving() {
    let server = server();
    let agent = Agent::trusted(&server.policy("read_only"));
    let status = start_download(&agent, &server, "/slow");
    assert_eq!(agent.ok(&["close"])["state"], "done");
    assert_eq!(std::fs::read(in_folder(&status, "downloads/report.bin")).unwrap(), [7; 8192 * 14]);
}

#[test]
fn download_that_failed_is_no_loss_once_it_has_been_repeated() {
    let server = server();
    let agent = Agent::trusted(&server.policy("read_only"));
    let status = start_download(&agent, &server, "/flaky");
    assert_eq!(agent.ok(&["downloads"])["downloads"][0]["state"], "failed");
    agent.ok(&["open", &server.url("/mend")]);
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
    agent.person(&["op", "consent", "desktop"], &["y"]);
    for (way, state) in [("stop", "stopped"), ("daemon killed", "failed")] {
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
fn download_whose_long_url_differs_only_at_its_end_is_no_repeat() {
    let server = server();
    let agent = Agent::trusted(&server.policy("read_only"));
    let path = |number: u8| format!("/flaky?filter={}&file={number}", "a".repeat(3000));
    start_download(&agent, &server, &path(1));
    assert_eq!(agent.ok(&["downloads"])["downloads"][0]["state"], "failed");
    agent.ok(&["open", &server.url("/mend")]);
    agent.ok(&["open", &server.url(&path(2))]);
    let record = end_by(&agent, "close");
    assert_is_part(&record, "failed");
    assert!(in_folder(&record, "downloads/report-2.bin").exists());
}
