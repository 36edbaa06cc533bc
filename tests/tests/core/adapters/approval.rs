//! No adapter runs unless the user has approved its source.

use hb_tests::Agent;
use serde_json::json;

use super::{NONE, POST, WRITABLE};
use crate::{assert_has, text};

#[test]
fn adapter_waits_for_its_approval_and_then_runs_once() {
    let agent = Agent::trusted(WRITABLE);
    agent.add_examples();
    let order = ["run", "shop/order", "7", "--count", "2"];
    let held = agent.site("held", &order);
    assert_eq!(held["hold"]["kind"], "adapter");
    assert_eq!(held["hold"]["sha256"], agent.site("ok", &["info", "shop/order"])["sha256"]);
    assert_eq!(agent.site("held", &order)["run"], held["run"]);
    assert_eq!(agent.site("refused", &["approve", "shop/order"])["reason"], "no-approver");
    assert_has(
        &agent.at_terminal(&["op", "holds"], &["n"]),
        &["is new", "URLSearchParams", "not read-only"],
    );
    assert_eq!(agent.site("refused", &["wait"])["reason"], "denied");
    assert_eq!(agent.project.shop.connections(), 0);

    agent.site("held", &order);
    agent.at_terminal(&["op", "holds"], &["y"]);
    agent.awaits("done");
    agent.json(&["daemon", "stop"]);
    let repeated = agent.site("ok", &order);
    assert_eq!(repeated["data"], json!({ "said": "order placed" }));
    assert_has(text(&repeated["note"]), &["Nothing was run again"]);
    assert_eq!(agent.site("ok", &["wait"])["run"], repeated["run"]);
    assert_eq!(agent.writes(), ["POST /order item=7&count=2"]);
    assert_ne!(agent.site("ok", &order)["run"], repeated["run"]);
    assert_eq!(agent.writes().len(), 2);
}

#[test]
fn adapter_that_changes_after_its_approval_is_asked_about_again_and_loses_its_grants() {
    let agent = Agent::trusted(WRITABLE);
    agent.approved_adapter("a", json!({}), POST);
    agent.at_terminal(&["site", "grant", "a", "POST", "/order"], &["y"]);
    agent.site("ok", &["run", "a"]);
    let connections = agent.project.shop.connections();

    let changed = format!("// \u{1b}[2J\u{2028}await fetch('/items');\n{POST}");
    agent.write_adapter("a", json!({}), &changed);
    let info = agent.site("ok", &["info", "a"]);
    assert_eq!([&info["approval"], &info["grants"]], [&json!("changed"), &json!([])]);
    assert_eq!(agent.site("held", &["run", "a"])["hold"]["kind"], "adapter");
    assert_eq!(agent.project.shop.connections(), connections);

    // The approval is for what was shown, and not for what the file contains by then.
    agent.write_adapter("a", json!({}), "await fetch('/swapped')");
    let mut terminal = hb_tests::Pty::start(&agent.command(&["op", "holds"]));
    let screen = terminal.answer(1, "y");
    assert_has(&screen, &["has changed", r"| +// \u{1b}[2J\u{2028}", "| +await fetch('/items');"]);
    assert_eq!(agent.site("held", &["wait"])["hold"]["kind"], "write");
    assert_eq!(agent.site("held", &["run", "a"])["hold"]["kind"], "adapter");
    assert_eq!(agent.writes(), ["POST /order item=1"]);
    assert!(!agent.project.shop.log().contains(&"GET /swapped".into()));
}

#[test]
fn approval_at_the_terminal_releases_a_run_and_can_be_revoked() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.write_adapter("a", json!({ "domain": null }), "return location.href");
    agent.site("held", &["run", "a", "--run", "mine"]);
    agent.fails("no-run", &["--run", "mine", "snapshot"]);
    agent.site("no-run", &["wait"]);
    agent.at_terminal(&["site", "approve", "a"], &["y"]);
    assert_eq!(agent.site("ok", &["wait", "--run", "mine"])["data"], "about:blank");
    assert_eq!(agent.site("refused", &["grant", "a", "host", "a.test"])["reason"], "no-approver");
    agent.site("ok", &["revoke", "a"]);
    agent.site("usage", &["revoke", "a"]);
    agent.site("held", &["run", "a"]);
    agent.approved_adapter("a", json!({}), "return 'newer'");
    agent.site("refused", &["wait"]);
    agent.write_adapter("a", json!({}), "return 'newest'");
    agent.site("held", &["run", "a"]);
    assert_eq!(agent.json(&["op", "stop", "default"])["state"], "stopped");
    assert_eq!(agent.project.shop.log(), NONE);
}

#[test]
fn helper_is_in_scope_and_in_what_is_approved() {
    let agent = Agent::trusted(Agent::POLICY);
    let write_helper =
        |code: &[u8]| std::fs::write(agent.project.path("home/sites/_helper.js"), code).unwrap();
    agent.write_adapter("a", json!({}), "return greet()");
    write_helper(
        b"\xef\xbb\xbfconst args = await 'Hello';\r\nfunction greet() { return args } // end",
    );
    assert_has(&agent.at_terminal(&["site", "approve", "a"], &["y"]), &["function greet"]);
    assert_eq!(agent.site("ok", &["run", "a"])["data"], "Hello");
    assert!(!agent.site("ok", &["list"]).to_string().contains("_helper"));

    write_helper(b"function greet() { return fetch('/swapped') }");
    assert_eq!(agent.site("held", &["run", "a"])["hold"]["kind"], "adapter");
    assert!(!agent.project.shop.log().contains(&"GET /swapped".into()));
    write_helper(b"// caf\xe9");
    assert_has(text(&agent.site("adapter", &["run", "a"])["error"]), &["_helper.js", "UTF-8"]);
}
