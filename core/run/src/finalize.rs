//! Works out and records a run's final state and summary.
//!
//! Both come from the audit log and the run's folder, which survive a crash of the daemon.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use hb_api::record::{
    HandoverOutcome, INCOMPLETE_FILES, LOST_DOWNLOADS, RETRIED_DOWNLOADS, RunKind, RunRecord,
    RunState, UNANSWERED_WRITES,
};
use hb_api::{Code, clip};
use hb_audit::{Request, Requests};
use hb_control::Outcome;
use hb_policy::{Keep, mask_url};
use hb_store::mask::mask_text;
use hb_store::records::{Records, RecordsError};
use hb_store::stop_marks::{StopMark, name_key};
use hb_store::supervisors::CONTROL_SOCKET;
use hb_store::{lock, video};

use crate::files::audit_log;
use crate::lifecycle::Ending;
use crate::{log, sandbox_log, trace};

/// How many names each list shows.
const MAX_NAMED: usize = 5;

/// Records the ends of runs, and keeps those that the records cannot take yet.
#[derive(Default)]
pub struct Finalizer {
    unrecorded: Mutex<Vec<FinalReport>>,
}

impl Finalizer {
    /// Returns the summary. If recording fails, the records show the end from memory until a retry works.
    pub(crate) fn record(&self, records: &Records, report: FinalReport) -> String {
        let (summary, recorded) = report.record(records);
        if log::if_unrecorded(recorded).is_none() {
            lock(&self.unrecorded).push(report);
        }
        summary
    }

    /// Ends a run that an earlier daemon left open. One of the `marks` may say that it was stopped.
    pub fn record_abandoned(&self, records: &Records, record: &RunRecord, marks: &[StopMark]) {
        let keys = [record.id.clone(), name_key(record.project.as_deref(), &record.name)];
        let report = FinalReport {
            run: record.id.clone(),
            ending: marks.iter().any(|mark| mark.stops(&keys)).then_some(Ending::Stopped),
            writes: Writes::read(&records.folder(&record.id), record.kind),
            ..FinalReport::default()
        };
        self.record(records, report);
    }

    /// Tries again to record the ends that failed, and returns how many of them are now recorded.
    pub fn retry(&self, records: &Records) -> usize {
        let mut unrecorded = lock(&self.unrecorded);
        let before = unrecorded.len();
        unrecorded.retain(|report| log::if_unrecorded(report.record(records).1).is_none());
        before - unrecorded.len()
    }

    pub fn has_unrecorded(&self) -> bool {
        !lock(&self.unrecorded).is_empty()
    }

    /// The ids of the stopped runs whose end is not recorded.
    pub fn unrecorded_stops(&self) -> Vec<String> {
        let unrecorded = lock(&self.unrecorded);
        let stopped = unrecorded.iter().filter(|report| report.ending == Some(Ending::Stopped));
        stopped.map(|report| report.run.clone()).collect()
    }
}

/// All that is known about a run's end.
#[derive(Default)]
pub(crate) struct FinalReport {
    pub(crate) run: String,
    /// `None` if the run's daemon died.
    pub(crate) ending: Option<Ending>,
    /// The start of the summary.
    pub(crate) progress: String,
    pub(crate) was_watched: bool,
    /// Each download that was not saved whole, and why.
    pub(crate) lost_downloads: Vec<String>,
    /// The names of the failed downloads that a later one replaced.
    pub(crate) retried_downloads: Vec<String>,
    /// `None` if the audit log cannot be read.
    pub(crate) writes: Option<Writes>,
}

/// What became of the writes that left a run.
#[derive(Default)]
pub(crate) struct Writes {
    /// Nobody watches a routine, so all of its writes count, and not only the approved ones.
    is_routine: bool,
    /// How many of those that count had a reply.
    sent: usize,
    /// The method and URL of each write that had no reply, approved or not.
    unanswered: Vec<String>,
    /// The id of each hold, with the outcome of its write.
    holds: Vec<(String, Outcome)>,
}

impl Writes {
    pub(crate) fn read(folder: &Path, kind: RunKind) -> Option<Self> {
        let has_left = |request: &Request| request.outcome().is_some();
        let requests = Requests::read(&audit_log(folder), usize::MAX, has_left).ok()?;
        let mut writes = Self { is_routine: kind == RunKind::Routine, ..Self::default() };
        for request in requests.iter() {
            let Some(outcome) = request.outcome() else { continue };
            match outcome {
                Outcome::Sent if writes.is_routine || request.decision.write.is_some() => {
                    writes.sent += 1
                }
                Outcome::Unknown => {
                    let url = mask_url(request.url(), Keep::Names);
                    writes.unanswered.push(clip(&format!("{} {url}", request.method()), 200));
                }
                _ => {}
            }
            writes.holds.extend(request.hold().map(|hold| (hold.into(), outcome)));
        }
        Some(writes)
    }
}

