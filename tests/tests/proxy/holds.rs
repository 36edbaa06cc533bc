//! Promises 3 and 4: a write waits for the user, and an approval sends what was shown, once.

use hb_tests::Project;
use serde_json::{Value, json};

use crate::{CONTROL, Proxy, attended};

/// The SHA-256 of `item=42`.
const ORDER_SHA256: &str = "d16a485198f2ba8f9dc3d782559bb935a0a264dcf27b55b55f6fb870f7f7c618";

#[test]
fn approved_write_reaches_the_origin_once_and_only_after_the_answer() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let url = project.shop.https("/order");
    let mut curl = proxy.curl(&project, &["-d", "item=42", &url]);
    let hold = control.next("hold");
    assert_eq!(
        hold,
        json!({
            "id": hold["id"], "run": hold["run"], "expires_at": hold["expires_at"],
            "shape": hold["shape"], "digest": hold["digest"],
            "kind": "write", "method": "POST", "url": url, "preview": "item=42", "preview_truncated": false,
            "size": 7, "sha256": ORDER_SHA256, "content_type": "application/x-www-form-urlencoded",
            "refusal_pattern": format!("POST {url}?* with exactly the fields item"),
            "read_pattern": format!("POST {url} with exactly the fields item; other values may vary"),
        })
    );
    assert_eq!(project.shop.connections(), 0);

    control.answer(&hold, true).unwrap();
    control.expect_settled(&hold, "sent");
    assert_eq!(curl.finish().stdout, "order placed\n");
    assert_eq!(control.answer(&hold, true).unwrap_err()["code"], -32001);

    let mut again = proxy.post(&url, "item=42");
    let repeat = control.settle_next(json!({ "allow": false }), "denied");
    assert_eq!(repeat["repeat_of"], hold["id"]);
    again.reply().assert_refused(403, "denied");
    assert_eq!(project.shop.log(), ["POST /order item=42"]);
}

#[test]
fn denied_write_of_any_kind_never_reaches_the_origin() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    for url in [project.shop.https("/order"), project.shop.http("/order")] {
        for (method, query, headers, body) in [
            ("POST", "", "", "item=42"),
            ("PUT", "", "", "item=42"),
            ("PATCH", "", "", ""),
            ("DELETE", "", "", ""),
            ("get", "", "", ""),
            ("GET", "", "", "item=42"),
            ("OPTIONS", "", "Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n", ""),
            ("GET", "", "X-HTTP-Method-Override: DELETE\r\n", ""),
            ("GET", "?_method=delete", "", ""),
        ] {
            let mut wire = proxy.send(method, &format!("{url}{query}"), headers, body);
            let hold = control.settle_next(json!({ "allow": false }), "denied");
            assert_eq!((&hold["kind"], &hold["method"]), (&json!("write"), &json!(method)));
            wire.reply().assert_refused(403, "denied");
        }
    }
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn only_the_first_answer_counts() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let mut wire = proxy.post(&project.shop.https("/order"), "item=42");
    let hold = control.next("hold");
    let mut latecomer = project.control();
    assert_eq!(latecomer.next("hold"), hold);
    control.answer(&hold, false).unwrap();
    assert!(latecomer.answer(&hold, true).is_err());
    latecomer.expect_settled(&hold, "denied");
    wire.reply().assert_refused(403, "denied");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn write_whose_client_left_is_withdrawn_and_cannot_be_sent() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    for url in [project.shop.https("/order"), project.shop.http("/order")] {
        for pipelined in ["", "GET / HTTP/1.1\r\n"] {
            let mut wire = proxy.post(&url, "item=42");
            wire.send(pipelined);
            let hold = control.next("hold");
            drop(wire);
            control.expect_settled(&hold, "withdrawn");
            assert!(control.answer(&hold, true).is_err());
        }
    }
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn origin_that_dies_gives_outcome_unknown_and_nothing_is_sent_again() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    assert_eq!(proxy.get(&project.shop.https("/items")).status, 200);
    let url = project.shop.https("/die");
    let mut wire = proxy.post(&url, "item=42");
    control.settle_next(json!({ "allow": true, "scope": "run" }), "unknown");
    wire.reply().assert_refused(502, "outcome-unknown");
    proxy.process.stderr.wait_for("may have taken effect");

    // The unknown outcome has ended the approval for the run.
    let mut retry = proxy.post(&url, "item=42");
    control.settle_next(json!({ "allow": false }), "denied");
    retry.reply().assert_refused(403, "denied");
    assert_eq!(project.shop.log(), ["GET /items", "POST /die item=42"]);
}

#[test]
fn approved_write_that_cannot_connect_is_not_sent() {
    // The shop listens on 127.0.0.1 alone.
    let project = Project::new("read_only = ['127.0.0.9:PORT']");
    let proxy = Proxy::start(&project, &CONTROL);
    let url = format!("http://127.0.0.9:{}/order", project.shop.plain_port);
    let mut wire = proxy.post(&url, "item=42");
    project.control().settle_next(json!({ "allow": true }), "not-sent");
    wire.reply().assert_refused(502, "not-sent");
    proxy.get(&url).assert_refused(502, "upstream-failed");
}

