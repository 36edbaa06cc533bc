//! Asking the person to take the page over, and keeping the agent out while they have it.

use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Code, Command, Fault, Result, clip};
use hb_control::Hold;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Ending, Live, Run};
use crate::daemon::report;
use crate::home::unrecorded;
use crate::random_hex;
use crate::reply::Reply;

/// The reasons beside those that an agent can give.
const FAILURES: &str = "failures";
const BY_HAND: &str = "by-hand";

/// How long the proxy gets to hear that the page changes hands.
const PROXY_TIMEOUT: Duration = Duration::from_secs(5);

/// The failures that a person could get past.
const STUMBLES: [&str; 6] =
    ["covered", "not-ready", "wrong-target", "stale-ref", "timeout", "load-failed"];

pub(super) struct Handover {
    id: String,
    reason: String,
    /// The agent's words.
    note: String,
    stage: Stage,
    /// Each input of the person moves it on.
    expires: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// hb has seen a need. With no page open, nobody could meet it, so the agent may go on.
    Suggested,
    Asked,
    Taken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hands {
    Person,
    Agent,
}

fn not_taken_over() -> Fault {
    Fault::new(Code::NotReady, "You do not have this page.", "Take it over first.")
}

impl Live {
    fn has_started(&self) -> bool {
        !matches!(self.stage, super::Stage::Queued | super::Stage::Preparing)
    }

    pub(super) fn is_taken_over(&self) -> bool {
        self.handover.as_ref().is_some_and(|it| it.stage == Stage::Taken)
    }
}

impl Run {
    /// The handover in the form of a hold.
    pub(crate) fn handover(&self) -> Option<Value> {
        self.live.borrow().handover.as_ref().map(|it| self.params(it))
    }

    /// The same, if it waits for the person and the agent cannot go on without them.
    pub(super) fn asked_handover(&self, live: &Live) -> Option<Value> {
        live.handover.as_ref().filter(|it| it.stage == Stage::Asked).map(|it| self.params(it))
    }

    /// The handover, if it keeps `command` back. A `wait` waits for it.
    pub(super) fn handover_before(&self, live: &Live, command: &Command) -> Option<Value> {
        let handover = live.handover.as_ref()?;
        let is_wait = matches!(command, Command::Wait { .. });
        let keeps = match handover.stage {
            Stage::Taken => true,
            Stage::Suggested if !self.daemon.page.is_open() => {
                is_wait && handover.reason != FAILURES
            }
            Stage::Suggested | Stage::Asked => is_wait || command.is_action(),
        };
        keeps.then(|| self.params(handover))
    }

    /// All that an agent is told while the person has the page.
    pub(crate) fn held_by_person(&self) -> Option<Reply> {
        self.handover()
            .filter(|_| self.live.borrow().is_taken_over())
            .map(|hold| self.held_for(&hold))
    }

    pub(super) fn held_for(&self, handover: &Value) -> Reply {
        let (message, next) = match handover.get("taken").is_some_and(|it| it == true) {
            true => (
                "the person has the page, and you can neither act nor look. An action that was under way may be cut short.",
                "Use `wait`, and then take a new snapshot.",
            ),
            false => (
                "the person is asked to take the page over.",
                "Tell them to do so on the page of `hb ui`. Then use `wait`, and take a new snapshot.",
            ),
        };
        Reply::held(json!({ "hold": handover, "message": message, "next": next, "run": self.id }))
            .marked_as_data()
    }

    /// Takes in the agent's own request.
    pub(super) fn ask_handover(&self, reason: &str, note: &str) -> Result<Reply> {
        self.begin_handover(reason, note, Stage::Asked).map(|handover| self.held_for(&handover))
    }

