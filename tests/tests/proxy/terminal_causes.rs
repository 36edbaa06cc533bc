//! The prompt's lasting answers, and how it shows what led to a write.

use hb_tests::{Project, Pty, binary};
use serde_json::json;

use crate::attended;
use crate::attribution::{attribute, attributed, click};

fn prompt(project: &Project) -> Pty {
    Pty::start(project.command(binary("hb-proxy")).args(["holds", "--control", "control.sock"]))
}

#[test]
fn lasting_answers_are_offered_after_their_patterns() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let post = |path, body| proxy.post(&project.shop.http(path), body);
    let _held = [("/ping/1", "a=1"), ("/order?1", "q=1")]
        .map(|(path, body)| (post(path, body), control.next("hold")));
    let mut pty = prompt(&project);
    let screen = pty.answer(1, "refuse");
    assert!(screen.contains("/ping/*?* with exactly the fields a"), "{screen}");
    let screen = pty.answer(2, "reads");
    assert!(screen.contains("/order?{n} with exactly the fields q;"), "{screen}");
    assert_eq!(pty.finish().0, 0);
    post("/ping/2", "a=2").reply().assert_refused(403, "denied");
    assert_eq!(post("/order?2", "q=2").reply().status, 200);
    assert_eq!(project.shop.log(), ["POST /order?1 q=1", "POST /order?2 q=2"]);
}

#[test]
fn writes_of_one_action_are_one_question_whose_approval_sends_only_those_shown() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let action = json!({
        "id": "a1", "verb": "click", "target": "Publish", "page": "Opening \"hours\"", "why": "Asked to",
        "changes": [{ "label": "Title", "old": "Old", "new": "New" }],
    });
    let mut hold = |body| {
        let wire = proxy.post(&project.shop.http("/order"), body);
        attribute(&mut control, json!({ "cause": "agent", "action": action }));
        control.next("hold");
        wire
    };
    let mut shown = ["first=1", "second=2"].map(&mut hold);
    let mut pty = prompt(&project);
    let screen = pty.screen.wait_for("Send these 2 writes? [y/n] ");
    for part in [
        r#"| Clicked "Publish" on "Opening \"hours\"""#,
        r#"| Title: "Old" → "New""#,
        "the agent's own words, which hb has not checked:\r\n  | Asked to",
        "| first=1",
        "| second=2",
        "/order (8 bytes)",
    ] {
        assert!(screen.contains(part), "no {part} in {screen}");
    }
    let mut late = hold("late=3");
    // The details take a call to the proxy, after which the prompt knows of the late write.
    pty.answer(1, "d");
    let screen = pty.answer(2, "y");
    assert_eq!(["| second=2", "| late=3"].map(|body| screen.matches(body).count()), [2, 0]);
    assert!(shown.iter_mut().all(|wire| wire.reply().status == 200));
    assert!(pty.answer(3, "n").contains("| late=3"));
    late.reply().assert_refused(403, "denied");
    assert_eq!(project.shop.requests().len(), 2);
}

#[test]
fn each_goes_through_an_actions_writes_and_a_pages_write_says_that_it_is_one() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let expected = json!({ "cause": "page", "is_expected": true });
    let empty: String = (0..20).map(|n| format!("&e{n}=")).collect();
    let pages = format!("c=3{empty}");
    let _held =
        [("a=1", click("a1")), ("b=2", click("a1")), (&pages, expected)].map(|(body, cause)| {
            let wire = proxy.post(&project.shop.http("/order"), body);
            attribute(&mut control, cause);
            (wire, control.next("hold"))
        });
    let mut pty = prompt(&project);
    pty.answer(1, "each");
    pty.answer(2, "n");
    assert_eq!(pty.answer(3, "y").matches("Clicked \"Publish\"").count(), 3);
    let screen = pty.answer(4, "n");
    assert!(
        screen.contains("The page sent this by itself,") && screen.contains("| 20 empty: e0, e1"),
        "{screen}"
    );
    assert_eq!(pty.finish().0, 0);
    assert_eq!(project.shop.log(), ["POST /order b=2"]);
}
