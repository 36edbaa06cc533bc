//! Keeps the schedules, and fires them.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use hb_browser::{Code, Fault, Result, clip};
use hb_policy::Policy;
use hb_records::{Schedule, State};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::stops::ALL_STOPPED;
use super::{Daemon, report};
use crate::home::{person, unrecorded};
use crate::lock;
use crate::project::{self, Project};
use crate::routine::Saved;
use crate::run::{Mission, Pilot};
use crate::schedule::{self, ScheduleCall, Terms, Wanted};

/// A time that passed while hb was not running is made up for within this, and later not at all.
const GRACE: SignedDuration = SignedDuration::from_hours(1);

impl Daemon {
    pub(crate) fn schedule(&self, call: ScheduleCall) -> Result<Value> {
        let message = match call {
            ScheduleCall::Propose(wanted) => return self.propose(*wanted),
            ScheduleCall::List => return Ok(json!({ "schedules": self.schedules()? })),
            ScheduleCall::Approve { terms } => {
                self.standing(&terms)?;
                // An earlier stop must not pause this later approval.
                self.record_pause()?;
                let now = Timestamp::now();
                let due = terms.timing.next(now, now).ok_or_else(no_time)?;
                self.records
                    .approve_schedule(&terms.routine, &json!(terms), due, &person())
                    .map_err(unrecorded)?;
                format!("Approved. It runs next on {}.", terms.timing.show(due))
            }
            ScheduleCall::Pause { routine } => {
                self.records
                    .pause_schedule(&self.terms_of(&routine)?.routine, "It was paused by hand.")
                    .map_err(unrecorded)?;
                "Paused. A run that is under way goes on.".into()
            }
            ScheduleCall::Remove { routine } => {
                self.records
                    .remove_schedule(&self.terms_of(&routine)?.routine)
                    .map_err(unrecorded)?;
                "Removed. A run that is under way goes on.".into()
            }
        };
        self.changed.send_replace(());
        Ok(json!({ "message": message }))
    }

    /// Fires those that are due, and says whether any is still in force.
    pub(super) fn tend_schedules(self: &Arc<Self>) -> bool {
        let _ = self.record_pause();
        let _firing = lock(&self.firing);
        let mut all = report(self.records.schedules()).unwrap_or_default();
        all.retain(|it| it.paused.is_none());
        for schedule in all.iter().filter(|it| it.due <= Timestamp::now()) {
            if self.owes_pause.load(SeqCst) {
                break;
            }
            if let Err(fault) = self.fire(schedule) {
                report(self.records.pause_schedule(&schedule.routine, &fault.message));
            }
            self.changed.send_replace(());
        }
        !all.is_empty()
    }

    /// A failure pauses the schedule.
    fn fire(self: &Arc<Self>, schedule: &Schedule) -> Result<()> {
        let (Schedule { routine, due, .. }, now) = (schedule, Timestamp::now());
        let (terms, saved, policy) = self.in_force(schedule)?;
        if !self
            .records
            .claim(routine, *due, terms.timing.next(*due, now).ok_or_else(no_time)?)
            .map_err(unrecorded)?
        {
            return Ok(());
        }
        let is_busy =
            self.open_runs().iter().any(|run| run.routine().is_some_and(|it| it.name == *routine));
        // After a long gap, the latest time that has passed may still be a recent one.
        let is_recent = now.duration_since(*due) <= GRACE
            || terms.timing.next(*due, now - GRACE).is_some_and(|it| it <= now);
        if is_busy || !is_recent {
            let why = if is_busy { "the routine was still running" } else { "hb was not running" };
            return self
                .records
                .note_skipped(routine, &format!("{}: {why}.", terms.timing.show(*due)))
                .map_err(unrecorded);
        }
        // The last run may have ended just now, and how it did may have paused this.
        let fresh = self
            .records
            .schedules()
            .map_err(unrecorded)?
            .into_iter()
            .find(|it| it.routine == *routine && it.paused.is_none());
        let Some(fresh) = fresh else { return Ok(()) };
        self.check_last_run(&fresh)?;
        let within = Some(schedule::within(&saved, &policy));
        let (mission, folder) = (
            Mission::Replay { saved, inputs: terms.inputs, within },
            terms.project.unwrap_or("/".into()),
        );
        let run = self.start_pilot(
            routine,
            Pilot { mission, folder, env: self.page.env(), is_attended: false },
            "its schedule",
        )?;
        // A stop that came just now has not seen this run.
        if self.owes_pause.load(SeqCst) {
            run.note_stop();
        }
        self.records.note_fired(routine, &run.id).map_err(unrecorded)
    }

