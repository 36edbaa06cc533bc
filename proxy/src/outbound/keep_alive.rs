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

/// A write must be able to lose this much time on its way, as it does if TCP sends a packet again.
const DELAY_MARGIN: Duration = Duration::from_millis(200);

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
        let limit = match patience.shortest() {
            Some(closes_after) => closes_after.saturating_sub(DELAY_MARGIN).min(closes_after / 2),
            None if self.is_distant => patience.kept_for.max(LEAST_PATIENCE) / 2,
            None => MAX_QUIET_TIME,
        };
        let activity = lock(&self.activity);
        activity.is_strict && activity.last_read.elapsed() < limit.min(MAX_QUIET_TIME)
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

    #[test]
    fn write_leaves_room_for_a_delay_before_the_origin_closes() {
        for (closes_after, quiet, may_carry) in
            [(100, 0, false), (300, 120, false), (1000, 100, true), (1000, 510, false)]
        {
            let seen = (Duration::from_millis(closes_after), Instant::now());
            let patience = Patience { closed_after: Some(seen), ..Patience::default() };
            let connection = KeepAlive::new(Duration::ZERO);
            connection.set_strict(true);
            lock(&connection.activity).last_read -= Duration::from_millis(quiet);
            assert_eq!(connection.may_carry_write(&patience), may_carry, "{closes_after} {quiet}");
        }
    }
}
