//! Checks that the user's approval of a schedule still holds.

use hb_api::record::RunState;
use hb_api::request::schedule::Terms;
use hb_api::{Code, Fault, Result};
use hb_policy::Policy;
use hb_run::Services;
use hb_store::project::{self, Project};
use hb_store::records::ScheduleRecord;
use hb_store::routines::SavedRoutine;

/// Terms that have just been checked against the routine and the policy on disk.
pub(crate) struct CheckedTerms {
    pub(super) terms: Terms,
    pub(super) saved: SavedRoutine,
    pub(super) policy: Policy,
}

impl CheckedTerms {
    /// Fails unless the routine is the one that `terms` name, and the project's policy is trusted.
    pub(super) fn new(services: &Services, terms: Terms) -> Result<Self> {
        let saved = SavedRoutine::read(&services.home, &terms.routine, None)
            .map_err(|fault| Fault { code: Code::Routine, ..fault })?;
        if (saved.version, &saved.sha256) != (terms.version, &terms.sha256) {
            return Err(Fault::new(
                Code::Routine,
                "The routine has changed, which voids the approval.",
                "Review it, and approve the schedule again.",
            ));
        }
        saved.routine.check_inputs(&terms.inputs)?;
        let file = project::in_folder(terms.project.as_deref())?;
        let project = file.map(|file| Project::read_trusted(&file, &services.records));
        let policy = project.transpose()?.map(|project| project.policy).unwrap_or_default();
        Ok(Self { terms, saved, policy })
    }

    /// The same for a stored schedule, whose last run must also have a known outcome.
    pub(super) fn of_schedule(services: &Services, schedule: &ScheduleRecord) -> Result<Self> {
        let terms = stored_terms(schedule)?;
        check_last_run(services, schedule)?;
        Self::new(services, terms)
    }
}

pub(super) fn stored_terms(schedule: &ScheduleRecord) -> Result<Terms> {
    let malformed = || Fault::system("read the schedule", "its stored terms are malformed");
    schedule.terms.clone().ok_or_else(malformed)
}

/// Fails if the last run may have made a write, which another run could repeat.
pub(super) fn check_last_run(services: &Services, schedule: &ScheduleRecord) -> Result<()> {
    let Some(id) = &schedule.last_run else { return Ok(()) };
    match services.records.runs.get(id)? {
        Some(run) if run.state == RunState::Unknown => Err(Fault::new(
            Code::Unfinished,
            format!("The outcome of its run {id} is unknown. {}", run.summary.as_data()),
            "Check on the site, and then approve the schedule again.",
        )),
        _ => Ok(()),
    }
}
