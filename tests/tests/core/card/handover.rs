//! The person takes the page over, and gives it back.

use hb_tests::{Agent, Tab};
use serde_json::json;

use super::{PASSWORD, await_state, await_writes, files_with, log_in};
use crate::{assert_has, text};

#[test]
fn person_logs_in_while_the_agent_can_neither_act_nor_look_and_no_key_is_recorded() {
    let agent = Agent::at("member", Agent::ALL_TOOLS);
    let tab = Tab::open(&agent);
    let (user, password) = (agent.at_line("\"User\""), agent.at_line("\"Password\""));
    agent.fails("secret-field", &["fill", &password, "guess"]);
    tab.sees("A login needs you");
    await_state(&agent, "waiting");
    agent.held(&["fill", &user, "eve"]);
    tab.click("Take over");
    await_state(&agent, "takeover");
    let commands: [&[&str]; 9] = [
        &["snapshot"],
        &["screenshot"],
        &["get", "url"],
        &["tabs"],
        &["network"],
        &["fill", &user, "eve"],
        &["fetch", "/items"],
        &["eval", "1"],
        &["close"],
    ];
    for command in commands {
        let reply = agent.held(command);
        assert_eq!((&reply["hold"]["taken"], &reply["url"]), (&json!(true), &json!(null)));
    }
    log_in(&agent, &tab);
    tab.click("Give back");
    await_state(&agent, "running");

    assert_has(text(&agent.fails("stale-ref", &["press", "Enter"])["next"]), &["new snapshot"]);
    assert!(!agent.ok(&["network"]).to_string().contains("session"));
    assert_has(&agent.snapshot(&[]), &["Teapots"]);
    agent.ok(&["fetch", "invoice"]);
    assert_eq!(agent.project.shop.requests().pop().unwrap().headers["cookie"], "member=oolong-7");
    tab.sees_under("Steps", "given back");
    agent.ok(&["close"]);
    let handover = &await_state(&agent, "done")["handovers"][0];
    assert_eq!([&handover["reason"], &handover["outcome"]], ["login", "given-back"]);
    assert!(text(&handover["started"]) < text(&handover["ended"]), "{handover}");
    let recorded = files_with(&agent.project.path("home"), &PASSWORD[..9]);
    assert!(recorded.is_empty(), "{recorded:?}");
}

#[test]
fn input_method_and_paste_reach_the_page_and_escape_twice_leaves_it() {
    let agent = Agent::at("member", "");
    let tab = Tab::open(&agent);
    tab.click("Operate by hand");
    tab.sees("Your keys are not recorded");
    tab.ask("click_in_view(450, 320)");
    let protocol = "context.new_cdp_session(page).send";
    tab.ask(&format!(
        "{protocol}('Input.imeSetComposition', dict(text='ちゃ', selectionStart=2, selectionEnd=2))"
    ));
    tab.ask(&format!("{protocol}('Input.insertText', dict(text='茶'))"));
    tab.ask("context.grant_permissions(['clipboard-read', 'clipboard-write'])");
    tab.script("navigator.clipboard.writeText('pot!')");
    for keys in ["Control+v", "Backspace", "Enter"] {
        tab.press(keys);
    }
    tab.ask("[page.keyboard.press('Escape') for _ in range(2)]");
    assert_eq!(tab.script("document.activeElement.textContent"), "Give back");
    tab.click("Allow once");
    await_writes(&agent, &["POST /store/session user=%E8%8C%B6pot&password="]);
}

#[test]
fn each_need_asks_for_the_person_who_may_leave_it_to_the_agent() {
    let agent = Agent::at("member", "");
    let tab = Tab::open(&agent);
    let [card, code, robot, user] =
        ["Card number", "\"Code\"", "robot", "\"User\""].map(|words| agent.at_line(words));
    let needs: [(&[&[&str]], &str); 5] = [
        (&[&["fill", &card, "4242"]], "A payment needs you"),
        (&[&["fill", &code, "123"]], "A one-time code needs you"),
        (&[&["check", &robot]], "A CAPTCHA needs you"),
        (&[&["check", &user], &["check", &user]], "failed twice in a row"),
        (&[&["handover", "other"]], "asks for your help"),
    ];
    for (commands, title) in needs {
        commands.iter().for_each(|words| assert_ne!(agent.browser(words)["status"], "ok"));
        tab.sees(title);
        tab.sees("Waiting for you");
        agent.held(&["fill", &user, "eve"]);
        tab.click("Let the agent go on");
        tab.has_questions(0);
        agent.ok(&["fill", &user, "ada"]);
    }
}

#[test]
fn page_that_the_person_leaves_is_never_given_to_the_agent() {
    let agent = Agent::at("member", "[limits]\nhold_seconds = 2");
    let tab = Tab::open(&agent);
    tab.click("Operate by hand");
    assert_eq!(await_state(&agent, "stopped")["handovers"][0]["outcome"], "expired");
    agent.fails("no-run", &["snapshot"]);
}
