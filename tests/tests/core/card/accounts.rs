//! Logins that are saved under a name.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hb_tests::{Agent, Running, Tab, eventually};

use super::{files_with, log_in};
use crate::{assert_has, text};

/// Has the user log in and save the login as "ada", and ends the run.
pub(super) fn save_login(agent: &Agent, outcome: &str) -> Tab {
    agent.ok(&["open", &agent.url("member")]);
    let tab = Tab::open(agent);
    tab.click("Operate by hand");
    log_in(agent, &tab);
    tab.ask("expect(page.locator('.address')).not_to_contain_text('…')");
    tab.click("Save this login");
    tab.fill("Name", "ada");
    tab.click("Save");
    tab.sees(outcome);
    agent.json(&["op", "stop"]);
    tab
}

pub(super) fn with_home_in(outside: &Path) -> Agent {
    let agent = Agent::trusted(Agent::POLICY);
    let (inside, home) = (agent.project.path("home"), outside.join("home"));
    agent.json(&["daemon", "stop"]);
    std::fs::rename(&inside, &home).unwrap();
    std::os::unix::fs::symlink(&home, &inside).unwrap();
    std::fs::copy(agent.project.path("shop-ca.pem"), outside.join("shop-ca.pem")).unwrap();
    agent
}

fn has_cookie(agent: &Agent) -> bool {
    agent.project.shop.requests().pop().unwrap().headers.contains_key("cookie")
}

/// A run starts with no cookies, and gets the account only after the user approves.
fn assert_needs_approval(agent: &Agent, tab: &Tab) {
    let url = agent.url("member");
    for (answer, basket) in [("Deny", "Basket: null"), ("Allow for this run", "Basket: two-cups")] {
        let reply = agent.held(&["open", &url, "--account", "ada"]);
        assert_eq!(reply["hold"]["preview"], "ada");
        tab.sees("“ada” logs it in to");
        tab.ask("expect(page.locator('.sites')).to_have_text('shop.test')");
        tab.click(answer);
        tab.has_questions(0);
        agent.browser(&["wait"]);
        agent.ok(&["open", &url]);
        assert_eq!(has_cookie(agent), answer != "Deny");
        agent.click("Show my basket");
        agent.sees(basket);
    }
    agent.ok(&["--run", "other", "open", &url]);
    assert!(!has_cookie(agent));
}

fn forget(agent: &Agent, tab: &Tab) {
    tab.click("Settings");
    tab.sees("Site tiers");
    tab.click("Forget");
    tab.sees("None yet");
    let reply = agent.fails("usage", &["open", &agent.url("member"), "--account", "ada"]);
    assert_has(text(&reply["error"]), &["No account is saved"]);
}

#[test]
fn without_a_key_store_a_login_is_a_private_file_outside_the_project() {
    let (outside, agent) = (tempfile::tempdir().unwrap(), Agent::trusted(Agent::POLICY));
    save_login(&agent, "would be inside the project");
    assert!(files_with(agent.project.folder(), "oolong").is_empty());

    let (agent, home) = (with_home_in(outside.path()), outside.path().join("home"));
    let tab = save_login(&agent, "Saved in a private file");
    assert_needs_approval(&agent, &tab);
    let file = home.join("accounts/ada.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(files_with(&home, "oolong"), [file]);
    forget(&agent, &tab);
}

/// A session bus and GNOME's keyring, with all of their files in `folder`.
fn key_store(agent: &Agent, folder: &Path) -> [Running; 2] {
    let address = format!("unix:path={}", agent.project.path("bus").display());
    let start = |program: &str, words: &[&str]| {
        let mut command = agent.project.command(program);
        command.envs(
            ["HOME", "XDG_DATA_HOME", "XDG_DATA_DIRS", "XDG_RUNTIME_DIR"]
                .map(|name| (name, folder)),
        );
        Running::start(command.env("DBUS_SESSION_BUS_ADDRESS", &address).args(words))
    };
    let bus = start("dbus-daemon", &["--session", "--print-address", "--address", &address]);
    bus.stdout.wait_for("\n");
    let mut keyring =
        start("gnome-keyring-daemon", &["--foreground", "--unlock", "--components=secrets"]);
    keyring.write("a test");
    drop(keyring.take_stdin());
    let ask = [
        "--session",
        "--print-reply",
        "--dest=org.freedesktop.DBus",
        "/",
        "org.freedesktop.DBus.ListNames",
    ];
    eventually("the key store", || {
        start("dbus-send", &ask).finish().stdout.find("freedesktop.secrets")
    });
    [keyring, bus]
}

#[test]
fn with_a_key_store_no_file_has_the_login() {
    let (folder, agent) = (tempfile::tempdir().unwrap(), Agent::trusted(Agent::POLICY));
    let _store = key_store(&agent, folder.path());
    let tab = save_login(&agent, "Saved in the system's key store");
    assert_needs_approval(&agent, &tab);
    for secret in ["oolong", "two-cups"] {
        let found = files_with(&agent.project.path("home/accounts"), secret);
        assert!(found.is_empty(), "{found:?}");
    }
    forget(&agent, &tab);
}
