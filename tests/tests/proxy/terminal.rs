//! The prompt, at a real terminal.

use std::net::SocketAddr;

use hb_tests::{Dns, Project, Pty, Wire, binary};

use crate::hold_groups::BEACON;
use crate::{UNLISTED, attended, serve};

fn start(project: &Project, flags: &[&str]) -> (Pty, SocketAddr) {
    let pty = Pty::start(&serve(project, flags));
    let ready: serde_json::Value = serde_json::from_str(&pty.screen.wait_for("\n")).unwrap();
    (pty, ready["listen"].as_str().unwrap().parse().unwrap())
}

fn at_terminal(project: &Project) -> (Pty, impl Fn(&str, &str) -> Wire) {
    let (pty, address) = start(project, &[]);
    let post = move |path: &str, body: &str| {
        let mut wire = Wire::connect(address);
        wire.request("POST", &project.shop.http(path), "", body);
        wire
    };
    (pty, post)
}

#[test]
fn first_visit_is_asked_before_the_write() {
    let project = Project::new(UNLISTED);
    let (mut pty, post) = at_terminal(&project);
    let mut wire = post("/order", "item=42");
    assert!(pty.answer(1, "y").contains("Allow reading shop.test:"));
    assert!(pty.answer(2, "YES ").contains("Send this POST to shop.test:"));
    assert_eq!(wire.reply().status, 200);
}

