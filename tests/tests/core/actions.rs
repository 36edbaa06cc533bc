//! The commands that act on a page.

use hb_tests::Agent;
use serde_json::json;

use crate::{assert_has, text};

#[test]
fn form_is_filled_in_as_a_user_would() {
    let agent = Agent::trusted("writable = [SHOP]\nOPEN_SHOP");
    assert_eq!(agent.ok(&["open", &agent.url("order")])["http_status"], 200);
    let [name, count, day, colour, gift] =
        ["Name", "Count", "Day", "Colour", "Gift"].map(|words| agent.at_line(words));
    agent.ok(&["fill", &name, "wrong"]);
    agent.ok(&["fill", &name, "-山田 '\"<b>"]);
    agent.ok(&["type", &name, " Ax"]);
    agent.ok(&["press", "Backspace"]);
    agent.fails("wrong-target", &["fill", &count, "three"]);
    agent.ok(&["fill", &count, ""]);
    agent.ok(&["type", &count, "3"]);
    agent.ok(&["type", &count, "0"]);
    agent.fails("wrong-target", &["fill", &day, "tomorrow"]);
    agent.ok(&["fill", &day, "2027-01-31"]);
    let missing = agent.fails("not-ready", &["select", &colour, "Red", "--timeout", "0"]);
    assert_has(text(&missing["error"]), &["\"Black\", \"Green\""]);
    assert_eq!(agent.ok(&["select", &colour, "green"])["selected"], json!(["Green"]));
    for (verb, is_on) in [("check", true), ("uncheck", false), ("check", true), ("check", true)] {
        assert_eq!(agent.ok(&[verb, &gift])["checked"], is_on);
    }
    agent.fails("wrong-target", &["fill", &gift, "x"]);
    assert_eq!(agent.ok(&["get", "value", &name])["value"], "-山田 '\"<b> A");
    assert_eq!(agent.ok(&["get", "attribute", &count, "type"])["value"], "number");
    assert_eq!(agent.ok(&["press", "Enter", &name])["url"], agent.project.shop.https("/order"));
    let body = "name=-%E5%B1%B1%E7%94%B0+%27%22%3Cb%3E+A&count=30&day=2027-01-31&colour=g&gift=on";
    assert_eq!(agent.writes(), [format!("POST /order {body}")]);
    assert_eq!(agent.ok(&["get", "text"])["value"], "order placed\n");
}

#[test]
fn action_waits_for_its_target_and_names_what_covers_it() {
    let agent = Agent::at("tricky", "");
    let [under, late, vanish] = ["Under the", "Late", "Vanish"].map(|words| agent.at_line(words));
    let covered = agent.fails("covered", &["click", &under, "--timeout", "0.2"]);
    assert_has(text(&covered["error"]), &["Under the banner", "<div#banner> \"We use cookies\""]);
    let disabled = agent.fails("not-ready", &["click", &late, "--timeout", "0"]);
    assert_has(text(&disabled["error"]), &["is disabled"]);
    agent.click("Clear the way soon");
    agent.ok(&["click", &under, "--timeout", "30"]);
    agent.ok(&["click", &late]);
    agent.sees("click 2, trusted: true");
    agent.ok(&["click", &vanish]);
    assert_has(text(&agent.fails("stale-ref", &["click", &vanish])["error"]), &["no longer"]);
    agent.fails("stale-ref", &["click", "@e9999"]);
    agent.ok(&["refresh"]);
    assert_has(text(&agent.fails("stale-ref", &["click", &late])["error"]), &["navigated"]);
    assert_ne!(agent.at_line("Late"), late);
}

#[test]
fn pointer_keys_and_scrolling_reach_the_page() {
    let agent = Agent::at("tricky", "");
    agent.ok(&["hover", &agent.at_line("Point at me")]);
    agent.sees("Pointed at");
    let plain = Agent::ref_in(text(&agent.ok(&["find", "WORDS plain"])["snapshot"]), "Plain");
    agent.ok(&["click", &plain, "--double"]);
    agent.sees("click 2");
    let editor = agent.at_line("Editor");
    agent.ok(&["fill", &editor, "new"]);
    agent.ok(&["type", &editor, "er"]);
    assert_eq!(agent.ok(&["get", "value", &editor])["value"], "newer");
    agent.ok(&["press", "ctrl+a"]);
    agent.ok(&["press", "X"]);
    assert_eq!(agent.ok(&["get", "value", &editor])["value"], "X");
    assert_eq!(agent.ok(&["scroll", "down", "--pixels", "300"])["scroll"]["y"], 300);
    assert_eq!(agent.ok(&["scroll", "bottom"])["scroll"]["below"], 0);
    assert_eq!(agent.ok(&["scroll", "top"])["scroll"]["y"], 0);
    agent.click("Far below");
    agent.sees("click 3");
    agent.fails("timeout", &["wait", "--gone", "click 3", "--timeout", "0.3"]);
}

