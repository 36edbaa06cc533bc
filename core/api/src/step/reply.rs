//! The reply to one browser command.

use serde::{Deserialize, Serialize};

use super::hold::{HoldSummary, HoldView, SettledHold, present};
use crate::browser::{Output, PageState};
use crate::fault::Fault;
use crate::record::HandoverReason;
use crate::reply::{Remarks, Reply, Status};
use crate::text::{Render, Source, Text};

pub type StepReply = Reply<StepBody>;

/// A command's own result, and everything else that the agent has not been told yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepBody {
    /// The run's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The hold that blocks the command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<HoldView>,
    /// The path of that hold's screenshot, or `null`. A handover does not have the field.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub screenshot: Option<Option<String>>,
    /// Beside an error: why the user is now asked to take over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handover: Option<HandoverReason>,
    /// The other pending holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<HoldSummary>,
    /// The holds that have ended since the last reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settled: Vec<SettledHold>,
    /// The results of commands that returned `held`, and have finished since the last reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<EarlierStep>,
    #[serde(flatten)]
    pub remarks: Remarks,
    #[serde(flatten)]
    pub page: PageState,
    /// It must be the last field, because it is read back from the keys that the others leave.
    #[serde(flatten)]
    pub output: Output,
}

/// The late result of a command that returned `held`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EarlierStep {
    pub command: String,
    #[serde(flatten)]
    pub status: Status,
    #[serde(flatten)]
    pub remarks: Remarks,
    #[serde(flatten)]
    pub output: Output,
}

impl Render for StepBody {
    fn render(&self, text: &mut Text) {
        text.quotes(Source::Page);
        self.page.render_tab(text);
        text.error_here();
        self.hold.render(text);
        if let Some(reason) = self.handover {
            text.fenced(|_| format!("The user is asked to take over ({reason})."));
        }
        for hold in &self.waiting {
            text.fenced(|fence| format!("Also waiting for the user: {}", hold.describe(fence)));
        }
        self.settled.render(text);
        self.earlier.render(text);
        self.page.render_events(text);
        if let Some(Some(path)) = &self.screenshot {
            text.line(format_args!("Screenshot: {path}"));
        }
        self.output.render(text);
        self.remarks.render(text);
    }
}

impl Render for EarlierStep {
    fn render(&self, text: &mut Text) {
        let heading = |status| format!("The earlier `{}`: {status}", self.command);
        text.fenced(|_| match &self.status {
            Status::Ok => heading("ok"),
            Status::Held { .. } => heading("held"),
            Status::Error(Fault { message, reason: Some(reason), next, .. }) => {
                format!("{}\n{message}\nReason: {reason}. {next}", heading("error"))
            }
            Status::Error(Fault { message, .. }) => format!("{}\n{message}", heading("error")),
        });
        self.output.render(text);
        self.remarks.render(text);
    }
}
