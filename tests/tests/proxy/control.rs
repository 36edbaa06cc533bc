//! The control socket's protocol.

use std::os::unix::fs::PermissionsExt;

use hb_tests::{Project, Running, binary};
use serde_json::{Value, json};

use crate::attended;

#[test]
fn socket_and_state_are_for_their_owner_alone() {
    let (project, _proxy, _control) = attended("");
    let mode = |name| project.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["control.sock", "state", "state/ca-key.pem", "state/audit.jsonl"].map(mode),
        [0o600, 0o700, 0o600, 0o600]
    );
}

#[test]
fn detail_gives_the_whole_request_unmasked() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let body = format!("password=hunter2&note={}", "x".repeat(5000));
    let _wire = proxy.send("POST", &project.shop.https("/order"), "Cookie: a=b\r\n", &body);
    let hold = control.next("hold");
    assert_eq!(hold["preview_truncated"], true);
    let detail = control.call("detail", json!({ "id": hold["id"] })).unwrap();
    assert_eq!((&detail["body"], &detail["encoding"]), (&json!(body), &json!("utf-8")));
    assert!(detail["headers"].as_array().unwrap().contains(&json!(["cookie", "a=b"])));
}

#[test]
fn bad_message_gets_an_error_and_settles_nothing() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let _wire = proxy.post(&project.shop.https("/order"), "item=42");
    let hold = control.next("hold");
    assert_eq!(control.send_line("{oops").unwrap_err()["code"], -32700);
    assert_eq!(control.send_line("[]").unwrap_err()["code"], -32600);
    assert_eq!(control.call("approve", Value::Null).unwrap_err()["code"], -32601);
    for params in [
        json!({ "id": hold["id"] }),
        json!({ "id": hold["id"], "allow": "false" }),
        json!({ "id": hold["id"], "allow": true, "scope": "socket" }),
        json!({ "id": hold["id"], "allow": true, "scope": "forever" }),
    ] {
        assert_eq!(control.call("answer", params).unwrap_err()["code"], -32602);
    }
    assert_eq!(project.control().send_line(&"x".repeat(70_000)).unwrap_err()["code"], -32600);
    assert_eq!(control.call("holds", Value::Null).unwrap(), json!({ "holds": [hold] }));
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn holds_command_only_lists_when_there_is_no_terminal() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let _wire = proxy.post(&project.shop.https("/order"), "item=42");
    let hold = control.next("hold");
    let holds = |flags: &[&str]| {
        let script = "echo y | \"$0\" holds --control control.sock \"$@\"";
        Running::start(
            project.command("sh").args(["-c", script]).arg(binary("hb-proxy")).args(flags),
        )
        .finish()
    };
    let listed = holds(&[]);
    listed.assert_says(0, &["at a terminal"]);
    assert!(listed.stdout.contains("| item=42"), "{listed:?}");
    assert_eq!(
        serde_json::from_str::<Value>(&holds(&["--json"]).stdout).unwrap(),
        json!({ "holds": [hold] })
    );
    assert_eq!(project.shop.connections(), 0);
}
