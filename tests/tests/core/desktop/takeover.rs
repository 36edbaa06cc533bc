//! Watching and taking over, through noVNC in a real browser.

use std::io::Write;
use std::os::unix::net::UnixStream;

use hb_tests::{Model, Tab, eventually};
use serde_json::json;

use super::{MIDDLE, agent, failures, key, one_by_one, open, save, saved_note, until, write};
use crate::assert_has;
use crate::card::files_with;

/// Until noVNC has connected and drawn, it drops what is typed.
fn await_editor(tab: &Tab) {
    let white = "() => document.querySelector('canvas').getContext('2d').getImageData(640, 360, 1, 1).data[0] > 250";
    eventually("the editor", || {
        (tab.ask(&format!("novnc().evaluate({white:?})")) == true).then_some(())
    });
}

#[test]
fn user_watches_and_takes_over_through_novnc_and_only_then_can_operate() {
    let agent = agent("");
    let asking = json!(["ask_person", { "reason": "login", "note": "Please log in" }]);
    let calls = [
        &[open("mousepad"), write("1 "), asking, key("ctrl+v"), write(" 3")][..],
        &save(),
        &[json!("Done.")],
    ]
    .concat();
    let model = Model::start(&agent, one_by_one(calls.into()));
    let tab = Tab::open(&agent);
    let run = agent.op("ok", &["desktop", "--detach", "Write"]);
    tab.sees("Please log in");
    await_editor(&tab);

    // The frame has no origin, and what it sends as a watcher is dropped.
    assert_eq!(tab.ask("novnc().evaluate('origin')"), "null");
    let press = "[1, 0].forEach((down) => parent.postMessage({ bytes: Uint8Array.of(4, down, 0, 0, 0, 0, 0, 120) }, '*'))";
    tab.ask(&format!("novnc().evaluate({press:?})"));
    let listening = std::fs::read_to_string("/proc/net/tcp").unwrap();
    assert!(
        ![6010, 25910]
            .iter()
            .any(|port| listening.contains(&format!(":{port:04X} 00000000:0000 0A")))
    );

    tab.click("Take over");
    tab.sees("Your keys are not recorded");
    tab.ask(&format!("click_on_desktop({}, {})", MIDDLE[0], MIDDLE[1]));
    tab.ask("page.keyboard.type('Tr0ub4dor&', delay=20)");
    // The model must not be able to paste this.
    ["Control+a", "Control+c", "End"].into_iter().for_each(|keys| tab.press(keys));
    tab.click("Paste a text");
    tab.fill("Text", "茶");
    tab.click("OK");
    tab.lacks("It is typed into the window");
    assert_eq!(model.requests().len(), 3);
    tab.click("Give back");

    let record = agent.awaits("done");
    assert_eq!((failures(&model), saved_note(&run)), (vec![], "1 Tr0ub4dor&茶 3".into()));
    assert_has(&record["handovers"].to_string(), &["given-back"]);
    let kept = files_with(&agent.project.path("home"), "Tr0ub4dor");
    assert!(kept.len() == 1 && kept[0].ends_with("note.txt"), "{kept:?}");
}

#[test]
fn file_that_the_user_saves_has_no_name_and_a_typed_token_is_in_no_plan() {
    const MINE: &str = "u7Hq2LxW9bRt4NzK6pYc";
    let agent = agent("");
    let [saving, dialog, ..] = save();
    let asking = json!(["ask_person", { "reason": "other", "note": "Name it" }]);
    let calls = json!([open("mousepad"), write(MINE), saving, dialog, asking, "Done."]);
    let _model = Model::start(&agent, one_by_one(calls));
    let tab = Tab::open(&agent);
    let run = agent.op("ok", &["desktop", "--detach", "Write"]);
    let folder = std::path::Path::new(crate::text(&run["folder"]));
    tab.click("Take over");
    tab.sees("Your keys are not recorded");
    tab.click("Paste a text");
    tab.fill("Text", "diary.txt\n");
    tab.click("OK");
    let awaiting = "for _ in $(seq 600); do [ -s /downloads/diary.txt ] && exit; sleep 0.1; done";
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "exec", "params": { "argv": ["sh", "-c", awaiting] } });
    let mut control = UnixStream::connect(folder.join("control.sock")).unwrap();
    writeln!(control, "{call}").unwrap();
    std::io::copy(&mut control, &mut std::io::sink()).unwrap();
    tab.click("Give back");
    let record = agent.awaits("done");
    assert_eq!(std::fs::read_to_string(folder.join("downloads/by-hand.txt")).unwrap(), MINE);
    assert!(!["diary", MINE].iter().any(|word| record.to_string().contains(word)), "{record}");
    let refusal = agent.op("usage", &["routine", "save", "desktop", "diary"]);
    assert_has(crate::text(&refusal["error"]), &["a token or a random id"]);
}

