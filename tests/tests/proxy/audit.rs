//! The audit log.

use hb_tests::Project;
use serde_json::{Value, json};

use crate::attended;

#[test]
fn each_request_has_one_line_and_each_write_that_left_has_an_outcome() {
    let (project, mut proxy, mut control) = attended(Project::READ_ONLY);
    let shop = &project.shop;
    proxy.send("GET", &shop.https("/items?token=hunter2"), "Cookie: a=hunter2\r\n", "").reply();
    proxy.get(&shop.http("/").replace("shop", "intranet"));
    proxy.wire().send("nonsense\r\n\r\n").reply();
    let mut approved = proxy.post(&shop.https("/order"), "password=hunter2");
    let hold = control.settle_next(json!({ "allow": true }), "sent");
    approved.reply();
    let mut denied = proxy.post(&shop.https("/order"), "item=1");
    control.settle_next(json!({ "allow": false }), "denied");
    denied.reply();
    let _left_waiting = proxy.post(&shop.https("/order"), "item=2");
    control.next("hold");
    control.call("stop", Value::Null).unwrap();
    assert_eq!(proxy.process.finish().status, 0);

    let lines = project.audit("state/audit.jsonl");
    let brief = |line: &Value| {
        json!([line["request"], line["event"], line["verdict"], line["action"], line["reason"]])
    };
    assert_eq!(
        lines.iter().map(brief).collect::<Value>(),
        json!([
            [1, "request", "allow", "forwarded", null],
            [2, "request", "deny", "refused", "private-address"],
            [3, "request", "deny", "refused", "malformed"],
            [4, "request", "hold", "forwarded", null],
            [4, "outcome", null, null, null],
            [5, "request", "hold", "refused", "denied"],
            [6, "request", "hold", "refused", "overloaded"],
        ])
    );
    assert_eq!(
        lines[3],
        json!({
            "version": 2, "seq": 5, "hash": lines[3]["hash"], "writes": true, "time": lines[3]["time"], "run": hold["run"], "request": 4, "event": "request",
            "method": "POST", "url": shop.https("/order"), "verdict": "hold", "action": "forwarded", "reason": null,
            "rule": format!("read_only = \"shop.test:{}\"", shop.tls_port), "addresses": ["127.0.0.1"],
            "write": {
                "hold": hold["id"], "size": 16, "allow": true, "scope": "once",
                "digest": hold["digest"], "by": lines[3]["write"]["by"], "at": lines[3]["write"]["at"],
            },
        })
    );
    assert_eq!((&lines[4]["outcome"], &lines[4]["status"]), (&json!("sent"), &json!(200)));
    assert!(!json!([lines, hold]).to_string().contains("hunter2"));
}
