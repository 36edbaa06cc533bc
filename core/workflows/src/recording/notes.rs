//! Notes, in a step's record, how a routine would replay the step.

use hb_api::browser::{Command, Output};
use hb_api::{Code, Status};
use hb_policy::Keep;
use hb_routine::{RoutineStep, StepAction};
use hb_run::{FinishedStep, RunInfo, log};
use serde::{Deserialize, Serialize};

use super::secrets::{is_storable_url, remove_secrets, url_of};

/// The `replay` column of a step's record.
#[derive(Serialize, Deserialize)]
pub(super) enum ReplayNote {
    #[serde(rename = "repeat")]
    Replay {
        step: Box<RoutineStep>,
        /// Only in records of the first release: a short hash by which to find the URL's query in the audit log.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        query: Option<String>,
        /// Only in records of the first release: the URL's fragment.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        route: String,
    },
    /// Why the run cannot become a routine. The text completes "its step 3 …".
    #[serde(rename = "bar")]
    Unreplayable(String),
}

/// The [`hb_run::StepObserver`] of each workflow whose runs can be saved.
pub(crate) fn note_step(step: &FinishedStep<'_>) {
    let has_taken_effect = match &step.reply.status {
        Status::Ok => true,
        Status::Error(fault) => fault.code == Code::Timeout && step.has_acted,
        Status::Held { .. } => false,
    };
    // A routine need not repeat a wrong guess at a URL.
    let is_dead_end = matches!(step.command, Command::Open { new_tab: false, account: None, .. })
        && matches!(
            step.reply.body.as_ref().map(|body| &body.output),
            Some(Output::Opened { http_status: Some(400..) })
        );
    if has_taken_effect && !is_dead_end {
        match routine_step(step) {
            Ok(Some(replay)) => {
                let note =
                    ReplayNote::Replay { step: replay.into(), query: None, route: String::new() };
                record(step.run, step.number, &note);
            }
            Ok(None) => {}
            Err(reason) => note_unreplayable(step.run, step.number, reason.into()),
        }
    }
}

const CANNOT_BE_FOUND: &str = "acted on an element that cannot be found again by role and name";

/// Keeps the run from being saved as a routine. `reason` completes "its step 3 …".
pub(crate) fn note_unreplayable(run: &RunInfo, step: u32, reason: String) {
    record(run, step, &ReplayNote::Unreplayable(reason));
}

fn record(run: &RunInfo, step: u32, note: &ReplayNote) {
    log::if_unrecorded(run.records().steps.set_replay(&run.id, step, note));
}

/// `None` for a step that only reads. The error says why no routine can replay it.
fn routine_step(step: &FinishedStep<'_>) -> Result<Option<RoutineStep>, &'static str> {
    if let Command::Fetch { method, body, .. } = step.command {
        let is_read = |method: &String| ["GET", "HEAD"].contains(&&*method.to_uppercase());
        if body.is_some() || !method.as_ref().is_none_or(is_read) {
            return Err("wrote with `fetch`, whose body and headers are not recorded");
        }
    }
    let Some(mut action) = StepAction::of(step.command.clone()) else { return Ok(None) };
    let trace = step.trace.cloned().unwrap_or_default();
    match (&mut action, &trace.target) {
        (_, None) if step.command.target().is_some() => {
            return Err(CANNOT_BE_FOUND);
        }
        (StepAction::Drag { onto }, _) => *onto = trace.destination.ok_or(CANNOT_BE_FOUND)?,
        (StepAction::Mouse { at: at @ None, .. }, None) => {
            *at = Some(trace.point.ok_or(CANNOT_BE_FOUND)?)
        }
        (StepAction::Mouse { at, .. }, Some(_)) => *at = None,
        _ => {}
    }
    let whole_url = url_of(&action).filter(|url| is_storable_url(url)).map(String::from);
    let mut replay = RoutineStep::new(action, trace.tab, trace.target);
    replay.page_error = step.browser.and_then(|browser| browser.tabs().http_error());
    remove_secrets(&mut replay, Keep::Names)?;
    // The records keep no value of a query, but a routine may have the plain ones.
    if let Some(url) = whole_url.filter(|url| url_of(&replay.action) != Some(url)) {
        step.run.services.unmasked.keep_url(&step.run.id, step.number, &url);
    }
    Ok(Some(replay))
}
