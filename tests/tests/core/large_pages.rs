//! Pages with too many elements for their whole accessibility tree to be read.

use hb_tests::{Agent, eventually};
use serde_json::Value;

use crate::{assert_has, text};

fn open(page: &str) -> Agent {
    let agent = Agent::at("order", "");
    patiently(&agent, &["open", &agent.url(page)]);
    agent
}

/// A busy machine may need longer for such a page than a command waits by default.
#[track_caller]
fn patiently(agent: &Agent, words: &[&str]) -> Value {
    agent.ok(&[words, &["--timeout", "120"]].concat())
}

fn without_refs(snapshot: &str) -> String {
    snapshot
        .split(" [ref=")
        .map(|part| part.split_once(']').map_or(part, |(_, rest)| rest))
        .collect()
}

#[test]
fn snapshot_of_50000_rows_has_their_start_and_find_reaches_the_rest() {
    let agent = Agent::at("table?1800", "");
    let small = agent.snapshot(&[]);
    patiently(&agent, &["open", &agent.url("table?50000")]);
    patiently(&agent, &["wait", "--text", "Teapot no. 50000"]);

    let first = patiently(&agent, &["snapshot"]);
    let start = text(&first["snapshot"]);
    assert!(start.len() > 49_000, "{}", start.len());
    assert!(without_refs(&small).starts_with(&without_refs(start)), "{start}");
    let last = agent.ok(&["snapshot", "--offset", &first["next_offset"].to_string()]);
    assert!(last["next_offset"].is_null());
    assert!(without_refs(text(&last["snapshot"])).ends_with("| button \"Add\" |\n"), "{last}");
    for piece in [&first, &last] {
        assert_has(text(&piece["cut"]), &["only the start", "`find`"]);
    }

    let found = patiently(&agent, &["find", "teapot no. 49999"]);
    assert_eq!(found["found"], 1);
    assert_has(text(&found["snapshot"]), &["| 49999 | Teapot no. 49999 | 49.50 | button \"Add\""]);
    assert_has(text(&found["cut"]), &["Beyond its start"]);
}

#[test]
fn part_of_a_large_page_can_be_read_and_acted_on() {
    let agent = open("catalogue?checkbox");
    let start = patiently(&agent, &["snapshot"]);
    let start = text(&start["snapshot"]);
    assert_has(start, &["heading \"All teapots\"", "Free lids this week", "| Teapot no. 1 |"]);
    assert!(!start.contains("Passcode"), "{start}");
    patiently(&agent, &["fill", &Agent::ref_in(start, "Maker"), "Iwachu"]);
    let form = patiently(&agent, &["snapshot", &Agent::ref_in(start, "form \"Filter\"")]);
    assert_has(text(&form["snapshot"]), &["= \"Iwachu\""]);
    assert!(!text(&form["snapshot"]).contains("Teapot"), "{form}");
    assert!(!text(&form["cut"]).contains("only the start"), "{form}");

    let found = patiently(&agent, &["find", "teapot no. 6400"]);
    let (_, button) = text(&found["snapshot"]).split_once("button").unwrap();
    patiently(&agent, &["click", &Agent::ref_in(button, "Add")]);
    patiently(&agent, &["wait", "--text", "Added 6400 of them"]);

    let found = patiently(&agent, &["find", "lids of"]);
    assert_has(text(&found["snapshot"]), &["Lids of clay", "Lids of iron", "Lids of glass"]);

    for needs_all in [&["wait", "--gone", "Teapot no. 6400"], &["click", "--at", "20,20"]] {
        assert_has(&agent.fails("too-large", needs_all).to_string(), &["`find`"]);
    }
}

#[test]
fn secret_fields_beyond_the_start_of_a_large_page_stay_secret() {
    let agent = open("catalogue?checkbox");
    // Only its label marks the field that has the focus, and that is in a closed shadow root.
    agent.fails("secret-field", &["press", "4", "--timeout", "120"]);
    // The button takes its name from a field at the end of the page.
    let start = patiently(&agent, &["snapshot"]);
    assert_has(text(&start["snapshot"]), &["button \"[hidden]\""]);
    let found = patiently(&agent, &["find", "passcode"]);
    assert_has(text(&found["snapshot"]), &["[secret] = [hidden]"]);
    assert!(!format!("{start}{found}").contains("sencha"));
}

#[test]
fn large_page_with_too_many_fields_to_check_is_only_read_as_text() {
    let agent = open("catalogue?text");
    for words in [&["snapshot"][..], &["find", "teapot"], &["press", "4"]] {
        assert_has(&agent.fails("too-large", words).to_string(), &["`get text`"]);
    }
    assert_has(text(&patiently(&agent, &["get", "text"])["value"]), &["Teapot no. 1"]);
}

#[test]
fn large_frame_of_another_site_is_not_passed_over() {
    let agent = Agent::trusted(Agent::POLICY);
    let catalogue = agent.url("catalogue?text").replace("shop.test", "localhost");
    agent.project.shop.set_page(&format!(
        "<iframe src='{catalogue}' onload='said.append(`Loaded`)'></iframe><p id=said>"
    ));
    patiently(&agent, &["open", &agent.project.shop.https("/page")]);
    eventually("the frame", || {
        text(&agent.ok(&["get", "text"])["value"]).contains("Loaded").then_some(())
    });
    agent.fails("too-large", &["wait", "--gone", "Teapot no. 6400", "--timeout", "120"]);
}

#[test]
fn text_in_a_frame_that_does_not_answer_is_not_taken_for_gone() {
    let agent = Agent::trusted(Agent::POLICY);
    let page = agent.project.shop.https("/page");
    let inner = page.replace("shop.test", "localhost");
    agent.project.shop.set_page(&format!(
        "<p id=said></p><script>
        if (self == top) {{
          onmessage = () => said.append('Busy');
          document.write('<iframe src={inner}></iframe>');
        }} else {{
          said.append('Saving');
          onload = () => setTimeout(() => {{ top.postMessage('', '*'); setTimeout(() => {{ for (;;); }}) }});
        }}</script>"
    ));
    patiently(&agent, &["open", &page]);
    patiently(&agent, &["wait", "--text", "Busy"]);
    agent.fails("timeout", &["wait", "--gone", "Saving", "--timeout", "8"]);
}

#[test]
fn key_does_not_reach_a_secret_field_in_a_frame_that_came_after_the_last_scan() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.project.shop.set_page(
        "<button onclick='frame.srcdoc = `<label>Password <input></label>`'>Log in</button><p id=said></p>
         <iframe id=frame onload='this.contentDocument.querySelector(`input`)?.focus(); said.append(this.srcdoc && `Ready`)'></iframe>",
    );
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    agent.click("Log in");
    // A snapshot would scan the frame.
    eventually("the frame", || {
        text(&agent.ok(&["get", "text"])["value"]).contains("Ready").then_some(())
    });
    agent.fails("secret-field", &["press", "a"]);
}
