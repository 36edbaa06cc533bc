//! The steps, time and money that a model may use. Only the user can raise a limit.

use std::pin::pin;
use std::time::Duration;

use hb_api::{Code, Fault, Result};
use hb_run::UserTime;
use hb_store::settings::Settings;
use tokio::time::{Instant, timeout};

/// The clock stands still while the user is asked, so a tiny remainder would otherwise be polled in a busy loop.
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Decides whether a limit is raised.
pub(crate) trait LimitApprover {
    /// `change` names the setting, its present value and the proposed one.
    fn approves(&self, change: &str) -> impl Future<Output = Result<bool>> + Send;
}

pub(crate) struct Budget<'a, A> {
    approver: A,
    /// This time does not count toward `minutes`.
    user_time: &'a UserTime,
    started: Instant,
    steps: Limit,
    minutes: Limit,
    usd: Limit,
    /// For all runs together, because an agent can start any number of them.
    usd_per_day: Limit,
}

struct Limit {
    setting: &'static str,
    /// The value of the setting. Each approval adds as much again.
    increment: f64,
    maximum: f64,
    used: f64,
}

impl<'a, A: LimitApprover> Budget<'a, A> {
    pub(super) fn new(settings: &Settings, user_time: &'a UserTime, approver: A) -> Self {
        let limit = |setting, maximum| Limit { setting, increment: maximum, maximum, used: 0.0 };
        Self {
            approver,
            user_time,
            started: Instant::now(),
            steps: limit("max_steps", settings.max_steps.get().into()),
            minutes: limit("max_minutes", settings.max_minutes.0),
            usd: limit("max_usd", settings.max_usd.0),
            usd_per_day: limit("max_usd_per_day", settings.max_usd_per_day.0),
        }
    }

    /// Counts one call of a tool, and fails if no step or no time is left for it.
    pub(crate) async fn take_step(&mut self) -> Result<()> {
        self.time_left().await?;
        self.steps.check(&self.approver, self.user_time).await?;
        self.steps.used += 1.0;
        Ok(())
    }

    /// Awaits `work`, and drops it if the time runs out first.
    pub(crate) async fn within_time<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            if let Ok(value) =
                timeout(self.time_left().await?.max(MIN_CHECK_INTERVAL), &mut work).await
            {
                return Ok(value);
            }
        }
    }

    pub(super) async fn time_left(&mut self) -> Result<Duration> {
        let elapsed = self.started.elapsed().saturating_sub(self.user_time.total());
        self.minutes.used = elapsed.as_secs_f64() / 60.0;
        self.minutes.check(&self.approver, self.user_time).await?;
        let seconds = (self.minutes.maximum - self.minutes.used) * 60.0;
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    }

    /// Fails if the run has no money left for another call.
    pub(super) async fn check_cost(&mut self) -> Result<()> {
        self.usd.check(&self.approver, self.user_time).await
    }

    /// The same for all runs together, which have cost `last_day_usd` in the last 24 hours.
    pub(super) async fn check_daily_cost(&mut self, last_day_usd: f64) -> Result<()> {
        self.usd_per_day.used = last_day_usd;
        self.usd_per_day.check(&self.approver, self.user_time).await
    }

    /// Returns the run's total cost.
    pub(super) fn add_cost(&mut self, usd: f64) -> f64 {
        self.usd.used += usd;
        self.usd.used
    }
}

impl Limit {
    /// Fails if the limit has been reached and is not raised.
    async fn check(&mut self, approver: &impl LimitApprover, user_time: &UserTime) -> Result<()> {
        if self.used < self.maximum {
            return Ok(());
        }
        let (setting, raised) = (self.setting, self.used + self.increment);
        let [from, to, used] =
            [self.maximum, raised, self.used].map(|number| (number * 1e4).round() / 1e4);
        let change = format!("{setting}: {from} → {to} ({used} used)");
        if user_time.count(approver.approves(&change)).await? {
            self.maximum = raised;
            return Ok(());
        }
        let message = format!(
            "The run reached its limit, {setting} = {from}, which only the user can raise."
        );
        Err(Fault::new(Code::Unfinished, message, ""))
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::sync::Mutex;

    use hb_store::lock;
    use hb_store::settings::PositiveNumber;
    use tokio::time::sleep;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);
    const HOUR: Duration = Duration::from_secs(60 * 60);

