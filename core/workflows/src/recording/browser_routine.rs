//! Makes a routine from the record and the audit log of a browser run.

use std::collections::BTreeSet;

use hb_api::browser::Need;
use hb_api::record::{HandoverReason, HoldRecord, RunDetails, StepRecord};
use hb_api::{Code, Fault, Result};
use hb_audit::{Request, Requests};
use hb_control::Outcome;
use hb_policy::{Keep, MASK};
use hb_routine::{FORMAT, RecordedWrite, Routine, RoutineStep, StepAction};
use hb_run::{Services, audit_log};
use hb_store::mask::mask_text;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::final_page::expected_lines;
use super::notes::ReplayNote;
use super::secrets::{remove_secrets, restore_url};

/// A write that starts later than this after a step is taken to be the page's own.
const MAX_WRITE_DELAY: SignedDuration = SignedDuration::from_secs(3);

struct TimedStep {
    started: Timestamp,
    /// Its number in the run. A handover has none.
    number: Option<u32>,
    step: RoutineStep,
}

/// `last_page` is the snapshot of the run's last page.
pub(super) fn from_run(
    services: &Services,
    run: &str,
    details: &RunDetails,
    last_page: &str,
) -> Result<Routine> {
    let log = audit_log(&services.records.folder(run));
    let requests = Requests::read(&log, usize::MAX, |_| true)
        .map_err(|error| Fault::system("read the audit log", error))?
        .into_vec();
    let mut steps = Vec::new();
    for record in &details.steps {
        let step = replayable_step(record, &requests, services.unmasked.url(run, record.step))?;
        steps.extend(step.map(|step| TimedStep {
            started: record.started,
            number: Some(record.step),
            step,
        }));
    }
    if steps.is_empty() {
        return Err(cannot_save(
            "it did nothing in the browser that could be repeated",
            "Name another run.",
        ));
    }
    if hb_audit::files(&log).is_empty() {
        return Err(cannot_save("its files have expired", "Do the task again, and save that."));
    }
    for handover in &details.handovers {
        let step =
            RoutineStep::new(StepAction::Handover { reason: need(handover.reason) }, 0, None);
        steps.extend(handover.started.map(|started| TimedStep { started, number: None, step }));
    }
    steps.sort_by_key(|timed| timed.started);
    for request in requests.iter().filter(|request| request.is_write() && request.was_forwarded()) {
        attribute_write(&mut steps, request, &details.holds);
    }
    let mut steps: Vec<_> = steps.into_iter().map(|timed| timed.step).collect();
    mark_background_writes(&mut steps);

    let with_site = requests.iter().filter(|request| !request.site().is_empty());
    let sites: BTreeSet<String> = with_site
        .clone()
        .filter(|request| request.was_forwarded())
        .map(|request| request.site().into())
        .collect();
    let unread_sites =
        &with_site.map(|request| request.site().into()).collect::<BTreeSet<_>>() - &sites;
    let mut routine = Routine {
        format: FORMAT,
        task: mask_text(&details.setup.asked, Keep::PlainValues),
        from_run: run.into(),
        steps,
        sites,
        unread_sites,
        ending: expected_lines(last_page),
        plan: Vec::new(),
    };
    routine.name_inputs();
    Ok(routine)
}

/// `None` for a step that a routine leaves out. `whole_url` is the step's URL, if the daemon still has it.
fn replayable_step(
    record: &StepRecord,
    requests: &[Request],
    whole_url: Option<String>,
) -> Result<Option<RoutineStep>> {
    let unreplayable = |reason: &str| {
        cannot_save(
            &format!("its step {} {reason}", record.step),
            "Do the task again without that.",
        )
    };
    let note = record.replay.as_ref().map(ReplayNote::deserialize).transpose();
    let (mut step, query_hash, fragment) =
        match note.map_err(|error| Fault::system("read the run's record", error))? {
            Some(ReplayNote::Replay { step, query, route }) => (*step, query, route),
            Some(ReplayNote::Unreplayable(reason)) => return Err(unreplayable(&reason)),
            None => return Ok(None),
        };
    if let StepAction::Open { url, is_cut, .. } = &mut step.action {
        match query_hash.map(|hash| logged_url(requests, url, &hash)) {
            None => *url += &fragment,
            Some(Some(logged)) => *url = format!("{logged}{fragment}"),
            Some(None) => *is_cut = true,
        }
    }
    if let Some(url) = whole_url {
        restore_url(&mut step.action, url);
    }
    remove_secrets(&mut step, Keep::PlainValues).map_err(unreplayable)?;
    Ok(Some(step))
}

