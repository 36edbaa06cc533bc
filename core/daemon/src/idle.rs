//! Decides when the daemon has been idle for long enough to exit.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Busy,
    Idle,
}

pub(crate) struct IdleTimer {
    timeout: Duration,
    last_busy: Instant,
}

impl IdleTimer {
    pub(crate) fn new(timeout: Duration, now: Instant) -> Self {
        Self { timeout, last_busy: now }
    }

    /// Records activity that may be over before the next call of [`Self::should_exit`].
    pub(crate) fn reset(&mut self, now: Instant) {
        self.last_busy = now;
    }

    pub(crate) fn should_exit(&mut self, activity: Activity, now: Instant) -> bool {
        if activity == Activity::Busy {
            self.reset(now);
        }
        now.duration_since(self.last_busy) >= self.timeout
    }
}

#[cfg(test)]
mod tests {
    use super::Activity::{Busy, Idle};
    use super::*;

    /// A timer of one minute, and a function from seconds since its start to a time.
    fn timer() -> (IdleTimer, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        let at = move |seconds| start + Duration::from_secs(seconds);
        (IdleTimer::new(Duration::from_secs(60), start), at)
    }

    #[test]
    fn daemon_exits_after_the_whole_timeout_and_not_before() {
        let (mut timer, at) = timer();
        assert!(!timer.should_exit(Idle, at(59)));
        assert!(timer.should_exit(Idle, at(60)));
    }

    #[test]
    fn busy_daemon_never_exits_and_then_gets_the_whole_timeout_again() {
        let (mut timer, at) = timer();
        assert!(!timer.should_exit(Busy, at(3600)));
        assert!(!timer.should_exit(Idle, at(3659)));
        assert!(timer.should_exit(Idle, at(3660)));
    }

    #[test]
    fn client_that_comes_and_goes_between_two_ticks_restarts_the_timeout() {
        let (mut timer, at) = timer();
        timer.reset(at(59));
        assert!(!timer.should_exit(Idle, at(118)));
        assert!(timer.should_exit(Idle, at(119)));
    }
}
