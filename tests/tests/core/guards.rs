//! What hb refuses or asks about in the browser, in addition to what the proxy does.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use hb_tests::Agent;
use serde_json::json;

use crate::{assert_has, text};

const HOLDS: [&str; 2] = ["op", "holds"];

#[test]
fn only_http_pages_are_shown_whether_the_agent_or_a_page_asks() {
    let agent = Agent::at("tricky", "");
    for url in ["file:///etc/passwd", "data:text/html,x", "javascript:alert(1)", "chrome://version"]
    {
        for command in ["open", "fetch"] {
            assert_eq!(agent.fails("refused", &[command, url])["reason"], "scheme");
        }
    }
    assert_eq!(agent.click("A file")["url"], agent.url("tricky"));
    let blob = agent.click("Show a blob");
    assert_eq!([&blob["reason"], &blob["url"]], ["scheme", "about:blank"], "{blob}");
    assert_eq!(agent.snapshot(&[]), "");
    assert_eq!(agent.ok(&["back"])["title"], "Tricky");
}

#[test]
fn service_workers_are_off() {
    let agent = Agent::at("tricky", "");
    agent.click("Register a worker");
    agent.sees("Service workers: false");
}

#[test]
fn four_tools_are_off_unless_the_policy_turns_them_on() {
    let agent = Agent::at("tricky", "");
    let field = agent.at_line("Attachment");
    for words in [
        &["eval", "1"][..],
        &["upload", &field, "shop-ca.pem"],
        &["console"],
        &["errors"],
        &["network"],
    ] {
        assert_has(text(&agent.fails("tool-off", words)["next"]), &["[tools]"]);
    }
}

#[test]
fn script_runs_only_after_approval_and_only_in_the_page_that_was_named() {
    let agent = Agent::at("order", Agent::ALL_TOOLS);
    let script = ["eval", "await fetch('/items?script'); // \x1b[2J\n({ title: document.title })"];
    let runs = || agent.project.shop.log().iter().filter(|line| line.contains("script")).count();
    assert_eq!(agent.held(&script)["hold"]["kind"], "javascript");
    assert_has(&agent.at_terminal(&HOLDS, &["n"]), &[r"// \u{1b}[2J", "| ({ title", "shop.test"]);
    assert_eq!(agent.fails("refused", &["wait"])["reason"], "denied");

    agent.held(&script);
    agent.ok(&["refresh"]);
    agent.at_terminal(&HOLDS, &["y"]);
    agent.fails("stale-ref", &["wait"]);
    assert_eq!(runs(), 0);

    agent.held(&script);
    agent.held(&script);
    agent.at_terminal(&HOLDS, &["y"]);
    assert_eq!(agent.ok(&["wait"])["value"], json!({ "title": "Teapots" }));
    assert_eq!(runs(), 1);

    agent.held(&["eval", "Promise.reject(new Error('no tea'))"]);
    agent.at_terminal(&HOLDS, &["y"]);
    assert_has(text(&agent.fails("script", &["wait"])["error"]), &["no tea"]);
}

#[test]
fn upload_takes_the_bytes_that_were_shown_from_the_work_folder_alone() {
    let secret = "[[secret]]\nsite = 'other.test'\nheader = 'X-Key'\nfile = 'token'";
    let agent = Agent::trusted(&format!("{}\n{}\n{secret}", Agent::POLICY, Agent::ALL_TOOLS));
    let project = &agent.project;
    let outside = tempfile::NamedTempFile::new().unwrap();
    project.write("token", "abc");
    project.write("my $(note).txt", "shown");
    symlink(outside.path(), project.path("link")).unwrap();
    fs::hard_link(project.path("token"), project.path("twin")).unwrap();
    agent.ok(&["open", &agent.url("tricky")]);
    let field = agent.at_line("Attachment");
    let outside = outside.path().to_str().unwrap();
    let above = format!("../../..{outside}");
    for path in
        [outside, &above, "link", "token", "twin", "hb-policy.toml", "home/records.db", ".", "none"]
    {
        agent.fails("wrong-target", &["upload", &field, path]);
    }
    assert_eq!(agent.held(&["upload", &field, "my $(note).txt"])["hold"]["kind"], "upload");
    project.write("my $(note).txt", "swapped");
    assert_has(&agent.at_terminal(&HOLDS, &["y"]), &["my $(note).txt (5 bytes"]);
    agent.sees("Got my $(note).txt: shown");

    agent.held(&["upload", &agent.at_line("Choose a file"), "my $(note).txt"]);
    agent.at_terminal(&HOLDS, &["y"]);
    agent.sees("Got my $(note).txt: swapped");
}

#[test]
fn well_known_secret_file_is_not_uploaded_and_a_copy_of_one_is_pointed_out() {
    let agent = Agent::at("tricky", Agent::ALL_TOOLS);
    let project = &agent.project;
    let field = agent.at_line("Attachment");
    let key = "-----BEGIN OPENSSH PRIVATE KEY-----\nabc\n-----END OPENSSH PRIVATE KEY-----\n";
    fs::create_dir(project.path(".git")).unwrap();
    for name in [".env", "id_ed25519", ".npmrc", "tls.pem", ".git/config", "notes.txt"] {
        project.write(name, key);
    }
    symlink(".env", project.path("photo.jpg")).unwrap();
    for name in [".env", "id_ed25519", ".npmrc", "tls.pem", ".git/config", "photo.jpg"] {
        let refusal = agent.fails("wrong-target", &["upload", &field, name]);
        assert_has(text(&refusal["error"]), &["hold secrets"]);
    }
    project.write(".env.example", "KEY=");
    let held = agent.held(&["upload", &field, ".env.example", "notes.txt"]);
    let warned = text(&held["hold"]["preview"]).lines().map(|line| line.contains("PRIVATE KEY"));
    assert_eq!(warned.collect::<Vec<_>>(), [false, true]);
}

