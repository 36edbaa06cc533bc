//! The state machine of approvals. It does no I/O, and reads no clock.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use hb_api::browser::Command;
use hb_api::record::{HandoverOutcome, HoldKind};
use hb_api::step::{HoldOutcome, HoldSummary, HoldView, SettledHold, WithheldView};
use hb_api::{Code, Fault, Result};
use hb_control::{Cause, Hold, Kind, Outcome};
use hb_policy::{Keep, mask_url};
use tokio::time::Instant;

use super::events::{Circumstances, Effect, Event, Expectation, Now};
use super::handover::{Handovers, Urgency};
use super::hold::{Answer, PendingHold, Question, QuestionKind, Screenshot};
use super::withheld::{Audience, WithheldWrites};

pub(super) const MAX_QUESTIONS: usize = 5;

/// How many outcomes are kept until a reply reports them.
pub(super) const MAX_UNREPORTED: usize = 50;

/// How many of the writes that pages have given up on are kept for the user to see.
const MAX_GIVEN_UP: usize = 5;

/// What waits for the user in one run, and what became of earlier holds.
#[derive(Clone, Debug)]
pub struct Approvals {
    run: String,
    hold_time: Duration,
    pending: Vec<PendingHold>,
    /// How many holds the run has had.
    count: u64,
    unreported: Vec<SettledHold>,
    /// When a hold last ended, and what `count` was then. Later holds may follow from that answer.
    last_settled: Option<(Instant, u64)>,
    /// The numbers of the holds that have expired.
    expired: Arc<HashSet<u64>>,
    /// The ids of all holds that have been private.
    private: Arc<HashSet<String>>,
    /// For each kind, the first hold that did not go through. Beacons and the user's own do not count.
    failures: Vec<(Kind, Fault)>,
    withheld: WithheldWrites,
    expects_asked_write: bool,
    /// The step whose write has ended last, not counting beacons.
    last_answered_step: Option<u32>,
    given_up: Vec<PendingHold>,
    handovers: Handovers,
    has_run_ended: bool,
}

/// Queries.
impl Approvals {
    /// The proxy's holds and hb's questions, oldest first. An approved write stays until its reply.
    pub fn pending(&self) -> &[PendingHold] {
        &self.pending
    }

    pub(crate) fn unanswered(&self) -> impl Iterator<Item = &PendingHold> {
        self.pending.iter().filter(|pending| !pending.is_answered)
    }

    /// Whether one of hb's own questions is pending.
    pub fn has_question(&self) -> bool {
        self.pending.iter().any(|pending| !pending.is_from_proxy())
    }

    /// How many holds the run has had, which is also the number of the latest.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The numbers of the holds that have expired.
    pub fn expired(&self) -> &HashSet<u64> {
        &self.expired
    }

    /// For each kind, the first hold that was denied, expired, or not sent for certain.
    pub fn failures(&self) -> &[(Kind, Fault)] {
        &self.failures
    }

    /// The page's own writes that were neither sent nor asked about, for the user.
    pub fn withheld(&self) -> Vec<WithheldView> {
        self.withheld.list()
    }

    /// Whether a write of this step has been answered, so that any further one is a consequence of that.
    pub(crate) fn has_answered(&self, step: u32) -> bool {
        self.last_answered_step == Some(step)
    }

    /// Whether the agent has asked for a withheld write, and the page has not sent it again yet.
    pub(crate) fn expects_asked_write(&self) -> bool {
        self.expects_asked_write
    }

    pub(super) fn has_unreported_withheld(&self) -> bool {
        self.withheld.has_unreported()
    }

    /// The latest writes that their pages withdrew before the user answered, oldest first. None was sent.
    pub(crate) fn given_up(&self) -> &[PendingHold] {
        &self.given_up
    }

    pub(crate) fn has_unreported(&self) -> bool {
        !self.unreported.is_empty()
    }

    pub(crate) fn last_settled_at(&self) -> Option<Instant> {
        self.last_settled.map(|(time, _)| time)
    }

    /// Whether `hold` came after an outcome that the agent has not been told, and so may follow from it.
    pub(crate) fn follows_unreported(&self, hold: &PendingHold) -> bool {
        self.has_unreported() && self.last_settled.is_none_or(|(_, count)| hold.number > count)
    }

