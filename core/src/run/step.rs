//! One command in a run. It races the holds: one that keeps it back is its result, and stops its clock.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hb_browser::{Attempt, Code, Command, Fault, Motion, Result, Trace};
use hb_policy::{Keep, mask_url};
use hb_records::NewStep;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{Ending, Run, Stage};
use crate::daemon::report;
use crate::home::unrecorded;
use crate::lock;
use crate::reply::Reply;

const FOR_AN_ELEMENT: Duration = Duration::from_secs(5);
const FOR_A_COMMAND: Duration = Duration::from_secs(30);

/// What a command gets beyond its timeout, so that it can say what it was waiting for.
const TO_EXPLAIN: Duration = Duration::from_secs(2);

pub(super) struct Step {
    pub(super) number: u32,
    pub(super) command: Command,
    /// How many holds there had been before it.
    pub(super) holds_before: u64,
    patience: Duration,
    pub(super) time: Duration,
    pub(super) attempt: OnceLock<Attempt>,
    pub(super) trace: OnceLock<Trace>,
}

/// Counts a command as under way.
struct Busy<'a>(&'a Run);

pub(super) type Job = AbortOnDropHandle<Result<Value>>;

impl Run {
    pub(crate) async fn step(
        self: &Arc<Self>,
        command: Command,
        timeout: Option<Duration>,
        from: &Path,
    ) -> Reply {
        let _busy = Busy::new(self);
        let is_wait = matches!(command, Command::Wait { .. });
        let _turn = if is_wait { None } else { Some(self.turn.lock().await) };
        let handover = self.handover_before(&self.live.borrow(), &command);
        if let Some(handover) = handover.filter(|_| !is_wait) {
            return self.held_for(&handover);
        }
        if let Command::Handover { reason, note } = &command {
            let asked = self.ask_handover(&reason.to_string(), note.as_deref().unwrap_or_default());
            return asked.unwrap_or_else(Reply::from);
        }
        if let Some((step, block)) = self.repeated(&command) {
            return self.tell(&step, self.held(block).await).await;
        }
        let step = match self.begin(command, timeout) {
            Ok(step) => step,
            Err(fault) => return fault.into(),
        };
        let mut job =
            AbortOnDropHandle::new(tokio::spawn(self.clone().work_on(step.clone(), from.into())));
        let outcome = tokio::select! {
            biased;
            block = self.await_unanswered_block(&step) => Err(Some(block)),
            result = &mut job => Ok(finished(result)),
            () = self.await_time(&step) => Err(self.last_block(&step).await),
        };
        let outcome = match outcome {
            Ok(result) => Ok(result),
            Err(Some(block)) if block.goes_on => Err(block),
            // What the agent is told was not done must not happen after all.
            Err(block) => {
                job.abort();
                let has_acted = || step.attempt.get().is_some_and(Attempt::has_acted);
                match ((&mut job).await.ok(), block) {
                    (Some(result), _) => Ok(result),
                    (None, Some(block)) if !has_acted() => Err(block),
                    (None, _) => Ok(Err(self.timed_out(&step))),
                }
            }
        };
        let reply = match outcome {
            Ok(result) => self.end_step(&step, self.unless_ended(result).await.into()),
            Err(block) => {
                let goes_on = block.goes_on;
                let reply = self.end_step(&step, self.held(block).await);
                if goes_on {
                    self.carry_on(step.clone(), job);
                }
                reply
            }
        };
        if reply.text("code") == "timeout" && matches!(self.live.borrow().stage, Stage::Queued) {
            self.change(|live| live.ending = Some(Ending::Idle));
        }
        self.judge_progress(&step.command, &reply);
        self.tell(&step, reply).await
    }

