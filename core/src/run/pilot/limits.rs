//! The steps, the time and the money that a model may spend in one run, and all runs in a day. Only the person raises them.

use std::time::Duration;

use hb_browser::{Code, Fault, Result};
use hb_model::{Api, Conversation, Turn};
use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use crate::home::unrecorded;
use crate::run::Run;
use crate::run::holds::Question;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Budget {
    began: Instant,
    steps: Limit,
    minutes: Limit,
    usd: Limit,
    /// Of all runs, since an agent can start any number of them.
    usd_per_day: Limit,
}

struct Limit {
    setting: &'static str,
    /// What a yes adds.
    portion: f64,
    most: f64,
    used: f64,
}

impl Limit {
    fn new(setting: &'static str, portion: f64) -> Self {
        Self { setting, portion, most: portion, used: 0.0 }
    }
}

impl Run {
    pub(super) fn budget(&self) -> Budget {
        let settings = &self.settings;
        Budget {
            began: Instant::now(),
            steps: Limit::new("max_steps", settings.max_steps.get().into()),
            minutes: Limit::new("max_minutes", settings.max_minutes.0),
            usd: Limit::new("max_usd", settings.max_usd.0),
            usd_per_day: Limit::new("max_usd_per_day", settings.max_usd_per_day.0),
        }
    }

    /// Counts one call of a tool.
    pub(super) async fn spend_step(&self, budget: &mut Budget) -> Result<()> {
        self.time_left(budget).await?;
        self.stay_below(&mut budget.steps).await.map(|()| budget.steps.used += 1.0)
    }

    /// One call of the model. Its cost is known only afterwards, so the last may go past the limit.
    pub(super) async fn consult(
        &self,
        api: &Api,
        conversation: &mut Conversation,
        budget: &mut Budget,
    ) -> Result<Turn> {
        self.stay_below(&mut budget.usd).await?;
        let yesterday = Timestamp::now().saturating_sub(DAY).unwrap_or_default();
        budget.usd_per_day.used = self.records().cost_since(yesterday).map_err(unrecorded)?;
        self.stay_below(&mut budget.usd_per_day).await?;
        let turn = loop {
            // Nothing goes to the model while the person has the page.
            self.for_person(self.until(|live| (!live.is_taken_over()).then_some(()))).await;
            if let Ok(turn) = timeout(self.time_left(budget).await?, api.ask(conversation)).await {
                break turn?;
            }
        };
        budget.usd.used += turn.cost;
        self.records()
            .set_cost(&self.id, (budget.usd.used * 1e9).round() / 1e9)
            .map_err(unrecorded)
            .map(|()| turn)
    }

    /// For a call that may take long, and that can be cut short.
    pub(super) async fn within_time<T>(
        &self,
        budget: &mut Budget,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut call = std::pin::pin!(call);
        loop {
            let is_waiting = self.live.borrow().pilot.is_waiting;
            let left =
                if is_waiting { Duration::from_secs(1) } else { self.time_left(budget).await? };
            if let Ok(result) = timeout(left, &mut call).await {
                return result;
            }
        }
    }

    async fn time_left(&self, budget: &mut Budget) -> Result<Duration> {
        let minutes = &mut budget.minutes;
        minutes.used =
            budget.began.elapsed().saturating_sub(self.live.borrow().pilot.waited).as_secs_f64()
                / 60.0;
        self.stay_below(minutes).await?;
        Ok(Duration::try_from_secs_f64((minutes.most - minutes.used) * 60.0)
            .unwrap_or(Duration::MAX))
    }

    /// With nobody there to ask, the run stops at once.
    async fn stay_below(&self, limit: &mut Limit) -> Result<()> {
        let Limit { setting, portion, most, used } = *limit;
        if used < most {
            return Ok(());
        }
        let is_attended =
            self.daemon.page.is_open() || self.pilot.as_ref().is_some_and(|it| it.is_attended);
        let shown = |number: f64| (number * 1e4).round() / 1e4;
        let raised = used.max(most) + portion;
        let preview =
            format!("{setting}: {} → {} ({} used)", shown(most), shown(raised), shown(used));
        if is_attended && self.for_person(self.ask(Question::Limit, "", &preview)?).await.is_ok() {
            limit.most = raised;
            return Ok(());
        }
        let message = format!(
            "The run reached its limit, {setting} = {}, which only the person can raise.",
            shown(most)
        );
        Err(Fault::new(Code::Unfinished, message, ""))
    }
}
