//! Traces, in the real Trace Viewer.

use hb_tests::{Agent, Running, Tab, eventually, tool};
use serde_json::Value;

use super::{SERVER, agreed, with_tests};
use crate::text;

/// Takes the tab where the card's button leads, and gives that URL.
fn open_trace(tab: &Tab) -> String {
    tab.script("void (window.open = (url) => (window.opened = url))");
    tab.click("Open the trace");
    let url =
        eventually("the viewer", || tab.script("window.opened ?? null").as_str().map(String::from));
    tab.go(&url);
    url
}

#[test]
fn card_opens_a_trace_at_an_origin_that_cannot_call_the_page() {
    let agent = agreed(with_tests(
        Agent::POLICY,
        "test('fails', async ({ page }) => { await page.goto('/'); await page.getByText('Tea').click(); expect(1, 'no tea').toBe(2); });",
    ));
    agent.op("unfinished", &["test", "run", "app", "--", "--retries=0"]);
    let tab = Tab::open(&agent);
    tab.sees_under("Result", "no tea");
    let (own, key) = (tab.script("location.origin"), tab.script("localStorage.getItem('key')"));
    let url = open_trace(&tab);
    tab.sees("getByText('Tea')");
    assert_ne!(tab.script("location.origin"), own);
    let (stored, origin) =
        (tab.script("JSON.stringify(localStorage)"), tab.script("location.origin"));
    assert!(!text(&stored).contains(text(&key)));
    let status = |words: &[&str]| {
        let mut curl = agent.project.command("curl");
        curl.args(["-s", "--path-as-is", "--noproxy", "*", "-o/dev/null", "-w%{http_code}"]);
        Running::start(curl.args(words)).finish().stdout
    };
    let call = |from: &Value| {
        let [from, key] =
            [format!("origin: {}", text(from)), format!("authorization: Bearer {}", text(&key))];
        status(&[
            "-H",
            &from,
            "-H",
            &key,
            "-d",
            r#"{"call": "settings"}"#,
            &format!("{}/call", text(&own)),
        ])
    };
    assert_eq!([call(&own), call(&origin)], ["200", "403"]);
    let secret = url.split('/').nth(3).unwrap();
    let plain = |path: &str| status(&[&format!("{}/{path}", text(&origin))]);
    assert_eq!(
        ["trace.zip", &format!("{secret}/../../../package.json"), &format!("{secret}/trace.zip")]
            .map(plain),
        ["404", "404", "200"]
    );

    agent.project.write(
        "app/node_modules/playwright/node_modules/playwright-core/package.json",
        r#"{"version": "1.61.0"}"#,
    );
    tab.go(text(&own));
    tab.click("Open the trace");
    tab.sees("does not have the version");
}

#[test]
fn project_with_no_playwright_gets_the_images_and_its_viewer() {
    if !crate::has_engine() {
        return;
    }
    let agent = agreed(with_tests(Agent::POLICY, ""));
    agent.set("backend = 'docker'\nbrowser_image = 'hb-test:4'");
    std::fs::remove_dir_all(agent.project.path("app/node_modules")).unwrap();
    agent.project.write("app/package.json", r#"{"type": "module"}"#);
    agent.project.write("app/server.js", &format!("import {{ createRequire }} from 'module'; const require = createRequire(import.meta.url);\n{SERVER}"));
    let test = "test('fails', async ({ page }) => { await page.goto('/'); await page.getByText('Tea').click(); expect(1).toBe(2); });";
    agent.project.write(
        "app/a.spec.ts",
        &format!("import {{ test, expect }} from '@playwright/test';\n{test}"),
    );
    let reply = agent.op("unfinished", &["test", "run", "app", "--", "--retries=0"]);
    crate::assert_has(text(&reply["summary"]), &["0 passed, 1 failed", "no ffmpeg"]);
    let tab = Tab::open(&agent);
    open_trace(&tab);
    tab.sees("getByText('Tea')");
}

#[test]
fn browser_run_has_a_trace_of_its_steps_pictures_and_requests() {
    let agent = Agent::at("order", "");
    agent.ok(&["fill", &agent.at_line("textbox \"Name"), "<b>{Ada}"]);
    agent.fails("stale-ref", &["click", "@e999"]);
    agent.ok(&["close"]);
    let tab = Tab::open(&agent);
    tab.sees_under("Trace", "trace.zip");
    tab.click("Open the trace");
    tab.sees("neither on the PATH nor in the project");

    let modules = tool("playwright-test-1.60.0", "lib/node_modules");
    std::os::unix::fs::symlink(modules, agent.project.path("node_modules")).unwrap();
    open_trace(&tab);
    tab.ask("page.get_by_text('fill textbox').first.click()");
    tab.ask("page.get_by_role('tab', name='Call').click()");
    tab.sees("<b>{Ada}");
    tab.ask("expect(page.frame_locator('iframe.snapshot-visible').locator('img')).to_have_js_property('naturalWidth', 1280)");
    tab.ask("page.get_by_role('tab', name='Network').click()");
    tab.sees("store.js");
}
