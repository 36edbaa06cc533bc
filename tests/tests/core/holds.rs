//! What an agent is told while a request is held, and after the user has answered.
//!
//! The timing of held steps has unit tests in `hb-run`.

use hb_tests::Agent;
use serde_json::json;

use crate::{assert_has, text};

const HOLDS: [&str; 2] = ["op", "holds"];

#[test]
fn form_is_held_with_a_screenshot_and_sent_once_after_approval() {
    let agent = Agent::at("order", "");
    let order = agent.at_line("Place the order");
    let held = agent.held(&["click", &order, "--timeout", "0"]);
    assert_eq!([&held["hold"]["kind"], &held["hold"]["method"]], ["write", "POST"]);
    assert!(std::fs::read(text(&held["screenshot"])).unwrap().starts_with(b"\xff\xd8"));
    assert_eq!(agent.json(&["op", "status"])["state"], "waiting");

    // The form's navigation freezes the page.
    for words in [&["snapshot"][..], &["click", &order], &["wait", "--timeout", "0"]] {
        assert_eq!(agent.held(words)["hold"]["id"], held["hold"]["id"]);
    }
    agent.ok(&["screenshot"]);
    assert_eq!(agent.writes(), [""; 0]);

    let screen = agent.at_terminal(&HOLDS, &["y"]);
    assert_has(
        &screen,
        &["count=1", text(&held["screenshot"]), "it was sent", "Nothing is waiting"],
    );
    let after = agent.ok(&["wait"]);
    assert_eq!(
        [&after["settled"][0]["id"], &after["settled"][0]["outcome"]],
        [&held["hold"]["id"], &json!("sent")]
    );
    assert_eq!(agent.snapshot(&[]), "- text: order placed\n");
    assert_eq!(agent.writes(), ["POST /order name=&count=1&day=&colour=b"]);
    assert_eq!(agent.json(&["op", "status"])["state"], "running");
    assert!(agent.held(&["refresh"])["hold"]["repeat_of"].is_string());
}

