//! The replies about runs that wrap what the records say.

use serde::{Deserialize, Serialize};

use crate::record::{RunList, RunStatus, StepRecord};
use crate::step::StepBody;
use crate::{Message, Render, Text, Untrusted};

/// The reply of `hb op status`, `hb op runs` and `hb op stop`. Every version must read that of a stop.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OpReply {
    /// `None` if the command failed and there is only a warning.
    #[serde(flatten)]
    pub result: Option<OpResult>,
    /// The ids of the runs whose sandboxes the client ended itself, because the daemon did not answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Vec<String>>,
    /// It is not part of the rendered text, because the command line prints it on stderr.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OpResult {
    List(RunList),
    Status(Box<RunStatus>),
}

impl Render for OpReply {
    fn render(&self, text: &mut Text) {
        match &self.result {
            Some(OpResult::List(list)) => list.render(text),
            Some(OpResult::Status(status)) => status.render(text),
            None => {}
        }
    }
}

/// The reply of `hb browser close`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum CloseReply {
    Closed(Box<RunStatus>),
    NotOpen(Message),
    /// The user has taken the run over, so it stays open.
    Held(Box<StepBody>),
}

impl Render for CloseReply {
    fn render(&self, text: &mut Text) {
        match self {
            Self::Closed(status) => status.render(text),
            Self::NotOpen(message) => message.render(text),
            Self::Held(step) => step.render(text),
        }
    }
}

/// The reply to a client that follows a run. It prints `news` as progress, and `status` at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunUpdate {
    #[serde(flatten)]
    pub status: RunStatus,
    pub news: RunNews,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunNews {
    pub is_open: bool,
    /// The plan in the model's own words.
    pub plan: Option<Untrusted>,
    /// The steps after the one that the request named.
    pub steps: Vec<StepRecord>,
}

impl Render for RunUpdate {
    fn render(&self, text: &mut Text) {
        self.status.render(text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reply;

    #[test]
    fn replies_to_a_stop_are_those_of_version_0_1_0() {
        let run = r#""cost_usd":0.0,"ended":"2027-01-01T00:00:01.000Z","feature":"browse","folder":"/f","name":"n","project":null,"run":"r","started":"2027-01-01T00:00:00.000Z","state":"stopped""#;
        for json in [
            format!(r#"{{{run},"status":"ok","summary":"s"}}"#),
            format!(r#"{{"runs":[{{{run},"summary":"s"}}],"status":"ok","warning":"w"}}"#),
            r#"{"message":"No run is open.","runs":[],"status":"ok"}"#.into(),
            r#"{"code":"no-run","error":"e","next":"n","status":"error","warning":"w"}"#.into(),
        ] {
            assert_eq!(serde_json::from_str::<Reply<OpReply>>(&json).unwrap().to_json(), json);
        }
    }
}