#[test]
fn only_a_whole_yes_typed_after_the_question_counts() {
    let project = Project::new(Project::READ_ONLY);
    let (mut pty, post) = at_terminal(&project);
    pty.type_keys("y\r");
    pty.screen.wait_for("y\r\n");
    let mut wire = post("/order", "password=hunter2");
    assert!(!pty.answer(1, "").contains("hunter2"));
    pty.answer(2, "\x1b[?1;2$y");
    pty.answer(3, "d");
    assert!(pty.screen.wait_for_nth("[y/n] ", 4).contains("| password=hunter2"));
    pty.type_keys("\x04");
    wire.reply().assert_refused(403, "denied");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn request_cannot_draw_on_the_terminal() {
    let project = Project::new(Project::READ_ONLY);
    let (mut pty, post) = at_terminal(&project);
    let _wire = post("/\u{202e}", "\x1b[2J\x1b]0;title\x07\rspoof\u{202e}");
    pty.answer(1, "d");
    let screen = pty.answer(2, "n");
    assert!(screen.contains(r"| \u{1b}[2J\u{1b}]0;title\u{7}\rspoof\u{202e}"), "{screen}");
    assert!(!screen.contains("\x1b[2J") && !screen.contains(['\x07', '\u{202e}']), "{screen:?}");
}

#[test]
fn approval_meant_for_a_withdrawn_write_misses_the_next() {
    let project = Project::new(Project::READ_ONLY);
    let (mut pty, post) = at_terminal(&project);
    let bait = post("/order", "item=harmless");
    pty.screen.wait_for("[y/n] ");
    let mut swapped = post("/order", "item=costly");
    drop(bait);
    pty.screen.wait_for("the client left");
    pty.type_keys("y\r");
    assert!(pty.answer(2, "n").contains("item=costly"));
    swapped.reply().assert_refused(403, "denied");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn holds_command_asks_about_each_and_ends() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let _wires = ["item=1", "item=2"]
        .map(|body| (proxy.post(&project.shop.https("/order"), body), control.next("hold")));
    let mut pty = Pty::start(project.command(binary("hb-proxy")).args([
        "holds",
        "--control",
        "control.sock",
    ]));
    pty.answer(1, "n");
    pty.answer(2, "y");
    let (status, screen) = pty.finish();
    assert!(status == 0 && screen.contains("it was sent"), "{status}: {screen}");
    assert_eq!(project.shop.log(), ["POST /order item=2"]);
}

/// Sends `count` requests at once, each on a connection that was opened beforehand.
fn burst(address: SocketAddr, count: usize, send: impl Fn(&mut Wire, usize)) -> Vec<Wire> {
    let mut wires: Vec<_> = (0..count).map(|_| Wire::connect(address)).collect();
    wires.iter_mut().enumerate().for_each(|(n, wire)| send(wire, n));
    wires
}

#[test]
fn thirty_hosts_of_one_page_are_one_question_that_names_each() {
    let (project, dns) = (Project::new(""), Dns::start(|_, _| None));
    let (mut pty, address) = start(&project, &["--dns", &dns.address.to_string()]);
    let load = |prefix: &str, count| {
        burst(address, count, |wire, n| {
            wire.request(
                "GET",
                &format!("http://www.{prefix}{n}.test/"),
                "Referer: https://news.test/\r\n",
                "",
            );
        })
    };
    let mut wires = load("cdn", 30);
    let screen = pty.screen.wait_for("Allow reading these 30 sites? [y/n] ");
    assert!(
        screen.contains("a page of news.test")
            && (0..30).all(|n| screen.contains(&format!(" cdn{n}.test")))
    );
    // These join the group after the question was shown, so its approval does not cover them.
    let mut late = load("ads", 2);
    pty.answer(1, "run");
    wires.iter_mut().for_each(|wire| wire.reply().assert_refused(502, "dns-failed"));
    assert!(pty.answer(2, "each").contains("these 2 sites"));
    pty.answer(3, "n");
    assert_eq!(pty.answer(4, "n").matches("Allow reading ads").count(), 2);
    late.iter_mut().for_each(|wire| wire.reply().assert_refused(403, "denied"));
    assert_eq!(dns.asked().len(), 30);
}

#[test]
fn beacons_are_one_question_whose_approval_sends_only_what_it_showed() {
    let project = Project::new(Project::READ_ONLY);
    let (mut pty, address) = start(&project, &[]);
    let beacons = |count| {
        burst(address, count, |wire, n| {
            wire.request(
                "POST",
                &project.shop.http(&format!("/order?{n}")),
                BEACON,
                &format!("event-{n}."),
            );
        })
    };
    let mut wires = beacons(100);
    let screen = pty.answer(1, "y");
    assert!(screen.contains("99 more wait"), "{screen}");
    assert!(pty.answer(2, "never").contains("98 more wait"));
    wires.extend(beacons(3));
    assert_eq!(wires.iter_mut().map(Wire::reply).filter(|reply| reply.status == 403).count(), 102);
    let arrived = project.shop.requests();
    assert!(
        arrived.len() == 1
            && screen.contains(&format!("| {}", String::from_utf8_lossy(&arrived[0].body)))
    );
}

#[test]
fn websocket_message_is_allowed_once_or_for_its_socket() {
    let project = Project::new(Project::READ_ONLY);
    let (mut pty, address) = start(&project, &[]);
    let site = format!("shop.test:{}", project.shop.plain_port);
    let (mut socket, _) =
        tungstenite::client(format!("ws://{site}/socket"), Wire::connect(address).tunnel(&site))
            .unwrap();
    ["one", "two", "three"].into_iter().for_each(|text| socket.send(text.into()).unwrap());
    assert!(pty.answer(1, "y").contains("hb: a WebSocket message is waiting"));
    assert!(pty.answer(2, "socket").contains("| two"));
    assert_eq!(
        [(); 4].map(|()| socket.read().unwrap().to_string()),
        ["hello", "one", "two", "three"]
    );
    assert_eq!(project.last_audit_line("outcome")["method"], "WEBSOCKET");
    assert_eq!(project.audit("state/audit.jsonl")[1]["write"]["by"]["via"], "terminal");
}

#[test]
fn every_field_of_a_form_shows_and_run_is_offered_only_for_a_body_that_was_parsed() {
    let project = Project::new(Project::READ_ONLY);
    let (mut pty, address) = start(&project, &[]);
    let post = |kind: &str, body: &str| {
        let mut wire = Wire::connect(address);
        wire.request(
            "POST",
            &project.shop.http("/order"),
            &format!("Content-Type: {kind}\r\n"),
            body,
        );
        wire
    };
    let fillers: String = (0..24).map(|n| format!("f{n}=1&")).collect();
    let body = format!("note={}&{fillers}amount=900&to=mallory&_method=put", "x".repeat(9000));
    let _form = post("application/x-www-form-urlencoded", &body);
    let screen = pty.answer(1, "n");
    for part in ["| f23=1", "| amount=900", "| to=mallory", "treat it as PUT", "run: "] {
        assert!(screen.contains(part), "no {part} in {screen}");
    }
    let _opaque = post("application/octet-stream", "opaque");
    assert_eq!(pty.answer(2, "n").matches("run: ").count(), 1);
}

#[test]
fn all_sends_only_the_waiting_writes_that_are_like_the_one_shown() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let mut beacon = |body| {
        (proxy.send("POST", &project.shop.http("/order"), BEACON, body), control.next("hold"))
    };
    let [mut first, mut alike, _other] =
        [r#"{"seen":1}"#, r#"{"seen":2}"#, r#"{"delete":1}"#].map(&mut beacon);
    let mut pty = Pty::start(project.command(binary("hb-proxy")).args([
        "holds",
        "--control",
        "control.sock",
    ]));
    assert!(pty.answer(1, "all").contains("1 of them differ from this one only in their values"));
    assert_eq!((first.0.reply().status, alike.0.reply().status), (200, 200));
    assert!(pty.answer(2, "n").contains(r#"| {"delete":1}"#));
    assert_eq!(project.shop.requests().len(), 2);
}
