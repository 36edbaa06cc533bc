//! The reply of `hb op schedule list`.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{Fence, Render, Text, Untrusted};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScheduleList {
    pub schedules: Vec<ScheduleStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct ScheduleStatus {
    pub routine: String,
    /// The timing in words. Null if the stored terms cannot be read.
    pub when: Option<String>,
    pub project: Option<PathBuf>,
    /// The next occurrence. Null while the schedule is paused.
    #[ts(as = "Option<String>")]
    pub due: Option<Timestamp>,
    /// `due` in the schedule's own time zone.
    pub next: Option<String>,
    /// Why the schedule is paused. This may quote the page on which a run failed.
    pub paused: Option<Untrusted>,
    pub last_run: Option<String>,
    /// The latest occurrence that started no run, and why.
    pub skipped: Option<String>,
}

impl Render for ScheduleList {
    fn render(&self, text: &mut Text) {
        if self.schedules.is_empty() {
            text.fenced(|_| "There are no schedules.".into());
        }
        for schedule in &self.schedules {
            text.fenced(|fence| schedule.lines(fence));
        }
    }
}

impl ScheduleStatus {
    fn lines(&self, fence: &Fence) -> String {
        let heading = format!("{}  {}", self.routine, self.when.as_deref().unwrap_or_default());
        let fields = [
            ("next", self.next.as_ref()),
            ("paused", self.paused.as_ref().map(|reason| fence.open(reason))),
            ("last run", self.last_run.as_ref()),
            ("last skipped", self.skipped.as_ref()),
        ];
        let line = |(label, value): (_, Option<_>)| Some(format!("\n  {label}: {}", value?));
        std::iter::once(heading).chain(fields.into_iter().filter_map(line)).collect()
    }
}