#[test]
fn downloads_arrive_as_plain_files_with_their_hashes() {
    let agent = Agent::at("tricky", "");
    assert_eq!(agent.click("Invoice")["url"], agent.url("tricky"));
    agent.click("Save a blob");
    agent.ok(&["open", &agent.url("invoice")]);
    let listed = hb_tests::eventually("three downloads", || {
        agent.ok(&["downloads"])["downloads"].as_array().filter(|all| all.len() == 3).cloned()
    });
    let mut names = Vec::new();
    for download in &listed {
        let path = std::path::Path::new(text(&download["path"]));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        names.push(format!(
            "{} {}",
            path.file_name().unwrap().display(),
            fs::read_to_string(path).unwrap()
        ));
    }
    names.sort();
    assert_eq!(names, ["invoice 1 teapot\n", "invoice-2 1 teapot\n", "run_me.sh #!/bin/sh\n"]);
    let files = agent.json(&["op", "status", "--details"])["files"].to_string();
    assert_has(
        &files,
        &[
            "downloads/run_me.sh",
            "a8076d3d28d21e02012b20eaf7dbf75409a6277134439025f282e368e3305abf",
        ],
    );
}

#[test]
fn secret_fields_can_be_neither_read_nor_typed_into() {
    let agent = Agent::at("login", "");
    let [secret, code, shown] = ["Secret", "Code", "Shown"].map(|words| agent.at_line(words));
    for is_revealed in [false, true] {
        if is_revealed {
            agent.click("Show it");
        }
        for field in [&secret, &code, &shown] {
            for words in [
                &["fill", field, "typed-secret"][..],
                &["type", field, "x"],
                &["press", "x", field],
                &["get", "value", field],
                &["get", "attribute", field, "Value"],
            ] {
                agent.fails("secret-field", words);
            }
            agent.ok(&["click", field]);
            agent.fails("secret-field", &["press", "Control+a"]);
        }
        for words in [&["snapshot"][..], &["find", "e"], &["get", "html"], &["get", "text"]] {
            let reply = agent.ok(words).to_string();
            assert!(
                ["hunter2", "493817", "horse", "•"].iter().all(|secret| !reply.contains(secret)),
                "{reply}"
            );
        }
        if !is_revealed {
            agent.fails("secret-field", &["type", &agent.at_line("Moving"), "abc"]);
        }
    }
    agent.click("Tell its length");
    agent.sees("Length 17");
    assert!(!agent.json(&["op", "status", "--details"]).to_string().contains("typed-secret"));

    agent.ok(&["open", &agent.url("parts")]);
    agent.sees("Frame secret");
    for name in ["closed secret", "Frame secret", "framed secret"] {
        agent.click(name);
        agent.fails("secret-field", &["press", "x"]);
    }
}

#[test]
fn approval_of_a_script_does_not_carry_over_a_pending_navigation() {
    let agent = Agent::at("tricky", Agent::ALL_TOOLS);
    agent.held(&["eval", "fetch('/items?script')"]);
    agent.click("Order and lose the reply");
    let mut terminal = hb_tests::Pty::start(&agent.command(&HOLDS));
    terminal.answer(1, "y");
    terminal.answer(2, "n");
    terminal.finish();
    let reply = agent.browser(&["wait"]).to_string();
    assert_has(&reply, &["The page changed while the user was asked"]);
}

#[test]
fn question_names_the_real_site_whatever_the_page_puts_before_it() {
    let agent = Agent::at("tricky", Agent::ALL_TOOLS);
    agent.click("Disguise");
    assert_eq!(agent.held(&["eval", "1"])["hold"]["url"], agent.url("order"));
}

#[test]
fn secret_under_any_name_is_in_no_url_and_no_preview_that_an_agent_sees() {
    let agent = Agent::at("login", Agent::ALL_TOOLS);
    agent.fails("secret-field", &["fill", &agent.at_line("One-time code"), "1"]);
    let mut replies = vec![agent.click("Send in the URL")];
    assert_eq!(replies[0]["url"], agent.url("order?p=[hidden]"));
    replies.extend(
        [&["tabs"][..], &["network"], &["get", "url"], &["back"]].map(|words| agent.ok(words)),
    );
    let held = agent.click("Send in the body");
    assert_eq!(held["hold"]["sha256"], "");
    replies.extend([held, agent.json(&HOLDS)]);
    assert!(replies.iter().all(|reply| !reply.to_string().contains("271828")), "{replies:?}");
    assert_has(&agent.at_terminal(&HOLDS, &["n"]), &["p=271828"]);
}

#[test]
fn scheme_rule_applies_to_a_new_tab() {
    let agent = Agent::at("tricky", "");
    let replies = [agent.click("Blob in a tab"), agent.ok(&["wait"]), agent.ok(&["tabs"])];
    assert!(replies.iter().any(|reply| reply["refusals"][0]["reason"] == "scheme"), "{replies:?}");
    assert!(!replies[2]["tabs"].to_string().contains("blob:"), "{replies:?}");
}
