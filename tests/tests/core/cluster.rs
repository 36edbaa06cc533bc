//! With `backend = "kubernetes"`, the browser, routines and screen tests run in pods.

use hb_tests::{Agent, Tab, machines};

use crate::playwright::{agreed, with_tests};
use crate::routines::{FORM, with_routine};
use crate::{assert_has, can_run, text};

fn has_cluster() -> bool {
    can_run(machines::cluster().is_some(), machines::MISSING)
}

#[test]
fn browser_in_a_pod_has_its_own_sandbox_a_live_view_and_held_writes() {
    if !has_cluster() {
        return;
    }
    let agent = Agent::trusted(Agent::POLICY).on_cluster();
    let tab = Tab::open(&agent);
    agent.ok(&["open", &agent.url("order")]);
    let status = agent.json(&["op", "status", "--details"]);
    let owner = format!(" {} ", Agent::supervisor_of(&status).unwrap());
    let pods = machines::administer(
        r"kubectl get pods -o 'custom-columns=:.metadata.name,:.metadata.annotations.hb\.owner'",
    );
    let pod = pods.lines().find(|row| row.contains(&owner)).unwrap().split(' ').next().unwrap();
    // A renderer that has Chromium's own sandbox is in a PID namespace below the pod's.
    let renderers = "for p in /proc/[0-9]*; do grep -qa type=rend[e]rer $p/cmdline && grep NSpid $p/status; done; :";
    let renderers =
        machines::administer(&format!("kubectl exec {pod} -c sandbox -- sh -c '{renderers}'"));
    assert!(
        !renderers.is_empty() && renderers.lines().all(|line| line.split('\t').count() > 2),
        "{renderers}"
    );
    tab.ask("page.get_by_alt_text('Live view').first.wait_for()");
    assert_eq!(agent.click("Quick order")["status"], "held");
    assert_eq!(agent.writes().len(), 0);
    tab.click("Allow once");
    hb_tests::eventually("the order", || (agent.writes().len() == 1).then_some(()));
    assert_eq!(agent.ok(&["close"])["state"], "done");
}

#[test]
fn routine_is_replayed_in_a_pod() {
    if !has_cluster() {
        return;
    }
    let agent = with_routine(FORM).on_cluster();
    agent.op("ok", &["routine", "run", "tea"]);
    assert_eq!(agent.writes(), ["POST /order who=Ada"; 2]);
}

#[test]
fn screen_tests_run_in_a_pod() {
    if !has_cluster() {
        return;
    }
    let tests = "test('passes', async ({ page }) => {
          expect(require('fs').readFileSync('/proc/self/mountinfo', 'utf8')).toContain('kubelet');
          await page.goto('/');
          await expect(page.getByRole('heading')).toHaveText('Tea');
        });
        test('fails', async ({ page }) => { await page.goto('/'); expect(1, 'no tea').toBe(2); });";
    let agent = agreed(with_tests(Agent::POLICY, tests)).on_cluster();
    let reply = agent.op("unfinished", &["test", "run", "app", "--", "--retries=0"]);
    assert_has(text(&reply["summary"]), &["1 passed, 1 failed"]);
}
