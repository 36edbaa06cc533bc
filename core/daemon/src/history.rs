//! Finds runs in the records, whether they are open or have ended, and reports their status.

use std::path::{Path, PathBuf};

use hb_api::record::{RunKind, RunList, RunRecord, RunState, RunStatus};
use hb_api::{Code, Fault, Reply, Result, Source, Status, clip};
use hb_run::Services;
use hb_store::playwright::stored_counts;
use hb_store::records::Records;

pub(crate) const MAX_LISTED: u32 = 1000;

/// The best match among the runs with this id or name, or among all runs.
///
/// An open run comes before one that has ended, then a run of `project`, then the latest.
pub(crate) fn find(
    records: &Records,
    id_or_name: Option<&str>,
    project: Option<&Path>,
) -> Result<RunRecord> {
    let candidates = records.runs.list(id_or_name.map(str::trim), MAX_LISTED)?;
    let rank = |run: &RunRecord| (run.ended.is_some(), !run.is_of(project));
    candidates.into_iter().min_by_key(rank).ok_or_else(|| {
        let which = id_or_name.map(|name| format!(" \"{}\"", clip(name, 70))).unwrap_or_default();
        Fault::new(Code::NoRun, format!("There is no run{which}."), "List them with `hb op runs`.")
    })
}

/// The run with this id. The card page never names a run in any other way.
pub(crate) fn get(records: &Records, id: &str) -> Result<RunRecord> {
    records.runs.get(id)?.ok_or_else(not_recorded)
}

pub(crate) fn not_recorded() -> Fault {
    Fault::new(Code::NoRun, "That run is not in the records.", "Reload the page.")
}

/// The folder of a recorded run. Checking the records keeps `id` from naming any other folder.
pub(crate) fn folder_of(records: &Records, id: &str) -> Result<PathBuf> {
    get(records, id).map(|run| records.folder(&run.id))
}

pub(crate) fn status(records: &Records, record: RunRecord) -> RunStatus {
    let folder = records.folder(&record.id);
    let counts = (record.kind == RunKind::Test).then(|| stored_counts(&folder)).flatten();
    RunStatus { record, counts, folder: folder.to_string_lossy().into_owned(), details: None }
}

pub(crate) fn status_with_details(records: &Records, record: RunRecord) -> Result<RunStatus> {
    // During a takeover, the details would tell an agent what the user is doing.
    let details = match record.state {
        RunState::Takeover => None,
        _ => records.run_details(&record.id)?,
    };
    Ok(RunStatus { details, ..status(records, record) })
}

pub(crate) fn list(records: &Records, runs: Vec<RunRecord>, if_empty: &str) -> RunList {
    let message = runs.is_empty().then(|| if_empty.into());
    RunList { runs: runs.into_iter().map(|run| status(records, run)).collect(), message }
}

/// A workflow's status with its summary unmasked. It is an error if the run ended unsuccessfully.
pub(crate) fn outcome(services: &Services, id: &str) -> Result<Reply<RunStatus>> {
    let mut record = find(&services.records, Some(id), None)?;
    if let Some(summary) = services.unmasked.summary(id) {
        record.summary = summary.into();
    }
    let result = match record.state {
        RunState::Failed | RunState::Stopped | RunState::Unknown => Status::Error(Fault::new(
            Code::Unfinished,
            record.summary.as_data(),
            format!("`hb op status {id} --details` lists its steps."),
        )),
        _ => Status::Ok,
    };
    Ok(Reply::new(result, status(&services.records, record)).quoting(Source::Page))
}
