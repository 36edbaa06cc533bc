//! Tells whether an HTTP/1.1 connection may carry a write after another request.
//!
//! If the origin closes it just as the write leaves, nobody can say whether that arrived. So the connection must be
//! well short of the time after which its origin closes idle ones, and the last reply must have had a certain end.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// Some servers close a connection after one second. The rest of that second is for the round trip.
const MAX_QUIET_TIME: Duration = Duration::from_millis(800);

/// For how long it counts that an origin has closed a connection early.
const LESSON_TIME: Duration = Duration::from_secs(60);

/// What the origin has done on one connection.
pub(super) struct KeepAlive(Mutex<Activity>);

struct Activity {
    last_read: Instant,
    /// Whether the last reply had a certain end, and did not announce that of the connection.
    is_strict: bool,
    /// How long the origin was quiet before it closed the connection unannounced.
    closed_after: Option<Duration>,
}

/// How soon an origin has been seen to close an idle connection, and when that was.
#[derive(Default)]
pub(super) struct Patience(Option<(Duration, Instant)>);

impl KeepAlive {
    pub(super) fn new() -> Self {
        Self(Activity { last_read: Instant::now(), is_strict: false, closed_after: None }.into())
    }

    pub(super) fn note_bytes(&self) {
        lock(&self.0).last_read = Instant::now();
    }

    pub(super) fn note_end(&self) {
        let activity = &mut *lock(&self.0);
        if std::mem::take(&mut activity.is_strict) {
            activity.closed_after = Some(activity.last_read.elapsed());
        }
    }

    pub(super) fn set_strict(&self, is_strict: bool) {
        lock(&self.0).is_strict = is_strict;
    }

    pub(super) fn may_carry_write(&self, patience: &Patience) -> bool {
        let limit = patience.shortest().map_or(MAX_QUIET_TIME, |time| MAX_QUIET_TIME.min(time / 2));
        let activity = lock(&self.0);
        activity.is_strict && activity.last_read.elapsed() < limit
    }
}

impl Patience {
    /// Learns from a connection that has been closed.
    pub(super) fn learn(&mut self, connection: &KeepAlive) {
        let Some(time) = lock(&connection.0).closed_after else { return };
        // Times that differ a little are the same limit, which thus stays known for as long as it shows.
        if self.shortest().is_none_or(|known| time < 2 * known) {
            self.0 = Some((self.shortest().map_or(time, |known| known.min(time)), Instant::now()));
        }
    }

    pub(super) fn shortest(&self) -> Option<Duration> {
        self.0.filter(|(_, seen)| seen.elapsed() < LESSON_TIME).map(|(time, _)| time)
    }
}
