//! The prompt, at a real terminal.

use hb_tests::{Project, Pty, Wire, binary};

use crate::{UNLISTED, attended, serve};

fn at_terminal(project: &Project) -> (Pty, impl Fn(&str, &str) -> Wire) {
    let pty = Pty::start(&serve(project, &[]));
    let ready: serde_json::Value = serde_json::from_str(&pty.screen.wait_for("\n")).unwrap();
    let address = ready["listen"].as_str().unwrap().parse().unwrap();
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
fn yes_meant_for_a_withdrawn_write_misses_the_next() {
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
