//! The card of a run.

use hb_tests::{Agent, Running, Tab};

use super::{ORDER, await_writes, folder_of};
use crate::assert_has;

#[track_caller]
fn assert_framed_in(tab: &Tab, colour: &str) {
    tab.ask(&format!(
        "expect(page.locator('.live').first).to_have_css('border-top-color', {colour:?})"
    ));
}

#[test]
fn card_has_the_plan_a_live_view_and_the_difference_from_the_last_run() {
    let agent = Agent::trusted("read_only = [SHOP]\nwritable = ['staging.test']\nOPEN_SHOP");
    let tab = Tab::open(&agent);
    tab.sees("No run yet");
    agent.ok(&["open", &agent.url("order")]);
    for words in ["Agent is operating", "Chromium", "Allowed without asking on staging.test"] {
        tab.sees(words);
    }
    assert_framed_in(&tab, "rgb(124, 199, 242)");
    let picture = "page.get_by_alt_text('Live view').first";
    tab.ask(&format!(
        "globals().update(old={picture}.wait_for() or {picture}.get_attribute('src'))"
    ));
    agent.click("Count clicks");
    tab.ask(&format!("expect({picture}).not_to_have_attribute('src', old)"));
    tab.sees_under("Steps", "click button \"Count clicks\"");
    tab.sees_under("Trace", "/store/store.js");
    tab.sees_under("Sent", "Nothing was written");
    tab.click("Finish");
    tab.sees_under("Result", "This is the first run of this task");

    tab.click("Run again");
    agent.awaits("running");
    agent.sees("Teapots");
    assert_eq!(agent.click("Quick order")["status"], "held");
    assert_framed_in(&tab, "rgb(237, 169, 43)");
    agent.ok(&["close"]);
    tab.sees_under("Result", "− click 1, trusted: true");

    tab.click("Edit and run again");
    tab.fill("Address", &agent.url("member"));
    tab.click("Start");
    tab.sees("Agent is operating");
    agent.sees("Show my basket");
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn stop_works_from_a_card_a_dialog_and_the_keys_and_sends_nothing() {
    let agent = Agent::trusted(Agent::POLICY);
    let tab = Tab::open(&agent);
    let ways: [&dyn Fn(); 3] = [
        &|| tab.click("Stop"),
        &|| {
            tab.click("Operate by hand");
            tab.sees("Your keys are not recorded");
            tab.press("Control+Alt+Shift+S");
        },
        &|| {
            tab.click("Show the whole request");
            tab.sees("Nothing is masked");
            tab.click("Stop all");
        },
    ];
    for stop in ways {
        agent.ok(&["open", &agent.url("order")]);
        assert_eq!(agent.click("Quick order")["status"], "held");
        tab.has_questions(1);
        stop();
        agent.awaits("stopped");
        tab.has_questions(0);
    }
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn open_page_reconnects_to_the_next_daemon() {
    let agent = Agent::at("order", "");
    let tab = Tab::open(&agent);
    agent.click("Place the order");
    tab.has_questions(1);
    agent.kill_daemon();
    tab.sees("hb is not running");
    tab.has_questions(0);

    agent.ok(&["open", &agent.url("order")]);
    tab.lacks("hb is not running");
    tab.sees("Failed");
    agent.click("Place the order");
    tab.click("Allow once");
    await_writes(&agent, &[ORDER]);
}

#[test]
fn open_page_reloads_only_for_a_daemon_of_another_build() {
    let agent = Agent::trusted(Agent::POLICY);
    let tab = Tab::open(&agent);
    let restart_daemon = || {
        agent.json(&["daemon", "stop"]);
        tab.sees("hb is not running");
        agent.op("ok", &["runs"]);
        tab.lacks("hb is not running");
    };
    tab.ask("expect(button('Stop all')).to_be_visible()");
    tab.script("window.isOld = true");
    restart_daemon();
    assert_eq!(tab.script("window.isOld"), true);
    tab.script(
        "const { parse } = JSON; JSON.parse = (text) => ({ ...parse(text), build: [0] }); 0",
    );
    restart_daemon();
    tab.ask("page.wait_for_function('() => !window.isOld')");
    tab.sees("No run yet");
}

#[test]
fn video_is_kept_only_of_a_run_that_was_watched_or_failed() {
    let agent = Agent::at("order", "");
    let video = |state| folder_of(&agent.awaits(state)).join("video.mkv");
    let await_frame = || {
        let file = video("running");
        hb_tests::eventually("a frame", || (file.metadata().ok()?.len() > 2000).then_some(()))
    };
    await_frame();
    agent.ok(&["close"]);
    assert!(!video("done").exists());

    agent.ok(&["open", &agent.url("order")]);
    await_frame();
    agent.kill_daemon();
    assert!(video("failed").exists());

    let tab = Tab::open(&agent);
    agent.ok(&["open", &agent.url("order")]);
    tab.ask("page.get_by_alt_text('Live view').first.wait_for()");
    await_frame();
    agent.ok(&["close"]);
    tab.sees_under("Video", "Play");
    tab.ask(
        "expect(page.get_by_alt_text('Video').first).to_have_js_property('naturalWidth', 1280)",
    );
    let mut info = agent.project.command("mkvinfo");
    let read = Running::start(info.arg("--summary").arg(video("done"))).finish();
    assert_has(&read.stdout, &["V_MJPEG", "1280", "I frame"]);
}

#[test]
fn again_asks_for_a_query_that_the_records_did_not_keep() {
    let agent = Agent::at("order?for=tea", "");
    agent.ok(&["close"]);
    let (tab, before) = (Tab::open(&agent), agent.project.shop.log());
    tab.click("Run again");
    tab.sees("did not store the whole address");
    tab.click("Start");
    tab.sees("Put the real value in place of [masked]");
    assert_eq!(agent.project.shop.log(), before);
}
