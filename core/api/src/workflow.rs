//! What clients need to know about hb's own workflows.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::routine::RoutineInfo;
use crate::text::{Render, Text};

/// The name of every run that the run with the id `parent` starts.
pub fn child_name(parent: &str) -> String {
    format!("for-{parent}")
}

/// The reply to `hb op routine save`.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct RoutineSaved {
    #[serde(flatten)]
    pub routine: RoutineInfo,
    /// The numbers of the run's steps that the routine lacks, because they failed or were refused.
    pub left_out: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub note: Option<String>,
}

impl Render for RoutineSaved {
    fn render(&self, text: &mut Text) {
        self.routine.render(text);
        for step in &self.left_out {
            text.line(format_args!(
                "Left out: the run's step {step}, which failed or was refused."
            ));
        }
        self.note.iter().for_each(|note| text.line(note));
    }
}
