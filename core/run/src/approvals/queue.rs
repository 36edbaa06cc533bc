//! Runs the [`Approvals`] state machine against the clock, the records and the tasks that ask.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_api::browser::{Command, Need};
use hb_api::record::HandoverOutcome;
use hb_api::step::{HoldView, SettledHold, WithheldView};
use hb_api::{Fault, Result, random_hex};
use hb_control::{Hold, Kind, Outcome, Withheld};
use hb_store::lock;
use hb_store::records::NewHold;
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::events::{ActionResult, Circumstances, Effect, Event, Expectation, Now};
use super::hold::{Answer, PendingHold, Question, QuestionKind, Screenshot};
use super::machine::{Approvals, hold_expired, run_has_ended};
use crate::changes::Observed;
use crate::info::{Preapproval, RunInfo};
use crate::lifecycle::{Ending, InUse, Lifecycle};
use crate::log;
use crate::step_log::StepLog;
use crate::supervisor::Control;

/// How long the proxy gets to list its holds.
const LIST_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a reply waits for the screenshot of its hold.
const SCREENSHOT_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a page gets to send a write again. Autosaves commonly come every ten seconds.
const ASKED_WRITE_TIMEOUT: Duration = Duration::from_secs(12);

/// A run's [`Approvals`]. A change is recorded before anyone can see it.
pub struct ApprovalQueue {
    info: Arc<RunInfo>,
    lifecycle: Arc<Lifecycle>,
    step_log: Arc<StepLog>,
    control: Control,
    state: Observed<Approvals>,
    /// Locked for the whole of each event, so that the records get effects in the order of events.
    dispatch: Mutex<Dispatch>,
}

#[derive(Default)]
struct Dispatch {
    /// Where to send the outcome of each pending question, by its id.
    askers: HashMap<String, oneshot::Sender<Outcome>>,
    /// Present during a handover, which has an expiry of its own.
    keep_alive: Option<InUse>,
}

/// Withdraws a question when its asker stops waiting.
struct WithdrawOnDrop<'a> {
    queue: &'a ApprovalQueue,
    id: String,
}

impl ApprovalQueue {
    pub(crate) fn new(
        info: &Arc<RunInfo>,
        lifecycle: &Arc<Lifecycle>,
        step_log: &Arc<StepLog>,
    ) -> Arc<Self> {
        Arc::new(Self {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            step_log: step_log.clone(),
            control: Control::of(info),
            state: Observed::new(Approvals::new(&info.id, info.hold_time()), &info.changes),
            dispatch: Mutex::default(),
        })
    }

    /// A snapshot of the state.
    pub fn state(&self) -> Arc<Approvals> {
        self.state.get()
    }

    /// Waits until `condition` holds for the state.
    pub async fn until(&self, mut condition: impl FnMut(&Approvals) -> bool) {
        self.info.changes.until(|| condition(&self.state())).await;
    }

