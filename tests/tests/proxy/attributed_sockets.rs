//! With an attributor, the messages that a page sends by itself wait, and an agent's overtake them.

use hb_tests::{Control, Project, eventually};
use serde_json::{Value, json};
use tungstenite::Message;

use crate::attribution::{attribute, attributed, by, click};
use crate::websocket::{Socket, open, ping};

/// Sends a message that is withheld, and returns the event.
#[track_caller]
fn withhold(socket: &mut Socket, control: &mut Control, text: &str, cause: &str) -> Value {
    socket.send(text.into()).unwrap();
    attribute(control, by(cause));
    control.next("withheld")
}

#[track_caller]
fn assert_arrived(project: &Project, texts: &[&str]) {
    let arrived = || Some(project.shop.messages()).filter(|all| all.len() >= texts.len());
    let wanted: Vec<Message> = texts.iter().map(|text| (*text).into()).collect();
    assert_eq!(eventually("the messages", arrived), wanted);
}

#[test]
fn agents_message_overtakes_withheld_ones_and_its_approval_sends_none_of_them() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let mut socket = open(&project, &proxy);
    let first = withhold(&mut socket, &mut control, "beat 1", "page");
    let second = withhold(&mut socket, &mut control, "beat 2", "page");
    assert_eq!(
        json!([second["id"], second["kind"], second["count"]]),
        json!([first["id"], "websocket", 2])
    );
    ping(&mut socket);
    socket.send("run".into()).unwrap();
    assert_eq!(attribute(&mut control, click("a1"))["url"], project.shop.https("/socket"));
    let hold = control.settle_next(json!({ "allow": true, "scope": "socket" }), "sent");
    assert_eq!(hold["once_only"], true);
    assert_eq!(socket.read().unwrap(), "run".into());
    withhold(&mut socket, &mut control, "beat 3", "page");
    assert_arrived(&project, &["run"]);
}

#[test]
fn approval_for_the_socket_releases_the_pages_messages_in_order_and_covers_no_agents() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let mut socket = open(&project, &proxy);
    let sent = [("one", "page"), ("two", "page"), ("odd", "unknown"), ("three", "page")];
    let events = sent.map(|(text, cause)| withhold(&mut socket, &mut control, text, cause));
    control.call("ask", json!({ "id": events[0]["id"] })).unwrap();
    let hold = control.settle_next(json!({ "allow": true, "scope": "socket" }), "sent");
    assert_eq!(json!([hold["preview"], hold["cause"]]), json!(["one", "page"]));
    socket.send("four".into()).unwrap();
    attribute(&mut control, by("page"));
    assert_arrived(&project, &["one", "two", "three", "four"]);
    socket.send("run code".into()).unwrap();
    attribute(&mut control, click("a1"));
    assert_eq!(control.settle_next(json!({ "allow": false }), "denied")["preview"], "run code");
    assert_arrived(&project, &["one", "two", "three", "four"]);
}

#[test]
fn ask_with_nothing_waiting_holds_the_pages_next_message_and_not_an_agents() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let mut socket = open(&project, &proxy);
    let ask = json!({ "id": withhold(&mut socket, &mut control, "one", "page")["id"] });
    control.call("ask", ask.clone()).unwrap();
    control.settle_next(json!({ "allow": true }), "sent");
    control.call("ask", ask).unwrap();
    for (text, attribution, cause) in
        [("agent's", click("a1"), "agent"), ("two", by("page"), "page")]
    {
        socket.send(text.into()).unwrap();
        attribute(&mut control, attribution);
        assert_eq!(control.settle_next(json!({ "allow": true }), "sent")["cause"], cause);
    }
    withhold(&mut socket, &mut control, "three", "page");
    assert_arrived(&project, &["one", "agent's", "two"]);
}

#[test]
fn messages_of_one_action_are_pending_together_and_are_sent_in_order() {
    let (project, proxy, mut attributor) = attributed(Project::READ_ONLY);
    let mut control = project.control();
    let mut socket = open(&project, &proxy);
    let texts = ["one", "two", "three"];
    texts.into_iter().for_each(|text| socket.send(text.into()).unwrap());
    let writes = texts.map(|_| attributor.next("unattributed"));
    for write in writes.iter().rev() {
        control
            .call("attribute", json!({ "id": write["id"], "attribution": click("a1") }))
            .unwrap();
    }
    let holds = texts.map(|_| control.next("hold"));
    assert_eq!(holds.each_ref().map(|hold| hold["preview"].as_str().unwrap()), texts);
    holds.iter().rev().for_each(|hold| drop(control.answer(hold, true).unwrap()));
    assert_arrived(&project, &texts);
}

#[test]
fn flood_of_a_pages_messages_is_dropped_past_a_bound_and_the_socket_stays_usable() {
    let policy = format!(
        "limits.hold_total_bytes = 2000000\nlimits.hold_body_bytes = 1000000\n{}",
        Project::READ_ONLY
    );
    let (project, proxy, mut control) = attributed(&policy);
    let mut socket = open(&project, &proxy);
    let beat = "beat ".repeat(10_000);
    let events = [(); 50].map(|()| withhold(&mut socket, &mut control, &beat, "page"));
    socket.send("run".into()).unwrap();
    attribute(&mut control, click("a1"));
    control.settle_next(json!({ "allow": true }), "sent");
    assert_arrived(&project, &["run"]);
    let lines = project.audit("state/audit.jsonl");
    assert_eq!(lines.iter().filter(|line| line["reason"] == "withheld").count(), 45);

    // The site would get the page's messages with a gap, so the socket is closed instead.
    control.call("ask", json!({ "id": events[0]["id"] })).unwrap();
    control.settle_next(json!({ "allow": true, "scope": "socket" }), "sent");
    assert_arrived(&project, &["run", &beat]);
    let end = std::iter::repeat_with(|| socket.read().unwrap()).find(Message::is_close);
    assert!(matches!(end, Some(Message::Close(Some(frame))) if u16::from(frame.code) == 1013));
}

#[test]
fn approval_for_the_socket_sends_no_message_that_is_older_than_the_one_shown() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let mut socket = open(&project, &proxy);
    withhold(&mut socket, &mut control, "older", "page");
    socket.send("user's".into()).unwrap();
    attribute(&mut control, by("user"));
    let hold = control.next("hold");
    withhold(&mut socket, &mut control, "newer", "page");
    control.call("answer", json!({ "id": hold["id"], "allow": true, "scope": "socket" })).unwrap();
    assert_arrived(&project, &["user's", "newer"]);
}

#[test]
fn withheld_message_outlasts_hold_seconds_and_idle_seconds() {
    let policy =
        format!("limits.hold_seconds = 1\nlimits.idle_seconds = 1\n{}", Project::READ_ONLY);
    let (project, proxy, mut control) = attributed(&policy);
    let mut socket = open(&project, &proxy);
    let ask = json!({ "id": withhold(&mut socket, &mut control, "one", "page")["id"] });
    // Two later holds that expire in turn show that both limits have passed.
    for _ in 0..2 {
        let mut wire = proxy.post(&project.shop.https("/order"), "item=1");
        attribute(&mut control, click("a1"));
        let hold = control.next("hold");
        control.expect_settled(&hold, "expired");
        wire.reply();
    }
    ping(&mut socket);
    control.call("ask", ask).unwrap();
    assert_eq!(control.next("hold")["preview"], "one");
}
