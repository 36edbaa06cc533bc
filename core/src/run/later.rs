//! Steps that go on after they have returned `held`, and the news that the next result brings.

use std::sync::Arc;
use std::time::Duration;

use hb_browser::Command;
use hb_control::Kind;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::holds::Waiting;
use super::step::{Job, Step, finished, name_of};
use super::{Live, Run};
use crate::reply::Reply;

/// The other holds that one result lists.
const MAX_LISTED: usize = 10;

/// How long a step that has had its answer may keep the next one waiting.
const TO_CATCH_UP: Duration = Duration::from_secs(5);

/// A command that returned `held`, and goes on.
pub(super) struct Unfinished {
    pub(super) step: Arc<Step>,
    pub(super) result: Option<Reply>,
    _job: AbortOnDropHandle<()>,
}

impl Run {
    /// Lets a held step finish. Its clock runs only while nothing keeps it back.
    pub(super) fn carry_on(self: &Arc<Self>, step: Arc<Step>, mut job: Job) {
        let (run, kept) = (self.clone(), step.clone());
        let finishing = async move {
            let clock = async {
                loop {
                    run.until(|live| run.block(&step, live).is_none().then_some(())).await;
                    if timeout(step.time, run.await_block(&step)).await.is_err() {
                        return Err(run.timed_out(&step));
                    }
                }
            };
            let result =
                tokio::select! { result = &mut job => finished(result), late = clock => late };
            drop(job);
            run.await_own_holds(&step).await;
            let reply = run.end_step(&step, result.into());
            let listed = |live: &Live| {
                live.unfinished.iter().any(|it| it.step.number == step.number).then_some(())
            };
            run.until(listed).await;
            run.change(|live| {
                let own = live.unfinished.iter_mut().filter(|it| it.step.number == step.number);
                own.for_each(|it| it.result = Some(reply.clone()));
                live.last_used = tokio::time::Instant::now();
            });
        };
        let _job = AbortOnDropHandle::new(tokio::spawn(finishing));
        let unfinished = Unfinished { step: kept, result: None, _job };
        self.change(|live| live.unfinished.extend((!live.is_taken_over()).then_some(unfinished)));
    }

    /// A script's write may wait long after the page has gone quiet. Beacons do not count.
    async fn await_own_holds(&self, step: &Step) {
        let is_single = |hold: &Waiting| hold.step == step.number && hold.hold.group.is_none();
        let count = self
            .until(|live| (!live.holds.waiting.iter().any(is_single)).then_some(live.holds.count))
            .await;
        // Later ones of a group do not count, or a page's heartbeat would keep the step open for ever.
        let is_grouped_write = |hold: &Waiting| {
            hold.step == step.number
                && hold.number <= count
                && hold.hold.kind == Kind::Write
                && !hold.is_beacon()
        };
        self.until(|live| (!live.holds.waiting.iter().any(is_grouped_write)).then_some(())).await;
    }

    /// Adds all that the agent has not been told: where the page stands, answers, and late results.
    pub(super) async fn tell(&self, step: &Step, mut reply: Reply) -> Reply {
        if let Some(held) = self.held_by_person() {
            return held;
        }
        let shown = reply.get("hold").get("id").cloned();
        let (settled, mut earlier, mut waiting) = self.change(|live| {
            let done = live.unfinished.extract_if(.., |it| it.result.is_some());
            let earlier: Vec<_> =
                done.filter_map(|it| Some((name_of(&it.step.command), it.result?))).collect();
            let others = live
                .holds
                .unanswered()
                .filter(|it| shown.as_ref().is_none_or(|id| *id != it.hold.id));
            let waiting: Vec<_> = others.map(Waiting::brief).collect();
            (std::mem::take(&mut live.holds.settled), earlier, waiting)
        });
        if matches!(step.command, Command::Wait { .. }) && reply.text("status") == "ok" {
            reply = earlier.pop().map_or(reply, |(_, result)| result);
        }
        if settled.iter().any(|it| it.get("outcome").is_some_and(|it| it == "given-back")) {
            reply = reply.with(json!({ "note": "The person has given the page back. Take a new snapshot before you act." }));
        }
        if waiting.len() > MAX_LISTED {
            let cut = format!(
                "`waiting` has {MAX_LISTED} of {}. `hb op holds` lists all.",
                waiting.len()
            );
            reply = reply.with(json!({ "cut": cut }));
            waiting.truncate(MAX_LISTED);
        }
        earlier.retain(|(_, result)| *result.json() != json!({ "status": "ok" }));
        let earlier = earlier
            .into_iter()
            .map(|(name, it)| it.with(json!({ "command": name })).json().clone());
        for (key, list) in
            [("settled", settled), ("earlier", earlier.collect()), ("waiting", waiting)]
        {
            if !list.is_empty() {
                reply = reply.with(json!({ key: list }));
            }
        }
        if let Some((browser, attempt)) = self.browser_now().zip(step.attempt.get()) {
            reply = reply.or(browser.report(attempt).await);
        }
        if let Some(browser) = self.browser_now() {
            browser.mask_urls(reply.json_mut());
        }
        if matches!(step.command, Command::Open { .. })
            && self.project.as_ref().is_some_and(|it| it.has_changed())
        {
            let note = "The policy has changed since this run began, and applies from the next run. Use `close` first.";
            reply = reply.with(json!({ "note": note }));
        }
        if let Some(handover) = self.handover().filter(|_| reply.text("status") == "error") {
            reply = reply.with(json!({ "handover": handover.get("reason") }));
        }
        self.record_state();
        self.held_by_person()
            .unwrap_or_else(|| reply.with(json!({ "run": self.id })).marked_as_data())
    }

    /// Lets the earlier steps that nothing holds any longer go first.
    pub(super) async fn catch_up(&self, step: &Step) {
        let is_behind = |live: &Live| {
            let mut earlier = live.unfinished.iter().filter(|it| it.step.number < step.number);
            earlier.any(|it| it.result.is_none() && self.block(&it.step, live).is_none())
        };
        let catching_up = async {
            while is_behind(&self.live.borrow()) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = timeout(TO_CATCH_UP, catching_up).await;
    }
}
