//! `hb op test run`, with real Playwright Test.

mod mend;
mod traces;
mod whole;

use hb_tests::{Agent, Running, Tab, tool};
use serde_json::{Value, json};

use crate::{assert_has, text};

const SERVER: &str = r#"require("http").createServer((_, reply) => reply.end("<h1>" + require("fs").readFileSync("heading.txt") + "</h1>")).listen(4173);"#;

const CONFIG: &str = r#"import { defineConfig } from "@playwright/test";
export default defineConfig({
  retries: 1, workers: 1, expect: { timeout: 3000 }, use: { viewport: { width: 300, height: 200 } },
  projects: [{ name: "chromium", use: { baseURL: "http://localhost:4173", trace: "off" } }],
  webServer: { command: "node server.js", port: 4173 },
});"#;

/// An agent whose project has these tests in `app`.
pub(crate) fn with_tests(policy: &str, tests: &str) -> Agent {
    let agent = Agent::trusted(policy);
    add_tests(&agent, tests);
    agent
}

fn add_tests(agent: &Agent, tests: &str) {
    std::fs::create_dir_all(agent.project.path("app/node_modules")).unwrap();
    let package = tool("playwright-test-1.60.0", "lib/node_modules/playwright");
    let mut copy = agent.project.command("cp");
    Running::start(copy.arg("-rL").arg(package).arg("app/node_modules"))
        .finish()
        .assert_says(0, &[]);
    let shop = &agent.project.shop;
    let tests = tests.replace("SHOP", &shop.https("")).replace("TLS", &shop.tls_port.to_string());
    for (name, text) in [
        ("playwright.config.ts", CONFIG),
        ("server.js", SERVER),
        ("heading.txt", "Tea"),
        ("a.spec.ts", &format!("import {{ test, expect }} from '@playwright/test';\n{tests}")),
    ] {
        agent.project.write(&format!("app/{name}"), text);
    }
}

pub(crate) fn agreed(agent: Agent) -> Agent {
    agent.at_terminal(&["op", "consent", "test"], &["y"]);
    agent
}

fn counts(reply: &Value) -> Value {
    json!(["passed", "failed", "flaky", "skipped"].map(|key| &reply[key]))
}

