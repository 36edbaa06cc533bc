//! The code of a routine, under real Playwright.

use std::os::unix::fs::symlink;

use hb_tests::{Agent, Finished, Running, tool};

use super::{FORM, WRITABLE};
use crate::{assert_has, text};

const PLAYWRIGHT: &str = "playwright-test-1.60.0";

fn run(agent: &Agent, program: impl AsRef<std::path::Path>, words: &[&str]) -> Finished {
    Running::start(agent.project.command(program).args(words)).finish()
}

#[test]
fn exported_code_does_what_the_routine_does_and_its_test_is_on_a_branch() {
    let agent = Agent::trusted(WRITABLE);
    let (shop, odd) = (&agent.project.shop, "A \"b\" `${c}` \\ 茶");
    shop.set_page(&format!("{FORM}<h2>Order 1/7 (new)</h2><ul><li>Green $9 <button onclick=\"fetch('/items?green')\">Taste</button><li>Black <button>Taste</button></ul><a href=/store/order target=_blank>Teapots</a><button onclick=\"fetch('/items?' + prompt())\">Ask</button>
        <iframe title=Inner src=/store/table?3 onload=\"contentDocument.onclick = (it) => fetch('/items?' + it.target.closest('tr').rowIndex)\"></iframe>"));
    agent.ok(&["open", &shop.https("/page")]);
    agent.ok(&["fill", &agent.at_line("Who"), odd]);
    agent.click("Teapot no. 2");
    agent.click("Taste");
    agent.click("Ask");
    agent.ok(&["dialog", "accept", "me"]);
    agent.click("Teapots");
    agent.ok(&["tab", "2"]);
    agent.ok(&["type", &agent.at_line("\"Count\""), "0"]);
    agent.ok(&["fill", &agent.at_line("\"Day\""), "2027-01-31"]);
    agent.ok(&["select", &agent.at_line("Colour"), "Green"]);
    agent.ok(&["check", &agent.at_line("Gift")]);
    agent.ok(&["press", "return", &agent.at_line("\"Name\"")]);
    agent.ok(&["wait", "--text", "order placed"]);
    agent.ok(&["close-tab"]);
    agent.click("\"Order\"");
    agent.ok(&["open", &shop.https("/page")]);
    agent.ok(&["close"]);
    let saved = agent.op("ok", &["routine", "save", "default", "all"]);
    let mut seen = 0;
    let mut effects = || {
        let new = shop.log().split_off(seen);
        seen += new.len();
        new.into_iter()
            .filter(|line| line.starts_with("POST") || line.contains("/items?"))
            .collect::<Vec<_>>()
    };
    let expected = effects();
    assert_eq!(
        expected[..4],
        [
            "GET /items?2",
            "GET /items?green",
            "GET /items?me",
            "POST /order name=&count=10&day=2027-01-31&colour=g&gift=on"
        ]
    );
    agent.op("ok", &["routine", "run", "all"]);
    assert_eq!(effects(), expected);

    let git = |words: &[&str]| {
        run(&agent, "git", &[&["-c", "user.name=a", "-c", "user.email=a@a.test"], words].concat())
            .stdout
    };
    agent.op("usage", &["routine", "test", "all"]);
    git(&["init", "--quiet"]);
    git(&["add", "hb-policy.toml"]);
    git(&["commit", "--message=x"]);
    git(&["add", "shop-ca.pem"]);
    let before = git(&["status", "--short", "--branch"]);
    let made = agent.op("ok", &["routine", "test", "all"]);
    agent.op("usage", &["routine", "test", "all"]);
    assert_eq!(git(&["status", "--short", "--branch"]), before);
    assert_eq!(git(&["diff", "--name-only", "HEAD", text(&made["branch"])]), "tests/all.spec.js\n");
    let test = git(&["show", "hb/test-all-v1:tests/all.spec.js"]);
    assert_has(
        &test,
        &["toMatchAriaSnapshot", "getByRole(\"button\", { name: \"Order\", exact: true })"],
    );

    // This package has the test runner under another name.
    let (package, node) =
        (tool(PLAYWRIGHT, "lib/node_modules/playwright"), tool(PLAYWRIGHT, "bin/node"));
    std::fs::create_dir_all(agent.project.path("node_modules/@playwright/test")).unwrap();
    symlink(&package, agent.project.path("node_modules/playwright")).unwrap();
    agent.project.write(
        "node_modules/@playwright/test/index.js",
        "module.exports = require('playwright/test');",
    );
    agent
        .project
        .write("playwright.config.js", include_str!("../../../clients/playwright.config.js"));
    agent.project.write("all.spec.js", &test);
    let module = format!("{}/playwright.mjs", text(&saved["folder"]));
    std::fs::copy(module, agent.project.path("routine.mjs")).unwrap();
    agent.project.write(
        "module.spec.mjs",
        "import { test } from 'playwright/test'; import { run } from './routine.mjs';
        test('module', ({ page }) => run(page, { who: 'Bo' }));",
    );
    let playwright = |file| run(&agent, &node, &["node_modules/playwright/cli.js", "test", file]);
    playwright("all.spec").assert_says(0, &[]);
    assert_eq!(effects(), expected);
    playwright("module.spec").assert_says(0, &[]);
    assert_eq!(effects(), [&expected[..4], &["POST /order who=Bo".into()]].concat());
    agent.project.write("all.spec.js", &test.replace("heading \"Tea", "heading \"Coffee"));
    assert_eq!(playwright("all.spec").status, 1, "its assertion can fail");
}
