//! Tells whether an HTTP/1.1 connection may carry a write after another request.
//!
//! If the origin closes it just as the write leaves, nobody can say whether that arrived. So the connection must be
//! well short of the time after which its origin closes idle ones, and the last reply must have had a certain end.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// Some servers close a connection after one second. The rest of that second is for the round trip.
const MAX_QUIET_TIME: Duration = Duration::from_millis(800);

/// A write and a close cross within one round trip. That is likely enough to matter if connecting takes this long.
const DISTANT: Duration = Duration::from_millis(10);

/// How long a distant origin is taken to keep an idle connection, until it has been seen to keep one for longer.
const LEAST_PATIENCE: Duration = Duration::from_millis(100);

/// For how long it counts that an origin has closed a connection early.
const LESSON_TIME: Duration = Duration::from_secs(60);

/// What the origin has done on one connection.
pub(super) struct KeepAlive {
    is_distant: bool,
    activity: Mutex<Activity>,
}

struct Activity {
    last_read: Instant,
    /// Whether the last reply had a certain end, and did not announce that of the connection.
    is_strict: bool,
    /// How long the origin was quiet before it closed the connection unannounced.
    closed_after: Option<Duration>,
}

/// What has been seen of how long an origin keeps an idle connection.
#[derive(Default)]
pub(super) struct Patience {
    /// How soon it has closed one, and when that was.
    closed_after: Option<(Duration, Instant)>,
    /// The longest that it has left one open.
    kept_for: Duration,
}

impl KeepAlive {
    pub(super) fn new(time_to_connect: Duration) -> Self {
        let activity = Activity { last_read: Instant::now(), is_strict: false, closed_after: None };
        Self { is_distant: time_to_connect >= DISTANT, activity: activity.into() }
    }

    pub(super) fn note_bytes(&self) {
        lock(&self.activity).last_read = Instant::now();
    }

    pub(super) fn note_end(&self) {
        let activity = &mut *lock(&self.activity);
        if std::mem::take(&mut activity.is_strict) {
            activity.closed_after = Some(activity.last_read.elapsed());
        }
    }

    pub(super) fn set_strict(&self, is_strict: bool) {
        lock(&self.activity).is_strict = is_strict;
    }

    pub(super) fn may_carry_write(&self, patience: &Patience) -> bool {
        let proven = || self.is_distant.then(|| patience.kept_for.max(LEAST_PATIENCE));
        let closes_after = patience.shortest().or_else(proven);
        let limit = closes_after.map_or(MAX_QUIET_TIME, |time| MAX_QUIET_TIME.min(time / 2));
        let activity = lock(&self.activity);
        activity.is_strict && activity.last_read.elapsed() < limit
    }
}

impl Patience {
    /// Learns from a connection that has been closed.
    pub(super) fn learn(&mut self, connection: &KeepAlive) {
        let Some(time) = lock(&connection.activity).closed_after else { return };
        // Times that differ a little are the same limit, which thus stays known for as long as it shows.
        if self.shortest().is_none_or(|known| time < 2 * known) {
            let shortest = self.shortest().map_or(time, |known| known.min(time));
            *self = Self { closed_after: Some((shortest, Instant::now())), kept_for: shortest };
        }
    }

    /// Learns from a connection that is open and idle.
    pub(super) fn learn_from_idle(&mut self, connection: &KeepAlive) {
        self.kept_for = self.kept_for.max(lock(&connection.activity).last_read.elapsed());
    }

    pub(super) fn shortest(&self) -> Option<Duration> {
        self.closed_after.filter(|(_, seen)| seen.elapsed() < LESSON_TIME).map(|(time, _)| time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_origin_is_trusted_with_a_pause_before_it_has_shown_its_patience() {
        for (time_to_connect, may_carry) in [(Duration::ZERO, true), (DISTANT, false)] {
            let connection = KeepAlive::new(time_to_connect);
            connection.set_strict(true);
            lock(&connection.activity).last_read -= LEAST_PATIENCE;
            assert_eq!(connection.may_carry_write(&Patience::default()), may_carry);
        }
    }
}