    /// Suggests a handover after a result that calls for one, and withdraws that after one that shows a way on.
    pub(super) fn judge_progress(&self, command: &Command, reply: &Reply) {
        let (code, reason) = (reply.text("code"), reply.text("reason"));
        if !command.is_action() || self.live.borrow().is_taken_over() {
            return;
        }
        let failures = self.change(|live| {
            live.failures =
                if STUMBLES.contains(&code) { live.failures.saturating_add(1) } else { 0 };
            live.failures
        });
        let is_suggested =
            self.live.borrow().handover.as_ref().is_some_and(|it| it.stage == Stage::Suggested);
        let is_own_hold = reply.get("hold").get("kind").is_some_and(|kind| kind == "handover");
        if code == "secret-field" || reason == "captcha" {
            let _ = self.begin_handover(reason, "", Stage::Suggested);
        } else if failures >= 2
            && self.live.borrow().handover.is_none()
            && self.browser_now().is_some()
        {
            let _ = self.begin_handover(FAILURES, "", Stage::Suggested);
        } else if is_suggested && reply.text("status") != "error" && !is_own_hold {
            self.end_handover("withdrawn");
        }
    }

    /// Gives the page to the person, and ends all that the agent still has under way.
    pub(crate) async fn take_over(self: &Arc<Self>) -> Result<()> {
        if self.job.is_some() {
            let message = "An adapter's code is in that page, and would see what you type.";
            return Err(Fault::new(Code::Usage, message, "Start a new run, and log in there."));
        }
        let _turn = self.changing_hands.lock().await;
        if self.live.borrow().is_taken_over() {
            return Ok(());
        }
        let is_up = self.live.borrow().has_started();
        if is_up {
            self.tell_proxy(Hands::Person).await?;
        } else {
            tokio::spawn(self.clone().tell_proxy_once_up());
        }
        self.note_login([]);
        if self.live.borrow().handover.is_none() {
            self.begin_handover(BY_HAND, "", Stage::Asked)?;
        }
        self.records().start_handover(&self.id).map_err(unrecorded)?;
        let expires = self.deadline();
        let unfinished = self.change(|live| {
            live.handover
                .iter_mut()
                .for_each(|it| (it.stage, it.expires) = (Stage::Taken, expires));
            (live.has_opened, live.takeovers) = (true, live.takeovers + 1);
            std::mem::take(&mut live.unfinished)
        });
        drop(unfinished);
        self.record_state();
        Ok(())
    }

    pub(crate) async fn give_back(&self) -> Result<()> {
        let _turn = self.changing_hands.lock().await;
        if !self.live.borrow().is_taken_over() {
            return Err(not_taken_over());
        }
        self.change(|live| live.is_log_private = false);
        if let Some(browser) = self.browser_now() {
            self.note_login_page(&browser);
            browser.give_back().await;
        }
        if let Some(desktop) = self.desktop_now() {
            desktop.await_apps().await?;
            desktop.change_hands().await?;
        }
        // A routine's and an agent's writes are known by their paths, so nothing goes on without those.
        if self.live.borrow().has_started() {
            self.tell_proxy(Hands::Agent).await?;
        }
        self.end_handover("given-back");
        Ok(())
    }

    /// Whether the person may have had the run at a time that is given in seconds since 1970.
    pub(super) fn was_taken_over_at(&self, seconds: &str) -> bool {
        let since =
            seconds.parse().ok().and_then(|number| SignedDuration::try_from_secs_f64(number).ok());
        let time = since.and_then(|since| Timestamp::from_duration(since).ok());
        let known = || self.records().was_taken_over(&self.id, time?).ok();
        self.live.borrow().takeovers > 0 && known().unwrap_or(true)
    }

    /// Waits until the person's input can act, unless they do not have the page.
    pub(super) async fn await_private_log(&self) {
        let is_settled = |live: &Live| live.is_log_private || !live.is_taken_over();
        let _ = timeout(PROXY_TIMEOUT, self.until(|live| is_settled(live).then_some(()))).await;
    }

    /// While the person has the page, the audit log keeps only methods and hosts.
    async fn tell_proxy(&self, hands: Hands) -> Result<()> {
        let is_persons = hands == Hands::Person;
        let telling = async {
            let mut control = self.control().await?;
            // hb does not drive a desktop's browser, so only the proxy sees where that goes.
            if self.desktop_now().is_some() {
                control.guard_login().await?;
            }
            control.handover(is_persons).await
        };
        let told = timeout(PROXY_TIMEOUT, telling).await.map_err(|late| late.to_string());
        told.and_then(|told| told.map_err(|error| error.to_string())).map_err(|why| {
            let message =
                format!("The run's proxy has not heard that the page changes hands: {why}.");
            Fault::new(Code::System, message, "Try again, or stop the run.")
        })?;
        self.change(|live| live.is_log_private = is_persons);
        Ok(())
    }

