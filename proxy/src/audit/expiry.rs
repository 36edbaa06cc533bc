//! Deletes the old logs of a state folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hb_audit::{FILE_NAME, files, rotated_files};

/// How long a log stays after its last line, unless `--audit-days` says otherwise.
pub(crate) const DEFAULT_DAYS: u16 = 365;

/// Deletes old logs now, and then once a day. It never returns.
pub(crate) async fn daily(state: PathBuf, days: u16) {
    loop {
        let state = state.clone();
        let _ = tokio::task::spawn_blocking(move || delete_old_logs(&state, days)).await;
        tokio::time::sleep(Duration::from_hours(24)).await;
    }
}

/// Deletes the logs of runs, and the rotated files of `serve`, that have had no line for `days`.
fn delete_old_logs(state: &Path, days: u16) {
    let limit = Duration::from_hours(24 * u64::from(days));
    let is_old = |file: &Path| {
        let written = file.symlink_metadata().and_then(|file| file.modified());
        written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age > limit))
    };
    let runs = fs::read_dir(state.join("runs")).into_iter().flatten().flatten();
    for run in runs.filter(|run| run.file_type().is_ok_and(|kind| kind.is_dir())) {
        let log = run.path().join(FILE_NAME);
        // A run that is still going has its log locked.
        if is_old(&log) && File::open(&log).is_ok_and(|log| log.try_lock().is_ok()) {
            files(&log).iter().for_each(|file| drop(fs::remove_file(file)));
            let _ = fs::remove_dir(run.path());
        }
    }
    let rotated = rotated_files(&state.join(FILE_NAME)).into_iter();
    rotated.take_while(|file| is_old(file)).for_each(|file| drop(fs::remove_file(file)));
}