    pub fn has_handover(&self) -> bool {
        self.handovers.current().is_some()
    }

    /// The handover, if there is one, in the form of a hold.
    pub fn handover(&self) -> Option<HoldView> {
        self.handovers.current().map(|handover| handover.view(&self.run))
    }

    pub(crate) fn handover_urgency(&self) -> Option<Urgency> {
        self.handovers.urgency()
    }

    /// The handover, if `command` must not run until it is over.
    pub(crate) fn handover_blocking(
        &self,
        command: &Command,
        is_card_page_open: bool,
    ) -> Option<HoldView> {
        let handover = self.handovers.current()?;
        handover.blocks(command, is_card_page_open).then(|| handover.view(&self.run))
    }

    pub(super) fn last_handover_outcome(&self) -> Option<HandoverOutcome> {
        self.handovers.last_outcome()
    }

    pub fn is_taken_over(&self) -> bool {
        self.handover_urgency() == Some(Urgency::Taken)
    }

    /// How often the user has taken over.
    pub fn takeovers(&self) -> u32 {
        self.handovers.takeovers()
    }

    /// When [`Event::Tick`] is next due.
    pub(super) fn next_tick(&self, now: Now) -> Option<Instant> {
        let questions = self.pending.iter().filter(|pending| !pending.is_from_proxy());
        questions
            .map(|question| question.since + self.hold_time)
            .chain(self.handovers.next_tick(now))
            .min()
    }
}

/// Transitions.
impl Approvals {
    pub(super) fn new(run: &str, hold_time: Duration) -> Self {
        Self {
            run: run.into(),
            hold_time,
            pending: Vec::new(),
            count: 0,
            unreported: Vec::new(),
            last_settled: None,
            expired: Arc::default(),
            private: Arc::default(),
            failures: Vec::new(),
            withheld: WithheldWrites::default(),
            expects_asked_write: false,
            last_answered_step: None,
            given_up: Vec::new(),
            handovers: Handovers::new(hold_time),
            has_run_ended: false,
        }
    }

    /// Applies `event`. An event that is refused changes nothing.
    pub(super) fn handle(&mut self, event: Event, now: Now) -> Result<Vec<Effect>> {
        let open_handover = self.handovers.current().map(|handover| handover.id.clone());
        let effects = self.transition(event, now)?;
        // A withdrawn handover was only hb's suggestion, so the agent is not told of its end.
        if let Some((id, outcome)) = open_handover.zip(self.handovers.last_outcome())
            && !self.has_handover()
            && !matches!(outcome, HandoverOutcome::Withdrawn | HandoverOutcome::RunEnded)
        {
            let hold = HoldSummary { id, kind: HoldKind::Handover, method: None, url: None };
            self.add_unreported(SettledHold { hold, outcome: HoldOutcome::Handover(outcome) });
        }
        Ok(effects)
    }

    fn transition(&mut self, event: Event, now: Now) -> Result<Vec<Effect>> {
        Ok(match event {
            Event::Reporting => vec![Effect::Report(std::mem::take(&mut self.unreported))],
            Event::ReportingWithheld => {
                vec![Effect::ReportWithheld(self.withheld.take_unreported())]
            }
            Event::Asked { .. } | Event::HandoverRequested { .. } | Event::TakenOver { .. }
                if self.has_run_ended =>
            {
                return Err(run_has_ended());
            }
            _ if self.has_run_ended => Vec::new(),
            Event::ProxyHeld(hold, circumstances) => self.add(*hold, None, circumstances, now),
            Event::ProxyWithheld(withheld) => {
                let audience =
                    if self.is_taken_over() { Audience::User } else { Audience::Everyone };
                self.withheld.add(withheld, audience);
                Vec::new()
            }
            Event::AskedWrite(expectation) => {
                self.expects_asked_write = expectation == Expectation::Coming;
                Vec::new()
            }
            Event::Abandoned { id } => {
                for held in self.pending.iter_mut().filter(|held| held.hold.id == id) {
                    held.is_abandoned = true;
                }
                Vec::new()
            }
            Event::ProxyListed { unanswered, count } => {
                let listed = |held: &&mut PendingHold| held.is_from_proxy() && held.number <= count;
                for held in self.pending.iter_mut().filter(listed) {
                    held.is_answered = !unanswered.contains(&held.hold.id);
                }
                Vec::new()
            }
            Event::Settled { id, outcome } => self.settle(&id, outcome, now),
            Event::Asked { id, question, circumstances } => {
                self.ask(id, *question, circumstances, now)?
            }
            Event::Answered { id, answer } => self.answer(&id, answer, now),
            Event::ScreenshotTaken { holds, path } => {
                for held in self.pending.iter_mut().filter(|held| holds.contains(&held.hold.id)) {
                    held.screenshot =
                        path.clone().map_or(Screenshot::Unavailable, Screenshot::Saved);
                }
                Vec::new()
            }
            Event::HandoverRequested { id, reason, note } => {
                self.handovers.begin(id, reason, &note, Urgency::Requested, now)
            }
            Event::ActionEnded { id, result, has_browser } => {
                self.handovers.review_action(id, result, has_browser, now)
            }
            Event::TakenOver { id } => self.handovers.take_over(id, now),
            Event::UserActed => {
                self.handovers.note_input(now);
                Vec::new()
            }
            Event::GivenBack if self.is_taken_over() => {
                self.handovers.end(HandoverOutcome::GivenBack)
            }
            Event::GivenBack => Vec::new(),
            Event::Tick => self.expire(now),
            Event::RunEnded => self.end(),
        })
    }

