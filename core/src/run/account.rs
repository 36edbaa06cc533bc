//! A run's last state. What became of its writes comes from the audit log, which a crash does not lose.

use std::fs;

use hb_browser::Code;
use hb_records::{Error, Records, State};

use super::Ending;
use super::sandbox::{CONTROL_SOCKET, LOG};
use crate::{audit, video};

/// The `reason` of a failure after which a write is in doubt.
pub(super) const OUTCOME_UNKNOWN: &str = "outcome-unknown";

/// Ends the record of a run whose daemon died.
pub(crate) fn record_cut_off(records: &Records, run: &str) -> Result<(), Error> {
    record_end(records, run, None, "", false).map(drop)
}

/// Records the end, and gives the summary. With no `ending`, the run was cut off.
pub(super) fn record_end(
    records: &Records,
    run: &str,
    ending: Option<&Ending>,
    progress: &str,
    was_watched: bool,
) -> Result<String, Error> {
    let folder = records.folder(run);
    let _ = fs::remove_file(folder.join(CONTROL_SOCKET));
    // Nobody watches a routine, so each of its writes counts, asked about or not.
    let is_routine =
        records.runs(Some(run), 1)?.iter().any(|it| it.feature == crate::routine::FEATURE);
    let is_approved =
        |it: &audit::Request| (is_routine || it.write.is_some()) && it.outcome.is_some();
    let writes_are = if is_routine { "Writes" } else { "Approved writes" };
    let writes = audit::requests(&folder, usize::MAX, is_approved);
    let (is_unread, (writes, _)) = (writes.is_err(), writes.unwrap_or_default());
    for write in &writes {
        let hold = write.write.as_ref().and_then(|answer| answer.hold.as_ref());
        hold.zip(write.outcome.as_ref())
            .map(|(hold, it)| records.settle_hold(run, hold, it))
            .transpose()?;
    }
    records.settle_other_holds(run, if is_unread { "unknown" } else { "withdrawn" })?;
    records.end_handover(run, "run-ended")?;
    for name in audit::files(&folder).iter().filter(|_| !is_unread) {
        records.add_file(run, name)?;
    }
    let count = |wanted| writes.iter().filter(|it| it.outcome.as_deref() == Some(wanted)).count();
    let (sent, unknown) = (count("sent"), count("unknown"));
    let (state, cause) = match ending {
        Some(Ending::Closed) => (State::Done, ""),
        Some(Ending::Unused) => (State::Stopped, "It was closed before any page had opened."),
        Some(Ending::Stopped) => (State::Stopped, "It was stopped."),
        Some(Ending::Idle) => (State::Stopped, "It was left idle."),
        Some(Ending::Failed(fault)) => (State::Failed, &*fault.message),
        None => (State::Failed, "It was cut off, with hb's daemon."),
    };
    let is_said =
        matches!(ending, Some(Ending::Failed(it)) if it.reason.as_deref() == Some(OUTCOME_UNKNOWN));
    // A model, a routine and tests fail between their actions, and not in the middle of one.
    let is_between = matches!(ending, Some(Ending::Failed(it)) if matches!(it.code, Code::Model | Code::Routine | Code::Tests));
    let is_cut_off = state == State::Failed && !is_between;
    let is_in_doubt = is_said || is_unread || unknown > 0 || is_cut_off && sent > 0;
    if !(was_watched || is_in_doubt || state == State::Failed) {
        let _ = fs::remove_file(folder.join(video::FILE_NAME));
    }
    for name in [LOG, video::FILE_NAME].iter().filter(|name| folder.join(name).is_file()) {
        records.add_file(run, name)?;
    }
    // The run's end is recorded without it too.
    crate::daemon::report(crate::trace::record(records, run));
    let parts = [
        progress.into(),
        cause.into(),
        if sent > 0 { format!("{writes_are} sent: {sent}.") } else { String::new() },
        if unknown > 0 {
            format!("{writes_are} with no known outcome: {unknown}.")
        } else {
            String::new()
        },
        if is_in_doubt {
            "Check on the site before anything is repeated.".into()
        } else {
            String::new()
        },
    ];
    let summary = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ");
    records.end(run, if is_in_doubt { State::Unknown } else { state }, &summary).map(|()| summary)
}
