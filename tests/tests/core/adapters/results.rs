//! What comes back from an adapter, and from one that misbehaves.

use hb_tests::{Agent, Running, eventually};
use serde_json::{Value, json};

use crate::{assert_has, text};

#[test]
fn example_takes_its_arguments_either_way_and_jq_trims_its_result() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.add_examples();
    let missing = agent.run(&["site", "run", "shop/search", "--count", "2"]);
    missing.assert_says(
        2,
        &[
            "needs the argument \"text\"",
            "Usage: hb site run shop/search <text> [count]",
            "Example: hb site run",
        ],
    );
    agent.at_terminal(&["site", "approve", "shop/search"], &["y"]);
    let data = &agent.site("ok", &["run", "shop/search", "1", "--text", "NO. 2"])["data"];
    assert_eq!(
        *data,
        json!({ "found": 2, "items": [{ "number": 2, "name": "Teapot no. 2", "price": 2.5 }] })
    );
    let trimmed =
        agent.run(&["site", "run", "shop/search", "tea", "2", "--jq", ".data.items[].name"]);
    assert_eq!(trimmed.stdout, "Teapot no. 1\nTeapot no. 2\n");
    let record = agent.json(&["op", "status", "--details"]);
    assert_eq!(record["steps"][0]["arguments"], json!({ "text": "tea", "count": "2" }));
    assert_eq!(record["versions"]["adapter"], agent.site("ok", &["info", "shop/search"])["sha256"]);
}

#[test]
fn each_form_of_result_is_read_and_text_stays_text() {
    let agent = Agent::trusted(Agent::POLICY);
    let body = r#"alert(1);
        if (args.kind == 'throw') null.x;
        if (args.kind == 'leave') await new Promise(() => location.reload());
        return { json: '{"a": [1]}', error: JSON.stringify({ error: 'No', hint: 'Log in' }), fine: { error: null },
          deep: JSON.parse('['.repeat(200) + ']'.repeat(200)), none: undefined, echo: args.text }[args.kind]"#;
    agent.approved_adapter("a", json!({ "args": { "kind": "", "text": "" } }), body);
    for (kind, data) in
        [("json", json!({ "a": [1] })), ("fine", json!({ "error": null })), ("none", Value::Null)]
    {
        assert_eq!(agent.site("ok", &["run", "a", kind])["data"], data);
    }
    let error = agent.site("adapter", &["run", "a", "error"]);
    assert_eq!([&error["error"], &error["hint"], &error["state"]], ["No", "Log in", "failed"]);
    assert_has(
        text(&agent.site("script", &["run", "a", "throw"])["error"]),
        &["on line 6: TypeError"],
    );
    assert_has(text(&agent.site("script", &["run", "a", "leave"])["error"]), &["navigated"]);
    assert_has(text(&agent.site("adapter", &["run", "a", "deep"])["error"]), &["nested"]);
    let odd = "--json `${x}` \"); \u{1b}[2J 茶";
    let shown = agent.run(&["site", "run", "a", "echo", "--", odd]).stdout;
    assert_has(&shown, &["<page-data-", r#"--json `${x}` "); \u{1b}[2J 茶"#]);
    agent
        .project
        .write("home/sites/b.js", "/* @meta {} */ async function() { return '1.10' }; // The end.");
    agent.at_terminal(&["site", "approve", "b"], &["y"]);
    assert_eq!(agent.site("ok", &["run", "b"])["data"], "1.10");
    agent.approved_adapter("a", json!({}), "\nreturn 1 +;");
    assert_has(text(&agent.site("script", &["run", "a"])["error"]), &["on line 6: SyntaxError"]);
}

#[test]
fn adapter_that_never_returns_is_stopped_with_its_sandbox() {
    let agent = Agent::trusted(Agent::POLICY);
    for body in ["await new Promise(() => {})", "for (;;);", "await fetch('/stall')"] {
        agent.approved_adapter("a", json!({}), body);
        let reply = agent.site("timeout", &["run", "a", "--timeout", "0.5"]);
        assert_has(text(&reply["error"]), &["did not return"]);
        assert_eq!(agent.json(&["daemon", "status"])["open_runs"], 0);
    }
}

#[test]
fn huge_result_goes_to_a_file_and_one_past_the_limit_is_refused() {
    let agent = Agent::trusted(Agent::POLICY);
    let body = "return Array(Number(args.rows)).fill({ text: 'x'.repeat(1000) })";
    agent.approved_adapter("a", json!({ "args": { "rows": "" } }), body);
    let reply = agent.site("ok", &["run", "a", "3000"]);
    assert!(reply.to_string().len() < 4000 && reply["data"].is_null(), "{reply}");
    let whole: Value =
        serde_json::from_slice(&std::fs::read(text(&reply["path"])).unwrap()).unwrap();
    assert_eq!(whole.as_array().unwrap().len(), 3000);
    let before = agent.project.shop.connections();
    assert_eq!(agent.run(&["site", "wait", "--jq", ".data | length"]).stdout, "3000\n");
    assert_eq!(agent.project.shop.connections(), before);
    assert_has(text(&agent.site("adapter", &["run", "a", "100000"])["error"]), &["over 32 MiB"]);
}

#[test]
fn adapter_that_nobody_answers_ends_though_it_tries_again_and_its_page_keeps_writing() {
    let policy = super::WRITABLE.replace("writable", "read_only") + "\n[limits]\nhold_seconds = 2";
    let agent = Agent::trusted(&policy);
    let tracked = json!({ "domain": "https://shop.test:TLS/store/tracked", "readOnly": false });
    for (meta, body) in [
        (json!({}), "for (;;) await fetch('/order', { method: 'POST' })"),
        (
            tracked,
            "fetch('/order', { method: 'POST' }); await new Promise((go) => setTimeout(go, 500))",
        ),
    ] {
        agent.approved_adapter("a", meta, body);
        agent.site("held", &["run", "a"]);
        agent.awaits("failed");
        assert_eq!(agent.site("refused", &["wait"])["reason"], "hold-expired");
    }
}

#[test]
fn write_is_not_repeated_after_its_caller_left_and_one_with_no_reply_is_said_to_be_unknown() {
    let agent = Agent::trusted(super::WRITABLE);
    let body = "fetch(args.path, { method: 'POST' }).then((it) => it.text());
        if (args.path == '/slow') await (await fetch('/slow')).text(); return '茶😀'.slice(0, 2).split('|')";
    agent.approved_adapter("a", json!({ "readOnly": false, "args": { "path": "" } }), body);
    let caller = Running::start(&mut agent.command(&["site", "run", "a", "/slow"]));
    eventually("the write", || agent.writes().pop());
    drop(caller);
    (0..2).for_each(|_| agent.project.shop.release());
    let repeated = agent.run(&["site", "run", "a", "/slow", "--jq", ".data[0]"]);
    assert_eq!(repeated.stdout, "茶\u{fffd}\n");
    assert_has(&repeated.stderr, &["Nothing was run again"]);
    assert_eq!(agent.writes(), ["POST /slow"]);

    let reply = agent.site("refused", &["run", "a", "/stall", "--timeout", "0.5"]);
    assert_eq!([&reply["reason"], &reply["state"]], ["outcome-unknown", "unknown"]);
}
