//! Makes a routine of a run's record and its audit log.

use std::collections::BTreeSet;
use std::path::Path;

use hb_browser::{Code, Fault, Need, Result};
use hb_routine::{Action, FORMAT, Routine, Step, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::audit::{self, Request};

/// What stands in a logged URL for a secret.
const MASK: &str = "[masked]";

const MAX_ENDING_LINES: usize = 5;

/// What the records keep of a step for this.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Note {
    /// A URL is kept without its query, which the audit log has with its secrets masked.
    Repeat { step: Box<Step>, has_query: bool, route: String },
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

/// `details` is all that is recorded of the run, and `page` the snapshot of its last page.
pub(crate) fn of_run(details: Value, folder: &Path, page: &str) -> Result<Routine> {
    let refuse = |why: String, next: &str| {
        Fault::new(Code::Usage, format!("That run cannot be saved: {why}."), next)
    };
    let record = Record::deserialize(details)
        .map_err(|error| Fault::system("read the run's record", error))?;
    let (requests, _) = audit::requests(folder, usize::MAX, |_| true)
        .map_err(|it| Fault::system("read the audit log", it))?;
    let mut steps = Vec::new();
    for Made { step: number, started, replay } in record.steps {
        match replay {
            Some(Note::Repeat { mut step, has_query, route }) => {
                if let Action::Open { url, is_cut, .. } = &mut step.action {
                    let later =
                        requests.iter().filter(|it| it.time().is_some_and(|time| time >= started));
                    let logged = later
                        .map(Request::url)
                        .find(|it| it.strip_prefix(&**url).is_some_and(|it| it.starts_with('?')));
                    match logged.filter(|it| !it.contains(MASK)) {
                        _ if !has_query => *url += &route,
                        Some(whole) => *url = whole.to_owned() + &route,
                        None => *is_cut = true,
                    }
                }
                steps.push((started, number, *step));
            }
            Some(Note::Bar(why)) => {
                return Err(refuse(
                    format!("its step {number} {why}"),
                    "Do the task again without that.",
                ));
            }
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
    for request in requests.iter().filter(|it| it.writes && it.was_forwarded()) {
        let hold = request.write.as_ref().and_then(|answer| answer.hold.as_ref());
        let held_at =
            record.holds.iter().find(|it| Some(&it.id) == hold).map_or(u32::MAX, |it| it.step);
        let mut earlier = steps
            .iter_mut()
            .filter(|it| Some(it.0) <= request.time() && (it.1 <= held_at || it.1 == u32::MAX));
        let write = Write { method: request.method().into(), place: request.place().into() };
        // What the person sends by hand, they will be there to answer for.
        if let Some((_, _, step)) =
            earlier.next_back().filter(|it| it.1 != u32::MAX && !it.2.writes.contains(&write))
        {
            step.writes.push(write);
        }
    }
    let sites_of = |was_read: bool| -> BTreeSet<_> {
        let such =
            requests.iter().filter(|it| it.was_forwarded() == was_read && !it.site().is_empty());
        such.map(|it| it.site().to_owned()).collect()
    };
    let (sites, steps) = (sites_of(true), steps.into_iter().map(|(.., step)| step).collect());
    let unread_sites = &sites_of(false) - &sites;
    let mut routine = Routine {
        format: FORMAT,
        task: record.asked,
        from_run: record.run,
        steps,
        sites,
        unread_sites,
        ending: ending(page),
    };
    routine.name_inputs();
    Ok(routine)
}

/// The page's headings, or else its first text, as lines of an aria snapshot. Its frames do not count.
fn ending(page: &str) -> Vec<String> {
    let (mut own, mut frame) = (Vec::new(), None);
    for line in page.lines() {
        let depth = line.len() - line.trim_start().len();
        if frame.is_none_or(|outer| depth <= outer) {
            frame = line.trim_start().starts_with("- iframe").then_some(depth);
            own.push(line.trim_start());
        }
    }
    let heading = |line: &&str| {
        line.strip_prefix("- heading \"")?
            .rsplit_once("\" [level=")
            .map(|it| it.0.replace("\\\"", "\""))
    };
    let as_line = |name: String| {
        format!("- '{}'", format!("heading {}", Value::from(name)).replace('\'', "''"))
    };
    let headings: Vec<_> =
        own.iter().filter_map(heading).take(MAX_ENDING_LINES).map(as_line).collect();
    let text = own.iter().find_map(|line| line.strip_prefix("- text: "));
    if headings.is_empty() {
        Vec::from_iter(text.map(|it| format!("- text: {}", Value::from(it))))
    } else {
        headings
    }
}
