//! The results of adapters and of `eval`.

use std::fs::read_to_string;

use hb_tests::{Agent, Finished, Model};
use serde_json::{Value, json};

use super::at_page;
use crate::{assert_has, text};

const LONG: &str = "123456789012345678901234567890";

fn without_space(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn adapters_numbers_and_key_order_are_exact_in_every_output() {
    let agent = Agent::trusted(Agent::POLICY);
    let mut random = fastrand::Rng::with_seed(1);
    // JavaScript and Rust both write the shortest digits, and in this range neither writes an exponent.
    let doubles: Vec<_> = (0..1005).map(|_| (random.f64() * 1e3 + 1.0).to_string()).collect();
    let doubles = doubles.join(",");
    let body = format!("return {{ z: [{doubles}], id: {LONG}n, zero: -0, error: 0.02 }}");
    let exact = format!(r#"{{"z":[{doubles}],"id":{LONG},"zero":-0.0,"error":0.02}}"#);
    agent.approved_adapter("a", json!({}), &body);

    let printed = agent.run(&["site", "run", "a", "--json"]).stdout;
    let reply: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!([&reply["status"], &reply["inexact"]], [&json!("ok"), &Value::Null]);
    let folder = agent.op("ok", &["status"])["folder"].clone();
    let saved = |name: &str| read_to_string(format!("{}/results/{name}", text(&folder))).unwrap();
    let run = &reply["run"];
    for (way, shown) in [
        ("--json", printed.clone()),
        ("text", agent.run(&["site", "wait"]).stdout),
        ("--jq", agent.run(&["site", "wait", "--jq", ".data"]).stdout),
        ("MCP", agent.over_mcp("site_wait", &json!({ "run": run }).to_string())),
        (
            "MCP's jq",
            agent.over_mcp("site_wait", &json!({ "run": run, "jq": ".data" }).to_string()),
        ),
        ("data.json", saved("data.json")),
        ("reply.json", saved("reply.json")),
    ] {
        assert!(without_space(&shown).contains(&exact), "{way} gave {shown}");
    }
    let next = agent.run(&["site", "wait", "--jq", ".data.id + 1"]).stdout;
    assert_eq!(next, "123456789012345678901234567891\n");
}

#[test]
fn json_text_keeps_its_digits_also_in_a_file_and_for_the_model() {
    let agent = Agent::trusted(Agent::POLICY);
    let body =
        format!(r#"return `{{ "id": {LONG}, "cost": 1.10, "a": "${{'x'.repeat(args.size)}}" }}`"#);
    agent.approved_adapter("a", json!({ "args": { "size": "" } }), &body);
    let start = format!(r#"{{"id":{LONG},"cost":1.10,"a":""#);
    let long = agent.site("ok", &["run", "a", "60000"]);
    assert_eq!(
        read_to_string(text(&long["path"])).unwrap(),
        format!("{start}{}\"}}", "x".repeat(60_000))
    );
    assert_eq!(
        agent.run(&["site", "wait", "--jq", ".data | .id, .cost"]).stdout,
        format!("{LONG}\n1.10\n")
    );

    let call = json!(["run_adapter", { "name": "a", "args": { "size": 1 } }]);
    let model = Model::start(&agent, json!([{ "says": [call] }, { "says": ["Done."] }]));
    agent.op("ok", &["browse", "x"]);
    assert_has(&without_space(&model.results()[0].1), &[&start]);

    let refusal =
        agent.over_mcp("site_run", &format!(r#"{{"name": "a", "args": {{"size": {LONG}}}}}"#));
    assert_has(&refusal, &["error: usage", "Give it as a string"]);
}

#[test]
fn what_javascript_has_rounded_or_json_cannot_hold_is_flagged() {
    let agent = Agent::trusted(Agent::POLICY);
    let body = format!(
        "return {{ rows: [JSON.parse('{{\"id\": {LONG}}}')], safe: 2 ** 53 - 1, 'a b': 0 / 0, far: -1 / 0,
        late: fetch('/items'), day: new Date(NaN), half: '😀'[0], map: new Map([['k', new Set([1])]]), many: Array(9).fill(NaN) }}"
    );
    agent.approved_adapter("a", json!({}), &body);
    let reply = agent.site("ok", &["run", "a"]);
    let flagged = reply["inexact"].as_array().unwrap().iter();
    let flagged: Vec<_> =
        flagged.map(|flag| format!("{} {}", text(&flag["at"]), text(&flag["was"]))).collect();
    let expected = [
        ".data.rows[0].id unsafe-integer",
        ".data[\"a b\"] NaN",
        ".data.far -Infinity",
        ".data.late Promise",
        ".data.day Invalid Date",
        ".data.half half-character",
        ".data.many[0] NaN",
    ];
    assert_eq!(flagged[..7], expected);
    assert_eq!((flagged.len(), &reply["inexact_count"]), (10, &json!(15)));
    assert_eq!(reply["data"]["map"], json!({ "k": [1] }));
    let warning = ["Inexact: .data.rows[0].id is past 2^53", "Inexact values in all: 15"];
    assert_has(&agent.run(&["site", "wait"]).stdout, &warning);
    assert_has(&agent.run(&["site", "wait", "--jq", ".data.rows"]).stderr, &warning);
}

#[test]
fn error_keeps_the_data_beside_it() {
    let agent = Agent::trusted(Agent::POLICY);
    let body = "return args.json || { error: new TypeError('no tea') }";
    agent.approved_adapter("a", json!({ "args": { "json": "" } }), body);
    for (expected, data) in [
        ("ok", json!({ "error": 0.02 })),
        ("ok", json!({ "error": [], "rows": [1] })),
        ("adapter", json!({ "error": 404, "page": 2 })),
        ("adapter", json!({ "error": "page 3 failed", "rows": [1, 2] })),
        ("adapter", json!({ "error": "x".repeat(3000) })),
    ] {
        assert_eq!(agent.site(expected, &["run", "a", &data.to_string()])["data"], data);
    }
    assert_eq!(agent.site("adapter", &["run", "a"])["error"], "TypeError: no tea");
}

#[test]
fn eval_is_exact_or_says_how_it_is_not() {
    let agent = at_page("<p>Tea");
    let eval = |script: &str, words: &[&str]| -> Finished {
        agent.held(&["eval", "--", script]);
        agent.at_terminal(&["op", "holds"], &["y"]);
        agent.run(&[&["browser", "wait"], words].concat())
    };
    let object = format!("({{ z: 0.1 + 0.2, a: {LONG}n, day: new Date(0) }})");
    let exact = format!(
        r#""value":{{"z":0.30000000000000004,"a":{LONG},"day":"1970-01-01T00:00:00.000Z"}}"#
    );
    assert_has(&eval(&object, &["--json"]).stdout, &[&exact]);
    assert_has(&eval(&format!("{LONG}n"), &[]).stdout, &[&format!("\n{LONG}\n")]);
    assert_has(&eval("-0", &["--json"]).stdout, &[r#""value":-0.0"#]);
    assert_has(&eval("1 / 0", &["--json"]).stdout, &[r#""value":"Infinity""#]);
    let rounded = eval("9007199254740993", &["--jq", ".value"]);
    assert_eq!(rounded.stdout, "9007199254740992\n");
    assert_has(&rounded.stderr, &["Inexact: .value is past 2^53"]);
    let long: Value = serde_json::from_str(&eval("'é'.repeat(60000)", &["--json"]).stdout).unwrap();
    assert_has(text(&long["cut"]), &["first 50000 of 60000 characters"]);
    assert_eq!(read_to_string(text(&long["path"])).unwrap(), "é".repeat(60_000));

    agent.held(&["eval", &object]);
    agent.at_terminal(&["op", "holds"], &["y"]);
    let is_reported = || {
        Some(agent.run(&["browser", "tabs", "--json"]).stdout)
            .filter(|reply| reply.contains("\"earlier\""))
    };
    assert_has(&hb_tests::eventually("the earlier result", is_reported), &[&exact]);
}

#[test]
fn command_with_another_secret_argument_never_gets_an_earlier_ones_result() {
    let agent = Agent::trusted(Agent::POLICY);
    let body = "await fetch('/order', { method: 'POST' }); return args.page_token.length";
    agent.approved_adapter("a", json!({ "args": { "page_token": "" } }), body);
    let leave_unfetched = |token: &str| {
        let run = agent.site("held", &["run", "a", token])["run"].clone();
        agent.at_terminal(&["op", "holds"], &["y"]);
        agent.awaits("done");
        run
    };
    leave_unfetched("one");
    let second = leave_unfetched("three");
    assert_eq!(agent.site("ok", &["run", "a", "one"])["data"], 3);

    agent.json(&["daemon", "stop"]);
    assert_has(text(&agent.site("not-ready", &["run", "a", "three"])["next"]), &[text(&second)]);
    assert_eq!(agent.site("ok", &["wait", "--run", text(&second)])["data"], 5);
    agent.site("held", &["run", "a", "three"]);
    assert_eq!(agent.writes().len(), 2);
}

#[test]
fn secret_argument_that_an_error_quotes_is_not_recorded() {
    let agent = Agent::trusted(Agent::POLICY);
    let body = "if (args.throws) throw new Error('bad ' + args.password);
        return { error: 'bad ' + args.password, hint: args.password }";
    agent.approved_adapter("a", json!({ "args": { "password": "", "throws": "" } }), body);
    for (code, words) in
        [("adapter", &["run", "a", "oolong"][..]), ("script", &["run", "a", "oolong", "yes"])]
    {
        assert_has(text(&agent.site(code, words)["error"]), &["bad [masked]"]);
    }
    assert!(crate::card::files_with(&agent.project.path("home"), "oolong").is_empty());
}
