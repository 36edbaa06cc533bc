//! Numbers the steps of a run, and records the start and the end of each.

use std::collections::VecDeque;
use std::sync::Arc;

use hb_api::record::StepStatus;
use hb_api::{Result, Status, clip};
use hb_store::records::NewStep;
use serde_json::{Map, Value};

use crate::changes::Observed;
use crate::info::RunInfo;
use crate::log;

const MAX_REASON_CHARS: usize = 300;
const MAX_PURPOSES: usize = 16;

pub struct StepLog {
    info: Arc<RunInfo>,
    counter: Observed<Counter>,
}

#[derive(Clone, Default)]
struct Counter {
    count: u32,
    last_non_wait: u32,
    next_reason: Option<(String, Author)>,
    /// The latest steps for which an agent has given a purpose, latest first.
    purposes: VecDeque<(u32, String)>,
}

/// Whose words a step's reason is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// They are shown with any question that the step causes.
    Agent,
    Hb,
}

/// A step that is about to be made.
#[derive(Default)]
pub struct StepStart<'a> {
    pub action: &'a str,
    /// The element, URL or app that it acts on.
    pub target: Option<&'a str>,
    /// The latest picture of the screen.
    pub picture_before: Option<&'a str>,
}

impl StepLog {
    pub(crate) fn new(info: &Arc<RunInfo>) -> Arc<Self> {
        let counter = Observed::new(Counter::default(), &info.changes);
        Arc::new(Self { info: info.clone(), counter })
    }

    pub fn count(&self) -> u32 {
        self.counter.get().count
    }

    /// The latest step that can have caused a hold.
    pub(crate) fn last_non_wait(&self) -> u32 {
        self.counter.get().last_non_wait
    }

    /// What the agent has said that a recent step is for.
    pub(crate) fn purpose_of(&self, step: u32) -> Option<String> {
        let counter = self.counter.get();
        counter.purposes.iter().find(|(number, _)| *number == step).map(|(_, why)| why.clone())
    }

    /// Sets the reason that is recorded with the next step.
    pub fn explain_next(&self, reason: &str, author: Author) {
        let reason =
            clip(&reason.split_whitespace().collect::<Vec<_>>().join(" "), MAX_REASON_CHARS);
        self.counter.update(|counter| {
            counter.next_reason = (!reason.is_empty()).then_some((reason, author))
        });
    }

    /// Records the start of a step, and returns its number. If that fails, the step must not be made.
    pub fn begin(&self, start: &StepStart<'_>) -> Result<u32> {
        self.record_start(start, |counter| counter.last_non_wait = counter.count)
    }

    /// The same for a `wait`, which causes no holds: those that come belong to the step before it.
    pub(crate) fn begin_wait(&self, start: &StepStart<'_>) -> Result<u32> {
        self.record_start(start, |_| ())
    }

    fn record_start(&self, start: &StepStart<'_>, note: impl FnOnce(&mut Counter)) -> Result<u32> {
        let (step, reason) = self.counter.update(|counter| {
            counter.count += 1;
            note(counter);
            let reason = counter.next_reason.take();
            if let Some((purpose, Author::Agent)) = &reason {
                counter.purposes.truncate(MAX_PURPOSES - 1);
                counter.purposes.push_front((counter.count, purpose.clone()));
            }
            (counter.count, reason.map(|(text, _)| text))
        });
        let StepStart { action, target, picture_before: before } = *start;
        let new = NewStep { step, action, target, before, reason: reason.as_deref() };
        self.info.records().steps.begin(&self.info.id, &new)?;
        // The card page reads the records again after each change.
        self.info.changes.notify();
        Ok(step)
    }

    /// Records how a step went. `arguments` are masked as they are stored.
    pub fn end(&self, step: u32, status: &Status, arguments: Map<String, Value>) {
        let (status, code) = match status {
            Status::Ok => (StepStatus::Ok, None),
            Status::Held { .. } => (StepStatus::Held, None),
            Status::Error(fault) => (StepStatus::Error, Some(fault.code)),
        };
        let steps = &self.info.records().steps;
        log::if_unrecorded(steps.end(&self.info.id, step, status, code, arguments));
        self.info.changes.notify();
    }
}
