//! Makes a plan of a desktop run's record. Pixels cannot be found again as elements can, so a model follows it.

use hb_browser::{Code, Fault, Result};
use hb_routine::{FORMAT, Routine};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

const LOOKS: [&str; 4] = ["screenshot", "zoom", "cursor_position", "wait"];

#[derive(Deserialize)]
struct Record {
    run: String,
    asked: String,
    steps: Vec<Made>,
    handovers: Vec<Handed>,
}

#[derive(Deserialize)]
struct Made {
    started: Timestamp,
    status: Option<String>,
    action: String,
    target: Option<String>,
    arguments: Map<String, Value>,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Handed {
    reason: String,
    started: Option<Timestamp>,
}

pub(crate) fn of_run(details: Value) -> Result<Routine> {
    let Record { run, asked, mut steps, handovers } = Record::deserialize(details)
        .map_err(|error| Fault::system("read the run's record", error))?;
    steps.retain(|it| it.status.as_deref() == Some("ok") && !LOOKS.contains(&&*it.action));
    if steps.is_empty() {
        let message = "That run cannot be saved: it did nothing on the desktop.";
        return Err(Fault::new(Code::Usage, message, "Name another run."));
    }
    let by_hand = handovers
        .into_iter()
        .filter_map(|it| Some((it.started?, format!("ask_person to take over ({})", it.reason))));
    let mut lines: Vec<_> =
        steps.iter().map(|it| (it.started, it.in_words())).chain(by_hand).collect();
    lines.sort_by_key(|it| it.0);
    let plan: Vec<_> = lines.into_iter().map(|it| it.1).collect();
    // A plan has no inputs by which a secret could be given again.
    if plan.iter().chain([&asked]).any(|line| line.contains(hb_policy::MASK)) {
        let message = "That run cannot be saved: its task or its typing had a token or a random id in it, which hb does not store.";
        return Err(Fault::new(
            Code::Usage,
            message,
            "Ask for the task in words each time, or do it again without that.",
        ));
    }
    Ok(Routine { format: FORMAT, task: asked, from_run: run, plan, ..Routine::default() })
}

impl Made {
    fn in_words(&self) -> String {
        let place = if self.action == "open_app" { "" } else { "in " };
        let words = [self.action.clone()]
            .into_iter()
            .chain(self.arguments.iter().map(|(key, value)| format!("{key}={value}")))
            .chain(self.target.iter().map(|app| format!("{place}{app}")));
        let reason = self.reason.as_ref().filter(|reason| !reason.contains(hb_policy::MASK));
        let why = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        words.collect::<Vec<_>>().join(" ") + &why
    }
}
