//! Makes a routine of a run's record and its audit log.

use std::collections::BTreeSet;
use std::path::Path;

use hb_browser::{Code, Fault, Need, Result};
use hb_policy::{Keep, MASK};
use hb_routine::{Action, FORMAT, Routine, Step, Write};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::secrets::{restore, withhold};
use crate::audit::{self, Request};
use crate::daemon::Unstored;

/// A write that comes later than this after its step is the page's own.
const PROMPT: SignedDuration = SignedDuration::from_secs(3);

/// What the records keep of a step for this.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Note {
    /// Older records have a URL's fragment in `route`, and in `query` the `mark` by which to find its query in their audit log.
    Repeat {
        step: Box<Step>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        query: Option<String>,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        route: String,
    },
    /// Why no routine can repeat it.
    Bar(String),
}

#[derive(Deserialize)]
struct Record {
    run: String,
    asked: String,
    steps: Vec<Made>,
    holds: Vec<Held>,
    handovers: Vec<Handed>,
}

#[derive(Deserialize)]
struct Made {
    step: u32,
    started: Timestamp,
    status: Option<String>,
    replay: Option<Note>,
}

#[derive(Deserialize)]
struct Held {
    id: String,
    step: u32,
}

#[derive(Deserialize)]
struct Handed {
    reason: Value,
    started: Option<Timestamp>,
}

/// What tells the query of a URL from the others in an older record.
fn mark(url: &str) -> Option<String> {
    let query = url.split('#').next()?.split_once('?')?.1;
    let pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).collect();
    Some(
        hb_records::sha256(serde_json::json!(pairs).to_string().as_bytes())
            .chars()
            .take(4)
            .collect(),
    )
}

/// `details` is all that is recorded of the run, and `page` the snapshot of its last page.
pub(crate) fn of_run(
    details: Value,
    folder: &Path,
    page: &str,
    unstored: &Unstored,
) -> Result<Routine> {
    let refuse = |why: String, next: &str| {
        Fault::new(Code::Usage, format!("That run cannot be saved: {why}."), next)
    };
    let record = Record::deserialize(details)
        .map_err(|error| Fault::system("read the run's record", error))?;
    let (requests, _) = audit::requests(folder, usize::MAX, |_| true)
        .map_err(|it| Fault::system("read the audit log", it))?;
    let barred = |number: u32, why: &str| {
        refuse(format!("its step {number} {why}"), "Do the task again without that.")
    };
    let mut steps = Vec::new();
    for Made { step: number, started, replay, .. } in record.steps {
        match replay {
            Some(Note::Repeat { mut step, query, route }) => {
                if let Action::Open { url, is_cut, .. } = &mut step.action {
                    let is_it = |it: &&str| {
                        it.strip_prefix(&**url).is_some_and(|it| it.starts_with('?'))
                            && mark(it) == query
                            && !it.contains(MASK)
                    };
                    let logged: BTreeSet<_> =
                        requests.iter().map(Request::url).filter(is_it).collect();
                    match logged.first() {
                        _ if query.is_none() => *url += &route,
                        Some(whole) if logged.len() == 1 => *url = format!("{whole}{route}"),
                        _ => *is_cut = true,
                    }
                }
                if let Some(whole) = unstored.url(&record.run, number) {
                    restore(&mut step.action, whole);
                }
                withhold(&mut step, Keep::PlainValues).map_err(|why| barred(number, why))?;
                steps.push((started, number, *step));
            }
            Some(Note::Bar(why)) => return Err(barred(number, &why)),
            None => {}
        }
    }
    if steps.is_empty() {
        return Err(refuse(
            "it did nothing in the browser that could be repeated".into(),
            "Name another run.",
        ));
    } else if audit::files(folder).is_empty() {
        return Err(refuse("its files have expired".into(), "Do the task again, and save that."));
    }
    for Handed { reason, started } in record.handovers {
        let action = Action::Handover { reason: Need::deserialize(reason).unwrap_or(Need::Other) };
        steps.extend(started.map(|time| (time, u32::MAX, Step::new(action, 0, None))));
    }
    steps.sort_by_key(|(time, ..)| *time);
    add_writes(&mut steps, &requests, &record.holds);
    let sites_of = |was_read: bool| -> BTreeSet<_> {
        let such =
            requests.iter().filter(|it| it.was_forwarded() == was_read && !it.site().is_empty());
        such.map(|it| it.site().to_owned()).collect()
    };
    let (sites, steps) = (sites_of(true), steps.into_iter().map(|(.., step)| step).collect());
    let unread_sites = &sites_of(false) - &sites;
    let mut routine = Routine {
        format: FORMAT,
        task: hb_records::mask_text(&record.asked, Keep::PlainValues),
        from_run: record.run,
        steps,
        sites,
        unread_sites,
        ending: super::ending::to_expect(page),
        plan: Vec::new(),
    };
    routine.name_inputs();
    Ok(routine)
}

/// The numbers of the steps that a routine would lack, since they failed or still wait.
pub(crate) fn left_out(details: &Value) -> Vec<u32> {
    let steps = Record::deserialize(details).map(|it| it.steps).unwrap_or_default();
    steps
        .iter()
        .filter(|it| it.replay.is_none() && it.status.as_deref() != Some("ok"))
        .map(|it| it.step)
        .collect()
}

/// Gives each write to the step before it. `steps` has the time and the number of each.
fn add_writes(steps: &mut [(Timestamp, u32, Step)], requests: &[Request], holds: &[Held]) {
    for request in requests.iter().filter(|it| it.writes && it.was_forwarded()) {
        let hold = request.write.as_ref().and_then(|answer| answer.hold.as_ref());
        let held_at = holds.iter().find(|it| Some(&it.id) == hold).map_or(u32::MAX, |it| it.step);
        let mut earlier = steps
            .iter_mut()
            .filter(|it| Some(it.0) <= request.time() && (it.1 <= held_at || it.1 == u32::MAX));
        // What the person sends by hand, they will be there to answer for.
        let Some((started, _, step)) = earlier.next_back().filter(|it| it.1 != u32::MAX) else {
            continue;
        };
        let is_late = hold.is_none()
            && request.time().is_some_and(|time| time.duration_since(*started) > PROMPT);
        let optional = is_late
            || step.only_looks()
            || request.was_rejected()
            || request.outcome.as_deref() != Some("sent");
        match step
            .writes
            .iter_mut()
            .find(|it| (&*it.method, &*it.place) == (request.method(), request.place()))
        {
            Some(same) => same.optional &= optional,
            None => step.writes.push(Write {
                method: request.method().into(),
                place: request.place().into(),
                optional,
            }),
        }
    }
    // What a page sends at any time is no click's doing, unless that is all that the click sent.
    let looking = steps.iter().filter(|it| it.2.only_looks());
    let ambient: Vec<_> = looking.flat_map(|it| it.2.writes.clone()).collect();
    let is_ambient =
        |write: &Write| ambient.iter().any(|it| it.is_like(&write.method, &write.place));
    let has_own = |step: &Step| step.writes.iter().any(|it| !it.optional && !is_ambient(it));
    for (.., step) in steps.iter_mut().filter(|it| has_own(&it.2) || !it.2.action.may_submit()) {
        step.writes.iter_mut().for_each(|it| it.optional |= is_ambient(it));
    }
}
