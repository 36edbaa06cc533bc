//! Keeps the schedules of routines, and starts their runs when they are due.
//!
//! The scheduler reads no clock: its callers pass the time in.

mod approval;
mod occurrence;
mod runner;
#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use hb_api::daemon::ScheduleStatus;
use hb_api::request::schedule::{ScheduleDraft, Terms};
use hb_api::routine::ScheduleProposal;
use hb_api::{Code, Fault, Language, Message, Result, Timing, clip};
use hb_run::{Services, log};
use hb_store::records::{ScheduleRecord, ScheduleTable};
use hb_store::routines::SavedRoutine;
use hb_store::stop_marks::StopMark;
use hb_store::{lock, schedule};
use jiff::Timestamp;

use self::approval::{CheckedTerms, check_last_run, stored_terms};
use self::occurrence::{Decision, decide};
use self::runner::RoutineRunner;

/// The reason for which a stop of all runs pauses a schedule.
const ALL_STOPPED: &str = "Everything was stopped.";

pub(crate) struct Scheduler {
    services: Arc<Services>,
    runner: Arc<dyn RoutineRunner>,
    /// Set from a stop of all runs until the records show every schedule as paused. Nothing fires
    /// meanwhile. It is outside the lock so that a stop never waits for the database.
    is_suspended: AtomicBool,
    /// Held while schedules are fired, and while a suspension is recorded.
    firing: Mutex<()>,
}

impl Scheduler {
    pub(crate) fn new(services: Arc<Services>, runner: Arc<dyn RoutineRunner>) -> Self {
        Self { services, runner, is_suspended: false.into(), firing: Mutex::default() }
    }

    /// Works out the terms of a schedule, and what the user must be shown before approving them.
    pub(crate) fn propose(&self, draft: ScheduleDraft) -> Result<ScheduleProposal> {
        let SavedRoutine { name: routine, version, sha256, .. } =
            SavedRoutine::read(&self.services.home, &draft.routine, None)?;
        let terms = match draft.timing()? {
            Some(timing) => {
                let ScheduleDraft { project, inputs, .. } = draft;
                Terms { routine, version, sha256, project, timing, inputs }
            }
            None => Terms { version, sha256, ..self.terms_of(&routine)? },
        };
        let CheckedTerms { terms, saved, policy } = CheckedTerms::new(&self.services, terms)?;
        Ok(schedule::proposal(terms, &saved.routine, &policy, draft.language))
    }

    pub(crate) fn approve(&self, terms: Terms, now: Timestamp) -> Result<Message> {
        let CheckedTerms { terms, .. } = CheckedTerms::new(&self.services, terms)?;
        // An earlier stop must not pause this later approval.
        self.record_suspension()?;
        let due = next_occurrence(&terms.timing, now, now)?;
        self.table().approve(&terms, due)?;
        self.notify();
        Ok(Message::new(format!("Approved. It runs next on {}.", terms.timing.show(due))))
    }

    pub(crate) fn pause(&self, routine: &str) -> Result<Message> {
        self.table().pause(&self.terms_of(routine)?.routine, "The user paused it.")?;
        self.notify();
        Ok(Message::new("Paused. A run that has already started continues."))
    }

    pub(crate) fn remove(&self, routine: &str) -> Result<Message> {
        self.table().remove(&self.terms_of(routine)?.routine)?;
        self.notify();
        Ok(Message::new("Removed. A run that has already started continues."))
    }

    /// Lists all schedules. One whose approval is void is paused now, not only when it is next due.
    pub(crate) fn list(&self, language: Language) -> Result<Vec<ScheduleStatus>> {
        // The flag is read before the rows, because the suspension may be recorded in between.
        let is_suspended = self.is_suspended.load(SeqCst);
        let mut schedules = self.table().all()?;
        for schedule in schedules.iter_mut().filter(|schedule| schedule.paused.is_none()) {
            if is_suspended {
                schedule.paused = Some(ALL_STOPPED.into());
            } else if let Err(fault) = CheckedTerms::of_schedule(&self.services, schedule)
                && matches!(fault.code, Code::Routine | Code::Unfinished)
            {
                log::if_unrecorded(self.table().pause(&schedule.routine, &fault.message));
                schedule.paused = Some(fault.message);
            }
        }
        Ok(schedules.into_iter().map(|schedule| status(schedule, language)).collect())
    }

