//! What a model can do on a desktop when no tier restricts it.

use hb_tests::{Agent, Model};
use serde_json::{Value, json};

use super::{
    MIDDLE, agent, colour, failures, key, one_by_one, open, pause, resume, save, saved_note,
    start_in_sandbox, until, write,
};
use crate::{assert_has, text};

/// It has more kinds of character than the keyboard has spare keys.
const TEXT: &str =
    "Tea & \"Cake\" <é> 안녕 你好\nいろはにほへとちりぬるをわかよたれそつねならむうゐのおくやま";

fn types_into_an_editor(agent: &Agent, more: &[Value], more_text: &str) -> Value {
    let calls = [&[open("Mousepad"), write(TEXT)][..], more, &save(), &[json!("Saved.")]].concat();
    let model = Model::start(agent, one_by_one(calls.into()));
    let run = agent.op("ok", &["desktop", "Write a note"]);
    assert_eq!((failures(&model), saved_note(&run)), (vec![], TEXT.to_owned() + more_text));
    assert_eq!(colour(&model, MIDDLE), [255; 3]);
    agent.op("ok", &["status", "--details"])
}

#[test]
fn text_in_any_script_reaches_an_editor_and_its_run_is_saved_as_a_plan() {
    let agent = agent("");
    let record = types_into_an_editor(&agent, &[], "");
    assert_eq!(
        (&record["feature"], &record["plan"]["apps"]),
        (&json!("desktop"), &json!(["mousepad"]))
    );
    assert!(record["steps"][1]["after"].is_string(), "{record}");
    assert_has(&record["files"].to_string(), &["downloads/note.txt"]);

    let lines = agent.op("ok", &["routine", "save", "desktop", "note"])["lines"].take();
    assert_eq!(
        (&lines[0], &lines[2]),
        (&json!("1. open_app mousepad"), &json!("3. key text=\"ctrl+s\" in mousepad"))
    );
    let model = Model::start(&agent, json!([{ "says": ["Nothing is left to do."] }]));
    agent.op("ok", &["routine", "run", "note"]);
    assert_has(
        &model.requests()[0]["messages"].to_string(),
        &["earlier run", "1. open_app mousepad", "Write a note"],
    );
    for words in [&["routine", "test", "note"][..], &["routine", "show", "note", "--as", "code"]] {
        assert_has(text(&agent.op("usage", words)["error"]), &["a desktop's plan"]);
    }
}

#[test]
fn return_waits_for_an_app_that_has_fallen_behind_but_only_once_for_one_that_hangs() {
    let agent = agent("");
    let [asking, asked, naming, saved] = save();
    let calls = json!([
        open("mousepad"),
        write("late"),
        asking,
        asked,
        pause(),
        naming,
        saved,
        pause(),
        write(&"line\n".repeat(20)),
        "Saved.",
    ]);
    let model = Model::start(&agent, one_by_one(calls));
    let run = agent.op("ok", &["desktop", "--detach", "Write a note"]);
    let stop = "pid=$(grep -lx mousepad /proc/[0-9]*/comm | cut -d/ -f3); kill -STOP $pid && echo";
    for then in ["sleep 2.5; kill -CONT $pid", "true"] {
        agent.awaits("waiting");
        start_in_sandbox(&run, &format!("{stop}; {then}"));
        let turns = model.requests().len();
        resume(&agent);
        hb_tests::eventually("the next turn", || (model.requests().len() > turns).then_some(()));
    }
    agent.awaits("done");
    assert_eq!((failures(&model), saved_note(&run)), (vec![], "late".into()));
}

#[test]
fn desktop_image_does_the_same_and_has_an_input_method() {
    if !crate::has_engine() {
        return;
    }
    let agent = agent("");
    agent.set("backend = 'docker'\ndesktop_image = 'hb-test:4'");
    let in_japanese = [key("ctrl+space"), write("nihongo \n"), key("ctrl+space")];
    assert_eq!(
        types_into_an_editor(&agent, &in_japanese, "日本語")["versions"]["sandbox"],
        "hb-test:4"
    );
}