/// For a record of the first release: the one URL in the audit log that is `base` plus a query with this short hash.
fn logged_url<'a>(requests: &'a [Request], base: &str, short_hash: &str) -> Option<&'a str> {
    let matches = |url: &&str| {
        let Some(rest) = url.strip_prefix(base).and_then(|rest| rest.strip_prefix('?')) else {
            return false;
        };
        let query = rest.split('#').next().unwrap_or_default();
        let pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let hash = hb_store::sha256(&serde_json::to_vec(&pairs).unwrap_or_default());
        hash.starts_with(short_hash) && !url.contains(MASK)
    };
    let mut urls: BTreeSet<_> = requests.iter().map(Request::url).filter(matches).collect();
    urls.pop_first().filter(|_| urls.is_empty())
}

/// Adds a write to the last step that began before it.
fn attribute_write(steps: &mut [TimedStep], request: &Request, holds: &[HoldRecord]) {
    // A held write is logged only once it is answered, which may be several steps later.
    let held_during =
        holds.iter().find(|hold| Some(&*hold.id) == request.hold()).map(|hold| hold.step);
    let came_before = |timed: &&mut TimedStep| {
        timed.started <= request.time()
            && timed.number.zip(held_during).is_none_or(|(number, held)| number <= held)
    };
    // The user is there to answer for what they send during a handover.
    let Some(TimedStep { started, number: Some(_), step }) = steps.iter_mut().rfind(came_before)
    else {
        return;
    };
    let is_late =
        request.hold().is_none() && request.time().duration_since(*started) > MAX_WRITE_DELAY;
    let has_succeeded = request.outcome() == Some(Outcome::Sent) && !request.was_rejected();
    // A page's own write is held only if it was asked for, which means that the page needs it.
    let is_unasked_background = step.is_passive() && request.hold().is_none();
    let optional = is_late || is_unasked_background || !has_succeeded;
    let (method, place) = (request.method(), request.place());
    match step.writes.iter_mut().find(|write| write.method == method && write.place == place) {
        Some(same) => same.optional &= optional,
        None => {
            step.writes.push(RecordedWrite { method: method.into(), place: place.into(), optional })
        }
    }
}

/// A write that also came during a passive step, such as analytics, is optional everywhere.
///
/// The exception is a click or a key press that sent nothing else.
fn mark_background_writes(steps: &mut [RoutineStep]) {
    let passive = steps.iter().filter(|step| step.is_passive());
    let background: Vec<_> =
        passive.flat_map(|step| step.writes.clone()).filter(|write| write.optional).collect();
    let is_background = |write: &RecordedWrite| {
        background.iter().any(|other| other.is_like(&write.method, &write.place))
    };
    for step in steps {
        let has_own_write =
            step.writes.iter().any(|write| !write.optional && !is_background(write));
        if has_own_write || !step.action.may_submit() {
            step.writes.iter_mut().for_each(|write| write.optional |= is_background(write));
        }
    }
}

fn need(reason: HandoverReason) -> Need {
    match reason {
        HandoverReason::Login => Need::Login,
        HandoverReason::Captcha => Need::Captcha,
        HandoverReason::OneTimeCode => Need::OneTimeCode,
        HandoverReason::Payment => Need::Payment,
        HandoverReason::Other | HandoverReason::Failures | HandoverReason::ByHand => Need::Other,
    }
}

fn cannot_save(problem: &str, next: &str) -> Fault {
    Fault::new(Code::Usage, format!("That run cannot be saved: {problem}."), next)
}
