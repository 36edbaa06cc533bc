//! A request for the user to take the page over, and the takeover itself.

use hb_api::browser::{Command, Need};
use hb_api::record::{HandoverReason, HoldKind};
use hb_api::step::HoldView;
use hb_control::Hold;
use jiff::Timestamp;

#[derive(Clone, Debug)]
pub(super) struct Handover {
    pub(super) id: String,
    pub(super) reason: HandoverReason,
    /// The agent's message to the user.
    pub(super) note: String,
    pub(super) urgency: Urgency,
    /// Each input of the user postpones it.
    pub(super) expires: Timestamp,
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
