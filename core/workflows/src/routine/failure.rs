//! The ways in which a replay fails, and which of them pause its schedule.

use hb_api::{Code, Fault, Result};
use hb_control::Kind;
use hb_run::{Ending, Preapproval, Run};

/// The `reason` of a failure that will recur until the routine or the site is changed.
pub(super) const BROKEN: &str = "broken";

/// The `reason` of a failure of the origin server, which may pass. The proxy's own such reasons start with it.
pub(super) const UPSTREAM: &str = "upstream";

pub(super) fn broken(message: impl Into<String>) -> Fault {
    Fault::refused(BROKEN, message, "")
}

/// Fails if a hold was denied or has expired. A first visit counts only under a schedule, which lists its sites.
pub(super) fn check_answers(run: &Run) -> Result<()> {
    let is_scheduled = run.info.profile.preapproval == Preapproval::AllSteps;
    let approvals = run.approvals.state();
    let failure =
        approvals.failures().iter().find(|(kind, _)| is_scheduled || *kind != Kind::FirstVisit);
    failure.map_or(Ok(()), |(_, fault)| Err(fault.clone()))
}

/// Whether the user must look at a scheduled run that has ended like this, before the next one starts.
pub(super) fn pauses_schedule(ending: &Ending, has_written: impl FnOnce() -> bool) -> bool {
    let is_site_down = |reason: &str| reason.starts_with(UPSTREAM) || reason == "dns-failed";
    match ending {
        Ending::Closed => false,
        Ending::Failed(Fault { reason: Some(reason), .. }) if is_site_down(reason) => has_written(),
        Ending::Failed(fault) if fault.reason.is_some() || fault.code == Code::Routine => true,
        _ => has_written(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passing_failure_pauses_a_schedule_only_after_a_write() {
        let failed = |reason| {
            Ending::Failed(Fault { code: Code::Routine, ..Fault::refused(reason, "", "") })
        };
        for (ending, without_write, after_write) in [
            (Ending::Closed, false, false),
            (Ending::Stopped, false, true),
            (failed("upstream-connect"), false, true),
            (failed("dns-failed"), false, true),
            (Ending::Failed(Fault::new(Code::Browser, "", "")), false, true),
            (failed(BROKEN), true, true),
            (failed("denied"), true, true),
        ] {
            assert_eq!(pauses_schedule(&ending, || false), without_write, "{ending:?}");
            assert_eq!(pauses_schedule(&ending, || true), after_write, "{ending:?}");
        }
    }
}
