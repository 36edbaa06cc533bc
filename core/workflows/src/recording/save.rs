//! `hb op routine save`.

use hb_api::record::{RunKind, RunRecord, RunState, StepStatus};
use hb_api::workflow::RoutineSaved;
use hb_api::{Code, Fault, Language, Result};
use hb_routine::Routine;
use hb_run::{Run, Services};
use hb_store::routines::SavedRoutine;
use tokio::task::block_in_place;

use super::final_page::last_page;
use super::{browser_routine, desktop_plan};

/// Saves a run as the next version of the routine `name`. `open_run` is the run itself, unless it has ended.
pub async fn save(
    services: &Services,
    record: &RunRecord,
    open_run: Option<&Run>,
    name: &str,
    language: Language,
) -> Result<RoutineSaved> {
    check_state(record)?;
    let page = match open_run {
        Some(run) => run.steps.page_text().await,
        None => last_page(&services.records, &record.id),
    };
    let details = services.records.run_details(&record.id)?.ok_or_else(|| {
        Fault::new(Code::NoRun, "That run's record has expired.", "`hb op runs` lists the others.")
    })?;
    let saved = block_in_place(|| {
        let routine = match record.kind {
            RunKind::Desktop => desktop_plan::from_run(&record.id, &details)?,
            _ => browser_routine::from_run(
                services,
                &record.id,
                &details,
                &page.unwrap_or_default(),
            )?,
        };
        SavedRoutine::add(&services.home, name.trim(), &routine)
    })?;
    let left_out = details
        .steps
        .iter()
        .filter(|step| step.replay.is_none() && step.status != Some(StepStatus::Ok));
    Ok(RoutineSaved {
        routine: saved.info(language),
        left_out: left_out.map(|step| step.step).collect(),
        note: required_inputs_note(&saved.routine),
    })
}

/// An agent's run can be saved while it is open or after it was stopped. Any other must be done.
fn check_state(record: &RunRecord) -> Result<()> {
    let problem = match record.state {
        RunState::Failed | RunState::Unknown => "it did not succeed",
        RunState::Waiting | RunState::Takeover => "it is waiting for the user",
        RunState::Done => return Ok(()),
        _ if record.kind == RunKind::Browse => return Ok(()),
        _ => "it has not finished",
    };
    let message = format!("The run {} cannot be saved: {problem}.", record.id);
    Err(Fault::new(Code::Usage, message, "Save one that is done. `hb op runs` lists them."))
}

fn required_inputs_note(routine: &Routine) -> Option<String> {
    let required = routine.inputs().into_iter().filter(|(_, default)| default.is_none());
    let names = required.map(|(name, _)| name).collect::<Vec<_>>().join(", ");
    (!names.is_empty()).then(|| format!(
        "These inputs must be given at each run: {names}. hb stores nothing that looks like a secret, and has a URL's query only until its daemon ends."
    ))
}
