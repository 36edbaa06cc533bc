//! The replies about saved routines and proposed schedules.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::request::schedule::Terms;
use crate::text::{Render, Source, Text, Untrusted};

/// One version of a saved routine.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct RoutineInfo {
    pub name: String,
    pub version: u32,
    pub task: Untrusted,
    pub from_run: String,
    /// The steps in words. They name elements of pages.
    pub lines: Vec<Untrusted>,
    pub inputs: Vec<RoutineInput>,
    /// Whether it is a desktop plan, which a model follows, instead of steps that hb replays.
    pub is_plan: bool,
    pub sites: Vec<String>,
    pub folder: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct RoutineInput {
    pub name: Untrusted,
    /// The value that was typed in the recorded run, unless it was withheld as a secret.
    pub default: Option<Untrusted>,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
#[serde(untagged)]
pub enum RoutineEntry {
    Readable(RoutineInfo),
    Unreadable { name: String, error: Untrusted },
}

/// The reply to `hb op routine list`.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct RoutineList {
    pub routines: Vec<RoutineEntry>,
}

/// The reply to `hb op routine test`.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct TestBranch {
    pub branch: String,
    pub file: String,
    pub message: String,
}

/// What the user is shown before they approve a schedule. The lists of steps repeat entries of `lines`.
#[derive(Clone, Serialize, Deserialize, TS)]
pub struct ScheduleProposal {
    pub terms: Terms,
    /// The timing in words.
    pub when: String,
    /// The first occurrence.
    pub next: Option<String>,
    pub lines: Vec<Untrusted>,
    /// The only sites that the routine may read.
    pub sites: Vec<String>,
    /// The accounts that it gets without asking.
    pub accounts: BTreeSet<String>,
    /// The steps that write.
    #[serde(rename = "lasting")]
    pub writing: Vec<Untrusted>,
    /// The steps that will wait for the user each time.
    pub asking: Vec<Untrusted>,
    /// The steps that write to a path with an id in it, which the site may change.
    pub varying: Vec<Untrusted>,
    /// The steps that write to a path that was stored masked.
    pub masked: Vec<Untrusted>,
}

impl Render for RoutineInfo {
    fn render(&self, text: &mut Text) {
        let Self { name, version, task, folder, .. } = self;
        text.fenced(|fence| format!("{name}, version {version}: {}\n{folder}", fence.open(task)));
        for line in &self.lines {
            text.fenced(|fence| fence.open(line).clone());
        }
        for RoutineInput { name, default } in &self.inputs {
            text.fenced(|fence| {
                format!("Input {}: {}", fence.open(name), fence.open_or_empty(default))
            });
        }
    }
}

impl Render for RoutineList {
    fn render(&self, text: &mut Text) {
        text.quotes(Source::Page);
        if self.routines.is_empty() {
            text.line("There are none.");
        }
        for entry in &self.routines {
            text.fenced(|fence| match entry {
                RoutineEntry::Readable(RoutineInfo { name, version, task, .. }) => {
                    format!("{name}  version {version}  {}", fence.open(task))
                }
                RoutineEntry::Unreadable { name, error } => {
                    format!("{name}  {}", fence.open(error))
                }
            });
        }
    }
}

impl Render for TestBranch {
    fn render(&self, text: &mut Text) {
        text.line(&self.message);
    }
}

/// A proposal is never printed as a reply. The approval prompt and the card page lay it out themselves.
impl Render for ScheduleProposal {
    fn render(&self, _: &mut Text) {}
}
