//! Saving a run, repeating it, and what happens when the site has changed.

use hb_tests::{Agent, Model};
use serde_json::json;

use super::{FORM, WRITABLE, with_routine};
use crate::tasks::at;
use crate::{assert_has, text};

#[test]
fn routine_that_breaks_names_its_step_and_a_repair_needs_approval() {
    let agent = with_routine(FORM);
    let broken = |page: String| {
        agent.project.shop.set_page(&page);
        let reply = agent.op("unfinished", &["routine", "run", "tea"]);
        assert_eq!(reply["state"], "failed");
        text(&reply["summary"]).to_owned()
    };
    assert_has(
        &broken(FORM.replace("<form", "<form onsubmit='return false'")),
        &["step 3", "did not send POST shop.test"],
    );
    let summary = broken(FORM.replace(">Order<", ">Buy now<"));
    assert_has(
        &summary,
        &["step 3: Click the button \"Order\"", "there is no button \"Order\", only \"Buy now\""],
    );
    assert_eq!(agent.writes().len(), 1);

    let proposal =
        json!({ "says": [["propose_repair", { "control": 1, "why": "It has a new label." }]] });
    let model = Model::start(
        &agent,
        json!([{ "says": [["propose_repair", { "control": 9, "why": "" }]] }, proposal, proposal]),
    );
    assert_has(
        text(&agent.op("unfinished", &["routine", "repair", "tea"])["summary"]),
        &["no repair that can be made"],
    );
    for (answer, version) in [("n", 1), ("y", 2)] {
        let screen = agent.at_terminal(&["op", "routine", "repair", "tea"], &[answer]);
        assert_has(
            &screen,
            &["| - 3. Click the button \"Order\"", "| + 3. Click the button \"Buy now\""],
        );
        assert_eq!(agent.op("ok", &["routine", "show", "tea"])["version"], version);
    }
    assert_has(&model.requests()[0]["messages"].to_string(), &["1: the button", "<page-data-"]);
    agent.op("ok", &["routine", "run", "tea", "-i", "who=Bo"]);
    assert_eq!(agent.writes(), ["POST /order who=Ada", "POST /order who=Bo"]);
    assert_has(
        text(&agent.op("ok", &["routine", "show", "tea", "--at", "1", "--as", "ja"])["lines"][2]),
        &["ボタン「Order」をクリックする"],
    );
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn element_is_found_by_its_row_and_never_by_a_guess() {
    let agent = Agent::trusted(WRITABLE);
    let row = |name: &&str| {
        format!(
            "<tr><td>{name}<td><form method=post action=/order><button name=tea value={name}>Add</button></form>"
        )
    };
    let show = |names: &[&str]| {
        agent.project.shop.set_page(&format!(
            "<table><tr><th>Tea<th>{}</table>",
            names.iter().map(row).collect::<String>()
        ))
    };
    show(&["Green", "Greenish"]);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    agent.click("Add");
    agent.op("ok", &["routine", "save", "default", "green"]);
    show(&["Black", "Greenish", "Green"]);
    agent.op("ok", &["routine", "run", "green"]);
    show(&["Green", "Green"]);
    assert_has(
        text(&agent.op("unfinished", &["routine", "run", "green"])["summary"]),
        &["2 elements fit row with \"Green\""],
    );
    assert_eq!(agent.writes(), ["POST /order tea=Green"; 2]);
}

#[test]
fn denial_ends_a_routine_and_what_cannot_be_repeated_is_not_saved() {
    let agent = Agent::at("order?size=2#/cart", "");
    agent.click("Quick order");
    agent.op("usage", &["routine", "save", "default", "quick"]);
    agent.at_terminal(&["op", "holds"], &["y"]);
    agent.ok(&["wait"]);
    agent.ok(&["open", &agent.url("order?access_token=hunter2")]);
    let saved = agent.op("ok", &["routine", "save", "default", "quick"]);
    assert_has(text(&saved["lines"][0]), &["/store/order?size=2#/cart"]);
    assert_eq!(saved["inputs"], json!([{ "name": "url", "default": null }]));
    assert!(crate::card::files_with(&agent.project.path("home/routines"), "hunter2").is_empty());
    for words in [
        &["run", "quick"][..],
        &["run", "quick", "-i", "url=x", "-i", "y=z"],
        &["run", "slow"],
        &["save", "default", ".."],
    ] {
        agent.op("usage", &[&["routine"], words].concat());
    }

    let url = format!("url={}", agent.project.shop.https("/items?after"));
    assert_has(
        &agent.at_terminal(&["op", "routine", "run", "quick", "-i", &url], &["n"]),
        &["stopped at step 2", "denied"],
    );
    assert_eq!(
        (agent.writes().len(), agent.project.shop.log().contains(&"GET /items?after".into())),
        (1, false)
    );
    assert_has(
        text(&agent.op("usage", &["routine", "save", "quick", "x"])["error"]),
        &["did not succeed"],
    );

    agent.held(&["fetch", "/order", "-d", "x"]);
    agent.at_terminal(&["op", "holds"], &["y"]);
    agent.ok(&["wait"]);
    assert_has(
        text(&agent.op("usage", &["routine", "save", "default", "quick"])["error"]),
        &["wrote with `fetch`"],
    );
}

#[test]
fn row_is_not_taken_for_another_that_has_its_status_or_its_place() {
    let agent = Agent::trusted(WRITABLE);
    let show = |status: &str, name: &str, age: u8| {
        agent.project.shop.set_page(&format!(
            "<table><tr><th>State<th>Item<th>Age<th><tr><td>{status}<td>{name}<td>{age} days ago<td><form method=post action=/order><button name=id value={name}>Delete</button></form></table>"
        ))
    };
    show("Pending", "Teapot", 2);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    agent.click("Delete");
    agent.op("ok", &["routine", "save", "default", "delete"]);
    show("Pending", "Payroll", 2);
    assert_has(
        text(&agent.op("unfinished", &["routine", "run", "delete"])["summary"]),
        &["no row with \"Pending\", \"Teapot\""],
    );
    show("Pending", "Teapot", 3);
    agent.op("ok", &["routine", "run", "delete"]);
    assert_eq!(agent.writes(), ["POST /order id=Teapot"; 2]);
}

#[test]
fn each_write_of_a_step_must_be_accepted_before_the_next_step() {
    let agent = Agent::trusted(WRITABLE);
    let show = |ticked: &str, sent: &str, link: &str| {
        agent.project.shop.set_page(&format!(
            "<script>post = (path) => fetch(path, {{ method: 'POST' }})</script><input type=checkbox aria-label=Gift onchange=\"post('{ticked}')\">
            <button onclick=\"post('/items'); post('{sent}')\">Order</button><a href={link}>Report</a>"
        ))
    };
    show("/status?201", "/status?200", "/items?last");
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    agent.ok(&["check", &agent.at_line("Gift")]);
    agent.click("Order");
    agent.click("Report");
    agent.op("ok", &["routine", "save", "default", "gift"]);
    let broken =
        || text(&agent.op("unfinished", &["routine", "run", "gift"])["summary"]).to_owned();
    show("/status?500", "/status?200", "/items?last");
    assert_has(&broken(), &["step 2", "answered with an error"]);
    show("/status?201", "/status?500", "/items?last");
    assert_has(&broken(), &["step 3", "answered with an error"]);
    show("/status?201", "/order", "/items?last");
    assert_has(&broken(), &["step 3", "did not send POST"]);
    show("/status?201", "/status?200", "/status?500");
    assert_has(&broken(), &["step 4", "HTTP 500"]);

    let file = agent.project.path("home/routines/gift/1/routine.json");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replacen("/status", "/die", 1))
        .unwrap();
    show("/die", "/status?200", "/items?last");
    assert_has(&broken(), &["step 2", "got no answer", "Check on the site"]);
    assert_eq!(agent.project.shop.log().iter().filter(|line| line.contains("?last")).count(), 1);
}

