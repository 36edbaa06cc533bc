//! A tab's requests, console and errors.

use hb_tests::Agent;
use serde_json::Value;

use crate::{assert_has, text};

fn entries(agent: &Agent, words: &[&str]) -> Vec<Value> {
    agent.ok(words)["entries"].as_array().unwrap().clone()
}

#[test]
fn journals_share_one_sequence() {
    let agent = Agent::at("tricky", Agent::ALL_TOOLS);
    let before = agent.ok(&["network"]);
    assert_eq!(
        [&before["entries"][0]["url"], &before["entries"][1]["kind"]],
        [&agent.url("tricky"), "script"]
    );
    agent.click("Talk");
    for since in ["last_action", &before["seq"].to_string()] {
        let [console, network, errors] = ["console", "network", "errors"].map(|list| {
            let [only] = &entries(&agent, &[list, "--since", since])[..] else { panic!("{list}") };
            only.clone()
        });
        assert_eq!([&console["level"], &console["text"]], ["warning", "low stock {left: 2}"]);
        assert_eq!(network["status"], 200);
        assert_has(text(&errors["text"]), &["out of teapots", "store.js"]);
        assert!(console["seq"].as_u64() < network["seq"].as_u64());
        assert!(network["seq"].as_u64() < errors["seq"].as_u64());
    }
    let log = format!("{}/sandbox.log", text(&agent.json(&["op", "status"])["folder"]));
    assert!(!std::fs::read_to_string(log).unwrap().contains("low stock"));
    agent.click("Read the intranet");
    assert_eq!(
        entries(&agent, &["network", "--since", "last_action"])[0]["reason"],
        "private-address"
    );
    agent.ok(&["open", "about:blank", "--new-tab"]);
    assert_eq!(entries(&agent, &["errors"]).len(), 0);
}

/// Logs, throws and fetches 520 times. A `blob:` URL is a request that needs no server.
const FLOOD: &str = "<script>(async () => {
    const urls = Array.from({ length: 520 }, () => URL.createObjectURL(new Blob()));
    await Promise.all(urls.map((url, index) => {
        console.log(`line ${index + 1}`);
        reportError(new Error(`fault ${index + 1}`));
        return fetch(url);
    }));
    document.title = urls.at(-500);
    document.documentElement.append('Flooded');
})()</script>";

#[test]
fn each_journal_keeps_its_latest_entries_and_says_that_it_dropped_some() {
    let agent = Agent::trusted(&format!("{}\n{}", Agent::POLICY, Agent::ALL_TOOLS));
    agent.project.shop.set_page(FLOOD);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    let flooded = agent.ok(&["wait", "--text", "Flooded", "--timeout", "55"]);
    assert!(text(&flooded["title"]).starts_with("blob:"), "{flooded}");
    for (journal, capacity, oldest) in [
        ("network", 500, text(&flooded["title"])),
        ("console", 200, "line 321"),
        ("errors", 100, "fault 421"),
    ] {
        let mut piece = agent.ok(&[journal]);
        assert_eq!(piece["dropped"], true);
        assert_has(&piece["entries"][0].to_string(), &[oldest]);
        let mut count = piece["entries"].as_array().unwrap().len();
        while piece["more"] == true {
            piece = agent.ok(&[journal, "--since", &piece["seq"].to_string()]);
            count += piece["entries"].as_array().unwrap().len();
        }
        assert_eq!(count, capacity);
    }
}
