//! The calls of the API: what is refused beforehand, retries, pictures, cost and limits.

use hb_tests::{Agent, Model, Pty, Running};
use serde_json::{Value, json};

use super::open;
use crate::{assert_has, text};

const BACKEND: &str = "backend = 'bubblewrap'\n";

#[test]
fn nothing_starts_without_a_key_a_price_and_an_endpoint_that_may_get_pages() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.json(&["daemon", "stop"]);
    agent
        .run(&["op", "browse", "x"])
        .assert_says(1, &["ANTHROPIC_API_KEY is not set", "hb mcp --browser"]);
    assert_eq!(agent.json(&["daemon", "status"])["running"], false);
    let model =
        Model::start(&agent, json!([{ "says": [["screenshot", {}]] }, { "says": ["Blind."] }]));
    for (settings, cause) in [
        ("model = 'claude-new'", "has no price"),
        ("page_text_to = ['api.anthropic.com']", "do not let 127.0.0.1"),
    ] {
        agent.set(settings);
        assert_has(text(&agent.op("model", &["browse", "x"])["error"]), &[cause]);
    }
    assert_eq!((agent.op("ok", &["runs"])["runs"].clone(), model.requests().len()), (json!([]), 0));

    let price = "[prices.claude-new]\ninput = 1\noutput = 2.5\ncache_write = 0\ncache_read = 0";
    agent.set(&format!("{BACKEND}model = 'claude-new'\npictures_to = []\n{price}"));
    assert_eq!(agent.op("ok", &["browse", "x"])["cost_usd"], 0.0025);
    assert_eq!(model.results()[0].0, "screenshot!");
    assert_eq!(model.requests()[0]["tools"][0]["configs"]["zoom"]["enabled"], false);
}

#[test]
fn api_call_is_retried_as_the_server_asks_and_no_action_is_repeated() {
    let agent = Agent::trusted(Agent::POLICY);
    let error = |status: u16, headers: Value| json!({ "status": status, "headers": headers });
    let model = Model::start(
        &agent,
        json!([
            { "says": [open("items")] },
            error(429, json!({ "retry-after": "1" })), error(529, json!({})), error(400, json!({ "x-should-retry": "true", "retry-after-ms": "1" })),
            { "says": [open("order")], "stop": "max_tokens" },
            { "says": [], "stop": "max_tokens" },
            { "says": ["Read."] },
            error(401, json!({})),
            error(500, json!({ "x-should-retry": "false" })),
            error(307, json!({ "location": "/elsewhere" })),
            { "says": ["Free?"], "usage": {} },
            { "says": [], "stop": "refusal", "details": { "type": "refusal", "category": "cyber", "explanation": "Not that." } },
        ]),
    );
    assert_eq!(agent.op("ok", &["browse", "x"])["summary"], "Read.");
    let times: Vec<_> =
        model.requests().iter().map(|request| request["time"].as_f64().unwrap()).collect();
    assert!(times[2] - times[1] >= 1.0, "it did not wait as it was asked to");
    assert_eq!(agent.project.shop.log(), ["GET /items"]);
    for cause in [
        "answered 401: no, Bearer [hidden]",
        "answered 500",
        "answered 307",
        "with a message and its token usage",
        "(refusal). cyber: Not that.",
    ] {
        let reply = agent.op("unfinished", &["browse", "x"]);
        assert_has(text(&reply["summary"]), &[cause]);
        assert_eq!(reply["state"], "failed");
    }
    assert_eq!(model.requests().len(), 12);
}

#[test]
fn error_of_the_account_is_not_retried_and_names_its_own_next_step() {
    let agent = Agent::trusted(Agent::POLICY);
    let invalid = |message: &str| json!({ "type": "invalid_request_error", "message": message });
    let cap = json!({ "type": "rate_limit_error", "message": "No.", "details": { "error_code": "enforced_spend_limit_reached" } });
    let cases = [
        (429, cap, "limit on spending"),
        (
            400,
            invalid("You have reached your specified workspace API usage limits."),
            "limit on spending",
        ),
        (400, invalid("Your credit balance is too low."), "Buy credits"),
        (
            400,
            invalid("The header anthropic-workspace-id is required."),
            "Set ANTHROPIC_WORKSPACE_ID",
        ),
        (402, json!({ "type": "billing_error", "message": "No." }), "payment details"),
        (413, json!({ "type": "request_too_large", "message": "No." }), "Split the task"),
    ];
    let turns = cases.iter().map(|(status, error, _)| json!({ "status": status, "error": error }));
    let model = Model::start(&agent, turns.collect());
    for (_, _, next) in &cases {
        assert_has(&agent.op("unfinished", &["browse", "x"]).to_string(), &[next]);
    }
    assert_eq!(model.requests().len(), cases.len());
}

