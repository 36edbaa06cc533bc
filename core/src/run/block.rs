//! Whether a hold keeps a step back, and what the agent is then told.

use std::sync::Arc;

use hb_browser::{Attempt, Command};
use serde_json::{Value, json};

use super::holds::{Question, Waiting};
use super::step::Step;
use super::{Live, Run, Stage};
use crate::reply::Reply;

/// A hold that keeps a step back.
pub(super) struct Block {
    number: u64,
    params: Value,
    /// Whether the step is carried on after the answer. If not, it has had no effect.
    pub(super) goes_on: bool,
    is_frozen: bool,
}

impl Block {
    fn for_handover(params: Value) -> Self {
        Self { number: 0, params, goes_on: false, is_frozen: false }
    }
}

impl Run {
    /// An agent that repeats a held command must not have it done twice.
    pub(super) fn repeated(&self, command: &Command) -> Option<(Arc<Step>, Block)> {
        let live = self.live.borrow();
        let same =
            live.unfinished.iter().find(|it| it.result.is_none() && it.step.command == *command);
        let step = same?.step.clone();
        self.block(&step, &live).map(|block| (step, block))
    }

    /// The proxy settles a write only once the site has replied, so a `wait` asks it what has had its answer.
    pub(super) async fn await_unanswered_block(&self, step: &Step) -> Block {
        loop {
            let block = self.await_block(step).await;
            if !matches!(step.command, Command::Wait { .. }) {
                return block;
            }
            self.note_answered().await;
            let now = self.block(step, &self.live.borrow());
            if now.is_some_and(|now| now.number == block.number) {
                return block;
            }
        }
    }

    pub(super) async fn await_block(&self, step: &Step) -> Block {
        let mut live = self.live.subscribe();
        loop {
            let mut page = self.browser_now().map(|browser| browser.changes());
            let is_held = {
                let live = live.borrow_and_update();
                if let Some(block) = self.block(step, &live) {
                    return block;
                }
                !live.holds.is_empty()
            };
            tokio::select! {
                _ = live.changed() => {}
                Some(_) = async { Some(page.as_mut()?.changed().await) }, if is_held => {}
            }
        }
    }

    pub(super) fn block(&self, step: &Step, live: &Live) -> Option<Block> {
        let is_wait = matches!(step.command, Command::Wait { .. });
        if live.is_taken_over() {
            return self
                .handover_before(live, &step.command)
                .filter(|_| !is_wait)
                .map(Block::for_handover);
        }
        let (requests, is_stopped) = match (&live.stage, step.attempt.get()) {
            (Stage::Up(browser), Some(attempt)) if !live.holds.is_empty() => {
                (browser.unanswered(Some(attempt)), browser.is_stopped(attempt))
            }
            _ => (Vec::new(), false),
        };
        let has_acted = step.attempt.get().is_some_and(Attempt::has_acted);
        let freezes = |hold: &Waiting| {
            is_stopped && hold.hold.group.is_none()
                || requests.iter().any(|it| it.freezes && hold.keeps(it))
        };
        let goes_on = |hold: &Waiting| match hold.question() {
            _ if is_wait => {
                let follows_answer = !live.holds.settled.is_empty()
                    && hold.number > live.holds.count_at_settled
                    && hold.hold.group.is_none();
                let is_new = hold.number > step.holds_before || follows_answer;
                (is_new && !hold.is_answered && step.only_awaits_answer()).then_some(false)
            }
            Some(Question::Notice(_)) => Some(step.number == 1),
            Some(question) if question != Question::Navigation => {
                (hold.step == step.number).then_some(true)
            }
            _ if has_acted => {
                let is_caused = requests.iter().any(|it| it.is_caused && hold.keeps(it));
                (hold.step == step.number || is_caused).then_some(true)
            }
            _ => (step.command.needs_page() && freezes(hold)).then_some(false),
        };
        let blocking = live.holds.waiting.iter().filter_map(|hold| Some((hold, goes_on(hold)?)));
        // A beacon may come with the write that matters.
        let (hold, goes_on) =
            blocking.min_by_key(|(hold, _)| (!freezes(hold), hold.hold.group.is_some()))?;
        Some(Block {
            number: hold.number,
            params: hold.params(),
            goes_on,
            is_frozen: freezes(hold),
        })
    }

    /// A `wait` that runs out while the person is deciding is held, and not late.
    pub(super) async fn last_block(&self, step: &Step) -> Option<Block> {
        self.note_answered().await;
        let live = self.live.borrow();
        if let Some(handover) = self.handover_before(&live, &step.command) {
            return Some(Block::for_handover(handover));
        }
        let hold = live.holds.unanswered().min_by_key(|it| it.hold.group.is_some())?;
        let block =
            Block { number: hold.number, params: hold.params(), goes_on: false, is_frozen: false };
        matches!(step.command, Command::Wait { .. }).then_some(block)
    }

    pub(super) async fn held(&self, block: Block) -> Reply {
        if block.params.get("kind").is_some_and(|kind| kind == "handover") {
            return self.held_for(&block.params);
        }
        let is_notice = block.params.get("kind").is_some_and(|kind| kind == "notice");
        let message = match (is_notice, block.goes_on) {
            (true, _) => "the person has not yet agreed to the use of the browser.",
            (_, true) => "this waits for the person's answer, and goes on by itself after a yes.",
            (_, false) if block.is_frozen => {
                "the page is frozen until the person answers, so this was not done."
            }
            (_, false) => "the person has not answered yet.",
        };
        let how = if is_notice { "hb op consent browse" } else { "hb op holds" };
        let next = format!(
            "Tell the person to answer on the page of `hb ui`, or with `{how}` at a terminal. Then use `wait`, and do not repeat the action."
        );
        let screenshot = self.screenshot_of(block.number).await;
        Reply::held(
            json!({ "hold": block.params, "screenshot": screenshot, "message": message, "next": next }),
        )
    }
}
