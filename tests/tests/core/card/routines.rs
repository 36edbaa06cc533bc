//! Tasks, routines and schedules, from the page.

use hb_tests::{Agent, Model, Tab};
use serde_json::json;

use super::await_writes;
use crate::routines::{FORM, with_routine};
use crate::tasks::{open, ordering};
use crate::{assert_has, text};

#[test]
fn task_is_asked_saved_run_and_scheduled_by_buttons() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.set("backend = 'bubblewrap'\nmax_steps = 4");
    let _model = Model::start(&agent, ordering());
    let tab = Tab::open(&agent);
    tab.click("New task");
    tab.fill("Task", "Order a <b>teapot</b>");
    tab.click("Start");
    tab.sees("Plan: fill the form in");
    tab.click("Allow once");
    tab.sees("max_steps: 4 → 8");
    tab.click("Raise the limit");
    tab.sees_under("Result", "The teapot is ordered.");
    tab.sees_under("Steps", "Send it.");

    tab.click("Save as a routine");
    tab.fill("Name", "teapot");
    tab.click("Save");
    tab.sees("Fill the field \"Name\" with \"Ada\"");
    tab.ask("page.get_by_role('textbox', name='name').fill('Bo')");
    tab.click("Schedule");
    tab.fill("Time zone", "Asia/Tokyo");
    tab.ask("page.get_by_label('Time', exact=True).fill('03:33')");
    tab.click("Review");
    tab.sees("These steps will need your approval each time");
    tab.click("Approve");
    tab.sees("at 03:33 Asia/Tokyo, every day ·");
    assert_has(
        text(&agent.op("ok", &["schedule", "list"])["schedules"][0]["due"]),
        &["T18:33:00Z"],
    );
    tab.click("Pause");
    tab.sees("Approve again");
    tab.click("Make this a test");
    tab.sees("Cannot make the branch");
    tab.click("Run now");
    tab.ask("expect(page.locator('dialog[open]')).to_have_count(0)");
    tab.sees("These schedules are paused: teapot");
    tab.click("Allow once");
    let order = |name: &str| format!("POST /order name={name}&count=1&day=&colour=b");
    await_writes(&agent, &[&order("Ada"), &order("Bo")]);
}

#[test]
fn repair_is_accepted_on_a_card() {
    let agent = with_routine(FORM);
    let _model = Model::start(
        &agent,
        json!([{ "says": [["propose_repair", { "click_first": 2, "why": "A banner." }]] }]),
    );
    let banner = "<div style='position: fixed; inset: 0'><button onclick='this.parentNode.remove()' style='margin: 300px'>Agree</button></div>";
    agent.project.shop.set_page(&format!("{FORM}{banner}"));
    assert_has(
        text(&agent.op("unfinished", &["routine", "run", "tea"])["summary"]),
        &["step 3", "is covered by"],
    );
    let tab = Tab::open(&agent);
    tab.click("Have the model propose a repair");
    tab.sees("+ 3. Click the button \"Agree\"");
    tab.click("Accept the repair");
    agent.awaits("done");
    agent.op("ok", &["routine", "run", "tea"]);
    assert_eq!(agent.writes(), ["POST /order who=Ada"; 2]);
}

#[test]
fn user_logs_in_during_a_task_and_the_model_sees_no_password() {
    let agent = Agent::trusted(Agent::POLICY);
    let login = json!(["ask_person", { "reason": "login", "note": "Please log in" }]);
    let model = Model::start(
        &agent,
        json!([{ "says": [open("store/member"), login] }, { "says": [["read_page", {}]] }, { "says": ["In."] }]),
    );
    let tab = Tab::open(&agent);
    agent.op("ok", &["browse", "--detach", "Log in"]);
    tab.click("Take over");
    super::log_in(&agent, &tab);
    assert_eq!(model.requests().len(), 1);
    tab.click("Give back");
    agent.awaits("done");
    assert_has(&model.results()[2].1, &["Teapots"]);
    assert!(!model.requests()[2].to_string().contains("Tr0ub4dor"));
    let saved = agent.op("ok", &["routine", "save", "task", "login"]);
    assert_eq!(saved["lines"][1], "2. Hand the page to you (login).");
}