#[test]
fn each_open_keeps_its_own_query_and_fragment_and_a_declined_handover_ends_the_run() {
    let agent = Agent::trusted(WRITABLE);
    // The second needs no request.
    let pages = ["/items?id=1", "/items?id=1#trash", "/items?id=a%20b"]
        .map(|path| agent.project.shop.https(path));
    pages.iter().for_each(|page| drop(agent.ok(&["open", page])));
    let saved = agent.op("ok", &["routine", "save", "default", "three"]);
    assert_eq!(
        saved["lines"],
        json!([0, 1, 2].map(|at| format!("{}. Open {}.", at + 1, pages[at])))
    );

    let file = agent.project.path("home/routines/three/1/routine.json");
    let mut routine: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    routine["steps"][1] = json!({ "action": { "do": "handover", "reason": "payment" } });
    std::fs::write(&file, routine.to_string()).unwrap();
    assert_has(
        &agent.at_terminal(&["op", "routine", "run", "three"], &["n"]),
        &["step 2", "would not take over"],
    );
}

#[test]
fn card_that_only_its_place_tells_apart_must_keep_its_words() {
    let agent = Agent::trusted(WRITABLE);
    let card = |name: &str| {
        format!(
            "<div><h3>{name}</h3><p>$9</p><form method=post action=/order><button name=tea value={name}>Add</button></form></div>"
        )
    };
    let show = |names: [&str; 3]| agent.project.shop.set_page(&names.map(card).concat());
    show(["Matcha", "Sencha", "Oolong"]);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    agent.click("Add");
    agent.op("ok", &["routine", "save", "default", "tea"]);
    agent.op("ok", &["routine", "run", "tea"]);
    show(["Oolong", "Sencha", "Matcha"]);
    assert_has(
        text(&agent.op("unfinished", &["routine", "run", "tea"])["summary"]),
        &["near \"Matcha\"", "now near \"Oolong\""],
    );
    assert_eq!(agent.writes(), ["POST /order tea=Matcha"; 2]);
}