#[test]
fn project_runs_unchanged_and_files_are_kept_for_failures_and_retries() {
    let agent = with_tests(Agent::POLICY, "
        test('passes', async ({ page }) => {
          expect(require('fs').readFileSync('.env', 'utf8')).toBe('TEA=green');
          expect(() => require('fs').readFileSync('.npmrc')).toThrow(/EACCES/);
          await page.goto('/');
          await expect(page.locator('body')).toMatchAriaSnapshot('- heading \"Tea\"');
          require('fs').writeFileSync('heading.txt', 'changed');
          expect(() => require('fs').writeFileSync('/workspace/heading.txt', 'changed')).toThrow();
        });
        test('fails <b>', async ({ page }) => { await page.goto('/'); expect(1, 'no tea').toBe(2); });
        test('wavers', ({}, about) => expect(about.retry).toBe(1));
        test.skip('rests', () => {});");
    agent.project.write("app/.env", "TEA=green");
    agent.project.write("app/.npmrc", "_authToken=hunter2");
    let mut run = Running::start(&mut agent.command(&["op", "test", "run", "app"]));
    run.stderr.wait_for("It waits for the user");
    assert_has(&agent.at_terminal(&["op", "holds"], &["y"]), &["before an agent may test"]);
    run.stderr.wait_for("test | passed chromium › a.spec.ts › passes");
    run.finish()
        .assert_says(1, &["1 passed, 1 failed, 1 flaky, 1 skipped.", "wavers (retry 1)", "no tea"]);
    let status = agent.op("ok", &["status", "--details"]);
    assert_eq!((counts(&status), &status["state"]), (json!([1, 1, 1, 1]), &json!("failed")));
    let files = status["files"].to_string();
    assert_has(
        &files,
        &[
            "tests/2-1/trace.zip",
            "tests/2-2/video.webm",
            "tests/3-1/trace.zip",
            "tests/3-2/trace.zip",
        ],
    );
    assert!(!files.contains("tests/1-"), "{files}");
    let trace = std::fs::read(format!("{}/tests/2-1/trace.zip", text(&status["folder"]))).unwrap();
    assert!(trace.starts_with(b"PK") && trace[trace.len() - 22..].starts_with(b"PK\x05\x06"));
    assert_eq!(std::fs::read_to_string(agent.project.path("app/heading.txt")).unwrap(), "Tea");
    let tab = Tab::open(&agent);
    tab.sees_under("Result", "no tea");
    tab.click("Play the video");
    tab.ask("page.wait_for_function('() => document.querySelector(\"video\")?.currentTime > 0')");
    assert_eq!(tab.script("document.querySelector('video').videoWidth"), 300);
    assert_eq!(
        counts(&agent.op("ok", &["test", "run", "app", "--", "--grep", "wavers|rests"])),
        json!([0, 0, 1, 1])
    );
}

#[test]
fn mcp_client_runs_the_tests_and_reads_why_one_failed() {
    let agent = agreed(with_tests(Agent::POLICY, "
        test('passes', async ({ page }) => { await page.goto('/'); await expect(page.getByText('Tea')).toBeVisible(); });
        test('fails', () => expect(1, 'no tea').toBe(2));"));
    let result = agent.over_mcp("op_test_run", r#"{"dir": "app"}"#);
    assert_has(&result, &[r#""state":"failed""#, r#""passed":1"#, r#""failed":1"#, "no tea"]);
    assert_has(text(&agent.op("ok", &["status", "--details"])["asked_by"]), &["the MCP client"]);
}

#[test]
fn tests_reach_only_what_the_policy_opens_and_their_write_waits() {
    let agent = agreed(with_tests(Agent::POLICY, "
        test('orders', async ({ page }) => {
          expect((await page.goto('https://localhost:TLS/items')).status()).toBe(200);
          expect((await page.goto('https://intranet.test:TLS/secret')).status()).toBe(403);
          await page.goto('SHOP/items');
          expect(await page.evaluate(async () => (await fetch('/order', { method: 'POST', body: 'tea' })).status)).toBe(200);
        });"));
    agent.op("ok", &["test", "run", "app", "--detach"]);
    assert_eq!(agent.awaits("waiting")["holds"][0]["method"], "POST");
    assert_eq!(agent.writes(), [""; 0]);
    agent.at_terminal(&["op", "holds"], &["y"]);
    assert_eq!(counts(&agent.awaits("done")), json!([1, 0, 0, 0]));
    assert_eq!(agent.writes(), ["POST /order tea"]);
    assert!(!agent.project.shop.log().contains(&"GET /secret".into()));
}

#[test]
fn only_a_picture_that_the_person_has_accepted_is_a_baseline() {
    let agent = agreed(with_tests(
        Agent::POLICY,
        "test('looks', async ({ page }) => { await page.goto('/'); await expect(page).toHaveScreenshot('home.png'); });",
    ));
    let run = |expected| agent.op(expected, &["test", "run", "app", "--", "--retries=0"]);
    let (picture, log) = (
        agent.project.path("app/hb-baselines/a.spec.ts/home-chromium.png"),
        agent.project.path("app/hb-baselines/accepted.jsonl"),
    );
    assert_has(text(&run("unfinished")["summary"]), &["A picture is new or has changed"]);
    assert!(!picture.exists());
    let accept = || {
        let tab = Tab::open(&agent);
        tab.sees_under("Result", "This run");
        tab.click("Accept as the baseline");
        tab.sees("Accepted. Commit hb-baselines");
        // It stays when the panel is drawn anew.
        tab.ask("page.reload()");
        tab.sees_under("Result", "The baseline is now version");
        tab.sees("Accepted. Commit hb-baselines");
    };
    accept();
    run("ok");

    agent.project.write("app/heading.txt", "Coffee");
    let changed = run("unfinished");
    let file = |role: &str| {
        std::fs::read(format!("{}/tests/1-1/home-{role}.png", text(&changed["folder"]))).unwrap()
    };
    assert!(
        file("expected") == std::fs::read(&picture).unwrap()
            && file("diff").starts_with(b"\x89PNG")
    );
    std::fs::write(&picture, file("actual")).unwrap();
    assert_has(text(&run("unfinished")["summary"]), &["Nobody has accepted"]);
    accept();
    let stale = json!({ "run": changed["run"], "actual": "tests/1-1/home-actual.png" });
    let refusal = Tab::open(&agent).script(&format!(
        "import('/daemon_client.js').then((it) => it.call('accept-baseline', {stale})).catch(String)"
    ));
    assert_has(text(&refusal), &["accepted since that run"]);
    let lines = std::fs::read_to_string(&log).unwrap();
    let last: Value = serde_json::from_str(lines.lines().nth(1).unwrap()).unwrap();
    assert_eq!((&last["version"], text(&last["by"]).contains("uid")), (&json!(2), true));
    assert_eq!(std::fs::read_dir(agent.project.path("home/baselines")).unwrap().count(), 2);
    std::fs::write(&log, format!("\u{feff}{}", lines.replace('\n', "\r\n"))).unwrap();
    run("ok");
    std::fs::write(&log, format!("<<<<<<< HEAD\n{lines}")).unwrap();
    assert_has(text(&run("usage")["error"]), &["merge conflict"]);
}

#[test]
fn what_cannot_be_tested_says_why() {
    let agent = agreed(with_tests(Agent::POLICY, "test('a', () => {"));
    std::fs::create_dir(agent.project.path("empty")).unwrap();
    for (words, cause) in [
        (&["."][..], "hb's own folder"),
        (&["/usr"], "outside this project"),
        (&["app", "--", "--ignore-snapshots"], "is not for"),
        (&["app", "--", "-c", "../hb-policy.toml"], "inside that folder"),
        (&["empty"], "no playwright.config"),
        (&["app", "--", "-xu"], "-xu is not for"),
    ] {
        assert_has(
            text(&agent.op("usage", &[&["test", "run"], words].concat())["error"]),
            &[cause],
        );
    }
    let failure = |words: &[&str]| {
        text(&agent.op("unfinished", &[&["test", "run"], words].concat())["summary"]).to_owned()
    };
    assert_has(&failure(&["app"]), &["SyntaxError"]);
    assert_has(&failure(&["app", "--", "--grep-invert"]), &["argument missing"]);
    agent.project.write("empty/package.json", "{}");
    assert_has(&failure(&["empty"]), &["Install @playwright/test"]);
    std::os::unix::fs::symlink("../empty", agent.project.path("app/hb-baselines")).unwrap();
    assert_has(text(&agent.op("usage", &["test", "run", "app"])["error"]), &["is a link"]);
    agent.set("test = false");
    agent.op("tool-off", &["test", "run", "empty"]);
}

#[test]
fn nested_config_a_linked_package_and_a_huge_file_all_work() {
    let agent = agreed(with_tests(Agent::POLICY, "test('is not meant', () => expect(1).toBe(2));"));
    for folder in ["app/e2e/test-results", "app/lib"] {
        std::fs::create_dir_all(agent.project.path(folder)).unwrap();
    }
    std::os::unix::fs::symlink("../lib", agent.project.path("app/node_modules/lib")).unwrap();
    std::fs::File::create(agent.project.path("app/large")).unwrap().set_len(2 << 30).unwrap();
    agent.project.write("app/lib/index.js", "module.exports = 'old';");
    agent.project.write(
        "app/e2e/playwright.config.cjs",
        "exports.default = Promise.resolve({ testMatch: '*.check.js', workers: 1 });",
    );
    agent.project.write("app/e2e/test-results/b.check.js", "const { test, expect } = require('@playwright/test');
        test('builds', () => { require('fs').writeFileSync('lib/index.js', 'module.exports = 1'); expect(require('lib')).toBe(1); });
        test('shouts', () => { throw new Error('🍵'.repeat(3000)); });
        for (const n of [1, 2]) test('looks ' + n, ({ page }) => expect(page).toHaveScreenshot('same.png'));");
    let reply = agent.op("unfinished", &["test", "run", "app", "--", "--config", "e2e"]);
    assert_eq!(counts(&reply), json!([1, 3, 0, 0]), "{reply}");
    assert_has(text(&reply["summary"]), &["hb-baselines/test-results/b.check.js/same.png", "🍵"]);
}

#[test]
fn settings_stand_in_for_the_user_in_ci_and_for_tests_alone() {
    let agent = Agent::new(Agent::POLICY);
    add_tests(&agent, "test('passes', () => {});");
    let in_ci =
        || Running::start(agent.command(&["op", "test", "run", "app"]).env("CI", "true")).finish();
    let sum =
        Running::start(agent.project.command("sha256sum").arg("hb-policy.toml")).finish().stdout;
    in_ci().assert_says(1, &["under [ci]", &sum[..64]]);
    let set = |more: &str| {
        agent.set(&format!(
            "backend = 'bubblewrap'\n[ci]\npolicies = [{:?}]\n{more}",
            sum.to_uppercase()
        ))
    };
    set("test_notice = 0");
    in_ci().assert_says(1, &["test_notice = 1"]);
    set("test_notice = 1");
    assert_has(&in_ci().stdout, &["done", "1 passed"]);
    agent.fails("untrusted-policy", &["open", &agent.url("order")]);
    agent.at_terminal(&["op", "consent", "test"], &["n"]);
    in_ci().assert_says(1, &["Nobody has agreed"]);
    agent.project.write("hb-policy.toml", "writable = ['a.test']");
    in_ci().assert_says(1, &["has not been accepted"]);
}
