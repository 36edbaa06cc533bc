//! Routines, tasks and adapters get the same.

use hb_tests::{Agent, Model, eventually};
use serde_json::json;

use super::{answer, names, on_page, only_hold, set_page, withheld};
use crate::tasks::{at, open};
use crate::{assert_has, text};

const BUSY_FORM: &str =
    "<button onclick=\"post('order').then((status) => say('Ordered ' + status))\">Order</button>
    <script>post('load'); setInterval(() => post('beat') && post('order', 'ping'), 100)</script>";

const AUTOSAVE: &str = "<input aria-label=Note oninput=\"post('save', this.value).then((status) => say('Saved ' + status))\">";

fn save_and_replay(agent: &Agent) {
    agent.ok(&["close"]);
    agent.op("ok", &["routine", "save", "default", "tea"]);
    agent.op("ok", &["routine", "run", "tea", "--detach"]);
}

#[test]
fn heartbeat_stops_no_routine_even_at_the_url_of_its_write() {
    let agent = on_page(BUSY_FORM);
    agent.click("\"Order\"");
    answer(&only_hold(&agent), true, None);
    agent.sees("Ordered 200");
    save_and_replay(&agent);
    let hold = only_hold(&agent);
    assert_eq!(names(std::slice::from_ref(&hold)), ["order"]);
    answer(&hold, true, None);
    agent.awaits("done");
    assert_eq!(agent.writes(), ["POST /hooks/order"; 2]);
}

#[test]
fn routine_asks_again_about_an_autosave_that_its_recording_needed() {
    let agent = on_page(AUTOSAVE);
    let note = agent.at_line("Note");
    agent.ok(&["ask", text(&withheld(&agent, agent.ok(&["fill", &note, "tea"]), "save")["id"])]);
    agent.ok(&["fill", &note, "green tea"]);
    answer(&only_hold(&agent), true, None);
    agent.sees("Saved 200");
    save_and_replay(&agent);
    let hold = only_hold(&agent);
    assert_eq!(hold["preview"], "green tea");
    answer(&hold, true, None);
    agent.awaits("done");
    assert_eq!(agent.writes(), ["POST /hooks/save green tea"; 2]);
}

#[test]
fn task_is_told_of_withheld_writes_can_ask_for_one_and_gives_its_reasons() {
    let agent = Agent::trusted(Agent::POLICY);
    // The heartbeat starts late, so that the autosave is the first write to be withheld.
    set_page(
        &agent,
        &format!(
            "{AUTOSAVE}<button onclick=\"setInterval(() => post('beat'), 600); post('order')\">Order</button>"
        ),
    );
    let fill = |value| json!(["form_input", { "target": at("Note"), "value": value }]);
    let model = Model::start(
        &agent,
        json!([
            { "says": ["Plan: note it.", open("page"), ["read_page", {}]] },
            { "says": [fill("milk"), ["get_page_text", {}]] },
            { "says": [["ask_about_write", { "id": "w1" }], fill("oat milk")] },
            { "says": ["To order the milk.", ["left_click", { "target": at("\"Order\"") }], ["wait", { "duration": 2 }]] },
            { "says": ["Done."] },
        ]),
    );
    agent.op("ok", &["browse", "--detach", "x"]);
    let hold_of = |name| {
        eventually(name, || {
            super::holds(&agent).into_iter().find(|hold| text(&hold["url"]).ends_with(name))
        })
    };
    answer(&hold_of("save"), true, None);
    let order = hold_of("order");
    assert_eq!(order["action"]["why"], "To order the milk.");
    answer(&order, true, None);
    agent.awaits("done");
    assert_has(
        &model.requests()[2]["messages"].to_string(),
        &["Withheld w1", "text that you typed"],
    );
    assert_eq!(agent.writes(), ["POST /hooks/save oat milk", "POST /hooks/order"]);
}

#[test]
fn adapter_is_asked_only_about_its_own_write_and_its_result_lists_the_pages() {
    let agent = Agent::trusted(Agent::POLICY);
    set_page(&agent, BUSY_FORM);
    let meta = json!({ "domain": "https://shop.test:TLS/page", "readOnly": false });
    agent.approved_adapter(
        "a",
        meta,
        "await new Promise((go) => setTimeout(go, 300)); return post('own')",
    );
    let held = agent.site("held", &["run", "a"]);
    assert_eq!(names(&super::holds(&agent)), ["own"]);
    answer(&only_hold(&agent), true, None);
    let reply = agent.site("ok", &["wait", "--run", text(&held["run"])]);
    assert_eq!(names(reply["withheld"].as_array().unwrap()), ["beat", "load", "order"]);
    assert_eq!(agent.writes(), ["POST /hooks/own"]);
}
