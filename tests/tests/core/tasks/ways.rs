//! The three ways to do a task: the browser, an adapter and a routine.

use std::time::{Duration, Instant};

use hb_tests::{Agent, Model, Running};
use rustix::process::Signal;
use serde_json::json;

use super::ordering;
use crate::routines::{FORM, with_routine};
use crate::{assert_has, text};

const ORDER: &str = "POST /order name=Ada&count=1&day=&colour=b";

#[test]
fn hold_does_not_use_up_a_tasks_time_and_the_task_becomes_a_routine_that_needs_no_model() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.set("backend = 'bubblewrap'\nmax_minutes = 0.2");
    let model = Model::start(&agent, ordering());
    let mut task = Running::start(&mut agent.command(&["op", "browse", "Order a teapot for Ada"]));
    task.stderr.wait_for("plan | ");
    let past_limit = Instant::now() + Duration::from_secs(12);
    task.stderr.wait_for("It waits for the user");
    // This is the one check in real time that a held step stops the clock. The budget's unit tests cover the rest.
    std::thread::sleep(past_limit.saturating_duration_since(Instant::now()));
    assert_eq!(agent.writes(), [""; 0]);
    agent.at_terminal(&["op", "holds"], &["y"]);
    let done = task.finish();
    done.assert_says(
        0,
        &["plan | Plan: fill the form in", "step | fill textbox \"Name\": Fill it in."],
    );
    assert_has(&done.stdout, &["<page-data-", "done, for $0.0090", "The teapot is ordered."]);
    assert_has(&model.results()[4].1, &["order placed"]);

    let saved = agent.op("ok", &["routine", "save", "task", "teapot"]);
    assert_has(
        text(&saved["lines"][2]),
        &["3. Click the button \"Place the order\". Sends: POST shop.test:"],
    );
    agent.op("ok", &["routine", "run", "teapot", "--input", "name=Bo", "--detach"]);
    agent.awaits("waiting");
    agent.at_terminal(&["op", "holds"], &["y"]);
    assert_eq!(agent.awaits("done")["cost_usd"], 0.0);
    assert_eq!(agent.writes(), [ORDER.into(), ORDER.replace("Ada", "Bo")]);
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn model_is_offered_adapters_and_routines_and_a_stop_ends_what_it_has_started() {
    let agent = Agent::at("order", "");
    agent.click("All items");
    agent.op("ok", &["routine", "save", "default", "items"]);
    agent.ok(&["close"]);
    agent.add_examples();
    agent.at_terminal(&["site", "approve", "shop/search"], &["y"]);
    let model = Model::start(
        &agent,
        json!([
            { "says": [["run_adapter", { "name": "shop/search", "args": { "text": "no. 7" } }], ["run_routine", { "name": "items" }]] },
            { "says": [["find_shortcuts", { "words": "order an item" }]] },
            { "says": [["run_adapter", { "name": "shop/order", "args": { "item": "7" } }]] },
        ]),
    );
    let mut task = Running::start(&mut agent.command(&["op", "browse", "Order no. 7"]));
    task.stderr.wait_for("It waits for the user");
    let (offered, results) = (model.requests()[0]["messages"][0].to_string(), model.results());
    assert!(
        offered.contains("shop/search")
            && offered.contains("items")
            && !offered.contains("shop/order")
    );
    assert_has(&results[0].1, &["<page-data-", "7.5"]);
    assert_has(&results[1].1, &["Teapot no. 500"]);
    assert_has(&results[2].1, &["shop/order"]);
    task.signal(Signal::INT);
    task.finish().assert_says(1, &["stopped"]);
    assert_eq!(agent.json(&["daemon", "status"])["open_runs"], 0);
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn routine_whose_outcome_is_unknown_is_not_run_again_and_leaves_the_task_in_doubt() {
    let agent = with_routine(FORM);
    let file = agent.project.path("home/routines/tea/1/routine.json");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace("/order", "/die"))
        .unwrap();
    agent.project.shop.set_page(&FORM.replace("/order", "/die"));
    let call = json!({ "says": [["run_routine", { "name": "tea" }]] });
    let model = Model::start(&agent, json!([call, call, { "says": ["All done."] }]));
    let reply = agent.op("unfinished", &["browse", "x"]);
    assert_eq!(reply["state"], "unknown");
    assert_has(text(&reply["summary"]), &["not known what the routine tea changed", "All done."]);
    assert_has(&model.results()[1].1, &["not run again"]);
    assert_eq!(agent.writes()[1..], ["POST /die who=Ada"]);
}
