//! Decides what becomes of an occurrence of a schedule. It has no clock and does no I/O.

use hb_api::Timing;
use jiff::{SignedDuration, Timestamp};

/// An occurrence that passed while hb was not running is made up for only within this time.
const GRACE: SignedDuration = SignedDuration::from_hours(1);

/// Whether any run of the schedule's routine is open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RoutineState {
    Running,
    NotRunning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    Start,
    /// Two runs of one routine must not overlap.
    SkipOverlap,
    /// Every occurrence since `due` is older than [`GRACE`].
    SkipMissed,
}

/// Decides about the occurrence at `due`, and about all later ones up to `now`, which count as one.
pub(super) fn decide(
    timing: &Timing,
    due: Timestamp,
    now: Timestamp,
    routine: RoutineState,
) -> Decision {
    let is_recent = now.duration_since(due) <= GRACE
        || timing.next(due, now - GRACE).is_some_and(|later| later <= now);
    match routine {
        RoutineState::Running => Decision::SkipOverlap,
        RoutineState::NotRunning if is_recent => Decision::Start,
        RoutineState::NotRunning => Decision::SkipMissed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn occurrence_runs_only_if_it_or_a_later_one_is_within_the_grace_period() {
        let daily = Timing::at("09:00", None, Some("UTC")).unwrap();
        let due = "2027-01-04T09:00:00Z".parse().unwrap();
        for (now, expected) in [
            ("2027-01-04T09:00:00Z", Decision::Start),
            ("2027-01-04T10:00:00Z", Decision::Start),
            ("2027-01-04T10:00:01Z", Decision::SkipMissed),
            ("2027-01-07T08:59:59Z", Decision::SkipMissed),
            ("2027-01-07T09:30:00Z", Decision::Start),
            ("2027-01-07T10:00:01Z", Decision::SkipMissed),
        ] {
            let decide = |routine| decide(&daily, due, now.parse().unwrap(), routine);
            assert_eq!(decide(RoutineState::NotRunning), expected, "{now}");
            assert_eq!(decide(RoutineState::Running), Decision::SkipOverlap, "{now}");
        }
    }
}