#[test]
fn every_action_of_the_toolset_reaches_the_browser() {
    let agent = agent("");
    let url = agent.url("inputs");
    let at = |name: &str, across: u32| json!([name, { "coordinate": [across, 400] }]);
    let calls = json!([
        ["wait", { "duration": 1 }],
        at("mouse_move", 100), ["cursor_position", {}], ["left_mouse_down", {}], ["left_mouse_up", {}],
        ["left_click", { "coordinate": [200, 400], "text": "ctrl+shift" }], at("right_click", 300), at("middle_click", 400),
        at("double_click", 500), at("triple_click", 600),
        ["left_click_drag", { "start_coordinate": [700, 400], "coordinate": [800, 400] }],
        ["scroll", { "coordinate": [900, 400], "scroll_direction": "down", "scroll_amount": 1 }],
        ["key", { "text": "alt+q", "repeat": 2 }], ["hold_key", { "text": "h", "duration": 1 }], write("Z"),
        ["screenshot", {}], ["zoom", { "region": [0, 300, 100, 400] }],
    ]);
    let wrong = [
        at("left_click", 1280),
        key("nothing"),
        json!(["zoom", { "region": [9, 9, 9, 9] }]),
        open("none"),
        json!(["run_routine", { "name": "a" }]),
    ];
    let opening = [open("chromium"), key("ctrl+l"), write(&format!("{url}\n"))];
    let mut turns =
        vec![json!({ "says": opening }), until("Inputs - Chromium"), json!({ "says": calls })];
    turns.extend(wrong.iter().map(|call| json!({ "says": [call, ["screenshot", {}]] })));
    turns.push(json!({ "says": ["Done."] }));
    let model = Model::start(&agent, turns.into());
    agent.op("ok", &["desktop", "Try all"]);

    let results = model.results();
    let failures = failures(&model);
    let result = |name: &str| &results.iter().find(|(called, _)| called == name).unwrap().1;
    assert_eq!(result("cursor_position"), "X=100,Y=400");
    assert_has(result("zoom"), &["[720,720]"]);
    assert_eq!(failures.len(), 10, "{failures:?}");
    for (pair, cause) in failures.chunks(2).zip([
        "outside the screen",
        "no key",
        "region must be",
        "no app",
        "unknown variant",
    ]) {
        assert_has(&pair[0].1, &[cause]);
        assert_has(&pair[1].1, &["an earlier computer action"]);
    }
    let received_inputs = super::received_inputs(&agent);
    let mouse = "down0@100 up0@100 Control Shift down0@200+ctrl+shift up0@200+ctrl+shift down2@300 up2@300 down1@400 up1@400 \
        down0@500 up0@500 down0@500x2 up0@500x2 down0@600 up0@600 down0@600x2 up0@600x2 down0@600x3 up0@600x3 down0@700 up0@800 wheel@900";
    assert_has(&received_inputs, &[mouse, "Alt q+alt Alt q+alt h h h", "h Shift Z"]);
}

#[test]
fn post_of_the_desktops_browser_is_held_and_its_own_traffic_asks_nothing() {
    let agent = agent("");
    let name = TEXT.replace('\n', "");
    let visit =
        [key("ctrl+l"), write(&format!("{}\n", agent.url("order"))), until("Teapots - Chromium")];
    let order = |name: &str, outcome| {
        [&visit[..], &[write(&format!("\t\t\t{name}\n")), until(outcome)]].concat()
    };
    let calls = [
        vec![open("chromium")],
        order("Eve", "denied"),
        order(&name, "sent"),
        vec![json!("Ordered.")],
    ]
    .concat();
    let model = Model::start(&agent, one_by_one(calls.into()));
    agent.op("ok", &["desktop", "--detach", "Order"]);
    for (name, answer) in [("Eve", "n"), ("Cake", "y")] {
        let hold = hb_tests::eventually("the hold with its picture", || {
            let hold = agent.json(&["op", "holds"])["holds"][0].clone();
            assert_ne!(hold["kind"], "first-visit", "{hold}");
            (hold["screenshot"].is_string() && text(&hold["preview"]).contains(name))
                .then_some(hold)
        });
        assert_eq!((&hold["method"], agent.writes()), (&json!("POST"), vec![]));
        agent.at_terminal(&["op", "holds"], &[answer]);
    }
    let record = agent.awaits("done");
    let sent = agent.writes().concat().replace('+', " ");
    let sent = percent_encoding::percent_decode_str(&sent).decode_utf8_lossy();
    assert_eq!(sent, format!("POST /order name={name}&count=1&day=&colour=b"));
    assert_eq!(record["holds"].as_array().unwrap().len(), 2, "{record}");
    assert_eq!(failures(&model), []);
}