    /// Asks the user. The future fails unless they approve in time, and dropping it withdraws the question.
    pub fn ask(&self, question: Question) -> Result<impl Future<Output = Result<()>> + use<'_>> {
        let withdrawal = WithdrawOnDrop { queue: self, id: new_id() };
        let id = withdrawal.id.clone();
        let (sender, outcome) = oneshot::channel();
        lock(&self.dispatch).askers.insert(id.clone(), sender);
        self.send(Event::Asked {
            id,
            question: question.into(),
            circumstances: self.circumstances(),
        })?;
        Ok(async move {
            let _withdrawal = withdrawal;
            match outcome.await {
                Ok(Outcome::Allowed) => Ok(()),
                Ok(Outcome::Expired) => Err(hold_expired()),
                _ => Err(Fault::refused(
                    "denied",
                    "The user denied it.",
                    "Do not try another way round it. Tell the user what you meant to do.",
                )),
            }
        })
    }

    /// Answers a question or declines a handover, and returns whether it was pending.
    ///
    /// The proxy's holds are answered through [`Control`], and a notice by its kind.
    pub(crate) fn answer_by_id(&self, id: &str, answer: Answer) -> bool {
        let is_notice = |pending: &PendingHold| {
            pending.hold.id == id && matches!(pending.question, Some(QuestionKind::Notice(_)))
        };
        !self.state().pending().iter().any(is_notice) && self.answer(id, answer)
    }

    /// Answers the oldest pending question of this kind, if there is one.
    pub fn answer_by_kind(&self, kind: QuestionKind, answer: Answer) {
        let state = self.state();
        if let Some(asked) = state.pending().iter().find(|asked| asked.question == Some(kind)) {
            self.answer(&asked.hold.id, answer);
        }
    }

    fn answer(&self, id: &str, answer: Answer) -> bool {
        self.send(Event::Answered { id: id.into(), answer })
            .is_ok_and(|effects| !effects.is_empty())
    }

    /// Returns the outcomes that no reply has reported yet, and forgets them.
    pub fn take_unreported(&self) -> Vec<SettledHold> {
        match self.send(Event::Reporting).unwrap_or_default().pop() {
            Some(Effect::Report(settled)) => settled,
            _ => Vec::new(),
        }
    }

    /// Returns the writes that were withheld since the last call.
    pub fn take_withheld(&self) -> Vec<WithheldView> {
        let has_any = self.state().has_unreported_withheld();
        match has_any.then(|| self.send(Event::ReportingWithheld).ok()?.pop()).flatten() {
            Some(Effect::ReportWithheld(withheld)) => withheld,
            _ => Vec::new(),
        }
    }

    /// Waits until the user does not have control, and has answered what a workflow must not go past.
    pub async fn wait_for_answers(&self) {
        let is_preapproved = self.info.profile.preapproval == Preapproval::AllSteps;
        let must_be_answered = |pending: &PendingHold| {
            !pending.is_background() || is_preapproved && pending.hold.kind == Kind::FirstVisit
        };
        self.until(|state| !state.is_taken_over() && !state.pending().iter().any(must_be_answered))
            .await;
    }

    /// Has the page's next write of a withheld shape put before the user.
    pub async fn ask_about_withheld(&self, id: &str) -> Result<()> {
        // This comes first, because a waiting message is held at once.
        self.notify(Event::AskedWrite(Expectation::Coming));
        let asked = self.control.ask_about_withheld(id).await;
        asked.inspect_err(|_| self.notify(Event::AskedWrite(Expectation::Over)))
    }

    /// Gives the page time to send a write that has been asked for. Later calls do not wait for that one again.
    pub async fn wait_for_asked_write(&self) {
        let before = self.state();
        if before.expects_asked_write() {
            self.notify(Event::AskedWrite(Expectation::Over));
            let _ =
                timeout(ASKED_WRITE_TIMEOUT, self.until(|now| now.count() > before.count())).await;
        }
    }

    /// Shows a hold of the proxy to the user.
    pub(crate) fn add_proxy_hold(&self, hold: Hold) -> Result<()> {
        self.send(Event::ProxyHeld(hold.into(), self.circumstances())).map(drop)
    }

    pub(crate) fn add_withheld(&self, withheld: Withheld) {
        self.notify(Event::ProxyWithheld(withheld));
    }

    pub(crate) fn note_abandoned(&self, id: String) {
        self.notify(Event::Abandoned { id });
    }

    pub(crate) fn settle(&self, id: String, outcome: Outcome) {
        self.notify(Event::Settled { id, outcome });
    }

    /// Asks the proxy which holds have been answered. It announces a write's outcome only once the
    /// site has replied, which may be much later.
    pub(crate) async fn refresh_answered(&self) {
        let state = self.state();
        if !state.unanswered().any(PendingHold::is_from_proxy) {
            return;
        }
        let listing = async { self.control.connect().await?.holds().await };
        if let Ok(Ok(holds)) = timeout(LIST_TIMEOUT, listing).await {
            let unanswered: HashSet<_> = holds.into_iter().map(|hold| hold.id).collect();
            self.notify(Event::ProxyListed { unanswered, count: state.count() });
        }
    }

    pub(crate) fn set_screenshot(&self, holds: Vec<String>, path: Option<String>) {
        self.notify(Event::ScreenshotTaken { holds, path });
    }

    /// Waits briefly for the screenshot of the hold with this number, and returns its full path.
    pub(crate) async fn screenshot_of(&self, number: u64) -> Option<String> {
        let find = |state: &Approvals| {
            state.pending().iter().find(|pending| pending.number == number).cloned()
        };
        let is_ready = |state: &Approvals| {
            find(state).is_none_or(|held| held.screenshot != Screenshot::Wanted)
        };
        timeout(SCREENSHOT_TIMEOUT, self.until(is_ready)).await.ok()?;
        self.screenshot_file(&find(&self.state())?)
    }

    /// The full path of a hold's screenshot.
    pub fn screenshot_file(&self, hold: &PendingHold) -> Option<String> {
        Some(self.info.folder().join(hold.screenshot_path()?).to_string_lossy().into())
    }

    /// Whether the screen or a request may contain a secret that the user typed.
    ///
    /// hb cannot read a desktop's fields, so there this is true from the first takeover on.
    pub(crate) fn may_have_secret(&self) -> bool {
        self.lifecycle.current_browser().is_some_and(|browser| browser.secrets().is_any_filled())
            || self.lifecycle.current_desktop().is_some() && self.state().takeovers() > 0
    }

    /// Asks the user to take over. A handover that has been requested already stays as it is.
    pub(crate) fn request_handover(&self, need: Need, note: &str) -> Result<HoldView> {
        let reason = need.into();
        let (_, state) =
            self.apply(Event::HandoverRequested { id: new_id(), reason, note: note.into() })?;
        state.handover().ok_or_else(run_has_ended)
    }

    /// Asks the user to take over, and waits until they give control back, decline, or do not come.
    pub async fn hand_over(&self, need: Need, note: &str) -> Result<HandoverOutcome> {
        self.request_handover(need, note)?;
        self.until(|state| !state.has_handover()).await;
        Ok(self.state().last_handover_outcome().unwrap_or(HandoverOutcome::Expired))
    }

    /// The handover, if `command` must not run until it is over.
    pub(crate) fn handover_blocking(&self, command: &Command) -> Option<HoldView> {
        self.state().handover_blocking(command, self.info.services.card_page.is_open())
    }

    pub(crate) fn note_action(&self, result: ActionResult) {
        let has_browser = self.lifecycle.current_browser().is_some();
        self.notify(Event::ActionEnded { id: new_id(), result, has_browser });
    }

    pub(crate) fn note_takeover(&self) -> Result<()> {
        self.send(Event::TakenOver { id: new_id() }).map(drop)
    }

    pub(crate) fn note_user_input(&self) {
        self.notify(Event::UserActed);
    }

    pub(crate) fn note_given_back(&self) {
        self.notify(Event::GivenBack);
    }

    pub(crate) fn note_run_ended(&self) {
        self.notify(Event::RunEnded);
    }

    /// Expires questions and handovers on time. It never returns.
    pub(crate) async fn keep_time<Never>(&self) -> Never {
        let mut changes = self.info.changes.subscribe();
        let mut due = None;
        loop {
            due = due.into_iter().chain(self.state().next_tick(now())).min();
            tokio::select! {
                biased;
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.notify(Event::Tick);
                    due = None;
                }
                _ = changes.changed() => {}
            }
        }
    }

    fn circumstances(&self) -> Circumstances {
        Circumstances {
            step: self.step_log.last_non_wait(),
            has_screen: self.lifecycle.current_browser().is_some()
                || self.lifecycle.current_desktop().is_some(),
            may_have_secret: self.may_have_secret(),
        }
    }

    /// Sends an event whose sender goes on in the same way if it is discarded.
    fn notify(&self, event: Event) {
        let _ = self.send(event);
    }

    fn send(&self, event: Event) -> Result<Vec<Effect>> {
        self.apply(event).map(|(effects, _)| effects)
    }

    /// Applies `event` to a copy of the state, which counts only once its effects are recorded.
    fn apply(&self, event: Event) -> Result<(Vec<Effect>, Arc<Approvals>)> {
        let mut dispatch = lock(&self.dispatch);
        let is_routine_check = matches!(event, Event::Tick | Event::UserActed);
        let mut next = Approvals::clone(&self.state());
        let effects = next.handle(event, now())?;
        effects.iter().try_for_each(|effect| self.record(effect))?;
        if next.has_handover() != dispatch.keep_alive.is_some() {
            dispatch.keep_alive = next.has_handover().then(|| self.lifecycle.in_use());
        }
        self.state.set_quietly(next);
        if !is_routine_check || !effects.is_empty() {
            self.info.changes.notify();
        }
        for effect in &effects {
            match effect {
                Effect::Resolve { id, outcome } => {
                    dispatch.askers.remove(id).map(|asker| asker.send(*outcome));
                }
                Effect::EndRun => self.lifecycle.conclude(Ending::Idle),
                _ => {}
            }
        }
        Ok((effects, self.state()))
    }

    /// Something that has ended has done so whether or not that can be recorded.
    fn record(&self, effect: &Effect) -> Result<()> {
        let records = self.info.records();
        let run = &self.info.id;
        match effect {
            Effect::RecordHold { id, step, kind, method, url, sha256 } => {
                let new = NewHold { id, step: *step, kind: *kind, method, url, sha256 };
                records.holds.add(run, &new)?;
            }
            Effect::RecordHandover { id, reason } => {
                records.handovers.ask(run, id, *reason)?;
            }
            Effect::RecordTakeover => records.handovers.start(run)?,
            Effect::RecordOutcome { id, outcome } => {
                log::if_unrecorded(records.holds.set_outcome(run, id, *outcome));
            }
            Effect::RecordHandoverEnd(outcome) => {
                log::if_unrecorded(records.handovers.end(run, *outcome));
            }
            Effect::Resolve { .. }
            | Effect::Report(_)
            | Effect::ReportWithheld(_)
            | Effect::EndRun => {}
        }
        Ok(())
    }
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        let asker = lock(&self.queue.dispatch).askers.remove(&self.id);
        if asker.is_some() {
            self.queue.settle(std::mem::take(&mut self.id), Outcome::Withdrawn);
        }
    }
}

fn now() -> Now {
    Now { instant: Instant::now(), wall: Timestamp::now() }
}

fn new_id() -> String {
    random_hex(16)
}
