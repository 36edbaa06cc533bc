//! With an attributor, an agent's writes are held, and a page's own are withheld.

use hb_tests::{Control, Project, Wire};
use serde_json::{Value, json};

use crate::{Proxy, UNLISTED, attended};

/// A project, its proxy, and a client that attributes its writes.
pub(crate) fn attributed(policy: &str) -> (Project, Proxy, Control) {
    let (project, proxy, mut control) = attended(policy);
    control.call("attribute_writes", Value::Null).unwrap();
    (project, proxy, control)
}

/// Gives the next unattributed write its attribution, and returns that write.
#[track_caller]
pub(crate) fn attribute(control: &mut Control, attribution: Value) -> Value {
    let write = control.next("unattributed");
    control.call("attribute", json!({ "id": write["id"], "attribution": attribution })).unwrap();
    write
}

pub(crate) fn by(cause: &str) -> Value {
    json!({ "cause": cause })
}

pub(crate) fn click(action: &str) -> Value {
    json!({ "cause": "agent", "action": { "id": action, "verb": "click", "target": "Publish" } })
}

/// Asserts that the next write is withheld with this attribution, and returns the event.
#[track_caller]
fn withhold(control: &mut Control, mut wire: Wire, attribution: Value) -> Value {
    attribute(control, attribution);
    wire.reply().assert_refused(403, "withheld");
    control.next("withheld")
}

#[test]
fn agents_write_is_held_under_the_same_id_with_its_action_made_inert() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let mut watcher = project.control();
    let url = project.shop.https("/order?token=hunter2");
    let mut wire = proxy.post(&url, "a=1&title=New");
    let changes = json!([
        { "label": "Title", "name": "title", "old": "x".repeat(9000), "new": "New" },
        { "label": "Key", "name": "password", "old": "", "new": "hunter2" },
    ]);
    let action = json!({ "id": "a1", "verb": "click", "target": "\x1b[2J", "changes": changes });
    let write = attribute(&mut control, json!({ "cause": "agent", "action": action }));
    assert_eq!(
        json!([write["kind"], write["method"], write["url"]]),
        json!(["write", "POST", url])
    );
    // The other client's first event is the hold, so it never saw the unmasked URL.
    let hold = watcher.next("hold");
    assert_eq!(
        json!([hold["id"], hold["sha256"], hold["cause"], hold["action"]["target"]]),
        json!([write["id"], write["sha256"], "agent", r"\u{1b}[2J"])
    );
    assert!(hold["preview"].as_str().unwrap().starts_with("title=New"), "{hold}");
    assert!(hold.to_string().len() < 3000 && !hold.to_string().contains("hunter2"), "{hold}");
    assert_eq!(project.shop.connections(), 0);
    watcher.answer(&hold, true).unwrap();
    assert_eq!(wire.reply().status, 200);
    assert_eq!(project.shop.log(), ["POST /order?token=hunter2 a=1&title=New"]);
}

#[test]
fn pages_writes_are_withheld_at_once_with_one_id_for_each_shape() {
    let (project, mut proxy, mut control) = attributed(Project::READ_ONLY);
    let mut send = |path: &str, body: &str, cause: &str| {
        let wire = proxy.post(&project.shop.https(path), body);
        let attribution = json!({ "cause": cause, "typed": ["9 to 5 & more", "hunter2", "x"] });
        let event = withhold(&mut control, wire, attribution);
        json!([event["id"], event["count"], event["has_typed_text"] == true])
    };
    assert_eq!(send("/ping/17?t=1", "seen=x", "page"), json!(["w1", 1, false]));
    assert_eq!(send("/ping/18?t=2", "seen=9+to+5+%26+more", "unknown"), json!(["w1", 2, true]));
    assert_eq!(send("/ping/19?q=9%20to%205%20%26%20more", "seen=", "page"), json!(["w1", 3, true]));
    assert_eq!(send("/ping/17", "seen=1&password=hunter2", "page"), json!(["w2", 1, false]));
    assert_eq!(send("/ping/17?ticket=hunter2", "seen=", "page"), json!(["w1", 4, false]));
    assert_eq!(control.call("holds", Value::Null).unwrap(), json!({ "holds": [] }));
    assert_eq!(project.shop.connections(), 0);
    let line = project.last_audit_line("request");
    assert_eq!(json!([line["action"], line["reason"]]), json!(["refused", "withheld"]));
    control.call("stop", Value::Null).unwrap();
    assert!(!proxy.process.finish().stderr.contains("withheld"));
}

#[test]
fn ask_holds_exactly_the_pages_next_write_of_that_shape() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let post = |body| proxy.post(&project.shop.https("/order"), body);
    let id = withhold(&mut control, post("draft=1"), by("page"))["id"].clone();
    assert_eq!(control.call("ask", json!({ "id": "w9" })).unwrap_err()["code"], -32001);
    control.call("ask", json!({ "id": id })).unwrap();
    withhold(&mut control, post("other=1"), by("page"));
    let _agents = post("draft=2");
    attribute(&mut control, click("a1"));
    assert_eq!(control.settle_next(json!({ "allow": false }), "denied")["cause"], "agent");
    let _asked = post("draft=3");
    attribute(&mut control, by("unknown"));
    assert_eq!(control.settle_next(json!({ "allow": true }), "sent")["cause"], "page");
    withhold(&mut control, post("draft=4"), by("page"));
    let _expected = post("draft=5");
    attribute(&mut control, json!({ "cause": "page", "is_expected": true }));
    control.settle_next(json!({ "allow": false }), "denied");
    assert_eq!(project.shop.log(), ["POST /order draft=3"]);
}

