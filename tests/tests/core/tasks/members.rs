//! Each member of the browser toolset, in real Chromium.

use std::collections::BTreeSet;

use hb_tests::{Agent, Model, Pty};
use serde_json::json;

use super::{at, open, point};
use crate::assert_has;

#[test]
fn every_member_does_its_job_and_coordinates_are_scaled_back() {
    let agent = Agent::trusted(&format!("{}\n{}", Agent::POLICY, Agent::ALL_TOOLS));
    agent.set("backend = 'bubblewrap'\nmax_steps = 60");
    agent.project.write("note.txt", "oolong");
    let pad = point(840, 20);
    let model = Model::start(
        &agent,
        json!([
            { "says": [open("store/board"), ["screenshot", {}], ["zoom", { "region": [800, 0, 880, 40] }], ["read_page", { "filter": "interactive" }]] },
            { "says": [
                ["hover", { "target": pad }], ["left_click", { "target": pad, "modifiers": "shift" }],
                ["right_click", { "target": at("Pad") }], ["middle_click", { "target": pad }],
                ["double_click", { "target": pad }], ["triple_click", { "target": pad }],
                ["left_mouse_down", { "target": point(840, 260) }], ["mouse_move", { "target": point(840, 264) }],
                ["left_mouse_up", { "target": point(840, 268) }],
                ["left_click_drag", { "from": point(840, 180), "target": point(840, 260) }],
                ["left_click", { "target": point(840, 100) }], ["type", { "text": "茶 abc" }],
                ["key", { "text": "BackSpace Left", "repeat": 2 }], ["hold_key", { "text": "shift", "duration": 0.1 }],
                ["read_console", {}], ["read_console", {}], ["read_network", {}], ["wait", { "duration": 0.1 }],
                ["find", { "query": "the field for a note" }],
                ["scroll", { "target": point(100, 100), "scroll_direction": "down", "scroll_amount": 2 }],
                ["javascript_exec", { "text": "`at ${scrollY}`" }], ["scroll_to", { "target": at("Far below") }],
            ] },
            { "says": [["new_tab", {}], open("store/order"), ["read_page", { "depth": 1 }], ["read_page", {}]] },
            { "says": [
                ["form_input", { "target": at("Count\""), "value": 3 }], ["form_input", { "target": at("Colour"), "value": "Green" }],
                ["form_input", { "target": at("Gift"), "value": true }], ["read_page", { "ref": "@form" }],
                open("store/tricky"), ["navigate", { "url": "back" }], ["navigate", { "url": "forward" }], ["read_page", {}],
            ] },
            { "says": [
                ["file_upload", { "target": at("Attachment"), "paths": ["note.txt"] }], ["left_click", { "target": at("Confirm") }],
                ["answer_dialog", { "accept": true }], ["list_tabs", {}], ["switch_tab", { "tab_id": "1" }],
                ["get_page_text", { "tab_id": "2" }], ["close_tab", { "tab_id": "2" }],
            ] },
            { "says": ["Done."] },
        ]),
    );
    let mut terminal = Pty::start(&agent.command(&["op", "browse", "Try it all"]));
    assert_has(&terminal.answer(1, "y"), &["scrollY"]);
    assert_has(&terminal.answer(2, "y"), &["note.txt"]);
    let (status, screen) = terminal.finish();
    let results = model.results();
    let names: BTreeSet<_> =
        results.iter().map(|(name, _)| name).filter(|name| *name != "answer_dialog").collect();
    assert!(names.len() == 31 && !names.iter().any(|name| name.ends_with('!')), "{results:#?}");
    assert_eq!(status, 0, "{screen}");
    let said = |name: &str, nth: usize| {
        &results.iter().filter(|(called, _)| called == name).nth(nth).unwrap().1
    };
    assert_has(said("screenshot", 0), &["[1024,576]"]);
    assert_has(said("zoom", 0), &["[800,400]"]);
    assert_has(
        said("read_console", 0),
        &[
            "mouseenter 0 0 false at 1050",
            "click 0 1 true at 1050",
            "auxclick 2 1",
            "auxclick 1 1",
            "click 0 2",
            "click 0 3",
            "mousedown 325",
            "mouseup 335",
            "drop the card",
            "keyup Shift",
        ],
    );
    assert_has(said("read_console", 1), &["No entries"]);
    assert_has(said("read_network", 0), &["/store/board 200"]);
    assert!(
        said("find", 0)
            .lines()
            .find(|line| line.starts_with("- "))
            .unwrap()
            .ends_with("= \"茶 b\""),
        "{}",
        said("find", 0)
    );
    assert_has(said("javascript_exec", 0), &["at 200"]);
    assert_has(said("new_tab", 0), &[r#""state_changes":[{"tab_id":"2","type":"tab_opened"}]"#]);
    assert!(said("read_page", 1).contains("- main") && !said("read_page", 1).contains("- form"));
    assert_has(said("read_page", 3), &["= 3", "= \"Green\"", "[checked]"]);
    assert_has(said("switch_tab", 0), &[r#"{"active":true,"tab_id":"1""#]);
    assert_has(said("get_page_text", 0), &["Confirmed: true"]);
    assert!(!said("close_tab", 0).contains(r#""tab_id":"2""#));
}
