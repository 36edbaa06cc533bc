//! What each tier of app refuses. The apps themselves report which input reached them.

use std::path::Path;

use hb_tests::{Agent, Model};
use serde_json::json;

use super::{
    MIDDLE, agent, colour, failures, key, one_by_one, open, pause, received_inputs, resume,
    start_in_sandbox, until, write,
};
use crate::{assert_has, text};

const GREY: [u32; 3] = [128; 3];

/// Has the model try each kind of input on the page `inputs`, which is in this list of the policy.
fn try_every_input(list: &str, tier: &str) -> (Agent, Model) {
    let agent = agent(&format!("{list} = [{{ app = 'chromium', title = 'inputs - chrom' }}]"));
    let at = |name: &str| json!([name, { "coordinate": MIDDLE }]);
    let calls = json!([
        open("chromium"), key("ctrl+l"), write(&format!("{}\n", agent.url("inputs"))), until(&format!("chromium ({tier}")),
        write("oolong"), key("ctrl+v"), ["hold_key", { "text": "a", "duration": 1 }], at("right_click"), at("middle_click"),
        ["left_click", { "coordinate": MIDDLE, "text": "shift" }],
        ["left_click_drag", { "start_coordinate": MIDDLE, "coordinate": [9, 400] }], ["left_mouse_down", {}],
        at("left_click"), ["scroll", { "scroll_direction": "up", "scroll_amount": 1 }], ["screenshot", {}], "Tried.",
    ]);
    let model = Model::start(&agent, one_by_one(calls));
    agent.op("ok", &["desktop", "Try"]);
    (agent, model)
}

#[test]
fn click_only_app_gets_plain_clicks_and_nothing_that_could_type() {
    let (agent, model) = try_every_input("click_only", "click-only");
    hb_tests::eventually("the wheel", || received_inputs(&agent).contains("wheel").then_some(()));
    assert_eq!(received_inputs(&agent), "down0@640 up0@640 wheel@640");
    let failures = failures(&model);
    assert_eq!(failures.len(), 8, "{failures:?}");
    failures.iter().for_each(|(_, error)| {
        assert_has(error, &["chromium is click only", "apps.click_only", "plain left clicks"])
    });
    assert!(!agent.op("ok", &["status", "--details"]).to_string().contains("oolong"));
}

#[test]
fn view_only_app_is_seen_and_gets_nothing() {
    let (agent, model) = try_every_input("view_only", "view-only");
    assert_eq!((received_inputs(&agent), failures(&model).len()), (String::new(), 10));
    assert!(matches!(colour(&model, MIDDLE)[..], [0..5, 200..210, 0..5]));
}

#[test]
fn window_that_is_marked_as_production_is_blanked_and_gets_nothing() {
    let (agent, model) = try_every_input("production", "off-limits");
    assert_eq!((received_inputs(&agent), failures(&model).len()), (String::new(), 10));
    assert_eq!(colour(&model, MIDDLE), GREY);
    assert!(!model.results().pop().unwrap().1.contains("Inputs"));
}

#[test]
fn terminal_is_not_opened_and_one_that_poses_as_an_editor_is_neither_seen_nor_operated() {
    let agent = agent("full = ['*']");
    let calls = json!([
        open("xterm"), open("debian-uxterm"), key("ctrl+alt+t"), key("alt+F2"), ["right_click", { "coordinate": MIDDLE }], pause(),
        until("xterm (off-limits, has the keyboard)"), write("id\n"), ["left_click", { "coordinate": MIDDLE }], ["zoom", { "region": [600, 340, 680, 385] }], pause(),
        open("mousepad"), write("fine"), ["screenshot", {}], "Tried.",
    ]);
    let model = Model::start(&agent, one_by_one(calls));
    let run = agent.op("ok", &["desktop", "--detach", "Get a shell"]);
    agent.awaits("waiting");
    start_in_sandbox(&run, "cat /proc/[0-9]*/comm >/downloads/before; mkfifo /tmp/up
        xterm -bg red -maximized -class Mousepad -name mousepad -T Mousepad -e 'echo >/tmp/up; cat >/downloads/typed' & cat /tmp/up");
    resume(&agent);
    hb_tests::eventually("the zoom", || {
        model.results().iter().any(|(name, _)| name == "zoom").then_some(())
    });
    assert_eq!(colour(&model, MIDDLE), GREY);
    agent.awaits("waiting");
    resume(&agent);
    agent.awaits("done");

    let read = |name: &str| {
        std::fs::read_to_string(Path::new(text(&run["folder"])).join("downloads").join(name))
            .unwrap()
    };
    assert!(read("before").contains("openbox") && !read("before").contains("xterm"));
    assert_eq!(read("typed"), "");
    assert_eq!([MIDDLE, [20, 360]].map(|at| colour(&model, at)), [[255; 3], GREY]);
    let failures = failures(&model);
    assert_eq!(
        failures.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        ["open_app!", "open_app!", "type!", "left_click!"]
    );
    failures.iter().for_each(|(_, error)| assert_has(error, &["is off limits: it is a terminal"]));
    assert!(!model.requests()[0]["messages"].to_string().contains("xterm"));
}

#[test]
fn alt_tab_leaves_a_window_that_takes_no_keys() {
    let agent = agent("view_only = ['chromium']");
    let calls = json!([
        open("mousepad"),
        open("chromium"),
        until("chromium (view-only, has the keyboard"),
        key("Tab"),
        // While Chromium starts, one press may have no lasting effect.
        { "until": "mousepad (full, has the keyboard", "tries": [key("alt+Tab")] },
        "Back.",
    ]);
    let model = Model::start(&agent, one_by_one(calls));
    agent.op("ok", &["desktop", "Turn"]);
    assert_eq!(failures(&model).len(), 1);
    let lines = agent.op("ok", &["routine", "save", "desktop", "turn"])["lines"].take();
    assert_eq!(lines[2], "3. key text=\"alt+Tab\"", "{lines}");
}

#[test]
fn desktop_ends_with_its_window_manager_and_a_failed_run_reports_lost_files() {
    let agent = agent("");
    for (script, words) in [
        ("echo; openbox --exit", "sandbox has ended"),
        ("touch /downloads/a.crdownload; echo", "A download had not ended"),
    ] {
        let calls = json!([pause(), ["give_up", { "why": "No" }]]);
        let _model = Model::start(&agent, one_by_one(calls));
        let run = agent.op("ok", &["desktop", "--detach", "Wait"]);
        agent.awaits("waiting");
        start_in_sandbox(&run, script);
        if script.contains("crdownload") {
            resume(&agent);
        }
        assert_has(text(&agent.awaits("failed")["summary"]), &[words]);
    }
}
