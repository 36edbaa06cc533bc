//! The replies that the daemon itself produces, as opposed to those of a run or a workflow.

mod holds;
mod runs;
mod schedules;

use serde::{Deserialize, Serialize};

pub use self::holds::{HoldList, RunHold};
pub use self::runs::{CloseReply, OpReply, OpResult, RunNews, RunUpdate};
pub use self::schedules::{ScheduleList, ScheduleStatus};
use crate::{Render, Text};

/// The body of a reply that only says that the request succeeded.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Empty {}

impl Render for Empty {
    fn render(&self, _: &mut Text) {}
}

/// The reply of `hb daemon status` and `hb daemon stop`. Every version must be able to read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DaemonStatus {
    pub running: bool,
    #[serde(flatten)]
    pub process: Option<DaemonProcess>,
    /// How the daemon was stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DaemonProcess {
    pub pid: u32,
    pub version: String,
    pub open_runs: usize,
}

impl DaemonStatus {
    pub fn running(process: DaemonProcess) -> Self {
        Self { running: true, process: Some(process), message: None }
    }

    pub fn stopped(message: impl Into<String>) -> Self {
        Self { running: false, process: None, message: Some(message.into()) }
    }
}

impl Render for DaemonStatus {
    fn render(&self, text: &mut Text) {
        match (&self.process, &self.message) {
            (Some(DaemonProcess { pid, open_runs, .. }), _) => text.line(format_args!(
                "The daemon is running as process {pid}. Open runs: {open_runs}."
            )),
            (None, Some(message)) => text.line(message),
            (None, None) => text.line("The daemon is not running."),
        }
    }
}

/// Where the card page is served. It has no `Debug`, so that the link cannot reach a log.
#[derive(Serialize, Deserialize)]
pub struct PageAddress {
    pub url: String,
    /// A single-use link that authorizes a browser, if the request asked for one.
    pub link: Option<String>,
}

impl Render for PageAddress {
    /// Leaves the link out, because an agent may read the output.
    fn render(&self, text: &mut Text) {
        text.line(&self.url);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reply;
    use crate::request::Request;
    use crate::request::op::Op;

    #[test]
    fn status_and_stop_messages_are_those_of_version_0_1_0() {
        let stop_all = Request::Op { op: Op::Stop { run: None }, folder: "/".into() };
        assert_eq!(
            serde_json::to_string(&[Request::DaemonStatus, Request::DaemonStop, stop_all]).unwrap(),
            r#"["daemon-status","daemon-stop",{"op":{"op":{"command":"stop","run":null},"folder":{"Unix":[47]}}}]"#
        );
        let process = DaemonProcess { pid: 7, version: "0.1.0".into(), open_runs: 2 };
        for (json, status) in [
            (
                r#"{"open_runs":2,"pid":7,"running":true,"status":"ok","version":"0.1.0"}"#,
                DaemonStatus::running(process),
            ),
            (r#"{"message":"Bye.","running":false,"status":"ok"}"#, DaemonStatus::stopped("Bye.")),
        ] {
            let reply: Reply<DaemonStatus> = serde_json::from_str(json).unwrap();
            assert_eq!(reply.to_json(), json);
            assert_eq!(reply.body, Some(status));
        }
    }
}
