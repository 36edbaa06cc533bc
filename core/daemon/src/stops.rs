//! Stopping runs. The runs end first, and the records follow as soon as they can be written.
//!
//! A stop arrives as a request, or as a mark on disk from a client that the daemon did not answer
//! in time. Both go through [`Stops::begin`].

use std::path::Path;
use std::sync::{Arc, Mutex};

use hb_api::Result;
use hb_run::{RunHandle, Services};
use hb_store::lock;
use hb_store::stop_marks::StopMark;
use tokio::task::block_in_place;

use crate::registry::{self, Registry};
use crate::scheduler::Scheduler;

pub(crate) struct Stops {
    registry: Arc<Registry>,
    scheduler: Arc<Scheduler>,
    /// Held while marks are applied. Without it, a second caller could find no mark before the
    /// first has told the runs, or could apply a mark twice.
    applying_marks: Mutex<()>,
}

pub(crate) struct AllStopped {
    pub(crate) runs: Vec<RunHandle>,
    /// Whether the records show the schedules as paused. None fires either way.
    pub(crate) pause_recorded: Result<()>,
}

impl Stops {
    pub(crate) fn new(registry: Arc<Registry>, scheduler: Arc<Scheduler>) -> Self {
        Self { registry, scheduler, applying_marks: Mutex::default() }
    }

    /// Stops all runs, pauses all schedules, and waits for the runs to end.
    pub(crate) async fn stop_all(&self) -> AllStopped {
        let runs = self.begin(&StopMark::StopAll);
        let record_pause = async {
            block_in_place(|| {
                // The mark carries the pause to the next daemon if the records cannot be written.
                let _ = StopMark::Pause.create(&self.registry.services().home);
                self.scheduler.record_suspension()
            })
        };
        let ((), pause_recorded) = tokio::join!(biased; registry::stop(&runs), record_pause);
        AllStopped { runs, pause_recorded }
    }

    /// Stops the runs of one project that have this id or name, and returns the latest of them.
    ///
    /// The project is `project` if it has such a run, and otherwise that of the latest such run.
    /// The records are not read, because they may be locked or damaged.
    pub(crate) async fn stop_named(
        &self,
        id_or_name: &str,
        project: Option<&Path>,
    ) -> Option<RunHandle> {
        let mut runs = self.registry.open_runs();
        runs.retain(|run| run.id() == id_or_name || run.info.name == id_or_name);
        let latest = runs.iter().max_by_key(|run| project_of(run) == project)?.clone();
        // A browser and several adapters may be open under one name.
        runs.retain(|run| project_of(run) == project_of(&latest));
        registry::stop(&runs).await;
        Some(latest)
    }

    /// How many schedules are paused because of a stop of all runs.
    pub(crate) fn paused_schedules(&self) -> Result<usize> {
        self.scheduler.count_stopped()
    }

    /// Records the end of each run that an earlier daemon left open, and applies that daemon's marks.
    pub(crate) fn recover(&self) -> Result<()> {
        let Services { home, records, finalizer, .. } = &**self.registry.services();
        let marks = StopMark::all(home);
        for abandoned in records.runs.without_end()? {
            finalizer.record_abandoned(records, &abandoned, &marks);
        }
        self.apply_marks();
        Ok(())
    }

    /// Retries the ends of runs that could not be recorded, and returns whether any is still not.
    pub(crate) fn retry_unrecorded_ends(&self) -> bool {
        let Services { records, finalizer, changed, .. } = &**self.registry.services();
        if finalizer.retry(records) > 0 {
            changed.send_replace(());
        }
        finalizer.has_unrecorded()
    }

    /// Marks each stopped run whose end is unrecorded, so that the next daemon records it as stopped.
    pub(crate) fn mark_unrecorded_stops(&self) {
        self.retry_unrecorded_ends();
        let Services { home, finalizer, .. } = &**self.registry.services();
        for run in finalizer.unrecorded_stops() {
            let _ = StopMark::Stop(run).create(home);
        }
    }

    /// Applies the marks on disk, and does not wait for the runs to end.
    pub(crate) fn apply_marks(&self) {
        let _applying = lock(&self.applying_marks);
        let home = &self.registry.services().home;
        for mark in StopMark::all(home) {
            self.begin(&mark).iter().for_each(|run| run.lifecycle.note_external_stop());
            match mark {
                StopMark::Stop(_) => mark.remove(home),
                StopMark::StopAll => mark.replace_with(&StopMark::Pause, home),
                // The scheduler removes it once the pause is recorded.
                StopMark::Pause => {}
            }
        }
    }

    /// Suspends the schedules if the stop covers them, and then returns the runs that it covers.
    ///
    /// In that order, a scheduled run is either in the list or is cancelled by the scheduler.
    fn begin(&self, stop: &StopMark) -> Vec<RunHandle> {
        if matches!(stop, StopMark::StopAll | StopMark::Pause) {
            self.scheduler.suspend();
        }
        let mut runs = self.registry.open_runs();
        runs.retain(|run| stop.stops(&run.stop_keys()));
        runs
    }
}

fn project_of(run: &RunHandle) -> Option<&Path> {
    run.info.project.as_ref().map(|project| project.folder())
}
