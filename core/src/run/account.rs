//! A run's last state. What became of its writes comes from the audit log, which a crash does not lose.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use hb_records::{Error, Records, State};
use serde::Deserialize;

use super::Ending;
use super::sandbox::{AUDIT_LOG, CONTROL_SOCKET, LOG};

#[derive(Deserialize)]
struct Line {
    event: String,
    request: Option<u64>,
    action: Option<String>,
    outcome: Option<String>,
    write: Option<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    hold: Option<String>,
}

/// An approved write: its hold, unless an earlier answer covered it, and its outcome.
type Write = (Option<String>, String);

/// Ends the record of a run whose daemon died.
pub(crate) fn record_cut_off(records: &Records, run: &str) -> Result<(), Error> {
    record_end(records, run, None, "").map(drop)
}

/// Records the end, and gives the summary. With no `ending`, the run was cut off.
pub(super) fn record_end(
    records: &Records,
    run: &str,
    ending: Option<&Ending>,
    progress: &str,
) -> Result<String, Error> {
    let folder = records.folder(run);
    let _ = fs::remove_file(folder.join(CONTROL_SOCKET));
    let names = fs::read_dir(&folder).into_iter().flatten().flatten();
    let mut logs: Vec<_> = names.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    logs.retain(|name| name.starts_with(AUDIT_LOG) || name == LOG);
    // The numbered files of the audit log are the older ones.
    logs.sort_by_key(|name| (name == AUDIT_LOG, name.clone()));
    let writes = approved_writes(&folder, &logs);
    let is_unread = writes.is_err();
    let writes = writes.unwrap_or_default();
    for (hold, outcome) in &writes {
        hold.as_ref().map(|hold| records.settle_hold(run, hold, outcome)).transpose()?;
    }
    records.settle_other_holds(run, if is_unread { "unknown" } else { "withdrawn" })?;
    for name in logs.iter().filter(|_| !is_unread) {
        records.add_file(run, name)?;
    }
    let count = |wanted: &str| writes.iter().filter(|(_, outcome)| outcome == wanted).count();
    let (sent, unknown) = (count("sent"), count("unknown"));
    let (state, cause) = match ending {
        Some(Ending::Closed) => (State::Done, ""),
        Some(Ending::Unused) => (State::Stopped, "It was closed before any page had opened."),
        Some(Ending::Stopped) => (State::Stopped, "It was stopped."),
        Some(Ending::Idle) => (State::Stopped, "It was left idle."),
        Some(Ending::Failed(fault)) => (State::Failed, &*fault.message),
        None => (State::Failed, "It was cut off, with hb's daemon."),
    };
    let is_in_doubt = is_unread || unknown > 0 || state == State::Failed && sent > 0;
    let parts = [
        progress.into(),
        cause.into(),
        if sent > 0 { format!("Approved writes sent: {sent}.") } else { String::new() },
        if unknown > 0 {
            format!("Approved writes with no known outcome: {unknown}.")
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

fn approved_writes(folder: &Path, logs: &[String]) -> io::Result<Vec<Write>> {
    let mut writes = HashMap::<_, Write>::new();
    for name in logs.iter().filter(|name| *name != LOG) {
        for line in BufReader::new(File::open(folder.join(name))?).split(b'\n') {
            // A torn line is a receipt whose write never left.
            let Ok(line) = serde_json::from_slice::<Line>(&line?) else { continue };
            match (&*line.event, line.write, line.outcome) {
                ("request", Some(answer), _) if line.action.as_deref() == Some("forwarded") => {
                    writes.insert(line.request, (answer.hold, "unknown".into()));
                }
                ("outcome", _, Some(outcome)) => {
                    writes.entry(line.request).and_modify(|write| write.1 = outcome);
                }
                _ => {}
            }
        }
    }
    Ok(writes.into_values().collect())
}
