//! A write that was refused, or that had no reply, is never reported as done.

use hb_tests::{Agent, Model, eventually};
use serde_json::{Value, json};

use crate::routines::WRITABLE;
use crate::tasks::{at, open};
use crate::{assert_has, text};

const FOUR_POSTS: &str = "<h1>Shop</h1><button onclick=\"for (const n of [1, 2, 3, 4])
    setTimeout(() => fetch('/order', { method: 'POST', body: 'n=' + n }), n * 5)\">Order</button>";

/// An agent that has clicked "Order" on a writable `page`, and saved that as "tea". The shop is then under `policy`.
fn with_routine(page: &str, writes: usize, policy: &str) -> Agent {
    let agent = Agent::trusted(WRITABLE);
    agent.project.shop.set_page(page);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    agent.click("Order");
    eventually("the writes", || (agent.writes().len() == writes).then_some(()));
    agent.ok(&["close"]);
    agent.op("ok", &["routine", "save", "default", "tea"]);
    agent.project.set_policy(policy);
    agent.at_terminal(&["policy", "trust"], &["y"]);
    agent
}

fn holds(agent: &Agent, count: usize) -> Vec<Value> {
    let waiting = || agent.op("ok", &["holds"])["holds"].as_array().cloned();
    eventually("the holds", || waiting().filter(|holds| holds.len() == count))
}

fn ended(agent: &Agent) -> Value {
    let is_over =
        |run: &Value| ["done", "failed", "unknown", "stopped"].contains(&text(&run["state"]));
    eventually("the end", || Some(agent.op("ok", &["status"])).filter(is_over))
}

#[test]
fn routine_fails_when_the_last_of_four_writes_to_one_path_is_denied() {
    let agent = with_routine(FOUR_POSTS, 4, Agent::POLICY);
    for (last, state, sent) in [("n", "failed", 7), ("y", "done", 11)] {
        agent.op("ok", &["routine", "run", "tea", "--detach"]);
        assert!(holds(&agent, 4).iter().all(|hold| hold["action"]["target"] == "Order"));
        agent.at_terminal(&["op", "holds"], &["each", "y", "y", "y", last]);
        let run = ended(&agent);
        assert_eq!((text(&run["state"]), agent.writes().len()), (state, sent), "{run}");
    }
}

#[test]
fn routine_fails_when_one_of_its_writes_is_refused_with_no_question() {
    let rule =
        "[[rule]]\nsite = 'shop.test:TLS'\nmethods = ['DELETE']\npath = '/order'\naction = 'deny'";
    let agent = with_routine(FOUR_POSTS, 4, &format!("{WRITABLE}\n{rule}"));
    agent
        .project
        .shop
        .set_page(&FOUR_POSTS.replace("'/order'", "n == 1 ? '/order?_method=DELETE' : '/order'"));
    let reply = agent.op("unfinished", &["routine", "run", "tea"]);
    assert_has(text(&reply["summary"]), &["step 2", "/order was refused"]);
}

#[test]
fn routine_waits_for_a_beacon_that_is_its_steps_own_write() {
    let page =
        "<h1>Shop</h1><button onclick=\"navigator.sendBeacon('/order', 'tea')\">Order</button>";
    let agent = with_routine(page, 1, Agent::POLICY);
    for (answer, state, sent) in [("n", "failed", 1), ("y", "done", 2)] {
        agent.op("ok", &["routine", "run", "tea", "--detach"]);
        let click = || agent.op("ok", &["status", "--details"])["steps"][1]["status"].clone();
        eventually("the end of the click", || (click() == "ok").then_some(()));
        assert_eq!(holds(&agent, 1)[0]["beacon"], true);
        agent.at_terminal(&["op", "holds"], &[answer]);
        let run = ended(&agent);
        assert_eq!((text(&run["state"]), agent.writes().len()), (state, sent), "{run}");
    }
}

#[test]
fn model_answers_again_once_a_write_that_it_did_not_know_of_is_denied() {
    let agent = Agent::trusted(Agent::POLICY);
    let late = "fetch('/slow').then((reply) => reply.text()).then(() => fetch('/order', { method: 'POST' }))";
    agent.project.shop.set_page(&format!("<button onclick=\"{late}\">Order</button>"));
    let model = Model::start(
        &agent,
        json!([
            { "says": [open("page"), ["read_page", {}]] },
            { "says": [
                ["left_click", { "target": at("Order") }],
                ["ask_person", { "reason": "instruction", "note": "A pause" }],
            ] },
            { "says": ["Ordered."] },
            { "says": [["give_up", { "why": "It was not sent." }]] },
        ]),
    );
    agent.op("ok", &["browse", "--detach", "x"]);
    holds(&agent, 1);
    agent.project.shop.release();
    holds(&agent, 2);
    agent.at_terminal(&["op", "holds"], &["y", "n"]);
    assert_eq!(ended(&agent)["state"], "failed");
    assert_has(&model.requests()[3]["messages"].to_string(), &["/order was not sent (denied)"]);
}

#[test]
fn adapter_and_task_whose_write_got_no_reply_are_unknown_and_it_is_not_run_again() {
    let agent = Agent::trusted(WRITABLE);
    let body = "const reply = await fetch('/die', { method: 'POST' }); return args.reads ? null.saved : { saved: true }";
    agent.approved_adapter("a", json!({ "readOnly": false, "args": { "reads": "" } }), body);
    for (code, words) in [("refused", &["run", "a"][..]), ("script", &["run", "a", "yes"])] {
        let reply = agent.site(code, words);
        assert_eq!([&reply["reason"], &reply["state"]], ["outcome-unknown", "unknown"]);
        assert_has(text(&reply["error"]), &["/die"]);
        let record = agent.op("ok", &["status", "--details"]);
        let kept =
            std::fs::read(format!("{}/results/reply.json", text(&record["folder"]))).unwrap();
        let kept: Value = serde_json::from_slice(&kept).unwrap();
        assert_eq!([&kept["status"], &record["steps"][0]["status"]], ["error"; 2]);
    }

    agent
        .project
        .shop
        .set_page("<button onclick=\"fetch('/die', { method: 'POST' })\">Order</button>");
    let adapter = json!({ "says": [["run_adapter", { "name": "a", "args": { "reads": "yes" } }]] });
    let reading = json!({ "says": [open("page"), ["read_page", {}]] });
    let click = json!({ "says": [["left_click", { "target": at("Order") }]] });
    let done = json!({ "says": ["Ordered."] });
    for (turns, sent) in [(json!([adapter, adapter, done]), 3), (json!([reading, click, done]), 4)]
    {
        let _model = Model::start(&agent, turns);
        assert_eq!(agent.op("unfinished", &["browse", "x"])["state"], "unknown");
        assert_eq!(agent.writes().len(), sent);
    }
}