    /// A user who takes an hour over each question, and approves only the first few.
    struct SlowUser {
        approvals: usize,
        questions: Mutex<Vec<String>>,
    }

    impl LimitApprover for SlowUser {
        async fn approves(&self, change: &str) -> Result<bool> {
            lock(&self.questions).push(change.into());
            sleep(HOUR).await;
            Ok(lock(&self.questions).len() <= self.approvals)
        }
    }

    fn budget(user_time: &UserTime, approvals: usize) -> Budget<'_, SlowUser> {
        let mut settings = Settings::default();
        settings.max_steps = 2.try_into().unwrap();
        settings.max_minutes = PositiveNumber(10.0);
        settings.max_usd = PositiveNumber(1.0);
        settings.max_usd_per_day = PositiveNumber(5.0);
        Budget::new(&settings, user_time, SlowUser { approvals, questions: Mutex::default() })
    }

    #[track_caller]
    fn assert_reached(result: Result<()>, limit: &str) {
        let fault = result.unwrap_err();
        assert_eq!(fault.code, Code::Unfinished);
        assert!(fault.message.contains(&format!(" {limit},")), "{fault}");
    }

    #[tokio::test(start_paused = true)]
    async fn each_approval_adds_as_many_steps_as_the_setting_allows() {
        let user_time = UserTime::default();
        let mut budget = budget(&user_time, 1);
        for _ in 0..4 {
            budget.take_step().await.unwrap();
        }
        assert_reached(budget.take_step().await, "max_steps = 4");
        let questions = ["max_steps: 2 → 4 (2 used)", "max_steps: 4 → 6 (4 used)"];
        assert_eq!(*lock(&budget.approver.questions), questions);
    }

    #[tokio::test(start_paused = true)]
    async fn time_limit_cuts_work_off_and_an_approval_lets_the_same_work_continue() {
        let user_time = UserTime::default();
        let started = Instant::now();
        assert_reached(budget(&user_time, 1).within_time(pending()).await, "max_minutes = 20");
        assert_eq!(started.elapsed(), 20 * MINUTE + 2 * HOUR);
    }

    #[tokio::test(start_paused = true)]
    async fn waiting_for_the_user_does_not_use_up_time() {
        let user_time = UserTime::default();
        let mut budget = budget(&user_time, 0);
        let work = async {
            sleep(9 * MINUTE).await;
            user_time.count(sleep(HOUR)).await;
        };
        budget.within_time(work).await.unwrap();
        assert_eq!(budget.time_left().await, Ok(MINUTE));
        sleep(MINUTE).await;
        assert_reached(budget.take_step().await, "max_minutes = 10");
    }

    #[tokio::test(start_paused = true)]
    async fn call_that_exceeds_the_cost_limit_is_the_last_unless_the_user_approves() {
        let user_time = UserTime::default();
        let mut budget = budget(&user_time, 1);
        for cost in [0.75, 0.75, 1.0] {
            budget.check_cost().await.unwrap();
            budget.add_cost(cost);
        }
        assert_reached(budget.check_cost().await, "max_usd = 2.5");
        assert_eq!(lock(&budget.approver.questions)[0], "max_usd: 1 → 2.5 (1.5 used)");
    }

    #[tokio::test(start_paused = true)]
    async fn cost_of_other_runs_counts_toward_the_daily_limit() {
        let user_time = UserTime::default();
        let mut budget = budget(&user_time, 0);
        budget.check_daily_cost(4.99).await.unwrap();
        assert_reached(budget.check_daily_cost(5.0).await, "max_usd_per_day = 5");
    }
}