#[test]
fn tracking_does_not_count_and_a_login_page_at_the_end_does() {
    let agent = Agent::trusted(WRITABLE);
    let show = |tracking: &str, thanks: &str| {
        agent.project.shop.set_page(&format!(
            "<script>post = (path) => fetch(path, {{ method: 'POST' }}); {tracking}</script><h1>Shop</h1><form><label>Who <input name=name></label></form>
            <button onclick=\"post('/order').then(() => document.querySelector('h1').textContent = '{thanks}')\">Order</button>"
        ))
    };
    show("let count = 0; onclick = () => post('/items?' + count++)", "Order #106");
    let clicks = json!([["left_click", { "target": at("Who") }], ["type", { "text": "Ada" }], ["left_click", { "target": at("\"Order\"") }], ["wait", { "duration": 1 }]]);
    let opening =
        json!([["navigate", { "url": agent.project.shop.https("/page") }], ["read_page", {}]]);
    let _model = Model::start(
        &agent,
        json!([{ "says": opening }, { "says": clicks }, { "says": [["left_click", { "target": { "type": "ref", "ref": "e99" } }]] }, { "says": ["Done."] }]),
    );
    agent.op("ok", &["browse", "x"]);
    let saved = agent.op("ok", &["routine", "save", "task", "tea"]);
    assert_has(
        &saved["lines"].to_string(),
        &["(input who) in the field", "/order. The page may send: POST"],
    );
    assert_eq!(saved["left_out"], json!([6]));
    show("", "Order #99");
    agent.op("ok", &["routine", "run", "tea"]);
    show("", "Log in");
    assert_has(
        text(&agent.op("unfinished", &["routine", "run", "tea"])["summary"]),
        &["none of what it once showed"],
    );

    agent.op("ok", &["routine", "save", "task", "tea"]);
    assert_eq!(
        agent.op("ok", &["routine", "remove", "tea", "--at", "2"])["message"],
        "Removed. Version 1 is now the latest."
    );
    agent.op("ok", &["routine", "remove", "tea"]);
    agent.op("usage", &["routine", "remove", "tea"]);
}