#[test]
fn denial_reaches_the_agent_with_its_reason() {
    let agent = Agent::at("order", "");
    let quick = ["click", &agent.at_line("Quick order")];
    let held = agent.held(&quick);
    // The click must stay deferred after the page has gone quiet, or repeating it would order twice.
    agent.held(&["wait", "--timeout", "1"]);
    assert_eq!(agent.held(&quick)["hold"]["id"], held["hold"]["id"]);
    assert_eq!(agent.ok(&["snapshot"])["waiting"][0]["method"], "POST");
    agent.at_terminal(&HOLDS, &["n"]);
    let after = agent.ok(&["wait"]);
    assert_eq!([&after["settled"][0]["outcome"], &after["refusals"][0]["reason"]], ["denied"; 2]);
    agent.sees("The shop said 403");

    agent.click("Place the order");
    agent.at_terminal(&HOLDS, &["n"]);
    assert_eq!(agent.fails("refused", &["wait"])["reason"], "denied");

    agent.ok(&["back"]);
    agent.held(&["fetch", "/order", "-d", "item=7"]);
    agent.at_terminal(&HOLDS, &["n"]);
    assert_eq!(agent.fails("refused", &["wait"])["reason"], "denied");
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn held_fetch_is_not_doubled_by_a_repeat_and_wait_gives_its_reply() {
    let agent = Agent::at("order", "");
    let order = ["fetch", "/order", "-d", "item=7"];
    assert_eq!(agent.held(&order)["hold"]["id"], agent.held(&order)["hold"]["id"]);
    agent.at_terminal(&HOLDS, &["y"]);
    assert_eq!(agent.ok(&["wait"])["body"], "order placed\n");
    assert_eq!(agent.writes(), ["POST /order item=7"]);
}

#[test]
fn hold_from_a_frame_a_beacon_or_a_socket_leaves_the_page_usable() {
    let agent = Agent::at("parts", "");
    agent.sees("Order in frame");
    assert_eq!(agent.click("Order in frame")["status"], "held");
    assert_has(&agent.snapshot(&[]), &["Parts", "(not loaded yet)"]);
    agent.at_terminal(&HOLDS, &["y"]);
    agent.sees("order placed");

    agent.ok(&["open", &agent.url("tricky")]);
    assert_eq!(agent.click("Send a beacon")["status"], "held");
    assert_eq!(agent.click("Far below")["status"], "ok");
    // The message may come after the click's result, since the browser does not announce it.
    assert_ne!(agent.click("Send a message")["status"], "error");
    hb_tests::eventually("its hold", || {
        (agent.json(&["op", "holds"])["holds"][1]["kind"] == "websocket").then_some(())
    });
    agent.at_terminal(&HOLDS, &["n", "y"]);
    agent.sees("Heard buy");
    assert_eq!(agent.writes(), ["POST /order"]);
}

#[test]
fn first_visit_is_held_and_the_page_then_loads() {
    let agent = Agent::trusted("OPEN_SHOP");
    let open = ["open", &agent.url("order")];
    assert_eq!(agent.held(&open)["hold"]["kind"], "first-visit");
    agent.held(&open);
    agent.held(&["snapshot"]);
    assert_eq!(agent.project.shop.connections(), 0);
    agent.at_terminal(&HOLDS, &["y"]);
    assert_eq!(agent.ok(&["wait"])["title"], "Teapots");
}

#[test]
fn nothing_but_a_terminal_answers() {
    let agent = Agent::at("order", "");
    agent.click("Place the order");
    let mut piped = hb_tests::Running::start(&mut agent.command(&HOLDS));
    let _ = std::io::Write::write_all(&mut piped.take_stdin(), b"y\n");
    assert_has(&piped.finish().stdout, &["at a terminal", "POST"]);
    assert_eq!(agent.json(&HOLDS)["holds"][0]["name"], "default");
    assert_eq!(agent.ok(&["close"])["state"], "done");
    assert_eq!(agent.json(&HOLDS)["holds"], json!([]));
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn refusal_of_a_page_or_of_its_request_has_the_cause_and_the_next_step() {
    let agent = Agent::at("tricky", "");
    let refusal = &agent.click("Read the intranet")["refusals"][0];
    assert_eq!(refusal["reason"], "private-address");
    assert_has(text(&refusal["next"]), &["[[private]]"]);
    let intranet = agent.url("admin").replace("shop", "intranet");
    for (command, url) in [
        ("fetch", &*intranet),
        ("open", &intranet),
        ("open", &format!("localhost:{}/admin", agent.project.shop.plain_port)),
    ] {
        assert_eq!(agent.fails("refused", &[command, url])["reason"], "private-address");
    }
    assert!(agent.project.shop.log().iter().all(|line| !line.contains("admin")));
}

#[test]
fn held_command_stays_with_its_own_tab() {
    let agent = Agent::at("order", "");
    agent.click("Place the order");
    assert_eq!(agent.ok(&["open", &agent.url("login"), "--new-tab"])["tab"], 2);
    assert_has(&agent.snapshot(&[]), &["User"]);
    agent.at_terminal(&HOLDS, &["n"]);
    let late = agent.fails("refused", &["wait"]);
    assert_eq!([&late["reason"], &late["title"]], ["denied", "Log in"]);
}

#[test]
fn synchronous_request_freezes_its_page_like_a_form() {
    let agent = Agent::at("tricky", "");
    assert_eq!(agent.click("Order and stand still")["status"], "held");
    assert_has(text(&agent.held(&["snapshot"])["message"]), &["frozen"]);
    agent.at_terminal(&HOLDS, &["y"]);
    agent.sees("The shop said 200");
}

#[test]
fn write_that_follows_from_an_answer_is_held_too() {
    let agent = Agent::at("tricky", "");
    agent.click("Order in two writes");
    let mut terminal = hb_tests::Pty::start(&agent.command(&HOLDS));
    terminal.answer(1, "y");
    hb_tests::eventually("the second write", || {
        agent.json(&HOLDS).to_string().contains("step=2").then_some(())
    });
    assert_has(text(&agent.held(&["wait"])["hold"]["preview"]), &["step=2"]);
}

#[test]
fn wait_never_reports_a_hold_that_is_already_approved() {
    let agent = Agent::at("order", "");
    agent.held(&["fetch", "/stall", "-d", "item=7"]);
    let mut terminal = hb_tests::Pty::start(&agent.command(&HOLDS));
    terminal.answer(1, "y");
    hb_tests::eventually("the write", || agent.writes().pop());
    for more in [&[][..], &["--text", "never"]] {
        let late = agent.fails("timeout", &[&["wait", "--timeout", "1"], more].concat());
        assert_has(text(&late["error"]), &["has approved", "not replied"]);
        assert_eq!(late["waiting"], json!(null));
    }
    assert_eq!(agent.json(&HOLDS)["holds"], json!([]));
}
