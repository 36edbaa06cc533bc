//! A request for the user to take the page over, and the takeover itself.

use std::time::Duration;

use hb_api::browser::Command;
use hb_api::clip;
use hb_api::record::{HandoverOutcome, HandoverReason, HoldKind};
use hb_api::step::HoldView;
use hb_control::Hold;
use jiff::Timestamp;
use tokio::time::Instant;

use super::events::{ActionResult, Effect, Now};

/// After this many obstructed actions in a row, hb suggests a handover.
const OBSTRUCTIONS_BEFORE_HANDOVER: u8 = 2;

/// A handover expires by the wall clock, so that a takeover does not outlast a suspended machine.
/// It is checked this often, because timers stand still during a suspend.
const HANDOVER_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// The part of the state machine that is about handovers. A run has at most one at a time.
#[derive(Clone, Debug, Default)]
pub(super) struct Handovers {
    hold_time: Duration,
    current: Option<Handover>,
    last_outcome: Option<HandoverOutcome>,
    takeovers: u32,
    obstructions_in_a_row: u8,
}

#[derive(Clone, Debug)]
pub(super) struct Handover {
    pub(super) id: String,
    reason: HandoverReason,
    /// The agent's message to the user.
    note: String,
    urgency: Urgency,
    expires: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// hb has seen that the user could help. Without an open card page nobody could take over, so
    /// the agent may go on.
    Suggested,
    /// The agent or the workflow cannot go on without the user.
    Requested,
    /// The user has control.
    Taken,
}

impl Handovers {
    pub(super) fn new(hold_time: Duration) -> Self {
        Self { hold_time, ..Self::default() }
    }

    pub(super) fn current(&self) -> Option<&Handover> {
        self.current.as_ref()
    }

    pub(super) fn urgency(&self) -> Option<Urgency> {
        self.current.as_ref().map(|handover| handover.urgency)
    }

    pub(super) fn last_outcome(&self) -> Option<HandoverOutcome> {
        self.last_outcome
    }

    pub(super) fn takeovers(&self) -> u32 {
        self.takeovers
    }

    pub(super) fn next_tick(&self, now: Now) -> Option<Instant> {
        let left = Duration::try_from(self.current.as_ref()?.expires.duration_since(now.wall));
        Some(now.instant + left.unwrap_or_default().min(HANDOVER_CHECK_INTERVAL))
    }

    /// A handover that is open stays, unless it is only a suggestion and this one says more.
    pub(super) fn begin(
        &mut self,
        id: String,
        reason: HandoverReason,
        note: &str,
        urgency: Urgency,
        now: Now,
    ) -> Vec<Effect> {
        let says_more = |open: &Handover| {
            open.urgency == Urgency::Suggested && (open.reason != reason || urgency != open.urgency)
        };
        if self.current.as_ref().is_some_and(|open| !says_more(open)) {
            return Vec::new();
        }
        let mut effects = self.end(HandoverOutcome::Withdrawn);
        effects.push(Effect::RecordHandover { id: id.clone(), reason });
        let note = clip(note, 300);
        self.current =
            Some(Handover { id, reason, note, urgency, expires: now.wall_after(self.hold_time) });
        effects
    }

    pub(super) fn end(&mut self, outcome: HandoverOutcome) -> Vec<Effect> {
        if self.current.take().is_none() {
            return Vec::new();
        }
        self.last_outcome = Some(outcome);
        self.obstructions_in_a_row = 0;
        vec![Effect::RecordHandoverEnd(outcome)]
    }

    /// Suggests a handover when the agent is stuck, and withdraws that when it finds a way on.
    pub(super) fn review_action(
        &mut self,
        id: String,
        result: ActionResult,
        has_browser: bool,
        now: Now,
    ) -> Vec<Effect> {
        if self.urgency() == Some(Urgency::Taken) {
            return Vec::new();
        }
        self.obstructions_in_a_row = match result {
            ActionResult::Obstructed => self.obstructions_in_a_row.saturating_add(1),
            _ => 0,
        };
        let is_stuck = self.obstructions_in_a_row >= OBSTRUCTIONS_BEFORE_HANDOVER && has_browser;
        match (result, self.urgency()) {
            (ActionResult::NeedsUser(need), _) => {
                self.begin(id, need.into(), "", Urgency::Suggested, now)
            }
            (ActionResult::Obstructed, None) if is_stuck => {
                self.begin(id, HandoverReason::Failures, "", Urgency::Suggested, now)
            }
            (ActionResult::Progress, Some(Urgency::Suggested)) => {
                self.end(HandoverOutcome::Withdrawn)
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn take_over(&mut self, id: String, now: Now) -> Vec<Effect> {
        let mut effects = match self.urgency() {
            Some(Urgency::Taken) => return Vec::new(),
            Some(Urgency::Suggested | Urgency::Requested) => Vec::new(),
            None => self.begin(id, HandoverReason::ByHand, "", Urgency::Requested, now),
        };
        let expires = now.wall_after(self.hold_time);
        if let Some(handover) = &mut self.current {
            handover.urgency = Urgency::Taken;
            handover.expires = expires;
        }
        self.takeovers += 1;
        effects.push(Effect::RecordTakeover);
        effects
    }

    /// Each input of the user postpones the expiry of their takeover.
    pub(super) fn note_input(&mut self, now: Now) {
        if let Some(handover) = self.current.as_mut().filter(|open| open.urgency == Urgency::Taken)
        {
            handover.expires = now.wall_after(self.hold_time);
        }
    }

    pub(super) fn decline(&mut self, id: &str) -> Vec<Effect> {
        let is_declinable = |open: &Handover| open.id == id && open.urgency != Urgency::Taken;
        match self.current.as_ref().is_some_and(is_declinable) {
            true => self.end(HandoverOutcome::Declined),
            false => Vec::new(),
        }
    }

    pub(super) fn expire(&mut self, now: Now) -> Vec<Effect> {
        match &self.current {
            Some(handover) if handover.expires > now.wall => Vec::new(),
            // The takeover stays in place, so that the agent never gets the page back.
            Some(handover) if handover.urgency == Urgency::Taken => {
                vec![Effect::RecordHandoverEnd(HandoverOutcome::Expired), Effect::EndRun]
            }
            _ => self.end(HandoverOutcome::Expired),
        }
    }
}

impl Handover {
    pub(super) fn blocks(&self, command: &Command, is_card_page_open: bool) -> bool {
        let is_wait = matches!(command, Command::Wait { .. });
        match self.urgency {
            Urgency::Taken => true,
            Urgency::Suggested if !is_card_page_open => {
                is_wait && self.reason != HandoverReason::Failures
            }
            Urgency::Suggested | Urgency::Requested => is_wait || command.is_action(),
        }
    }

    pub(super) fn view(&self, run: &str) -> HoldView {
        let is_taken = self.urgency == Urgency::Taken;
        let mut hold = Hold::default();
        hold.id.clone_from(&self.id);
        hold.run = run.into();
        hold.preview.clone_from(&self.note);
        // During a takeover, the expiry would reveal when the user last pressed a key.
        if !is_taken {
            hold.expires_at = format!("{:.0}", self.expires);
        }
        HoldView {
            reason: Some(self.reason),
            taken: Some(is_taken),
            ..HoldView::new(hold, HoldKind::Handover)
        }
    }
}
