//! Saving a run, repeating it, and what happens when the site has changed.

use hb_tests::{Agent, Model};
use serde_json::json;

use super::{FORM, WRITABLE, with_routine};
use crate::{assert_has, text};

#[test]
fn routine_that_breaks_names_its_step_and_a_repair_needs_a_yes() {
    let agent = with_routine(FORM);
    let broken = |page: String| {
        agent.project.shop.set_page(&page);
        let reply = agent.op("unfinished", &["routine", "run", "tea"]);
        assert_eq!(reply["state"], "failed");
        text(&reply["summary"]).to_owned()
    };
    assert_has(
        &broken(FORM.replace("<form", "<form onsubmit='return false'")),
        &["step 3", "sent nothing"],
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
        let screen = agent.person(&["op", "routine", "repair", "tea"], &[answer]);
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
fn no_ends_a_routine_and_what_cannot_be_repeated_is_not_saved() {
    let agent = Agent::at("order?size=2#/cart", "");
    agent.click("Quick order");
    agent.op("usage", &["routine", "save", "default", "quick"]);
    agent.person(&["op", "holds"], &["y"]);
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
        &agent.person(&["op", "routine", "run", "quick", "-i", &url], &["n"]),
        &["stopped at step 2", "denied"],
    );
    assert_eq!(
        (agent.writes().len(), agent.project.shop.log().contains(&"GET /items?after".into())),
        (1, false)
    );
    assert_has(
        text(&agent.op("usage", &["routine", "save", "quick", "x"])["error"]),
        &["did not go well"],
    );

    agent.held(&["fetch", "/order", "-d", "x"]);
    agent.person(&["op", "holds"], &["y"]);
    agent.ok(&["wait"]);
    assert_has(
        text(&agent.op("usage", &["routine", "save", "default", "quick"])["error"]),
        &["wrote with `fetch`"],
    );
}
