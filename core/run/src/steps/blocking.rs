//! Decides whether a hold blocks a step, and when a step has run out of time.

use std::sync::Arc;
use std::time::Duration;

use hb_api::step::HoldView;
use hb_api::{Code, Fault};
use hb_browser::PendingRequest;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::step::Step;
use crate::approvals::{
    ApprovalQueue, Approvals, PendingHold, Precision, QuestionKind, is_hold_of,
};
use crate::changes::Changes;
use crate::lifecycle::Lifecycle;

const GATHER_TIMEOUT: Duration = Duration::from_millis(500);

/// What keeps a step from finishing.
pub(super) enum Block {
    Hold { number: u64, view: Box<HoldView>, effect: BlockEffect },
    Handover(Box<HoldView>),
}

/// What a hold means for the step that it blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BlockEffect {
    /// The step goes on by itself after the answer.
    Deferred,
    /// The step was not made, because the page is frozen until the answer.
    PageFrozen,
    /// The step is a `wait`, and the user has not answered yet.
    Unanswered,
}

impl Block {
    fn by(hold: &PendingHold, effect: BlockEffect) -> Self {
        Self::Hold { number: hold.number, view: hold.view_for_agent().into(), effect }
    }

    pub(super) fn defers_step(&self) -> bool {
        matches!(self, Self::Hold { effect: BlockEffect::Deferred, .. })
    }

    /// `None` for a handover.
    pub(super) fn hold_number(&self) -> Option<u64> {
        if let Self::Hold { number, .. } = self { Some(*number) } else { None }
    }
}

/// What the browser knows about the tab of a step.
#[derive(Default)]
struct TabActivity {
    unanswered: Vec<PendingRequest>,
    /// Whether the page's scripts have stopped, as they do during a synchronous request.
    is_blocked: bool,
}

impl TabActivity {
    fn is_frozen_by(&self, hold: &PendingHold) -> bool {
        self.is_blocked && !hold.is_background()
            || self.unanswered.iter().any(|request| request.blocks_tab && hold.may_hold(request))
    }

    fn awaits_navigation(&self, hold: &PendingHold) -> bool {
        let is_held = |request| is_hold_of(&hold.hold, request, Precision::Path);
        self.unanswered
            .iter()
            .any(|request| request.blocks_tab && request.is_from_attempt && is_held(request))
    }

    fn has_caused(&self, hold: &PendingHold) -> bool {
        self.unanswered.iter().any(|request| request.is_from_attempt && hold.may_hold(request))
    }
}

#[derive(Clone)]
pub(super) struct BlockDetector {
    pub(super) changes: Changes,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) approvals: Arc<ApprovalQueue>,
}

impl BlockDetector {
    /// What blocks `step` right now.
    pub(super) fn block_of(&self, step: &Step) -> Option<Block> {
        let state = self.approvals.state();
        if state.is_taken_over() {
            let handover = state.handover().filter(|_| !step.is_wait());
            return handover.map(|view| Block::Handover(view.into()));
        }
        let tab = match (self.lifecycle.current_browser(), step.attempt.get()) {
            (Some(browser), Some(attempt)) if !state.pending().is_empty() => TabActivity {
                unanswered: browser.unanswered_requests(Some(attempt)),
                is_blocked: attempt.is_blocked(),
            },
            _ => TabActivity::default(),
        };
        let holds = state.pending().iter();
        let blocking = holds.filter_map(|hold| Some((hold, effect_of(hold, step, &state, &tab)?)));
        // A beacon may come together with the write that matters, so beacons rank last.
        let first =
            blocking.min_by_key(|(hold, _)| (!tab.is_frozen_by(hold), hold.is_background()));
        first.map(|(hold, effect)| Block::by(hold, effect))
    }

    /// Waits until something blocks `step`.
    async fn next_block(&self, step: &Step) -> Block {
        let mut run_changes = self.changes.subscribe();
        loop {
            let mut page_changes =
                self.lifecycle.current_browser().map(|browser| browser.changes());
            if let Some(block) = self.block_of(step) {
                return block;
            }
            let has_holds = !self.approvals.state().pending().is_empty();
            tokio::select! {
                _ = run_changes.changed() => {}
                Some(_) = async { Some(page_changes.as_mut()?.changed().await) }, if has_holds => {}
            }
        }
    }

    /// The same, but a `wait` is not blocked by a write that the user has approved already.
    pub(super) async fn next_unanswered_block(&self, step: &Step) -> Block {
        loop {
            let block = self.next_block(step).await;
            if !step.is_wait() {
                return block;
            }
            self.approvals.refresh_answered().await;
            if self.block_of(step).is_some_and(|now| now.hold_number() == block.hold_number()) {
                return block;
            }
        }
    }