    fn ask(
        &mut self,
        id: String,
        Question { kind, mut hold, japanese }: Question,
        circumstances: Circumstances,
        now: Now,
    ) -> Result<Vec<Effect>> {
        if self.pending.iter().filter(|pending| !pending.is_from_proxy()).count() >= MAX_QUESTIONS {
            let message = format!("{MAX_QUESTIONS} questions wait for the user already.");
            let next = "Use `wait` until they have answered.";
            return Err(Fault::new(Code::NotReady, message, next));
        }
        hold.id = id;
        hold.expires_at = format!("{:.0}", now.wall_after(self.hold_time));
        let effects = self.add(hold, Some(kind), circumstances, now);
        if let Some(added) = self.pending.last_mut() {
            added.japanese = japanese;
        }
        Ok(effects)
    }

    fn add(
        &mut self,
        mut hold: Hold,
        question: Option<QuestionKind>,
        Circumstances { step, has_screen, may_have_secret }: Circumstances,
        now: Now,
    ) -> Vec<Effect> {
        hold.run.clone_from(&self.run);
        // The id of an agent's action is the number of its step.
        let step = hold.action.as_ref().and_then(|action| action.id.parse().ok()).unwrap_or(step);
        self.expects_asked_write &= hold.cause.is_none();
        let came_during_takeover = self.is_taken_over();
        let is_private = question.is_none() && (came_during_takeover || may_have_secret);
        if is_private {
            Arc::make_mut(&mut self.private).insert(hold.id.clone());
        }
        // The screen shows what the user types, and says nothing about a limit.
        let wants_screenshot =
            has_screen && !came_during_takeover && question != Some(QuestionKind::Limit);
        self.count += 1;
        let added = PendingHold {
            number: self.count,
            since: now.instant,
            step,
            question,
            is_answered: false,
            is_abandoned: false,
            screenshot: if wants_screenshot { Screenshot::Wanted } else { Screenshot::Unavailable },
            japanese: None,
            is_private,
            repeats_private: hold.repeat_of.as_ref().is_some_and(|id| self.private.contains(id)),
            came_during_takeover,
            hold: Arc::new(hold),
        };
        let record = record_of(&added);
        self.pending.push(added);
        vec![record]
    }

    fn answer(&mut self, id: &str, answer: Answer, now: Now) -> Vec<Effect> {
        if self.pending.iter().any(|pending| pending.hold.id == id && !pending.is_from_proxy()) {
            let outcome = match answer {
                Answer::Approve => Outcome::Allowed,
                Answer::Deny => Outcome::Denied,
            };
            return self.settle(id, outcome, now);
        }
        self.handovers.decline(id)
    }

