//! A model's patch for tests that have failed.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use hb_tests::{Agent, Model, Pty, Running, Scripted, Tab, eventually};
use serde_json::{Value, json};

use super::{agreed, with_tests};
use crate::{assert_has, text};

/// A project in git, whose test has failed since its heading is not "Coffee".
fn failed() -> Agent {
    let agent = agreed(with_tests(
        Agent::POLICY,
        "test('greets', async ({ page }) => { await page.goto('/'); expect(await page.textContent('h1')).toBe('Coffee'); });",
    ));
    agent.project.write("app/secret.txt", "hunter2");
    git(&agent, &["init", "--quiet", "--initial-branch=main"]);
    git(&agent, &["add", "app/a.spec.ts", "app/heading.txt"]);
    git(&agent, &["commit", "--message=x"]);
    git(&agent, &["init", "--quiet", "--bare", "remote"]);
    git(&agent, &["remote", "add", "origin", "git@work.localhost:tea/shop.git"]);
    git(
        &agent,
        &["remote", "set-url", "--push", "origin", agent.project.path("remote").to_str().unwrap()],
    );
    agent.op("unfinished", &["test", "run", "app", "--", "--retries=0"]);
    agent
}

fn git(agent: &Agent, words: &[&str]) -> String {
    let mut git = agent.project.command("git");
    git.args(["-c", "user.name=a", "-c", "user.email=a@a.test"]).args(words);
    Running::start(&mut git).finish().stdout
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!(["try_patch", { "edits": [{ "path": path, "old": old, "new": new }], "why": "It was renamed, @all." }])
}

#[test]
fn mend_lands_on_a_branch_only_once_the_tests_pass_with_it() {
    let agent = failed();
    let git = |words: &[&str]| git(&agent, words);
    let read = |path| json!(["read_file", { "path": path }]);
    let model = Model::start(
        &agent,
        json!([
            { "says": [read("secret.txt"), read("../shop-ca.pem"), read("heading.txt"), edit("heading.txt", "Milk", "")] },
            { "says": [edit("a.spec.ts", "test('greets'", "test.skip('greets'"), edit("heading.txt", "Tea", "Cocoa")] },
            { "says": [edit("heading.txt", "Tea", "Coffee")] },
        ]),
    );
    let before = git(&["status", "--short", "--branch"]);
    let tab = Tab::open(&agent);
    tab.click("Have the AI mend it");
    let mended = eventually("the mend", || {
        Some(agent.json(&["op", "status", "mend"])).filter(|status| status["ended"].is_string())
    });
    assert_eq!(mended["state"], "done", "{mended}");
    let branch = format!("hb/mend-{}", text(&mended["run"]));
    assert_eq!(git(&["diff", "--name-only", "HEAD", &branch]), "app/heading.txt\n");
    assert_eq!(git(&["show", &format!("{branch}:app/heading.txt")]), "Coffee");
    assert_eq!(git(&["status", "--short", "--branch"]), before);
    assert_eq!(git(&["-C", "remote", "branch"]), "");

    let told = model.requests().pop().unwrap()["messages"].to_string();
    assert_has(&told, &["greets, line 2", "is there 0 times", "Fewer tests ran", "Cocoa"]);
    assert!(!told.contains("hunter2") && !told.contains("BEGIN CERT"));
    agent.op("usage", &["test", "mend", text(&mended["run"])]);
}

#[test]
fn draft_pull_request_is_opened_only_when_the_user_asks() {
    let agent = failed();
    git(&agent, &["remote", "add", "upstream", "http://github.localhost/others/shop.git"]);
    let asked = Arc::new(Mutex::new(String::new()));
    let bodies = asked.clone();
    // The real gh takes this for GitHub's API, as its proxy.
    let github = Scripted::start(move |head, mut tcp| {
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
        let mut body = String::new();
        (&tcp)
            .take(length.map_or(0, |digits| digits.parse().unwrap()))
            .read_to_string(&mut body)
            .unwrap();
        let data = if body.contains("createPullRequest") {
            json!({ "createPullRequest": { "pullRequest": { "id": "P", "url": "http://github.localhost/tea/shop/pull/7" } } })
        } else if body.contains("pullRequests") {
            json!({ "repository": { "pullRequests": { "nodes": [] } } })
        } else {
            json!({ "repository": { "id": "R", "name": "shop", "owner": { "login": "tea" }, "defaultBranchRef": { "name": "main" }, "viewerPermission": "WRITE" } })
        };
        bodies.lock().unwrap().push_str(&body);
        write!(
            tcp,
            "HTTP/1.0 200 OK\r\ncontent-type: application/json\r\n\r\n{}",
            json!({ "data": data })
        )
        .unwrap();
    });
    let _model = Model::start(&agent, json!([{ "says": [edit("heading.txt", "Tea", "Coffee")] }]));
    assert_eq!(agent.op("refused", &["test", "mend", "--pull-request"])["reason"], "no-approver");

    let mut command = agent.command(&["op", "test", "mend", "--pull-request"]);
    let proxy = format!("http://127.0.0.1:{}", github.port);
    command.envs([
        ("GH_HOST", "github.localhost"),
        ("GH_TOKEN", "t"),
        ("GH_NO_UPDATE_NOTIFIER", "1"),
    ]);
    command.envs([("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy)]).env("NO_PROXY", "127.0.0.1");
    // ssh takes its settings from the account's home, whatever HOME says.
    agent.project.write("ssh_config", "Host work.localhost\nHostName github.localhost");
    let [settings, tools] = ["ssh_config", "tools"].map(|name| agent.project.path(name));
    std::fs::create_dir(&tools).unwrap();
    let ssh = format!("#!/bin/sh\nexec /usr/bin/ssh -F '{}' \"$@\"", settings.display());
    agent.project.write("tools/ssh", &ssh);
    std::fs::set_permissions(tools.join("ssh"), std::fs::Permissions::from_mode(0o755)).unwrap();
    command.env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
    let mut terminal = Pty::start(&command);
    terminal.answer(1, "y");
    assert_has(&terminal.finish().1, &["tea/shop/pull/7"]);
    let branch = format!("hb/mend-{}", text(&agent.json(&["op", "status", "mend"])["run"]));
    assert_eq!(git(&agent, &["-C", "remote", "branch"]).trim(), branch);
    let asked = asked.lock().unwrap();
    assert_has(
        &asked,
        &[r#""draft":true"#, r#""baseRefName":"main""#, &format!(r#""headRefName":"{branch}""#)],
    );
    assert!(!asked.contains("@all") && !asked.contains("others"), "{asked}");
}