    /// Fires the schedules that are due. Returns whether any schedule is active.
    pub(crate) fn tick(&self, now: Timestamp) -> bool {
        let _ = self.record_suspension();
        let _firing = lock(&self.firing);
        let mut active = log::if_unrecorded(self.table().all()).unwrap_or_default();
        active.retain(|schedule| schedule.paused.is_none());
        for schedule in active.iter().filter(|schedule| schedule.due <= now) {
            if self.is_suspended.load(SeqCst) {
                break;
            }
            if let Err(fault) = self.fire(schedule, now) {
                log::if_unrecorded(self.table().pause(&schedule.routine, &fault.message));
            }
            self.notify();
        }
        !active.is_empty()
    }

    /// Keeps every schedule from firing, at once and without touching the disk.
    pub(crate) fn suspend(&self) {
        self.is_suspended.store(true, SeqCst);
    }

    /// Records a suspension as a pause of each schedule. After a failure, each tick tries again.
    pub(crate) fn record_suspension(&self) -> Result<()> {
        let _firing = lock(&self.firing);
        if self.is_suspended.load(SeqCst) {
            for schedule in self.table().all()?.iter().filter(|schedule| schedule.paused.is_none())
            {
                self.table().pause(&schedule.routine, ALL_STOPPED)?;
            }
            StopMark::Pause.remove(&self.services.home);
            self.is_suspended.store(false, SeqCst);
            self.notify();
        }
        Ok(())
    }

    /// How many schedules a stop of all runs has paused, whether or not that is recorded yet.
    pub(crate) fn count_stopped(&self) -> Result<usize> {
        let is_stopped = |schedule: &&ScheduleRecord| {
            schedule.paused.as_deref().is_none_or(|reason| reason == ALL_STOPPED)
        };
        Ok(self.table().all()?.iter().filter(is_stopped).count())
    }

    /// Starts or skips one occurrence. The caller pauses the schedule if this fails.
    fn fire(&self, schedule: &ScheduleRecord, now: Timestamp) -> Result<()> {
        let ScheduleRecord { routine, due, .. } = schedule;
        let checked = CheckedTerms::of_schedule(&self.services, schedule)?;
        let timing = &checked.terms.timing;
        // The schedule advances before the run starts, so a crash cannot repeat an occurrence.
        if !self.table().claim(routine, *due, next_occurrence(timing, *due, now)?)? {
            return Ok(());
        }
        let skipped_because = match decide(timing, *due, now, self.runner.state_of(routine)) {
            Decision::Start => return self.start(routine, checked),
            Decision::SkipOverlap => "the routine was still running",
            Decision::SkipMissed => "hb was not running",
        };
        let note = format!("{}: {skipped_because}.", timing.show(*due));
        Ok(self.table().set_skipped(routine, &note)?)
    }

    fn start(&self, routine: &str, checked: CheckedTerms) -> Result<()> {
        // The last run may have ended since the schedule was read, and its end may have paused it.
        let current = self.table().get(routine)?.filter(|schedule| schedule.paused.is_none());
        let Some(current) = current else { return Ok(()) };
        check_last_run(&self.services, &current)?;
        let run = self.runner.start_routine(checked)?;
        // A stop that came while the run was starting has not seen it.
        if self.is_suspended.load(SeqCst) {
            self.runner.cancel(&run);
        }
        Ok(self.table().set_last_run(routine, &run)?)
    }

    fn terms_of(&self, routine: &str) -> Result<Terms> {
        let schedule = self.table().get(routine.trim())?.ok_or_else(|| {
            let message = format!("\"{}\" has no schedule.", clip(routine, 70));
            Fault::new(Code::Usage, message, "See `hb op schedule list`.")
        })?;
        stored_terms(&schedule)
    }

    fn table(&self) -> &ScheduleTable {
        &self.services.records.schedules
    }

    /// Refreshes the open card pages.
    fn notify(&self) {
        self.services.changed.send_replace(());
    }
}

fn next_occurrence(timing: &Timing, due: Timestamp, now: Timestamp) -> Result<Timestamp> {
    timing.next(due, now).ok_or_else(|| {
        Fault::new(
            Code::Usage,
            "The schedule's next time cannot be calculated.",
            "Check that this machine still knows its time zone.",
        )
    })
}

fn status(schedule: ScheduleRecord, language: Language) -> ScheduleStatus {
    let ScheduleRecord { routine, terms, due, paused, last_run, skipped } = schedule;
    let timing = terms.as_ref().map(|terms| &terms.timing);
    let due = paused.is_none().then_some(due);
    ScheduleStatus {
        routine,
        when: timing.map(|timing| timing.in_words(language)),
        next: timing.zip(due).map(|(timing, due)| timing.show(due)),
        project: terms.and_then(|terms| terms.project),
        due,
        paused: paused.map(Into::into),
        last_run,
        skipped,
    }
}
