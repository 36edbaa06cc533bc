//! The settings, as the page changes them.

use std::fs::read_to_string;

use hb_tests::{Agent, Tab};

use super::ORDER;
use crate::{assert_has, text};

#[test]
fn change_is_saved_beside_what_was_there_and_a_feature_that_is_off_starts_nothing() {
    let agent = Agent::at("order", "");
    agent.set("backend = 'bubblewrap' # as I like it");
    let tab = Tab::open(&agent);
    tab.click("Settings");
    tab.fill("Days to keep files", "99999999");
    tab.press("Tab");
    tab.sees("Nothing was saved");
    tab.fill("Days to keep files", "7");
    tab.press("Tab");
    tab.sees("Saved.");
    tab.ask("page.get_by_label('Browser', exact=True).uncheck()");
    agent.awaits("stopped");
    let saved = read_to_string(agent.project.path("home/settings.toml")).unwrap();
    assert_has(&saved, &["'bubblewrap' # as I like it", "keep_files_days = 7", "browse = false"]);
    assert_has(text(&agent.fails("tool-off", &["open", &agent.url("order")])["next"]), &["hb ui"]);
}

#[test]
fn tier_and_remembered_answer_are_changed_but_no_unseen_policy_is_accepted() {
    let agent = Agent::trusted("default = 'ask' # mine\nOPEN_SHOP");
    let (tab, open) = (Tab::open(&agent), ["open", &agent.url("order")]);
    agent.held(&open);
    tab.click("Always allow");
    agent.sees("Teapots");
    agent.ok(&["close"]);
    agent.ok(&open);
    agent.ok(&["close"]);
    tab.click("Settings");
    tab.sees("You allowed reading");
    tab.click("Forget");
    tab.lacks("You allowed reading");
    agent.held(&open);
    agent.json(&["op", "stop"]);

    let add = |site: &str| {
        tab.fill("Site", site);
        tab.ask("page.locator('.project select').select_option('writable')");
        tab.click("Add");
    };
    add(&format!(" Shop.Test:{} ", agent.project.shop.tls_port));
    tab.ask("button('Remove').wait_for()");
    agent.ok(&open);
    agent.click("Place the order");
    assert_eq!(agent.writes(), [ORDER]);
    agent.ok(&["close"]);

    let policy = read_to_string(agent.project.path("hb-policy.toml")).unwrap();
    assert_has(&policy, &["# mine"]);
    agent.project.write("hb-policy.toml", &format!("tools.javascript = true\n{policy}"));
    add("more.test");
    tab.sees("hb policy trust");
    agent.fails("untrusted-policy", &open);
}
