//! The reply to one browser command.

use serde::{Deserialize, Serialize};

use super::attribution::WithheldView;
use super::hold::{HoldSummary, HoldView, SettledHold};
use super::present;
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
    /// What the page has tried to send by itself since the last reply. None of it was sent or asked about.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<WithheldView>,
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
        self.withheld.render(text);
        if !self.withheld.is_empty() {
            text.line("The page's own writes were withheld. If it needs one to work or to save, use `ask ID`.");
        }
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
        text.all_fenced(&self.output);
        text.all_fenced(&self.remarks);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn held() -> Value {
        json!({
            "status": "held", "message": "It waits.", "next": "Use `wait`.", "run": "r",
            "untrusted": Source::Page, "screenshot": null, "note": "A note.",
            "tab": 1, "url": "https://a.test/", "title": "PAGE-title",
            "hold": {
                "id": "h", "run": "r", "kind": "write", "method": "POST", "url": "PAGE-hold",
                "preview": "PAGE-preview", "preview_truncated": false, "size": 1, "sha256": "",
                "content_type": null, "expires_at": "",
            },
            "waiting": [{ "id": "w", "kind": "first-visit", "method": "GET", "url": "PAGE-waiting" }],
            "settled": [
                { "id": "s", "kind": "write", "method": "PUT", "url": "PAGE-settled", "outcome": "not-sent" },
                { "id": "t", "kind": "handover", "outcome": "given-back" },
            ],
            "earlier": [
                { "command": "get", "status": "ok", "value": "PAGE-value" },
                {
                    "command": "click", "status": "error", "code": "refused",
                    "error": "PAGE-error", "reason": "denied", "next": "PAGE-next",
                },
            ],
        })
    }

    #[test]
    fn reply_is_read_back_with_the_same_keys_and_nulls() {
        assert_eq!(json!(StepReply::deserialize(held()).unwrap()), held());
    }

    #[test]
    fn all_that_a_page_chose_is_shown_inside_the_fence() {
        let text = StepReply::deserialize(held()).unwrap().to_text();
        let (_, rest) = text.split_once("<page-data-").unwrap();
        let (fenced, _) = rest.split_once("</page-data-").unwrap();
        let chosen = held().to_string().matches("PAGE-").count();
        let shown = [fenced, &text].map(|text| text.matches("PAGE-").count());
        assert_eq!(shown, [chosen; 2], "{text}");
    }

    #[test]
    fn earlier_results_file_and_remarks_stay_under_its_heading() {
        let earlier =
            json!({ "command": "screenshot", "status": "ok", "path": "/a.png", "cut": "Cut." });
        let reply =
            StepReply::deserialize(json!({ "status": "ok", "earlier": [earlier] })).unwrap();
        let text = reply.to_text();
        assert!(text.contains("`screenshot`: ok\nSaved in /a.png\nCut.\n</page-data-"), "{text}");
    }
}