#[test]
fn what_follows_typing_on_a_desktop_is_withheld_and_what_follows_a_key_is_held() {
    let agent = agent("");
    agent.project.shop.set_page(
        "<title>Pad</title><form method=post action=/order><input name=note autofocus oninput=\"value == 'milk' &&
        fetch('/hooks/draft', { method: 'POST', body: value }).then(({ status }) => (document.title = 'Got ' + status))\">",
    );
    let model = Model::start(
        &agent,
        one_by_one(json!([
            open("chromium"),
            key("ctrl+l"),
            write(&format!("{}\n", agent.project.shop.https("/page"))),
            until("Pad - Chromium"),
            write("milk"),
            until("Got 403"),
            key("Return"),
            until("sent"),
            "Noted.",
        ])),
    );
    agent.op("ok", &["desktop", "--detach", "Note"]);
    let first = || agent.json(&["op", "holds"])["holds"].as_array()?.first().cloned();
    let hold = hb_tests::eventually("the hold", first);
    assert_eq!([&hold["preview"], &hold["action"]["detail"]], ["note=milk", "Return"]);
    agent.at_terminal(&["op", "holds"], &["y"]);
    agent.awaits("done");
    assert_has(&format!("{:?}", model.results()), &["Withheld w1", "text that you typed"]);
    assert_eq!(agent.writes(), ["POST /order note=milk"]);
}

#[test]
fn desktop_needs_its_own_consent_its_switch_and_an_endpoint_for_pictures() {
    let agent = Agent::trusted(Agent::POLICY);
    let model = Model::start(&agent, json!([]));
    agent.op("ok", &["desktop", "--detach", "Look"]);
    agent.awaits("waiting");
    assert_has(
        &agent.at_terminal(&["op", "holds"], &["n"]),
        &["may use a desktop", "your own screen"],
    );
    agent.awaits("stopped");
    agent.set("desktop = false");
    agent.op("tool-off", &["desktop", "Look"]);
    agent.set("pictures_to = []");
    assert_has(text(&agent.op("model", &["desktop", "Look"])["next"]), &["pictures_to"]);
    assert!(model.requests().is_empty());
}

#[test]
fn mcp_client_runs_a_desktop_task() {
    let agent = agent("");
    let _model = Model::start(&agent, one_by_one(json!([["screenshot", {}], "It is empty."])));
    assert_has(
        &agent.over_mcp("op_desktop", r#"{"task": "Look"}"#),
        &[r#""state":"done""#, "It is empty."],
    );
}

#[test]
fn desktops_browser_runs_no_script_from_its_address_bar() {
    let agent = agent("");
    agent.project.shop.set_page("<title>Shop</title>");
    let visit = |url: &str| [key("ctrl+l"), write(&format!("{url}\n"))];
    let calls = [
        &[open("chromium")][..],
        &visit(&agent.project.shop.https("/page")),
        &[until("Shop - Chromium")],
        &visit("javascript:void fetch('/items?script')"),
        &visit(&agent.url("order")),
        &[until("Teapots - Chromium"), json!("Tried.")],
    ];
    let _model = Model::start(&agent, one_by_one(calls.concat().into()));
    agent.op("ok", &["desktop", "Try"]);
    assert!(!agent.project.shop.log().contains(&"GET /items?script".into()));
}
