//! What a person can see and click has a ref, with its state.

use hb_tests::{Agent, Running};

use super::{open, title};
use crate::{assert_has, text};

#[test]
fn element_that_takes_clicks_has_a_ref_whatever_the_accessibility_tree_says() {
    let agent = open(
        "<style>.hand { cursor: pointer } i { display: inline-block; width: 20px; height: 20px }</style>
        <body onclick='document.title = event.target.id'>
        <div id=listener>Listener</div><script>listener.onclick = () => {}</script>
        <p>Before <span id=inline class=hand>Inline</span> after</p>
        <div>Draft <i id=trash class='hand fa-trash' aria-hidden=true></i></div>
        <div aria-hidden=true><button id=mislabelled>Mislabelled</button></div>
        <div class=hand id=card><b>Card</b><p>Its text</p><a href=/items>Its link</a></div>
        <div id=host></div><script>
          host.attachShadow({ mode: 'closed' }).innerHTML = '<span style=cursor:pointer>Shadowed</span>'
        </script>
        <div class=hand hidden>Gone</div><div class=hand style=opacity:0>Faded</div><div class=hand inert>Inert</div>
        <a href=/items><span class=hand onclick=''>Once</span></a><div onclick=''>Around <button>Inner</button></div>",
    );
    let snapshot = agent.snapshot(&[]);
    for (words, id) in [
        ("Listener", "listener"),
        ("Inline", "inline"),
        ("fa-trash", "trash"),
        ("Mislabelled", "mislabelled"),
        ("Shadowed", "host"),
    ] {
        agent.ok(&["click", &Agent::ref_in(&snapshot, words)]);
        assert_eq!(title(&agent), id);
    }
    let controls: Vec<_> = agent
        .snapshot(&["-i"])
        .lines()
        .map(|line| line.replace(char::is_numeric, "").replace(" [ref=e]", ""))
        .collect();
    assert_eq!(
        controls,
        [
            "- text: Listener [clickable]",
            "- text: Inline [clickable]",
            "- generic [near=\"Draft\"] [clickable] [markup=\"fa-trash\"]",
            "- button \"Mislabelled\"",
            "- generic [clickable]",
            "- link \"Its link\" -> /items",
            "- text: Shadowed [clickable]",
            "- link \"Once\" -> /items",
            "- button \"Inner\"",
        ],
        "{snapshot}"
    );
    agent.sees("Before Inline after");
}

#[test]
fn nothing_behind_a_modal_dialog_gets_a_ref() {
    let agent = open(
        "<div style=cursor:pointer>Behind</div><dialog id=box><div style=cursor:pointer>Inside</div></dialog><script>box.showModal()</script>",
    );
    let controls = agent.snapshot(&["-i"]);
    assert!(controls.contains("Inside") && !controls.contains("Behind"), "{controls}");
}

#[test]
fn hidden_checkbox_has_its_labels_place_and_its_own_state() {
    let agent = open(
        "<label><input type=checkbox style=display:none><span>Gift wrap</span></label>
        <input type=radio id=fast checked style=visibility:hidden><label for=fast>Fast</label>
        <label><input type=checkbox>Plain</label>",
    );
    let line = |words: &str| {
        agent.snapshot(&[]).lines().filter(|line| line.contains(words)).collect::<String>()
    };
    assert_eq!(line("Gift"), "- checkbox \"Gift wrap\" [ref=e1]");
    assert_eq!(line("Fast"), "- radio \"Fast\" [ref=e2] [checked]");
    assert_eq!(line("Plain"), "- checkbox \"Plain\" [ref=e3]");
    agent.ok(&["check", "@e1"]);
    assert_eq!(line("Gift"), "- checkbox \"Gift wrap\" [ref=e1] [checked]");
}

#[test]
fn control_with_no_text_is_described_by_what_is_near_it() {
    let agent = open(
        "<div>City</div><input><div><input type=checkbox> Subscribe</div><button><img src=/icons/star.png?v=1 alt='' width=9></button>
        <label>Library card number <input></label><label>Email (we send a password reset link) <input></label>",
    );
    let snapshot = agent.snapshot(&[]);
    assert_has(
        &snapshot,
        &[
            "textbox [ref=e1] [near=\"City\"]",
            "checkbox [ref=e2] [near=\"Subscribe\"]",
            "[markup=\"star.png\"]",
        ],
    );
    for field in ["Library", "Email"] {
        agent.ok(&["fill", &Agent::ref_in(&snapshot, field), "123"]);
    }
}

#[test]
fn find_lists_what_is_visible_before_what_is_only_in_a_url() {
    let agent = open("<a href=/settings/a>Profile</a><a href=/b>Settings</a>");
    let found = agent.ok(&["find", "settings"]);
    let names: Vec<_> =
        text(&found["snapshot"]).lines().map(|line| line.split('"').nth(1).unwrap()).collect();
    assert_eq!(names, ["Settings", "Profile"]);
}

#[test]
fn sites_get_the_users_language_and_the_user_agent_of_the_settings() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.set("user_agent = 'Teapot/1.0'");
    let mut open = agent.command(&["browser", "open", &agent.project.shop.https("/items")]);
    Running::start(open.env("LANGUAGE", "").env("LC_ALL", "ja_JP.UTF-8"))
        .finish()
        .assert_says(0, &[]);
    let headers = &agent.project.shop.requests()[0].headers;
    assert!(headers["accept-language"].as_bytes().starts_with(b"ja-JP,ja"), "{headers:?}");
    assert_eq!(headers["user-agent"], "Teapot/1.0");
}

#[test]
fn field_whose_label_the_tree_hides_gets_no_ref() {
    let agent = open(
        "<div aria-hidden=true><label for=a>Card number</label><input id=a value=4111111111111111></div>",
    );
    assert!(!agent.snapshot(&["-i"]).contains("textbox"));
}

#[test]
fn last_of_a_row_of_icons_is_not_named_after_the_next_entry() {
    let agent = open(
        "<p>First post</p><button class=like></button><button class=share></button><p>Second post</p>",
    );
    let snapshot = agent.snapshot(&[]);
    assert!(
        snapshot.contains("near=\"First post\"") && !snapshot.contains("near=\"Second"),
        "{snapshot}"
    );
}