#[test]
fn approval_for_the_run_of_a_pages_write_covers_no_agents_write() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let post = |body| proxy.post(&project.shop.https("/order"), body);
    let _pending = post("n=pending");
    attribute(&mut control, click("a1"));
    let pending = control.next("hold");
    let _first = post("n=page");
    attribute(&mut control, json!({ "cause": "page", "is_expected": true }));
    control.settle_next(json!({ "allow": true, "scope": "run" }), "sent");
    for (body, cause) in [("n=page2", "page"), ("n=user", "user")] {
        let mut covered = post(body);
        attribute(&mut control, by(cause));
        assert_eq!(covered.reply().status, 200);
    }
    withhold(&mut control, post("n=unknown"), by("unknown"));
    let _later = post("n=later");
    attribute(&mut control, click("a2"));
    control.settle_next(json!({ "allow": false }), "denied");
    let bodies = || project.shop.log().join(",").replace("POST /order n=", "");
    assert_eq!(bodies(), "page,page2,user");

    control.call("answer", json!({ "id": pending["id"], "allow": true, "scope": "run" })).unwrap();
    control.expect_settled(&pending, "sent");
    let mut covered = post("n=agent");
    attribute(&mut control, click("a3"));
    assert_eq!(covered.reply().status, 200);
    assert_eq!(bodies(), "page,page2,user,pending,agent");
}

#[test]
fn pages_write_to_an_unlisted_site_is_withheld_without_a_question_about_the_site() {
    let (project, proxy, mut control) = attributed(UNLISTED);
    let post = |body| proxy.post(&project.shop.https("/order"), body);
    withhold(&mut control, post("item=1"), by("page"));
    let _agents = post("item=2");
    let write = attribute(&mut control, click("a1"));
    assert_eq!(control.settle_next(json!({ "allow": true }), "allowed")["kind"], "first-visit");
    assert_eq!(control.settle_next(json!({ "allow": true }), "sent")["id"], write["id"]);
    assert_eq!(project.shop.log(), ["POST /order item=2"]);
}

#[test]
fn write_is_held_without_a_cause_when_its_attributor_leaves() {
    let (project, proxy, mut attributor) = attributed(Project::READ_ONLY);
    let mut control = project.control();
    let _wire = proxy.post(&project.shop.https("/order"), "item=1");
    let write = attributor.next("unattributed");
    drop(attributor);
    let hold = control.next("hold");
    assert_eq!(
        json!([hold["id"], hold["cause"], hold["once_only"]]),
        json!([write["id"], null, true])
    );
    let late = control.call("attribute", json!({ "id": write["id"], "attribution": by("page") }));
    assert_eq!(late.unwrap_err()["code"], -32001);
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn reload_refuses_a_write_that_waits_for_its_cause() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let mut wire = proxy.post(&project.shop.https("/order"), "item=1");
    control.next("unattributed");
    project.set_policy("blocked = ['shop.test']");
    control.call("reload", Value::Null).unwrap();
    wire.reply().assert_refused(403, "blocked-site");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn held_writes_of_any_kind_leave_streams_for_reads() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let client = proxy.http2(&project.shop);
    let write = || client.send("POST", "/order", &[], "item=42");
    let _held: Vec<_> = (0..200).map(|_| (write(), control.next("hold"))).collect();
    write().reply().assert_refused(503, "overloaded");
    assert_eq!(client.send("GET", "/items", &[], "").reply().status, 200);
}

#[test]
fn writes_that_wait_for_their_cause_leave_streams_for_reads() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let client = proxy.http2(&project.shop);
    let write = || client.send("POST", "/order", &[], "item=42");
    let _waiting: Vec<_> = (0..200).map(|_| write()).collect();
    (0..200).for_each(|_| drop(control.next("unattributed")));
    write().reply().assert_refused(503, "overloaded");
    assert_eq!(client.send("GET", "/items", &[], "").reply().status, 200);
}

#[test]
fn repeated_write_shows_its_difference_unless_either_is_from_a_handover() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let mut difference = |title: &str, in_handover: bool| {
        control.call("handover", json!({ "on": in_handover })).unwrap();
        let body = format!("a=1&b=2&c=3&d=4&e=5&title={title}");
        let _wire = proxy.post(&project.shop.https("/order"), &body);
        control.settle_next(json!({ "allow": false }), "denied")["difference"].clone()
    };
    assert_eq!(difference("One", false), Value::Null);
    assert_eq!(difference("Private", true), Value::Null);
    assert_eq!(difference("Two", false), "- title=One\n+ title=Two");
}
