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

/// A click saves a login as Firebase does, and a key that cannot be exported. Each load reports what it finds.
const DATABASE_PAGE: &str = r#"<button style="width: 200px; height: 100px" onclick="logIn()">Log in</button><p id=said></p><script>
    const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const open = (name) => done(Object.assign(indexedDB.open(name, 3), { onupgradeneeded({ target: { result } }) {
      result.createObjectStore("users", { keyPath: "id" }).createIndex("byName", "name", { unique: true });
      result.createObjectStore("keys");
    } }));
    const store = async (database, name) => (await open(database)).transaction(name, "readwrite").objectStore(name);
    const key = (isExtractable) => crypto.subtle.importKey("raw", new Uint8Array(16).fill(7), "AES-GCM", isExtractable, ["encrypt"]);
    async function logIn() {
      const user = { id: 1, name: "ada", since: new Date(5), roles: new Map([["shop", [9n, NaN, undefined]]]), note: new Blob(["tea"]), salt: new Uint16Array([300]) };
      const [open, locked] = [await key(true), await key(false)];
      await done((await store("auth", "users")).put(user));
      await done((await store("auth", "keys")).put(open, ["session", 1]));
      await done((await store("device", "keys")).put(locked, "own"));
      fetch("/items?saved");
    }
    (async () => {
      if (location.search === "?taken") await done((await store("auth", "users")).put({ id: 2, name: "ada" })).then(() => said.append("Taken"));
      const user = await done((await store("auth", "users")).index("byName").get("ada"));
      const found = await done((await store("auth", "keys")).get(["session", 1]));
      const raw = found && new Uint8Array(await crypto.subtle.exportKey("raw", found));
      said.append(user ? `Hello ${[+user.since, ...user.roles.get("shop").map(String), await user.note.text(), user.salt[0], raw[15]]}` : "Logged out");
    })();
</script>"#;

#[test]
fn login_in_indexed_db_is_saved_and_a_database_that_cannot_be_is_named() {
    let outside = tempfile::tempdir().unwrap();
    let agent = with_home_in(outside.path());
    let url = agent.project.shop.https("/page");
    let tab = super::operate(&agent, DATABASE_PAGE);
    tab.ask("click_in_view(100, 50)");
    super::await_read(&agent, "/items?saved");
    tab.click("Save this login");
    tab.fill("Name", "ada");
    tab.click("Save");
    tab.sees("a key that cannot be copied: device.");
    agent.json(&["op", "stop"]);

    // This run has made the databases itself, and has them open, before it gets the account.
    for is_visited in [false, true] {
        if is_visited {
            agent.ok(&["open", &url]);
            agent.sees("Logged out");
        }
        agent.held(&["open", &url, "--account", "ada"]);
        tab.click("Allow for this run");
        agent.ok(&["wait"]);
        agent.sees("Hello 5,9,NaN,undefined,tea,300,7");
        agent.ok(&["close"]);
    }

    agent.ok(&["open", &format!("{url}?taken")]);
    agent.sees("Taken");
    agent.held(&["open", &url, "--account", "ada"]);
    tab.click("Allow for this run");
    assert_has(text(&agent.ok(&["wait"])["note"]), &["[\"auth\"] could not be restored"]);
}

#[test]
fn expired_account_is_said_and_the_user_is_asked_to_log_in() {
    let outside = tempfile::tempdir().unwrap();
    let agent = with_home_in(outside.path());
    let tab = save_login(&agent, "Saved in a private file");
    let open = |run: &str, page: &str| {
        agent.held(&["--run", run, "open", &agent.project.shop.https(page), "--account", "ada"]);
        tab.click("Allow for this run");
        agent.browser(&["--run", run, "wait"])
    };
    let valid = open("valid", "/store/account");
    assert_eq!((text(&valid["status"]), valid["note"].as_str()), ("ok", None));

    let file = outside.path().join("home/accounts/ada.json");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace("oolong-7", "oolong-6"))
        .unwrap();
    agent.project.shop.set_page("<input type=email><input type=password>");
    assert_has(text(&open("form", "/page")["note"]), &["may have expired"]);
    for page in ["account", "orders"] {
        let reply = open(page, &format!("/store/{page}"));
        assert_eq!([&reply["code"], &reply["handover"]], ["login-needed", "login"], "{reply}");
        assert_has(text(&reply["error"]), &["\"ada\" has expired"]);
        tab.sees("A login needs you");
        tab.click("Let the agent continue");
    }
}

#[test]
fn database_past_the_accounts_size_or_time_is_named_and_the_rest_is_saved() {
    let outside = tempfile::tempdir().unwrap();
    let agent = with_home_in(outside.path());
    // Each of the first two fits alone. A write that never ends keeps "c-busy" from being read.
    let tab = super::operate(
        &agent,
        r#"<script>(async () => {
        for (const [name, size] of [["a-large", 9e6], ["b-large", 9e6], ["c-busy", 1], ["d-small", 1]]) {
          const request = indexedDB.open(name);
          request.onupgradeneeded = () => request.result.createObjectStore("rows").put("x".repeat(size), 1);
          await new Promise((resolve) => (request.onsuccess = resolve));
          if (name !== "c-busy") continue;
          const rows = request.result.transaction("rows", "readwrite").objectStore("rows");
          (function again() { rows.get(1).onsuccess = again })();
        }
        fetch("/items?filled");
    })()</script>"#,
    );
    super::await_read(&agent, "/items?filled");
    tab.click("Save this login");
    tab.fill("Name", "ada");
    tab.click("Save");
    tab.sees(": b-large, c-busy.");
    let saved = std::fs::read_to_string(outside.path().join("home/accounts/ada.json")).unwrap();
    assert!(saved.contains("a-large") && saved.contains("d-small") && !saved.contains("b-large"));
}

#[test]
fn adapters_result_and_error_say_that_the_account_may_have_expired() {
    let outside = tempfile::tempdir().unwrap();
    let agent = with_home_in(outside.path());
    let tab = save_login(&agent, "Saved in a private file");
    agent.project.shop.set_page("<input type=email><input type=password>");
    for (name, code, status, field) in [
        ("returns", "return 1", "ok", "note"),
        ("fails", "throw new Error('No')", "script", "error"),
    ] {
        agent.approved_adapter(name, serde_json::json!({}), code);
        agent.site("held", &["run", name, "--account", "ada", "--at", "/page"]);
        tab.click("Allow for this run");
        assert_has(text(&agent.site(status, &["wait"])[field]), &["\"ada\" may have expired"]);
    }
}
