//! Makes a plan from the record of a desktop run.
//!
//! Pixels cannot be found again as elements can, so a plan is text for a model to follow.

use hb_api::record::{HandoverRecord, RunDetails, StepRecord, StepStatus};
use hb_api::{Code, Fault, Result};
use hb_policy::MASK;
use hb_routine::{FORMAT, Routine};

/// The members of the computer toolset that change nothing, by the names that the records have.
const READ_ONLY_ACTIONS: [&str; 4] = ["screenshot", "zoom", "cursor_position", "wait"];

pub(super) fn from_run(run: &str, details: &RunDetails) -> Result<Routine> {
    let has_acted = |step: &&StepRecord| {
        step.status == Some(StepStatus::Ok) && !READ_ONLY_ACTIONS.contains(&&*step.action)
    };
    let mut lines: Vec<_> =
        details.steps.iter().filter(has_acted).map(|step| (step.started, describe(step))).collect();
    if lines.is_empty() {
        let message = "That run cannot be saved: it did nothing on the desktop.";
        return Err(Fault::new(Code::Usage, message, "Name another run."));
    }
    for HandoverRecord { started, reason, .. } in &details.handovers {
        lines.extend(
            started.map(|started| (started, format!("ask_person to take over ({reason})"))),
        );
    }
    lines.sort_by_key(|(started, _)| *started);
    let plan: Vec<_> = lines.into_iter().map(|(_, line)| line).collect();
    let task = details.setup.asked.clone();
    // A plan has no inputs through which a secret could be given again.
    if plan.iter().chain([&task]).any(|line| line.contains(MASK)) {
        let message = "That run cannot be saved: its task or its typing had a token or a random id in it, which hb does not store.";
        let next = "Ask for the task in words each time, or do it again without that.";
        return Err(Fault::new(Code::Usage, message, next));
    }
    Ok(Routine { format: FORMAT, task, from_run: run.into(), plan, ..Routine::default() })
}

fn describe(step: &StepRecord) -> String {
    let mut line = step.action.clone();
    line.extend(step.arguments.iter().map(|(key, value)| format!(" {key}={value}")));
    let preposition = if step.action == "open_app" { "" } else { "in " };
    line.extend(step.target.iter().map(|app| format!(" {preposition}{}", app.as_data())));
    let reason = step.reason.as_ref().map(|reason| reason.as_data());
    line.extend(reason.filter(|reason| !reason.contains(MASK)).map(|reason| format!(": {reason}")));
    line
}
