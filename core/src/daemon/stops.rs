//! The daemon's side of a stop. Runs end first, and the records follow as soon as they can be written.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};

use futures_util::future::join_all;
use hb_browser::Result;
use tokio::task::block_in_place;

use super::{Daemon, report};
use crate::home::unrecorded;
use crate::lock;
use crate::run::{Ending, Report, Run};
use crate::stop_marks::Mark;
use crate::supervisors::{self, STOP_GRACE};

/// Why a schedule is paused after `hb op stop`.
pub(super) const ALL_STOPPED: &str = "Everything was stopped.";

pub(crate) async fn stop(runs: Vec<Arc<Run>>) {
    let Some(folder) = runs.first().map(|run| run.folder()) else { return };
    let ids: Vec<_> = runs.iter().map(|run| run.id.clone()).collect();
    // A run's own task may be waiting for the database, so a thread sees to it that the sandboxes end.
    let (_waiting, ended) = mpsc::channel::<()>();
    let _ = std::thread::Builder::new().spawn(move || {
        if ended.recv_timeout(2 * STOP_GRACE) == Err(mpsc::RecvTimeoutError::Timeout) {
            let mut found = supervisors::find(folder.parent().unwrap_or(&folder));
            found.retain(|supervisor| ids.contains(&supervisor.run));
            supervisors::end(&found);
        }
    });
    join_all(runs.iter().map(|run| run.end(Ending::Stopped))).await;
}

impl Daemon {
    /// Stops all runs, and pauses all schedules. Gives the runs, and whether the pause is recorded yet.
    pub(crate) async fn stop_everything(&self) -> (Vec<Arc<Run>>, Result<()>) {
        self.owes_pause.store(true, SeqCst);
        let runs = self.open_runs();
        let pausing = async { block_in_place(|| self.pause_schedules()) };
        let ((), paused) = tokio::join!(biased; stop(runs.clone()), pausing);
        (runs, paused)
    }

    /// No schedule fires from now on, even if this fails.
    fn pause_schedules(&self) -> Result<()> {
        // It outlasts this daemon.
        let _ = Mark::Pause.leave(&self.home);
        self.record_pause()
    }

    /// Writes a pause that is owed into the records.
    pub(super) fn record_pause(&self) -> Result<()> {
        let _no_firing = lock(&self.firing);
        if self.owes_pause.load(SeqCst) {
            let all = self.records.schedules().map_err(unrecorded)?;
            for schedule in all.iter().filter(|schedule| schedule.paused.is_none()) {
                self.records.pause_schedule(&schedule.routine, ALL_STOPPED).map_err(unrecorded)?;
            }
            Mark::Pause.remove(&self.home);
            self.owes_pause.store(false, SeqCst);
            self.changed.send_replace(());
        }
        Ok(())
    }

    /// Acts on the stops that clients made while this daemon did not answer.
    pub(crate) fn heed_stop_marks(&self) {
        // Otherwise a second caller could find no mark before the first has told the runs, or heed one twice.
        let _only_one = lock(&self.heeding);
        for mark in Mark::all(&self.home) {
            if !matches!(mark, Mark::Stop(_)) {
                self.owes_pause.store(true, SeqCst);
            }
            if mark == Mark::Pause {
                continue;
            }
            let runs = self.open_runs();
            runs.iter().filter(|run| mark.stops(&run.stop_keys())).for_each(|run| run.note_stop());
            match mark {
                Mark::StopAll => mark.turn_into(&Mark::Pause, &self.home),
                _ => mark.remove(&self.home),
            }
        }
    }

    /// Records a run's end, and gives its summary. If that fails, it is shown all the same, and tried again.
    pub(crate) fn record_end(&self, end: Report) -> String {
        let (summary, recorded) = end.record(&self.records);
        if report(recorded).is_none() {
            lock(&self.unrecorded_ends).push(end);
        }
        summary
    }

    /// Tries again, and says whether any end is still unrecorded.
    pub(super) fn retry_ends(&self) -> bool {
        let mut ends = lock(&self.unrecorded_ends);
        let before = ends.len();
        ends.retain(|end| report(end.record(&self.records).1).is_none());
        if ends.len() != before {
            self.changed.send_replace(());
        }
        !ends.is_empty()
    }

    /// Lets the next daemon know which of the runs with no recorded end were stopped, and not cut off.
    pub(super) fn hand_on_ends(&self) {
        if self.retry_ends() {
            for run in lock(&self.unrecorded_ends).iter().filter_map(Report::stopped_run) {
                let _ = Mark::Stop(run.into()).leave(&self.home);
            }
        }
    }

    /// Ends the records of the runs that an earlier daemon left open.
    pub(super) fn recover(&self) -> Result<()> {
        let marks = Mark::all(&self.home);
        for record in self.records.unended().map_err(unrecorded)? {
            self.record_end(Report::of_abandoned(&self.records, &record, &marks));
        }
        self.heed_stop_marks();
        Ok(())
    }
}