#[test]
fn takeover_cuts_an_action_short_and_releases_its_keys() {
    let agent = agent("");
    let holding = json!(["hold_key", { "text": "shift", "duration": 100 }]);
    let calls = [&[open("mousepad"), holding][..], &save(), &[json!("Done.")]].concat();
    let model = Model::start(&agent, one_by_one(calls.into()));
    let tab = Tab::open(&agent);
    let run = agent.op("ok", &["desktop", "--detach", "Hold"]);
    tab.sees_under("Steps", "hold_key");
    tab.click("Operate by hand");
    tab.sees("Your keys are not recorded");
    await_editor(&tab);
    tab.ask(&format!("click_on_desktop({}, {})", MIDDLE[0], MIDDLE[1]));
    tab.ask("page.keyboard.type('mine', delay=20)");
    tab.click("Give back");
    agent.awaits("done");
    let failures = failures(&model);
    assert_eq!((failures.len(), saved_note(&run)), (1, "mine".into()), "{failures:?}");
    assert_has(&failures[0].1, &["The user has had the desktop"]);
}

#[test]
fn calls_queued_behind_a_handover_are_dropped_and_the_input_method_is_turned_off() {
    if !crate::has_engine() {
        return;
    }
    let agent = agent("");
    agent.set("backend = 'docker'\ndesktop_image = 'hb-test:4'");
    let batch = json!({ "says": [["ask_person", { "reason": "login", "note": "Log in" }], write("stale")] });
    let before = [open("mousepad"), key("ctrl+space"), batch, write("plain")];
    let model =
        Model::start(&agent, one_by_one([&before[..], &save(), &[json!("Done.")]].concat().into()));
    let tab = Tab::open(&agent);
    let run = agent.op("ok", &["desktop", "--detach", "Write"]);
    tab.click("Take over");
    tab.sees("Your keys are not recorded");
    tab.click("Give back");
    agent.awaits("done");
    assert_eq!((failures(&model).len(), saved_note(&run)), (1, "plain".into()));
}

#[test]
fn after_a_takeover_the_desktops_browser_takes_nothing_to_another_site_unasked() {
    let agent = agent("[[private]]\nsite = 'a.test:PORT'\naddresses = ['127.0.0.1']");
    let other = format!("http://a.test:{}/store/order", agent.project.shop.plain_port);
    let visit = |query: &str| [key("ctrl+l"), write(&format!("{other}{query}\n"))];
    let asking = json!(["ask_person", { "reason": "login", "note": "Please log in" }]);
    let calls = [
        &[open("chromium")][..],
        &visit(""),
        &[until("Teapots - Chromium"), asking],
        &visit("?token=stolen"),
        &[until("denied"), json!("Done.")],
    ];
    let _model = Model::start(&agent, one_by_one(calls.concat().into()));
    let tab = Tab::open(&agent);
    agent.op("ok", &["desktop", "--detach", "Look"]);
    let await_visit = || {
        eventually("a visit", || {
            let hold = agent.json(&["op", "holds"])["holds"][0].clone();
            (hold["kind"] == "first-visit").then_some(hold)
        })
    };
    await_visit();
    agent.at_terminal(&["op", "holds"], &["y"]);
    tab.click("Take over");
    tab.sees("Your keys are not recorded");
    tab.click("Give back");
    assert_eq!(await_visit()["preview"], format!("{other}?token=stolen"));
    tab.sees("order?token=stolen");
    assert_has(
        &agent.at_terminal(&["op", "holds"], &["n"]),
        &["logged in elsewhere", "?token=stolen"],
    );
    agent.awaits("done");
    assert!(!agent.project.shop.log().concat().contains("stolen"));
}