impl FinalReport {
    /// Returns the summary, and whether it is recorded. It is safe to call again after a failure.
    fn record(&self, records: &Records) -> (String, Result<(), RecordsError>) {
        let _ = fs::remove_file(records.folder(&self.run).join(CONTROL_SOCKET));
        let details = self.record_holds(records).and_then(|()| match self.record_files(records) {
            // The end is worth more than the hash of a file that cannot be read.
            Err(error @ RecordsError::Io(_)) => {
                log::write(format_args!("cannot record the files of {}: {error}", self.run));
                Ok(())
            }
            recorded => recorded,
        });
        let incomplete_files = records.files.incomplete(&self.run);
        let state = self.state(&incomplete_files);
        let summary = self.summary(&incomplete_files);
        match details.and_then(|()| records.runs.end(&self.run, state, &summary)) {
            Ok(()) => (summary, Ok(())),
            Err(error) => {
                let summary =
                    format!("{summary} This end is not recorded yet: {error}. hb keeps trying.");
                records.runs.remember_end(&self.run, state, &summary);
                (summary, Err(error))
            }
        }
    }

    fn record_holds(&self, records: &Records) -> Result<(), RecordsError> {
        for (hold, outcome) in self.writes.iter().flat_map(|writes| &writes.holds) {
            records.holds.set_outcome(&self.run, hold, *outcome)?;
        }
        let otherwise = if self.writes.is_some() { Outcome::Withdrawn } else { Outcome::Unknown };
        records.holds.set_missing_outcomes(&self.run, otherwise)?;
        records.handovers.end(&self.run, HandoverOutcome::RunEnded)
    }

    fn record_files(&self, records: &Records) -> Result<(), RecordsError> {
        let run = &self.run;
        let folder = records.folder(run);
        let state = self.state(&records.files.incomplete(run));
        if matches!(state, RunState::Done | RunState::Stopped) && !self.was_watched {
            video::remove(&folder);
        }
        let audit_files = hb_audit::files(&audit_log(&folder));
        let audit_names = audit_files.iter().filter_map(|path| path.file_name()?.to_str());
        for name in audit_names.chain([sandbox_log::FILE_NAME, video::FILE_NAME]) {
            if folder.join(name).is_file() {
                records.files.add(run, name)?;
            }
        }
        // The end is recorded even if the trace cannot be.
        log::if_unrecorded(trace::record(records, run));
        records.files.add_unrecorded(run)
    }

    fn state(&self, incomplete_files: &[String]) -> RunState {
        let has_lost_download = !self.lost_downloads.is_empty()
            || incomplete_files.iter().any(|path| path.starts_with("downloads/"));
        match &self.ending {
            _ if self.has_write_in_doubt() => RunState::Unknown,
            Some(Ending::Closed) if !has_lost_download => RunState::Done,
            Some(Ending::Unused | Ending::Stopped | Ending::Idle) => RunState::Stopped,
            Some(Ending::Closed | Ending::Failed(_)) | None => RunState::Failed,
        }
    }

    fn has_write_in_doubt(&self) -> bool {
        let Some(writes) = &self.writes else { return true };
        // After an interruption, the site has replied to a write but nobody has seen the result.
        let was_interrupted = match &self.ending {
            // An adapter is a single action, so any failure interrupts it.
            Some(ending @ Ending::Failed(fault)) => {
                fault.code == Code::Adapter || !ending.is_orderly()
            }
            Some(_) => false,
            None => true,
        };
        self.ending.as_ref().is_some_and(Ending::has_write_in_doubt)
            || !writes.unanswered.is_empty()
            || was_interrupted && writes.sent > 0
    }

    fn summary(&self, incomplete_files: &[String]) -> String {
        let cause = match &self.ending {
            Some(Ending::Closed) => "",
            Some(Ending::Unused) => "It was closed before any page had opened.",
            Some(Ending::Stopped) => "It was stopped.",
            Some(Ending::Idle) => "It was left idle.",
            Some(Ending::Failed(fault)) => &mask_text(&fault.message, Keep::Names),
            None => "It was cut off when hb's daemon died.",
        };
        let mut sentences = vec![
            self.progress.clone(),
            cause.into(),
            list(LOST_DOWNLOADS, &self.lost_downloads),
            list(RETRIED_DOWNLOADS, &self.retried_downloads),
            list(INCOMPLETE_FILES, incomplete_files),
        ];
        match &self.writes {
            Some(Writes { is_routine, sent, unanswered, .. }) => {
                let counted = if *is_routine { "Writes" } else { "Approved writes" };
                sentences.extend((*sent > 0).then(|| format!("{counted} sent: {sent}.")));
                sentences.push(list(UNANSWERED_WRITES, unanswered));
            }
            None => sentences.push("Its audit log cannot be read.".into()),
        }
        if self.has_write_in_doubt() {
            sentences.push("Check on the site before anything is repeated.".into());
        }
        sentences.retain(|sentence| !sentence.is_empty());
        sentences.join(" ")
    }
}

/// A sentence with the first few `names`, or nothing if there are none.
fn list(label: &str, names: &[String]) -> String {
    let named = names.iter().take(MAX_NAMED).cloned().collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => String::new(),
        1..=MAX_NAMED => format!("{label}: {named}."),
        count => format!("{label}: {named}, and {} more.", count - MAX_NAMED),
    }
}
