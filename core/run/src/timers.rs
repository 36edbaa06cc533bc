//! Time limits that do not count the time spent waiting for the user.

use std::sync::Mutex;
use std::time::Duration;

use hb_store::lock;
use tokio::time::{Instant, timeout_at};

use crate::changes::Changes;

/// Runs `work` for at most `limit`. The clock stands still while `is_paused` is true.
pub async fn timeout_unless_paused<T>(
    limit: Duration,
    changes: &Changes,
    is_paused: impl Fn() -> bool,
    work: impl Future<Output = T>,
) -> Option<T> {
    let clock = async {
        let mut deadline = Instant::now() + limit;
        while timeout_at(deadline, changes.until(&is_paused)).await.is_ok() {
            let paused_at = Instant::now();
            changes.until(|| !is_paused()).await;
            deadline += paused_at.elapsed();
        }
    };
    tokio::select! {
        biased;
        value = work => Some(value),
        () = clock => None,
    }
}

/// Adds up how long a workflow has waited for the user, which its time limit leaves out.
#[derive(Default)]
pub struct UserTime(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    finished: Duration,
    /// The waits that are in progress. Waits that overlap count once.
    waits: usize,
    waiting_since: Option<Instant>,
}

struct Wait<'a>(&'a UserTime);

impl UserTime {
    /// Counts the time that `waiting` takes.
    pub async fn count<T>(&self, waiting: impl Future<Output = T>) -> T {
        let _wait = Wait::begin(self);
        waiting.await
    }

    /// The total so far, with the wait that is in progress.
    pub fn total(&self) -> Duration {
        let tally = lock(&self.0);
        tally.finished + tally.waiting_since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

impl<'a> Wait<'a> {
    fn begin(time: &'a UserTime) -> Self {
        let mut tally = lock(&time.0);
        tally.waits += 1;
        tally.waiting_since.get_or_insert_with(Instant::now);
        Self(time)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let mut tally = lock(&self.0.0);
        tally.waits -= 1;
        if tally.waits == 0
            && let Some(since) = tally.waiting_since.take()
        {
            tally.finished += since.elapsed();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::sync::watch;
    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::changes::Observed;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn paused_time_does_not_count_and_the_rest_adds_up() {
        let changes = Changes::new(watch::Sender::default());
        let is_paused = Observed::new(false, &changes);
        let began = Instant::now();
        let pausing = async {
            for (seconds, then_paused) in [(4, true), (100, false), (4, true), (100, false)] {
                sleep(seconds * SECOND).await;
                is_paused.update(|is_paused| *is_paused = then_paused);
            }
        };
        let limited = async {
            let never = pending::<()>();
            let result = timeout_unless_paused(10 * SECOND, &changes, || *is_paused.get(), never);
            (result.await, began.elapsed())
        };
        assert_eq!(tokio::join!(limited, pausing).0, (None, 210 * SECOND));
    }

    #[tokio::test(start_paused = true)]
    async fn overlapping_and_cancelled_waits_count_once() {
        let time = UserTime::default();
        tokio::join!(time.count(sleep(5 * SECOND)), time.count(sleep(3 * SECOND)));
        timeout(2 * SECOND, time.count(pending::<()>())).await.unwrap_err();
        sleep(60 * SECOND).await;
        assert_eq!(time.total(), 7 * SECOND);
    }
}