#[test]
fn history_and_tabs_can_be_navigated_and_closed() {
    let agent = Agent::at("order", "");
    agent.fails("wrong-target", &["back"]);
    assert_eq!(agent.click("Log in")["title"], "Log in");
    assert_eq!(agent.ok(&["back"])["title"], "Teapots");
    assert_eq!(agent.ok(&["forward"])["url"], agent.url("login"));
    agent.ok(&["wait", "--url", "/login"]);
    assert_eq!(agent.ok(&["open", &agent.url("tricky"), "--new-tab"])["tab"], 2);
    assert_eq!(agent.click("Open a tab")["new_tabs"], json!([3]));
    let tabs = agent.run(&["browser", "tabs", "--jq", ".tabs[] | \"\\(.title) \\(.current)\""]);
    assert_eq!(tabs.stdout, "Log in false\nTricky true\nTeapots false\n");
    agent.ok(&["tab", "3"]);
    agent.click("Count clicks");
    agent.sees("click 1");
    assert_eq!(agent.ok(&["close-tab"])["tab"], 2);
    agent.fails("wrong-target", &["tab", "3"]);
    agent.ok(&["close-tab", "1"]);
    agent.ok(&["close-tab"]);
    agent.fails("wrong-target", &["snapshot"]);
    assert_eq!(agent.ok(&["open", &agent.url("missing")])["http_status"], 404);
}

#[test]
fn dialog_is_reported_and_blocks_the_page_until_it_is_answered() {
    let agent = Agent::at("tricky", "");
    agent.fails("wrong-target", &["dialog", "accept"]);
    let dialog = json!({ "kind": "confirm", "message": "Are you sure?" });
    assert_eq!(agent.click("Confirm")["dialog"], dialog);
    assert_eq!(agent.fails("dialog-open", &["snapshot"])["dialog"], dialog);
    agent.ok(&["dialog", "dismiss"]);
    agent.sees("Confirmed: false");
    agent.click("Prompt");
    agent.ok(&["dialog", "accept", "Ada"]);
    agent.sees("Hello, Ada");
}

#[test]
fn hanging_page_times_out_and_the_run_continues() {
    let agent = Agent::at("tricky", "");
    let late = agent.fails("timeout", &["click", &agent.at_line("Spin"), "--timeout", "0"]);
    assert_has(text(&late["error"]), &["The action was made"]);
    agent.ok(&["close-tab"]);
    assert_eq!(agent.ok(&["open", &agent.url("order")])["title"], "Teapots");
}

#[test]
fn fetch_uses_the_pages_cookies_and_large_results_are_files() {
    let agent = Agent::at("tricky", "");
    agent.ok(&["fetch", "/spoof"]);
    let items = agent.ok(&["fetch", "../items", "-H", "X-Test: 1"]);
    assert_eq!(
        (&items["http_status"], text(&items["body"])),
        (&json!(200), "42: a teapot, in stock\n")
    );
    let headers = agent.project.shop.requests().pop().unwrap().headers;
    assert_eq!([&headers["cookie"], &headers["x-test"]], ["a=1; b=2", "1"]);
    let long = agent.ok(&["fetch", "/bytes?60000"]);
    assert_eq!(text(&long["body"]).len(), 50_000);
    assert_eq!(std::fs::read(text(&long["path"])).unwrap().len(), 60_000);
    let size = |more: &[&str]| {
        let png =
            std::fs::read(text(&agent.ok(&[&["screenshot"], more].concat())["path"])).unwrap();
        assert!(png.starts_with(b"\x89PNG"));
        [16, 20].map(|at| u32::from_be_bytes(png[at..at + 4].try_into().unwrap()))
    };
    assert_eq!(size(&[]), [1280, 720]);
    assert!(size(&["--full-page"])[1] > 3000);
    assert!(size(&[&agent.at_line("Far below")])[0] < 200);
}

#[test]
fn dialog_of_another_tab_is_named_and_can_be_answered() {
    let agent = Agent::at("tricky", "");
    let dialog = json!({ "kind": "alert", "message": "From the tab", "tab": 2 });
    assert_eq!(agent.click("Alert in a tab")["dialog"], dialog);
    agent.fails("dialog-open", &["snapshot"]);
    assert!(agent.ok(&["tabs"])["tabs"][1]["dialog"].is_object());
    agent.ok(&["dialog", "accept"]);
    assert_has(&agent.snapshot(&[]), &["Vanish"]);
}

#[test]
fn beforeunload_dialog_decides_whether_the_page_is_left() {
    let agent = Agent::at("tricky", "");
    agent.click("Cling");
    for (answer, title) in [("dismiss", "Tricky"), ("accept", "Teapots")] {
        assert_eq!(agent.ok(&["open", &agent.url("order")])["dialog"]["kind"], "beforeunload");
        let after = agent.ok(&["dialog", answer]);
        assert_eq!([&after["title"], &after["loading"]], [&json!(title), &json!(null)]);
    }
}
