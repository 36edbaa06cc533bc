//! Where questions and runs stand on the screen, and what may move.

use hb_tests::{Agent, Tab};
use serde_json::{Value, json};

use super::{await_writes, post, sees_in};

fn resize(tab: &Tab, width: u32, height: u32) {
    tab.ask(&format!("page.set_viewport_size(dict(width={width}, height={height}))"));
}

/// The left, top, right and bottom of the first element that fits `selector`.
fn edges(tab: &Tab, selector: &str) -> [f64; 4] {
    let area = tab.ask(&format!("page.locator({selector:?}).first.bounding_box()"));
    let [x, y, width, height] =
        ["x", "y", "width", "height"].map(|key| area[key].as_f64().unwrap());
    [x, y, x + width, y + height]
}

fn is_on_an_answer(tab: &Tab, point: &Value) -> bool {
    tab.script(&format!(
        "document.elementFromPoint(...{point}).closest('.answers button') !== null"
    )) == true
}

#[test]
fn long_question_stands_beside_its_run_with_its_buttons_in_sight_and_ended_runs_take_a_line() {
    let agent = Agent::at("order", "");
    for run in ["ended", "newer"] {
        agent.ok(&["--run", run, "open", &agent.url("order")]);
    }
    agent.ok(&["--run", "ended", "close"]);
    let tab = Tab::open(&agent);
    resize(&tab, 1280, 800);
    tab.sees("Done");
    let body: String = (1..150).map(|number| format!("field{number}=1&")).collect();
    let form = "Content-Type: application/x-www-form-urlencoded";
    agent.held(&["fetch", "/order", "-H", form, "-d", &body]);
    let assert_in_sight = || {
        for part in ["button('Allow once')", "button('Deny')", "page.locator('.destination')"] {
            tab.ask(&format!("in_sight({part})"));
        }
        tab.ask("in_sight(page.locator('.shrinks > .more'))");
    };
    assert_in_sight();
    sees_in(&tab, ".run:has(.question) .toggle", "default");
    let [left, top, right, _] = edges(&tab, ".question");
    let [_, view_top, view_right, _] = edges(&tab, ".run:has(.question) .live");
    assert!(view_right <= left && (view_top - top).abs() < 2.0 && right - left > 600.0);

    let [_, top, _, bottom] = edges(&tab, ".run.ended");
    assert!(bottom - top < 50.0, "{top} to {bottom}");
    resize(&tab, 390, 800);
    assert_in_sight();
    assert_eq!(tab.script("runs.scrollWidth <= runs.clientWidth"), true);

    tab.ask("page.locator('.run.ended .toggle').click()");
    sees_in(&tab, ".run.ended [role=tabpanel]", "The run finished");
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn no_answer_appears_under_a_resting_pointer() {
    let agent = Agent::at("order", "");
    let tab = Tab::open(&agent);
    post(&agent, "default", "one");
    tab.ask("expect(button('Allow once')).to_be_enabled()");
    let point = tab.ask("point_at(button('Allow once'))");
    assert!(is_on_an_answer(&tab, &point));
    tab.ask("[page.mouse.down(), page.mouse.up()]");
    await_writes(&agent, &["POST /order one"]);
    tab.has_questions(0);
    agent.browser(&["wait"]);

    // It goes to another path, or else it would be higher by its difference from the first.
    agent.held(&["fetch", "/other", "--method", "POST", "--body", "two"]);
    tab.ask("expect(button('Allow once')).to_be_enabled()");
    assert!(!is_on_an_answer(&tab, &point));
    tab.ask("in_sight(button('Allow once'))");
}

#[test]
fn pointed_question_stays_in_place_when_the_one_above_goes_and_is_removed_once_answered() {
    let agent = Agent::at("order", "");
    agent.ok(&["--run", "other", "open", &agent.url("order")]);
    let tab = Tab::open(&agent);
    resize(&tab, 1280, 1400);
    post(&agent, "default", "first");
    tab.has_questions(1);
    post(&agent, "other", "second");
    tab.has_questions(2);
    let second = ".question:has-text('second')";
    assert!(edges(&tab, ".question:has-text('first')")[3] < edges(&tab, second)[1]);
    tab.ask(&format!("point_at(page.locator({second:?}).locator('pre'))"));
    let before = edges(&tab, second);
    agent.ok(&["close"]);
    tab.has_questions(1);
    tab.ask("expect(page.locator('.run.ended .body')).to_be_hidden()");
    let after = edges(&tab, second);
    assert!((after[1] - before[1]).abs() < 1.5, "{before:?} became {after:?}");

    agent.at_terminal(&["op", "holds"], &["y"]);
    tab.has_questions(0);
    await_writes(&agent, &["POST /order second"]);
    assert_eq!(tab.ask("page.title()"), json!("hb"));
}