    fn begin(&self, command: Command, timeout: Option<Duration>) -> Result<Arc<Step>> {
        let (number, holds_before) = self.change(|live| {
            live.steps += 1;
            if !matches!(command, Command::Wait { .. }) {
                live.last_turn = live.steps;
            }
            (live.steps, live.holds.count)
        });
        if let Command::Open { url, .. } = &command {
            self.plan_for(url);
        }
        let target = match &command {
            Command::Open { url, .. } | Command::Fetch { url, .. } => {
                Some(mask_url(url, Keep::Names))
            }
            _ => command.target().zip(self.browser_now()).and_then(|(name, it)| it.label(name)),
        };
        let (action, before) = (name_of(&command), lock(&self.pictures).path.clone());
        let reason = self.change(|live| live.pilot.reason.take());
        let new = NewStep {
            reason: reason.as_deref(),
            step: number,
            action: &action,
            target: target.as_deref(),
            before: before.as_deref(),
        };
        self.records().begin_step(&self.id, &new).map_err(unrecorded)?;
        let waits = matches!(command, Command::Wait { .. } | Command::Downloads {});
        let patience = timeout.unwrap_or(if waits { FOR_A_COMMAND } else { FOR_AN_ELEMENT });
        let time = match &command {
            Command::Wait { .. } => patience.max(Duration::from_millis(200)),
            Command::Downloads {} => patience + TO_EXPLAIN,
            Command::Keys { .. } | Command::Write { .. } => 2 * FOR_A_COMMAND,
            _ => timeout.map_or(FOR_A_COMMAND, |timeout| timeout + TO_EXPLAIN),
        };
        let (attempt, trace) = Default::default();
        let step = Arc::new(Step { number, command, holds_before, patience, time, attempt, trace });
        self.change(|live| live.pilot.last_step = Some(step.clone()));
        Ok(step)
    }

    async fn work_on(self: Arc<Self>, step: Arc<Step>, from: PathBuf) -> Result<Value> {
        self.check_tool(&step.command)?;
        let browser = self.browser().await?;
        self.catch_up(&step).await;
        let attempt = step.attempt.get_or_init(|| browser.attempt(&step.command, step.patience));
        self.change(|_| ());
        if step.only_awaits_answer() {
            self.until(|live| {
                let is_answered = live.holds.is_empty() || !live.holds.settled.is_empty();
                (is_answered
                    && self.handover_before(live, &step.command).is_none()
                    && live.unfinished.iter().all(|it| it.result.is_some()))
                .then_some(())
            })
            .await;
        }
        let command = self.permit((&browser, attempt), step.command.clone(), &from).await?;
        self.guard_login((&browser, attempt), &command).await?;
        let _acting = command.is_action().then(|| self.acting());
        // Only a `wait` outlasts a handover, and it must not look meanwhile.
        loop {
            self.until(|live| (!live.is_taken_over()).then_some(())).await;
            let performing = async {
                if command.is_action() || matches!(command, Command::Wait { .. }) {
                    let _ = step.trace.set(browser.trace(&command, attempt).await);
                }
                browser.perform(&command, attempt).await
            };
            tokio::select! {
                biased;
                () = self.until(|live| live.is_taken_over().then_some(())) => {}
                result = performing => return self.save_bulk(step.number, result?),
            }
            if command.is_action() {
                return Err(Fault::new(
                    Code::StaleRef,
                    "The person took the page over meanwhile.",
                    "Take a new snapshot.",
                ));
            }
        }
    }

    /// Waits out a step's time, which begins again after an answer.
    async fn await_time(&self, step: &Step) {
        let began = Instant::now();
        sleep(step.time).await;
        let answered = self.live.borrow().holds.last_settled;
        if answered > began {
            sleep_until(answered + step.time).await;
        }
    }

    pub(super) fn timed_out(&self, step: &Step) -> Fault {
        let awaits_site = self.live.borrow().holds.waiting.iter().any(|hold| hold.is_answered);
        let (message, next) = match (&self.live.borrow().stage, &step.command) {
            (Stage::Queued, _) => {
                ("As many runs are open as `max_runs` allows", "Close one, and try again.")
            }
            (_, Command::Wait { .. }) if awaits_site => (
                "The person has said yes to a write, and the site has not replied yet",
                "Use `wait` again, and do not repeat the action.",
            ),
            (_, Command::Wait { .. }) => (
                "What you waited for did not come",
                "Take a snapshot to see where the page stands.",
            ),
            _ if step.attempt.get().is_some_and(Attempt::has_acted) => (
                "The action was made, but the page has not finished with it",
                "Do not repeat it blindly. Use `wait`, or take a snapshot.",
            ),
            _ => (
                "The page did not answer, and nothing was done",
                "Use `wait`, or close the tab and open the page again.",
            ),
        };
        Fault::new(
            Code::Timeout,
            format!("{message}. The time ran out after {:.1?}.", step.time),
            next,
        )
    }

