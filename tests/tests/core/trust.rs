//! The policy and the notice, which only the user accepts.

use hb_tests::{Agent, Pty};

use crate::{assert_has, text};

const TRUST: [&str; 2] = ["policy", "trust"];
const CONSENT: [&str; 3] = ["op", "consent", "browse"];

#[test]
fn no_run_starts_under_content_that_the_person_has_not_accepted() {
    let agent = Agent::new(Agent::POLICY);
    let open = ["open", &agent.url("order")];
    agent.at_terminal(&CONSENT, &["y"]);
    agent.fails("untrusted-policy", &open);
    assert_eq!(agent.json(&TRUST)["reason"], "no-approver");
    agent.at_terminal(&TRUST, &["n"]);
    agent.fails("untrusted-policy", &open);

    // What counts is what was on the screen.
    let mut terminal = Pty::start(&agent.command(&TRUST));
    terminal.screen.wait_for("[y/n] ");
    agent.project.set_policy("writable = [SHOP]\nOPEN_SHOP");
    terminal.answer(1, "y");
    assert_eq!(terminal.finish().0, 0);
    assert_has(text(&agent.fails("untrusted-policy", &open)["error"]), &["has changed"]);
    assert_eq!(agent.project.shop.connections(), 0);

    agent.project.set_policy(Agent::POLICY);
    agent.ok(&open);
    agent.project.set_policy("writable = [SHOP]\nOPEN_SHOP");
    assert_has(text(&agent.ok(&open)["note"]), &["has changed"]);
    assert_eq!(agent.click("Place the order")["status"], "held");
}

#[test]
fn trust_shows_secrets_and_opened_addresses_first() {
    let agent = Agent::trusted("blocked = ['old.test']\nread_only = ['same.test']");
    agent.project.set_policy(
        "read_only = ['same.test', 'localhost:3000'] # \u{202e}\nwritable = ['new.test']\n\
         tools.upload = true\n[[secret]]\nsite = 'new.test'\nheader = 'X-Key'\nenv = 'TEA_KEY'",
    );
    let screen = agent.at_terminal(&TRUST, &["n"]);
    let order = [
        "$TEA_KEY goes to new.test",
        "localhost:3000",
        "| upload",
        "writable = \"new.test\"",
        "blocked = \"old.test\"",
        "- blocked",
        "secrets that are sent: 1",
    ];
    let places =
        order.map(|words| screen.find(words).unwrap_or_else(|| panic!("no {words} in {screen}")));
    assert!(places.is_sorted() && !screen.contains('\u{202e}'), "{screen}");
    assert!(!screen.contains("read_only = \"same.test\""), "{screen}");

    agent.project.set_policy("writeable = []");
    agent.run(&TRUST).assert_says(2, &["hb-policy.toml:1:1", "did you mean `writable`"]);
    agent.fails("bad-policy", &["open", "about:blank"]);
}

#[test]
fn first_run_waits_for_the_notice_and_a_no_ends_it() {
    let agent = Agent::new(Agent::POLICY);
    let open = ["open", &agent.url("order")];
    agent.at_terminal(&TRUST, &["y"]);
    assert_eq!(agent.held(&open)["hold"]["kind"], "notice");
    agent.held(&["snapshot"]);
    assert_eq!(agent.json(&["op", "status"])["state"], "waiting");
    assert_eq!(agent.json(&CONSENT)["reason"], "no-approver");
    let notice = agent.at_terminal(&CONSENT, &["n"]);
    assert_has(
        &notice,
        &["(notice 1)", "Where it runs", "What it sends", "What it will ask", "hb op stop"],
    );
    hb_tests::eventually("the end", || {
        (agent.json(&["op", "status"])["state"] == "stopped").then_some(())
    });
    assert_eq!(agent.project.shop.connections(), 0);

    agent.held(&open);
    agent.at_terminal(&["op", "holds"], &["y"]);
    assert_has(&agent.snapshot(&[]), &["Teapots"]);
    let query = "import sqlite3\nfor row in sqlite3.connect('home/records.db').execute('SELECT * FROM consents'): print(*row)";
    let rows = hb_tests::Running::start(agent.project.command("python3").args(["-c", query]))
        .finish()
        .stdout;
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert_has(&rows, &["browse 1 0 ", "browse 1 1 ", "uid ", &format!(" {} 2", machine.trim())]);
}
