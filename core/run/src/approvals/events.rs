//! What goes into the state machine of approvals, and what comes out.

use std::collections::HashSet;
use std::time::Duration;

use hb_api::browser::Need;
use hb_api::record::{HandoverOutcome, HandoverReason, HoldKind};
use hb_api::step::{SettledHold, WithheldView};
use hb_control::{Hold, Outcome, Withheld};
use jiff::Timestamp;
use tokio::time::Instant;

use super::hold::{Answer, Question};

/// One moment, on both clocks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Now {
    pub(super) instant: Instant,
    pub(super) wall: Timestamp,
}

impl Now {
    pub(super) fn wall_after(self, time: Duration) -> Timestamp {
        self.wall.saturating_add(time).unwrap_or_default()
    }
}

/// The state of the rest of the run at the moment that a hold arrives.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Circumstances {
    pub(super) step: u32,
    pub(super) has_screen: bool,
    /// Whether a page may contain a secret that the user typed.
    pub(super) may_have_secret: bool,
}

/// Whether a withheld write that the agent has asked for is still waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expectation {
    Coming,
    Over,
}

/// An event that may begin a handover has the `id` to give it.
#[derive(Debug)]
pub(super) enum Event {
    ProxyHeld(Box<Hold>, Circumstances),
    ProxyWithheld(Withheld),
    AskedWrite(Expectation),
    /// The page that sent the request of this hold no longer waits for the reply.
    Abandoned {
        id: String,
    },
    /// The proxy has listed the holds that are unanswered, of the first `count` of the run.
    ProxyListed {
        unanswered: HashSet<String>,
        count: u64,
    },
    /// The proxy has settled a hold, or the asker of a question has gone.
    Settled {
        id: String,
        outcome: Outcome,
    },
    Asked {
        id: String,
        question: Box<Question>,
        circumstances: Circumstances,
    },
    /// The user has answered a question, or declined a handover.
    Answered {
        id: String,
        answer: Answer,
    },
    ScreenshotTaken {
        holds: Vec<String>,
        path: Option<String>,
    },
    HandoverRequested {
        id: String,
        reason: HandoverReason,
        note: String,
    },
    ActionEnded {
        id: String,
        result: ActionResult,
        has_browser: bool,
    },
    TakenOver {
        id: String,
    },
    UserActed,
    GivenBack,
    /// A reply is about to carry the unreported outcomes.
    Reporting,
    /// A reply is about to list the writes that were withheld since the last one.
    ReportingWithheld,
    Tick,
    RunEnded,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// Record a new hold. If that fails, the event must be discarded.
    RecordHold {
        id: String,
        step: u32,
        kind: HoldKind,
        method: String,
        url: String,
        sha256: String,
    },
    RecordOutcome {
        id: String,
        outcome: Outcome,
    },
    /// Wake the asker of a question.
    Resolve {
        id: String,
        outcome: Outcome,
    },
    /// Record a new handover. If that fails, the event must be discarded.
    RecordHandover {
        id: String,
        reason: HandoverReason,
    },
    /// Record that the user has control. If that fails, the event must be discarded.
    RecordTakeover,
    RecordHandoverEnd(HandoverOutcome),
    Report(Vec<SettledHold>),
    ReportWithheld(Vec<WithheldView>),
    /// The user has left a page that they took over. What they typed there is not for the agent.
    EndRun,
}

/// How an action of the agent went, as far as that bears on suggesting a handover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ActionResult {
    /// It succeeded, or it waits for an approval.
    Progress,
    /// It met something that only the user may do, such as a password field.
    NeedsUser(Need),
    /// It failed in a way that the user could get past, such as a covered element.
    Obstructed,
    /// Any other failure.
    Other,
}