    /// A browser that fails because its run is ending is not the news.
    async fn unless_ended(&self, result: Result<Value>) -> Result<Value> {
        if result.as_ref().is_err_and(|fault| fault.code == Code::Browser) {
            sleep(Duration::from_millis(20)).await;
            if self.is_ending() {
                return Err(self
                    .until(|live| {
                        if let Stage::Over(fault) = &live.stage {
                            Some(fault.clone())
                        } else {
                            None
                        }
                    })
                    .await);
            }
        }
        result
    }

    pub(super) fn end_step(self: &Arc<Self>, step: &Step, reply: Reply) -> Reply {
        let (status, code) = (reply.text("status"), reply.get("code").as_str());
        if status == "ok" && matches!(step.command, Command::Open { .. }) {
            self.change(|live| live.has_opened = true);
        }
        let mut arguments = json!(step.command);
        if let Some(fields) = arguments.as_object_mut() {
            let is_plain_click = matches!(&step.command, Command::Mouse { motion, .. } if *motion == Motion::click(false, false));
            fields.retain(|key, value| {
                !(key == "motion" && is_plain_click || key == "seconds" && *value == 0.0)
            });
            // Text that was refused may be a password, and a request's own parts may hold a token.
            fields.retain(|key, value| {
                !value.is_null()
                    && !["command", "url", "headers", "body"].contains(&&**key)
                    && (status != "error" || !["text", "key", "keys"].contains(&&**key))
            });
        }
        if let Some(hop) = step
            .trace
            .get()
            .and_then(|it| it.target.as_ref()?.last())
            .filter(|_| step.command.target().is_none())
        {
            report(self.records().set_target(
                &self.id,
                step.number,
                &hb_browser::clip(&hop.to_string(), 200),
            ));
        }
        report(self.records().end_step((&self.id, step.number), status, code, &arguments));
        self.note_for_routine(step, &reply);
        if step.command.is_action()
            || matches!(step.command, Command::Snapshot { .. } | Command::Wait { .. })
        {
            self.picture_step(step.number);
        }
        reply
    }
}

impl Step {
    /// Whether it is a `wait` with no condition.
    pub(super) fn only_awaits_answer(&self) -> bool {
        matches!(self.command, Command::Wait { text: None, gone: None, url: None })
    }
}

impl<'a> Busy<'a> {
    fn new(run: &'a Run) -> Self {
        run.change(|live| live.busy += 1);
        Self(run)
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.change(|live| (live.busy, live.last_used) = (live.busy - 1, Instant::now()));
    }
}

/// What only hb's own pilots send goes by the name of the nearest command.
pub(super) fn name_of(command: &Command) -> String {
    let json = json!(command);
    match command {
        Command::Mouse { motion: Motion::Move, .. } => "hover".into(),
        Command::Mouse { motion: Motion::Wheel { .. }, .. } => "scroll".into(),
        Command::Mouse { motion: Motion::Click { .. }, .. } => "click".into(),
        Command::Mouse { .. } => "drag".into(),
        Command::Write { .. } => "type".into(),
        Command::Keys { .. } => "press".into(),
        Command::Look { .. } => "screenshot".into(),
        Command::Search { .. } => "find".into(),
        _ => json.get("command").and_then(Value::as_str).unwrap_or_default().into(),
    }
}

pub(super) fn finished(result: Result<Result<Value>, tokio::task::JoinError>) -> Result<Value> {
    result.map_err(|error| Fault::system("carry the command out", error))?
}
