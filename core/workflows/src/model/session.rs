//! One run's conversation with a model, within the run's budget.

use std::time::Duration;

use hb_api::{Code, Fault, Result, clip};
use hb_model::{Conversation, ModelClient, ModelTurn, SPLIT_THE_TASK, StopReason, ToolOutcome};
use hb_run::Run;
use hb_run::approvals::{Question, QuestionKind};
use jiff::Timestamp;
use tokio::time::timeout;

use super::access::ModelAccess;
use super::budget::{Budget, LimitApprover};
use crate::caller::Caller;
use crate::driver::StepDriver;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

const TRUNCATED: &str =
    "Your reply reached its token limit, and nothing in it was done. Be briefer.";

pub(crate) type RunBudget<'a> = Budget<'a, AskUser<'a>>;

pub(crate) struct ModelSession<'a> {
    driver: &'a StepDriver<'a>,
    client: &'a ModelClient,
    pub(crate) conversation: Conversation,
    pub(crate) budget: RunBudget<'a>,
}

impl<'a> ModelSession<'a> {
    pub(crate) fn new(
        driver: &'a StepDriver<'a>,
        model: &'a ModelAccess,
        caller: &'a Caller,
        conversation: Conversation,
    ) -> Self {
        let approver = AskUser { run: driver.run, caller };
        let budget = Budget::new(&driver.run.info.settings, &driver.user_time, approver);
        Self { driver, client: &model.client, conversation, budget }
    }

    /// The model's next complete turn. An incomplete one counts as a step, so that those cannot go on for ever.
    pub(crate) async fn next_turn(&mut self) -> Result<ModelTurn> {
        loop {
            let turn = self.call_model().await?;
            match (&turn.stop_reason, &*turn.calls) {
                (StopReason::EndTurn, _)
                | (StopReason::StopSequence, [])
                | (StopReason::ToolUse, [_, ..]) => {
                    return Ok(turn);
                }
                (StopReason::PauseTurn, []) => self.conversation.add_text("Go on."),
                (StopReason::MaxTokens, []) => self.conversation.add_text(TRUNCATED),
                (StopReason::MaxTokens | StopReason::PauseTurn, calls) => {
                    let not_made =
                        calls.iter().map(|call| (call, ToolOutcome::Failed(TRUNCATED.into())));
                    self.conversation.add_outcomes(not_made);
                }
                (reason, _) => {
                    let is_too_long = *reason == StopReason::ModelContextWindowExceeded;
                    let reason = clip(&reason.to_string(), 60);
                    let message = format!(
                        "The model did not go on ({reason}). {}",
                        clip(&turn.stop_details, 400)
                    );
                    let next = if is_too_long {
                        SPLIT_THE_TASK
                    } else {
                        "Rephrase the task, or choose another `model`."
                    };
                    return Err(Fault::new(Code::Model, message.trim(), next));
                }
            }
            self.budget.take_step().await?;
        }
    }

    /// The cost is known only afterwards, so the last call may exceed a limit.
    async fn call_model(&mut self) -> Result<ModelTurn> {
        let run = self.driver.run;
        self.budget.check_cost().await?;
        let yesterday = Timestamp::now().saturating_sub(DAY).unwrap_or_default();
        self.budget.check_daily_cost(run.records().runs.cost_since(yesterday)?).await?;
        // A call that the time limit cuts off is made again if the user raises that limit.
        let turn = loop {
            // Nothing goes to the model while the user has control.
            self.driver.wait_for_control().await;
            let time_left = self.budget.time_left().await?;
            if let Ok(turn) =
                timeout(time_left, self.client.next_turn(&mut self.conversation)).await
            {
                break turn?;
            }
        };
        let total_usd = self.budget.add_cost(turn.cost_usd);
        run.records().runs.set_cost(run.id(), (total_usd * 1e9).round() / 1e9)?;
        Ok(turn)
    }
}

pub(crate) struct AskUser<'a> {
    run: &'a Run,
    caller: &'a Caller,
}

impl LimitApprover for AskUser<'_> {
    /// If nobody could see the question, the run stops at once and does not wait for it to expire.
    async fn approves(&self, change: &str) -> Result<bool> {
        if !self.caller.is_attended && !self.run.info.services.card_page.is_open() {
            return Ok(false);
        }
        let answer = self.run.approvals.ask(Question::new(QuestionKind::Limit, "", change))?;
        Ok(answer.await.is_ok())
    }
}
