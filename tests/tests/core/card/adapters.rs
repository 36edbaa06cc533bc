//! Approving adapters and granting to them, on the page.

use hb_tests::{Agent, Tab};
use serde_json::json;

use super::accounts::{save_login, with_home_in};
use crate::assert_has;

#[test]
fn adapter_behind_a_login_gets_an_account_only_from_the_user() {
    let outside = tempfile::tempdir().unwrap();
    let agent = with_home_in(outside.path());
    let tab = save_login(&agent, "Saved in a private file");
    let (plain, as_ada) = (["run", "shop/orders"], ["run", "shop/orders", "--account", "ada"]);
    let orders = json!({ "orders": [{ "item": 42, "count": 2 }] });
    agent.add_examples();
    agent.at_terminal(&["site", "approve", "shop/orders"], &["y"]);
    agent.site("usage", &["run", "shop/orders", "--account", "bob"]);

    assert_eq!(agent.site("held", &as_ada)["hold"]["kind"], "account");
    assert_has(
        &agent.at_terminal(&["op", "holds"], &["y"]),
        &["| ada", "| shop.test", "account ada"],
    );
    assert_eq!(agent.site("ok", &["wait"])["data"], orders);
    assert_eq!(agent.site("adapter", &plain)["error"], "Not logged in");

    agent.site("held", &as_ada);
    tab.sees("use the account “ada”");
    tab.click("Grant to this adapter");
    assert_eq!(agent.site("ok", &["wait"])["data"], orders);
    assert_eq!(agent.site("ok", &plain)["data"], orders);
    agent.site("held", &["run", "shop/orders", "--at", "/items?token=hunter2"]);
    let screen = agent.at_terminal(&["op", "holds"], &["n"]);
    assert!(screen.contains("/items?token") && !screen.contains("hunter2"), "{screen}");
    assert_eq!(agent.site("refused", &["wait"])["reason"], "denied");
    agent.approved_adapter("other", json!({}), "return (await fetch('/store/orders')).status");
    assert_eq!(agent.site("ok", &["run", "other"])["data"], 401);

    tab.click("Settings");
    tab.sees("Site tiers");
    tab.click("Forget");
    tab.sees("None yet");
    assert_eq!(agent.site("ok", &["info", "shop/orders"])["grants"], json!([]));
}

#[test]
fn card_shows_the_code_or_its_changes_and_grants_what_it_says() {
    let agent = Agent::trusted(Agent::POLICY);
    let (tab, post) = (Tab::open(&agent), "await fetch('/order?q=1', { method: 'POST' });");
    agent.write_adapter("a", json!({}), &format!("{post}\nreturn '<b>one</b>'"));
    agent.site("held", &["run", "a"]);
    tab.sees("return '<b>one</b>'");
    tab.click("Approve");
    assert_eq!(agent.site("held", &["wait"])["hold"]["kind"], "write");
    tab.sees("/order, with any query and body");
    tab.lacks("Operate by hand");
    assert_eq!(agent.writes(), [""; 0]);
    tab.click("Grant to this adapter");
    agent.site("ok", &["wait"]);
    tab.sees_under("Result", "<b>one</b>");
    agent.site("ok", &["run", "a"]);
    assert_eq!(agent.writes(), ["POST /order?q=1"; 2]);

    tab.click("Settings");
    tab.sees("Site tiers");
    tab.ask("page.get_by_role('row').filter(has_text='send POST').get_by_role('button').click()");
    tab.lacks("send POST");
    tab.press("Escape");
    assert_eq!(agent.site("ok", &["info", "a"])["grants"], json!([]));

    agent.write_adapter("a", json!({}), &format!("{post}\nreturn 'two'"));
    agent.site("held", &["run", "a"]);
    tab.ask("expect(page.locator('.question ins')).to_have_text(\"+return 'two'\")");
    tab.click("Deny");
    agent.site("refused", &["wait"]);
}