    /// Waits briefly for the other writes of an action that has been blocked by its first, so that one reply has them all.
    pub(super) async fn gather_writes(&self, step: &Step) {
        let Some(browser) = self.lifecycle.current_browser() else { return };
        let is_own =
            |hold: &&PendingHold| hold.hold.cause.is_some() && hold.follows_from(step.number);
        let has_all = |state: &Approvals| {
            let own: Vec<_> = state.pending().iter().filter(is_own).collect();
            // A click's analytics often come before its real write.
            let has_only_beacons = !own.is_empty() && own.iter().all(|hold| hold.is_beacon());
            !has_only_beacons && own.len() >= browser.causes().unanswered_writes(step.number)
        };
        let _ = timeout(GATHER_TIMEOUT, self.approvals.until(has_all)).await;
    }

    /// Waits out the time limit of a step that a client waits for. An answer restarts it once.
    pub(super) async fn time_limit(&self, step: &Step) {
        let began = Instant::now();
        sleep(step.time_limit).await;
        if let Some(answered) = self.approvals.state().last_settled_at().filter(|at| *at > began) {
            sleep_until(answered + step.time_limit).await;
        }
    }

    /// Waits out the time limit of a deferred step, which starts anew each time that it is unblocked.
    pub(super) async fn deferred_time_limit(&self, step: &Step) {
        loop {
            self.changes.until(|| self.block_of(step).is_none()).await;
            if timeout(step.time_limit, self.next_block(step)).await.is_err() {
                return;
            }
        }
    }

    /// Why a step whose time has run out is held, and not late. That is so while the user decides.
    pub(super) async fn block_at_time_limit(&self, step: &Step) -> Option<Block> {
        self.approvals.refresh_answered().await;
        if let Some(handover) = self.approvals.handover_blocking(&step.command) {
            return Some(Block::Handover(handover.into()));
        }
        let state = self.approvals.state();
        let hold = state.unanswered().min_by_key(|hold| hold.is_background())?;
        step.is_wait().then(|| Block::by(hold, BlockEffect::Unanswered))
    }

    /// The error for a step whose time has run out.
    pub(super) fn timed_out(&self, step: &Step) -> Fault {
        let awaits_site = self.approvals.state().pending().iter().any(|hold| hold.is_answered);
        let (message, next) = if self.lifecycle.is_queued() {
            ("As many runs are open as `max_runs` allows", "Close one, and try again.")
        } else if step.is_wait() && awaits_site {
            (
                "The user has approved a write, and the site has not replied yet",
                "Use `wait` again, and do not repeat the action.",
            )
        } else if step.is_wait() {
            ("What you waited for did not come", "Take a snapshot to see where the page stands.")
        } else if step.has_acted() {
            (
                "The action was made, but the page has not finished with it",
                "Do not repeat it blindly. Use `wait`, or take a snapshot.",
            )
        } else {
            (
                "The page did not answer, and nothing was done",
                "Use `wait`, or close the tab and open the page again.",
            )
        };
        let message = format!("{message}. The time ran out after {:.1?}.", step.time_limit);
        Fault::new(Code::Timeout, message, next)
    }
}

/// `None` if `hold` does not block `step`.
fn effect_of(
    hold: &PendingHold,
    step: &Step,
    state: &Approvals,
    tab: &TabActivity,
) -> Option<BlockEffect> {
    let is_own = hold.follows_from(step.number);
    match hold.question {
        _ if step.is_wait() => {
            let is_news = hold.number > step.holds_before
                || state.follows_unreported(hold) && !hold.is_background();
            let effect = if tab.is_frozen_by(hold) {
                BlockEffect::PageFrozen
            } else {
                BlockEffect::Unanswered
            };
            (is_news && !hold.is_answered && step.waits_for_answer()).then_some(effect)
        }
        Some(QuestionKind::Notice(_)) if step.number == 1 => Some(BlockEffect::Deferred),
        Some(QuestionKind::Notice(_)) => Some(BlockEffect::Unanswered),
        Some(kind) if kind != QuestionKind::NavigationWithLogin => {
            is_own.then_some(BlockEffect::Deferred)
        }
        _ if step.has_acted() => {
            let is_caused = hold.hold.cause.is_none() && tab.has_caused(hold);
            // Whatever has frozen the tab, the step cannot finish before it is answered.
            let is_stuck = hold.hold.cause.is_some() && tab.awaits_navigation(hold);
            (is_own || is_caused || is_stuck).then_some(BlockEffect::Deferred)
        }
        _ => {
            (step.command.needs_page() && tab.is_frozen_by(hold)).then_some(BlockEffect::PageFrozen)
        }
    }
}