#[test]
fn token_workspace_custom_headers_and_a_companys_ca_count() {
    let agent = Agent::trusted(Agent::POLICY);
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let script = format!(
        "{new} -subj /CN=company -keyout ca.key -out ca.pem
         {new} -subj /CN=api -keyout api.key -out api.pem -CA ca.pem -CAkey ca.key \
           -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE; cat api.key >>api.pem"
    );
    Running::start(agent.project.command("sh").args(["-ec", &script])).finish().assert_says(0, &[]);
    let refusal = json!({ "status": 403, "error": { "message": "not gate-secret-1" } });
    let model = Model::with_tls(
        &agent,
        json!([{ "says": ["Done."] }, refusal]),
        Some(agent.project.path("api.pem")),
    );
    let browse = || {
        let mut command = agent.command(&["op", "browse", "x"]);
        command.envs([
            ("ANTHROPIC_API_KEY", ""),
            ("ANTHROPIC_AUTH_TOKEN", Model::KEY),
            ("ANTHROPIC_WORKSPACE_ID", "wrkspc_1"),
            (
                "ANTHROPIC_CUSTOM_HEADERS",
                "X-Gate: gate-secret-1\r\nanthropic-beta: compact-2026-09-04\r\n",
            ),
        ]);
        let done = Running::start(&mut command).finish();
        done.stdout + &done.stderr
    };
    assert_has(&browse(), &["invalid peer certificate", "upstream_ca"]);
    let ca = agent.project.path("ca.pem");
    std::fs::write(agent.project.path("shop-ca.pem"), std::fs::read(ca).unwrap()).unwrap();
    assert_has(&browse(), &["Done."]);
    assert_has(&browse(), &["not [hidden]", "ANTHROPIC_AUTH_TOKEN may use"]);
    let headers = &model.requests()[0]["headers"];
    assert_eq!(
        [&headers["anthropic-workspace-id"], &headers["x-gate"]],
        ["wrkspc_1", "gate-secret-1"]
    );
    assert!(text(&headers["anthropic-beta"]).ends_with(",compact-2026-09-04"));
}

#[test]
fn long_prompt_has_its_higher_price() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.set("model = 'claude-haiku-5-5'");
    let turn = |tokens: u32| json!({ "says": ["Done."], "usage": { "input_tokens": tokens, "output_tokens": 0 } });
    let model = Model::start(&agent, json!([turn(100_000), turn(200_000)]));
    for cost in [0.01, 0.1] {
        assert_eq!(agent.op("ok", &["browse", "x"])["cost_usd"], cost);
    }
    assert_eq!(model.requests()[0]["thinking"].get("display"), None);
}

#[test]
fn server_keeps_only_the_latest_three_pictures_and_thinking_and_the_cache_still_serve() {
    let agent = Agent::trusted(Agent::POLICY);
    let look = json!({ "says": [["screenshot", {}]] });
    let model = Model::start(
        &agent,
        json!([look, look, look, look, look, look, look, { "says": ["Seen."] }]),
    );
    agent.op("ok", &["browse", "Look"]);
    let requests = model.requests();
    let pictures: Vec<_> =
        requests.iter().map(|request| request.to_string().matches("[1024,576]").count()).collect();
    assert_eq!(pictures, [0, 1, 2, 3, 3, 3, 3, 3]);
    assert!(model.results()[4..].iter().all(|(_, content)| content.contains("image")));
    assert!(requests.iter().all(|request| request["stale"] == false));
    // Everything before the turn whose screenshot was just cleared is read from the cache.
    let cached: Vec<_> =
        requests.iter().map(|request| request["cached"].as_u64().unwrap()).collect();
    assert_eq!(cached, [0, 1, 3, 5, 1, 3, 5, 7]);
}

#[test]
fn each_limit_stops_the_run_and_only_the_user_raises_one() {
    let agent = Agent::trusted(Agent::POLICY);
    let pause = json!(["wait", { "duration": 0 }]);
    let usage = json!({ "input_tokens": 100_000, "output_tokens": 10_000, "cache_creation_input_tokens": 100_000, "cache_read_input_tokens": 250_000 });
    let costly = json!({ "says": [pause], "usage": usage });
    let many = json!({ "says": vec![json!(["find_shortcuts", { "words": "" }]); 51] });
    let model = Model::start(
        &agent,
        json!([costly, costly, many, many, { "says": ["Raised."] }, { "says": ["Late."], "delay": 30 }, { "says": [["wait", { "duration": 30 }]] }]),
    );
    let stopped = |limit: &str| {
        let reply = agent.op("unfinished", &["browse", "x"]);
        assert_has(text(&reply["summary"]), &[limit]);
        assert_eq!(reply["state"], "stopped");
        reply
    };
    assert_eq!(stopped("max_usd = 1")["cost_usd"], 1.15);
    stopped("max_steps = 50");
    let mut terminal = Pty::start(&agent.command(&["op", "browse", "x"]));
    assert_has(&terminal.answer(1, "y"), &["max_steps: 50 → 100"]);
    assert_has(&terminal.finish().1, &["Raised."]);
    agent.set("max_minutes = 0.03");
    stopped("max_minutes = 0.03");
    stopped("max_minutes = 0.03");
    assert_eq!(model.requests().len(), 7);
    assert_has(
        text(&agent.op("usage", &["routine", "save", "task", "x"])["error"]),
        &["has not finished"],
    );
}

#[test]
fn calls_of_all_runs_in_a_day_have_one_limit() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.set("max_usd_per_day = 1");
    let usage = json!({ "input_tokens": 300_000, "output_tokens": 0 });
    let model = Model::start(&agent, vec![json!({ "says": ["Done."], "usage": usage }); 3].into());
    for _ in 0..2 {
        assert_eq!(agent.op("ok", &["browse", "x"])["cost_usd"], 0.6);
    }
    assert_has(
        text(&agent.op("unfinished", &["browse", "x"])["summary"]),
        &["max_usd_per_day = 1"],
    );
    assert_eq!(model.requests().len(), 2);
    assert_has(
        &agent.at_terminal(&["op", "browse", "x"], &["y"]),
        &["max_usd_per_day: 1 → 2.2", "Done."],
    );
}