    fn settle(&mut self, id: &str, outcome: Outcome, now: Now) -> Vec<Effect> {
        let Some(settled) = self.pending.extract_if(.., |pending| pending.hold.id == id).next()
        else {
            return Vec::new();
        };
        if settled.hold.cause == Some(Cause::Agent) && !settled.is_beacon() {
            self.last_answered_step = Some(settled.step);
        }
        if outcome == Outcome::Expired {
            Arc::make_mut(&mut self.expired).insert(settled.number);
        }
        if self.failures.iter().all(|(kind, _)| *kind != settled.hold.kind) {
            self.failures.extend(failure_of(&settled, outcome));
        }
        // The URL of the user's own request may reveal what they typed.
        let is_secret = self.is_taken_over() && settled.came_during_takeover;
        if !is_secret || outcome == Outcome::Unknown {
            self.add_unreported(SettledHold {
                hold: settled.summary(),
                outcome: HoldOutcome::Request(outcome),
            });
            self.last_settled = Some((now.instant, self.count));
        }
        let resolve = settled.question.map(|_| Effect::Resolve { id: id.into(), outcome });
        let is_write = settled.is_from_proxy() && settled.hold.kind != Kind::FirstVisit;
        if is_write && outcome == Outcome::Withdrawn {
            if self.given_up.len() == MAX_GIVEN_UP {
                self.given_up.remove(0);
            }
            self.given_up.push(settled);
        }
        [Effect::RecordOutcome { id: id.into(), outcome }].into_iter().chain(resolve).collect()
    }

    fn add_unreported(&mut self, settled: SettledHold) {
        if self.unreported.len() >= MAX_UNREPORTED {
            // A flood of beacons must not push out a write whose outcome is unknown.
            let known = self
                .unreported
                .iter()
                .rposition(|other| other.outcome != HoldOutcome::Request(Outcome::Unknown));
            self.unreported.remove(known.unwrap_or(0));
        }
        self.unreported.push(settled);
    }

    /// The proxy expires its own holds, so this is only about questions and the handover.
    fn expire(&mut self, now: Now) -> Vec<Effect> {
        let is_late = |pending: &&PendingHold| {
            !pending.is_from_proxy() && pending.since + self.hold_time <= now.instant
        };
        let late: Vec<_> =
            self.pending.iter().filter(is_late).map(|late| late.hold.id.clone()).collect();
        let mut effects: Vec<_> =
            late.iter().flat_map(|id| self.settle(id, Outcome::Expired, now)).collect();
        effects.extend(self.handovers.expire(now));
        effects
    }

    /// The run's final record has settled everything, so only the askers are left to wake.
    fn end(&mut self) -> Vec<Effect> {
        self.has_run_ended = true;
        self.handovers.end(HandoverOutcome::RunEnded);
        let questions = self.pending.drain(..).filter(|pending| !pending.is_from_proxy());
        let outcome = Outcome::Withdrawn;
        questions.map(|asked| Effect::Resolve { id: asked.hold.id.clone(), outcome }).collect()
    }
}

/// The error for a question that nobody answered.
pub fn hold_expired() -> Fault {
    Fault::refused("hold-expired", "Nobody answered in time.", "Ask again when the user is there.")
}

pub(super) fn run_has_ended() -> Fault {
    Fault::new(Code::NoRun, "The run has ended.", "See `hb op status`.")
}

fn record_of(pending: &PendingHold) -> Effect {
    let Hold { id, method, url, sha256, .. } = &*pending.hold;
    let is_users_own = pending.came_during_takeover && !url.is_empty();
    // The hash of a request's body is never stored: a guessed password could be checked against it.
    let is_hash_of_code = pending.question == Some(QuestionKind::Adapter);
    Effect::RecordHold {
        id: id.clone(),
        step: pending.step,
        kind: pending.kind(),
        method: method.clone(),
        url: mask_url(url, if is_users_own { Keep::Origin } else { Keep::Names }),
        sha256: if is_hash_of_code { sha256.clone() } else { String::new() },
    }
}

fn failure_of(settled: &PendingHold, outcome: Outcome) -> Option<(Kind, Fault)> {
    use Outcome::{Denied, Expired, NotSent, Unknown};
    let has_failed = matches!(outcome, Denied | Expired | NotSent | Unknown);
    (has_failed && !settled.is_beacon() && !settled.came_during_takeover).then(|| {
        let outcome = HoldOutcome::Request(outcome);
        let Hold { kind, method, url, .. } = &*settled.hold;
        let request = format!("{method} {}", mask_url(url, Keep::Names));
        let message = format!("{} was held, and its outcome is: {outcome}.", request.trim());
        (*kind, Fault::refused(&outcome.to_string(), message, ""))
    })
}