    fn in_force(&self, schedule: &Schedule) -> Result<(Terms, Saved, Policy)> {
        let terms = read_terms(schedule)?;
        self.check_last_run(schedule)?;
        self.standing(&terms).map(|(saved, policy)| (terms, saved, policy))
    }

    fn check_last_run(&self, schedule: &Schedule) -> Result<()> {
        let last =
            schedule.last_run.as_deref().and_then(|id| self.find_record(Some(id), None).ok());
        last.filter(|it| it.state == State::Unknown).map_or(Ok(()), |run| {
            Err(Fault::new(
                Code::Unfinished,
                format!("The outcome of its run {} is unknown. {}", run.run, run.summary),
                "",
            ))
        })
    }

    /// The routine and the policy, if both are still what these terms are for.
    fn standing(&self, terms: &Terms) -> Result<(Saved, Policy)> {
        let saved = Saved::read(&self.home, &terms.routine, None)
            .map_err(|fault| Fault { code: Code::Routine, ..fault })?;
        if (saved.version, &saved.sha256) != (terms.version, &terms.sha256) {
            return Err(Fault::new(
                Code::Routine,
                "The routine has changed, which voids the approval.",
                "Look at it again.",
            ));
        }
        saved.routine.check_inputs(&terms.inputs)?;
        let file = project::in_folder(terms.project.as_deref())?;
        let project = file.map(|file| Project::read_trusted(&file, &self.records)).transpose()?;
        Ok((saved, project.map(|it| it.policy).unwrap_or_default()))
    }

    fn propose(&self, wanted: Wanted) -> Result<Value> {
        let Saved { name: routine, version, sha256, .. } =
            Saved::read(&self.home, &wanted.routine, None)?;
        let terms = match wanted.timing()? {
            Some(timing) => Terms {
                routine,
                version,
                sha256,
                project: wanted.project,
                timing,
                inputs: wanted.inputs,
            },
            None => Terms { version, sha256, ..self.terms_of(&routine)? },
        };
        let (saved, policy) = self.standing(&terms)?;
        Ok(schedule::explain(&terms, &saved, &policy, wanted.language))
    }

    /// A schedule whose approval is void is paused as soon as anyone looks.
    pub(crate) fn schedules(&self) -> Result<Vec<Value>> {
        // This is read before the rows are, since the pause may be recorded in between.
        let owes_pause = self.owes_pause.load(SeqCst);
        let describe = |mut schedule: Schedule| {
            if owes_pause {
                schedule.paused.get_or_insert(ALL_STOPPED.into());
            }
            if let (None, Err(fault)) = (&schedule.paused, self.in_force(&schedule))
                && matches!(fault.code, Code::Routine | Code::Unfinished)
            {
                report(self.records.pause_schedule(&schedule.routine, &fault.message));
                schedule.paused = Some(fault.message);
            }
            let terms = read_terms(&schedule).ok();
            let timing = terms.as_ref().map(|it| &it.timing);
            let due = Some(schedule.due).filter(|_| schedule.paused.is_none());
            json!({
                "routine": schedule.routine, "when": timing.map(ToString::to_string), "project": terms.as_ref().map(|it| &it.project),
                "due": due, "next": timing.zip(due).map(|(timing, due)| timing.show(due)),
                "paused": schedule.paused, "last_run": schedule.last_run, "skipped": schedule.skipped,
            })
        };
        Ok(self.records.schedules().map_err(unrecorded)?.into_iter().map(describe).collect())
    }

    fn terms_of(&self, routine: &str) -> Result<Terms> {
        let found = self
            .records
            .schedules()
            .map_err(unrecorded)?
            .into_iter()
            .find(|it| it.routine == routine.trim());
        read_terms(&found.ok_or_else(|| {
            Fault::new(
                Code::Usage,
                format!("\"{}\" has no schedule.", clip(routine, 70)),
                "See `hb op schedule list`.",
            )
        })?)
    }
}

fn read_terms(schedule: &Schedule) -> Result<Terms> {
    Terms::deserialize(&schedule.terms).map_err(|error| Fault::system("read the schedule", error))
}

fn no_time() -> Fault {
    Fault::new(
        Code::Usage,
        "Its next time cannot be worked out.",
        "Check that its time zone is still known here.",
    )
}
