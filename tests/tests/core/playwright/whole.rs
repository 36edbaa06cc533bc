//! Results and files are whole or say that they are not, and the browser keeps its own sandbox.

use hb_tests::{Agent, eventually};

use super::{agreed, counts, with_tests};
use crate::{assert_has, text};

#[test]
fn summary_and_errors_say_what_they_leave_out() {
    let tests = "for (let n = 0; n < 7; n++) test('fails ' + n, () => { throw new Error('x'.repeat(5000)); });";
    let agent = agreed(with_tests(Agent::POLICY, tests));
    let reply = agent.op("unfinished", &["test", "run", "app", "--", "--retries=0"]);
    assert_has(
        text(&reply["summary"]),
        &["0 passed, 7 failed", "And 2 more, in results/tests.json."],
    );
    let kept = std::fs::read_to_string(format!("{}/results/tests.json", text(&reply["folder"])));
    assert_eq!(kept.unwrap().matches("[Cut. sandbox.log has").count(), 7);
}

#[test]
fn file_that_a_stop_or_a_crash_cuts_is_a_part_and_is_named() {
    // This writes to the reporter's pipe, and never sends the file's second half.
    let half = r#"
        const fs = require("node:fs");
        if (!process.env.TEST_WORKER_INDEX) {
          const attempt = { event: "attempt", id: "a", title: "a", line: 1, outcome: "failed", retry: 0, error: "" };
          const file = { event: "file", name: "trace.zip", size: 8 };
          fs.writeSync(3, `${JSON.stringify(attempt)}\n${JSON.stringify(file)}\nhalf`);
          if (fs.existsSync("crash")) process.exit(1);
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60000);
        }"#;
    let agent = agreed(with_tests(Agent::POLICY, half));
    let run = agent.op("ok", &["test", "run", "app", "--detach"]);
    let folder = std::path::Path::new(text(&run["folder"])).join("tests/1-1");
    let has_half = |file: &std::fs::DirEntry| file.metadata().unwrap().len() == 4;
    eventually("half a file", || folder.read_dir().ok()?.flatten().find(has_half));
    agent.op("ok", &["stop"]);
    let names: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
    assert_eq!(names, ["trace.zip.part"]);
    assert_has(text(&agent.op("ok", &["status"])["summary"]), &["trace.zip.part"]);

    agent.project.write("app/crash", "");
    let crashed = agent.op("unfinished", &["test", "run", "app"]);
    assert_has(text(&crashed["summary"]), &["tests/1-1/trace.zip.part"]);
}

#[test]
fn chromium_keeps_its_own_sandbox_and_the_projects_options() {
    let tests = "test('is confined', async ({ page }) => {
          const fs = require('fs');
          await page.goto('/');
          const read = (pid) => { try { return fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8'); } catch { return ''; } };
          const all = fs.readdirSync('/proc').map(read).filter((line) => line.includes('--remote-debugging-pipe')).join();
          expect(all).toContain('--lang=ja');
          expect(all).not.toContain('--no-sandbox');
        });";
    let agent = agreed(with_tests(Agent::POLICY, tests));
    let config = super::CONFIG
        .replace("use: { viewport", "use: { launchOptions: { args: ['--lang=ja'] }, viewport");
    agent.project.write("app/playwright.config.ts", &config);
    assert_eq!(counts(&agent.op("ok", &["test", "run", "app"])), serde_json::json!([1, 0, 0, 0]));
}