#[test]
fn approval_for_the_run_covers_that_method_and_url_alone() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let url = project.shop.https("/order");
    let mut first = proxy.post(&url, "item=1");
    control.settle_next(json!({ "allow": true, "scope": "run" }), "sent");
    assert_eq!((first.reply().status, proxy.post(&url, "item=2").reply().status), (200, 200));
    for (method, url, headers) in [
        ("PUT", url.clone(), ""),
        ("POST", format!("{url}?more"), ""),
        ("POST", project.shop.http("/order"), ""),
        ("POST", url.clone(), "X-HTTP-Method: DELETE\r\n"),
    ] {
        let _waiting = proxy.send(method, &url, headers, "item=3");
        control.settle_next(json!({ "allow": false }), "denied");
    }
    assert_eq!(project.shop.log(), ["POST /order item=1", "POST /order item=2"]);
}

#[test]
fn chunked_write_is_sent_as_the_bytes_that_were_shown() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let headers = "Transfer-Encoding: chunked\r\nTrailer: x-late\r\nExpect: 100-continue\r\n";
    let mut wire = proxy.send("POST", &project.shop.http("/order"), headers, "");
    assert_eq!(wire.reply().status, 100);
    wire.send("4;ext=1\r\nitem\r\n3\r\n=42\r\n0\r\nx-late: unseen\r\n\r\n");
    assert_eq!(control.settle_next(json!({ "allow": true }), "sent")["sha256"], ORDER_SHA256);
    assert_eq!(wire.reply().status, 200);
    let got = &project.shop.requests()[0];
    assert_eq!(
        (got.body.as_slice(), got.headers["content-length"].as_bytes()),
        (&b"item=42"[..], &b"7"[..])
    );
    assert!(!got.headers.contains_key("transfer-encoding") && !got.headers.contains_key("expect"));
}

#[test]
fn write_pipelined_behind_an_approved_one_gets_its_own_hold() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let url = project.shop.http("/order");
    let mut wire = proxy.post(&url, "item=1");
    wire.request("POST", &url, "", "item=2");
    assert_eq!(control.settle_next(json!({ "allow": true }), "sent")["preview"], "item=1");
    assert_eq!(control.settle_next(json!({ "allow": false }), "denied")["preview"], "item=2");
    assert_eq!((wire.reply().status, wire.reply().status), (200, 403));
    assert_eq!(project.shop.log(), ["POST /order item=1"]);
}

#[test]
fn body_over_the_limit_is_refused_whole() {
    let (project, proxy, mut control) =
        attended(&format!("{}[limits]\nhold_body_bytes = 7", Project::READ_ONLY));
    let url = project.shop.https("/order");
    proxy.post(&url, "item=420").reply().assert_refused(413, "too-large");
    proxy.post(&url, &"x".repeat(8 << 20)).reply().assert_refused(413, "too-large");
    let mut chunked = proxy.send("POST", &url, "Transfer-Encoding: chunked\r\n", "");
    chunked.send("7\r\nitem=42\r\n1\r\n0\r\n0\r\n\r\n").reply().assert_refused(413, "too-large");
    let _at_the_limit = proxy.post(&url, "item=42");
    assert_eq!(control.next("hold")["size"], 7);
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn write_is_judged_again_if_the_policy_tightens_during_its_hold() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let mut wire = proxy.post(&project.shop.https("/order"), "item=42");
    let hold = control.next("hold");
    project.set_policy("blocked = ['shop.test']");
    control.call("reload", Value::Null).unwrap();
    let answered = control.answer(&hold, true).is_ok();
    control.expect_settled(&hold, if answered { "not-sent" } else { "denied" });
    wire.reply().assert_refused(403, "blocked-site");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn approval_for_the_run_releases_the_like_writes_that_wait_already() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let [mut first, mut like, other] = ["/order", "/order", "/items"]
        .map(|path| (proxy.post(&project.shop.https(path), "item=42"), control.next("hold")));
    control.call("answer", json!({ "id": first.1["id"], "allow": true, "scope": "run" })).unwrap();
    assert_eq!((first.0.reply().status, like.0.reply().status), (200, 200));
    assert_eq!(control.call("holds", Value::Null).unwrap(), json!({ "holds": [other.1] }));
}

#[test]
fn approval_for_the_run_covers_a_write_whose_body_was_still_arriving() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let url = project.shop.http("/order");
    let head = "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 6\r\nExpect: 100-continue\r\n";
    let mut slow = proxy.send("POST", &url, head, "");
    // By now the proxy has looked for an earlier answer, and found none.
    assert_eq!(slow.reply().status, 100);
    let _first = proxy.post(&url, "item=1");
    control.settle_next(json!({ "allow": true, "scope": "run" }), "sent");
    assert_eq!(slow.send("item=2").reply().status, 200);
    assert_eq!(project.shop.log(), ["POST /order item=1", "POST /order item=2"]);
}