    /// For a run that is taken over while its sandbox starts.
    async fn tell_proxy_once_up(self: Arc<Self>) {
        self.until(|live| live.has_started().then_some(())).await;
        let _turn = self.changing_hands.lock().await;
        if self.live.borrow().is_taken_over()
            && let Err(fault) = self.tell_proxy(Hands::Person).await
        {
            self.change(|live| _ = live.ending.get_or_insert(Ending::Failed(fault)));
        }
    }

    /// Lets the agent go on by itself, if this request is still the one that waits.
    pub(crate) fn decline_handover(&self, id: &str) -> bool {
        let waits = self
            .live
            .borrow()
            .handover
            .as_ref()
            .is_some_and(|it| it.id == id && it.stage != Stage::Taken);
        if waits {
            self.end_handover("declined");
        }
        waits
    }

    /// Fails unless the person has the page, and counts as a sign that they are there.
    pub(super) fn check_taken_over(&self) -> Result<()> {
        let (mut is_theirs, expires) = (false, self.deadline());
        self.live.send_if_modified(|live| {
            is_theirs = live.is_taken_over() && live.is_log_private;
            live.handover.iter_mut().filter(|_| is_theirs).for_each(|it| it.expires = expires);
            false
        });
        if is_theirs { Ok(()) } else { Err(not_taken_over()) }
    }

    /// Ends each request that nobody answers. It returns once the person has left a page that they took:
    /// what they typed is not for the agent.
    pub(super) async fn await_abandonment(&self) {
        loop {
            let expires = self.until(|live| Some(live.handover.as_ref()?.expires)).await;
            if expires > Timestamp::now() {
                sleep(Duration::from_millis(500)).await;
            } else if self.live.borrow().is_taken_over() {
                return self.records().end_handover(&self.id, "expired").unwrap_or_default();
            } else {
                self.end_handover("expired");
            }
        }
    }

    /// How long anything waits for the person.
    pub(crate) fn hold_time(&self) -> Duration {
        self.policy().limits().hold_time
    }

    pub(super) fn deadline(&self) -> Timestamp {
        Timestamp::now().saturating_add(self.hold_time()).unwrap_or_default()
    }

    fn begin_handover(&self, reason: &str, note: &str, stage: Stage) -> Result<Value> {
        let open = self
            .live
            .borrow()
            .handover
            .as_ref()
            .map(|it| (it.stage, it.reason == reason, self.params(it)));
        match open {
            Some((Stage::Suggested, is_same, _)) if !is_same || stage == Stage::Asked => {
                self.end_handover("withdrawn")
            }
            Some((.., params)) => return Ok(params),
            None => {}
        }
        let (id, reason, note) = (random_hex(16), reason.into(), clip(note, 300));
        let handover = Handover { id, reason, note, stage, expires: self.deadline() };
        self.records()
            .ask_handover(&self.id, &handover.id, &handover.reason)
            .map_err(unrecorded)?;
        let params = self.params(&handover);
        self.change(|live| _ = live.handover.get_or_insert(handover));
        self.record_state();
        Ok(params)
    }

    fn end_handover(&self, outcome: &str) {
        report(self.records().end_handover(&self.id, outcome));
        self.change(|live| {
            let ended = live.handover.take().filter(|_| outcome != "withdrawn");
            let told =
                ended.map(|it| json!({ "id": it.id, "kind": "handover", "outcome": outcome }));
            live.holds.settled.extend(told);
            (live.failures, live.last_used) = (0, tokio::time::Instant::now());
        });
        self.record_state();
    }

    fn params(&self, handover: &Handover) -> Value {
        let mut hold = Hold::default();
        (hold.id, hold.run, hold.preview) =
            (handover.id.clone(), self.id.clone(), handover.note.clone());
        let is_taken = handover.stage == Stage::Taken;
        // While the person has the page, it would tell when they last touched a key.
        hold.expires_at = if is_taken { String::new() } else { format!("{:.0}", handover.expires) };
        let own = json!({ "kind": "handover", "reason": handover.reason, "taken": is_taken });
        hb_browser::merge(json!(hold), own)
    }
}
