//! Builds the reply to a step: its own result, and all that the agent has not been told yet.

use std::sync::Arc;

use hb_api::browser::{Command, Output};
use hb_api::record::{HandoverOutcome, HoldKind};
use hb_api::step::{EarlierStep, HoldOutcome, HoldView, StepBody, StepReply};
use hb_api::{Remarks, Reply, Status};
use hb_store::project::Project;

use super::blocking::{Block, BlockEffect};
use super::deferred::DeferredSteps;
use super::step::{Step, action_result, name_of};
use crate::approvals::{ActionResult, ApprovalQueue, PendingHold};
use crate::info::RunInfo;
use crate::lifecycle::Lifecycle;
use crate::recording::StatusRecorder;

/// How many other pending holds one reply lists.
const MAX_LISTED_HOLDS: usize = 10;

/// How many shapes of withheld write one reply lists.
const MAX_LISTED_WITHHELD: usize = 10;

pub(super) struct Reporter {
    pub(super) info: Arc<RunInfo>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) approvals: Arc<ApprovalQueue>,
    pub(super) status: Arc<StatusRecorder>,
    pub(super) deferred: Arc<DeferredSteps>,
}

impl Reporter {
    /// The reply of a step that `block` keeps from finishing.
    pub(super) async fn held(&self, block: Block) -> StepReply {
        let (number, view, effect) = match block {
            Block::Handover(view) => return self.held_for_handover(*view),
            Block::Hold { number, view, effect } => (number, *view, effect),
        };
        let is_notice = view.kind == HoldKind::Notice;
        let message = match effect {
            _ if is_notice => "the user has not yet agreed to the use of the browser.",
            BlockEffect::Deferred => {
                "this waits for the user's answer, and goes on by itself if they approve."
            }
            BlockEffect::PageFrozen => {
                "the page is frozen until the user answers, so this was not done."
            }
            BlockEffect::Unanswered => "the user has not answered yet.",
        };
        let command = if is_notice { "hb op consent browse" } else { "hb op holds" };
        let next = format!(
            "Tell the user to answer on the page of `hb ui`, or with `{command}` at a terminal. Then use `wait`, and do not repeat the action."
        );
        let screenshot = Some(self.approvals.screenshot_of(number).await);
        Reply::held(message, next, StepBody { hold: Some(view), screenshot, ..StepBody::default() })
    }

    pub(super) fn held_for_handover(&self, handover: HoldView) -> StepReply {
        let (message, next) = match handover.taken {
            Some(true) => (
                "the user has control of the page, and you can neither act nor look. An action that was in progress may have been cut short.",
                "Use `wait`, and then take a new snapshot.",
            ),
            _ => (
                "the user is asked to take the page over.",
                "Tell them to do so on the page of `hb ui`. Then use `wait`, and take a new snapshot.",
            ),
        };
        let run = Some(self.info.id.clone());
        Reply::held(message, next, StepBody { hold: Some(handover), run, ..StepBody::default() })
    }

    /// The only reply that an agent gets while the user has control.
    pub(super) fn held_by_takeover(&self) -> Option<StepReply> {
        let state = self.approvals.state();
        state.handover().filter(|_| state.is_taken_over()).map(|view| self.held_for_handover(view))
    }

    /// Adds the state of the page, the outcomes of holds, and the results of deferred steps.
    pub(super) async fn complete(&self, step: &Step, mut reply: StepReply) -> StepReply {
        if let Some(held) = self.held_by_takeover() {
            return held;
        }
        // If this step was deferred and has finished already, its result belongs in the next reply.
        let mut earlier = self.deferred.take_finished(|finished| finished.number != step.number);
        // This is not done when the step finishes, since the handover would hold up the `wait` for its result.
        for (_, result) in &earlier {
            if let needs_user @ ActionResult::NeedsUser(_) = action_result(result) {
                self.approvals.note_action(needs_user);
            }
        }
        // The result of a `wait` is that of the step that it waited for.
        if step.is_wait() && reply.status == Status::Ok {
            reply = earlier.pop().map_or(reply, |(_, result)| result);
        }
        let mut status = reply.status;
        let mut body = reply.body.unwrap_or_default();
        body.earlier = earlier.into_iter().filter_map(earlier_step).collect();
        self.add_holds(&mut body);
        if let Some(browser) = self.lifecycle.current_browser() {
            if let Some(attempt) = step.attempt.get() {
                body.page = browser.page_state(attempt).await.beside(&body.output);
            }
            match browser.secrets().mask().apply((status, body)) {
                Ok(masked) => (status, body) = masked,
                Err(fault) => return fault.into(),
            }
        }
        let has_policy_changed = || self.info.project.as_ref().is_some_and(Project::has_changed);
        if matches!(step.command, Command::Open { .. }) && has_policy_changed() {
            body.remarks.add_note(
                "The policy has changed since this run began, and applies from the next run. Use `close` first.",
            );
        }
        if matches!(status, Status::Error(_)) {
            body.handover = self.approvals.state().handover().and_then(|view| view.reason);
        }
        body.run = Some(self.info.id.clone());
        self.status.record();
        // The user may have taken over while the page was read.
        self.held_by_takeover().unwrap_or(Reply::new(status, body))
    }

    fn add_holds(&self, body: &mut StepBody) {
        body.settled = self.approvals.take_unreported();
        if body
            .settled
            .iter()
            .any(|settled| settled.outcome == HoldOutcome::Handover(HandoverOutcome::GivenBack))
        {
            body.remarks
                .add_note("The user has given the page back. Take a new snapshot before you act.");
        }
        body.withheld = self.approvals.take_withheld();
        if body.withheld.len() > MAX_LISTED_WITHHELD {
            let count = body.withheld.len();
            body.withheld.truncate(MAX_LISTED_WITHHELD);
            body.remarks.add_cut(format!("`withheld` has {MAX_LISTED_WITHHELD} of {count}."));
        }
        let state = self.approvals.state();
        let shown = body.hold.as_ref().map(|hold| &*hold.id);
        let others: Vec<_> =
            state.unanswered().filter(|held| Some(&*held.hold.id) != shown).collect();
        if others.len() > MAX_LISTED_HOLDS {
            let count = others.len();
            let cut =
                format!("`waiting` has {MAX_LISTED_HOLDS} of {count}. `hb op holds` lists all.");
            body.remarks.add_cut(cut);
        }
        body.waiting =
            others.into_iter().take(MAX_LISTED_HOLDS).map(PendingHold::summary).collect();
    }
}

/// `None` for a plain success, which is not worth a line.
fn earlier_step((step, result): (Arc<Step>, StepReply)) -> Option<EarlierStep> {
    let StepBody { output, remarks, .. } = result.body.unwrap_or_default();
    let is_empty = output == Output::Done {} && remarks == Remarks::default();
    let is_plain = result.status == Status::Ok && is_empty;
    (!is_plain).then(|| EarlierStep {
        command: name_of(&step.command),
        status: result.status,
        remarks,
        output,
    })
}
