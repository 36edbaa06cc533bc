//! The protocol of the daemon's socket.
//!
//! Each message is one line of JSON. The daemon sends a [`Hello`], the client sends one [`Request`],
//! and the daemon sends one [`Reply`](crate::Reply). Each request names the type of its reply's body.

pub mod op;
pub mod schedule;
pub mod site;

use std::ffi::OsString;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use self::op::{Op, WorkflowCommand};
use self::schedule::ScheduleRequest;
use self::site::{AdapterCommand, AdapterOptions, Grant};
use crate::browser::Command;
use crate::{Feature, Language};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub const MAX_REQUEST_BYTES: u64 = 8 << 20;

/// The exit status of a daemon that finds another one running.
pub const ALREADY_RUNNING: u8 = 75;

/// The daemon's first message. If the connection closes before it, the daemon has read no request.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub pid: u32,
    /// The daemon's [`build_id`]. Version 0.1.0 sends none.
    #[serde(default)]
    pub build: Vec<u8>,
}

/// Identifies this program's code, which the version does not: the linker computes it from the whole binary.
pub fn build_id() -> &'static [u8] {
    buildid::build_id().unwrap_or_default()
}

impl Hello {
    pub fn of_this_process() -> Self {
        Self { version: VERSION.into(), pid: std::process::id(), build: build_id().into() }
    }
}

pub type Environment = Vec<(OsString, OsString)>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// Runs a browser command. Reply: `StepBody`, but for `close` a `CloseReply`.
    Browser(Box<BrowserRequest>),
    /// Runs an adapter, or waits for one. Reply: `AdapterReply`.
    Site(Box<AdapterRequest>),
    /// Reply: `Empty`.
    Adapter(AdapterDecision),
    /// Starts a workflow, and does not wait for its end. Reply: `RunStatus`.
    Launch(Box<StartRun>),
    /// Waits up to a second for a change in a run, and lists its steps after `after`. Reply: `RunUpdate`.
    Follow {
        run: String,
        after: u32,
    },
    /// Reply: `SavedRoutine`.
    SaveRoutine {
        run: String,
        name: String,
        language: Language,
        folder: OsString,
    },
    Schedule(ScheduleRequest),
    /// Reply: `OpReply`.
    Op {
        op: Op,
        folder: OsString,
    },
    /// Lists the holds of all open runs. Reply: `HoldList`.
    Waiting,
    /// Answers one of hb's own questions. The proxy's holds are answered on its control socket. Reply: `Empty`.
    Answer {
        id: String,
        allow: bool,
    },
    /// Records the user's answer to a feature's notice. Reply: `Empty`.
    Consent {
        feature: Feature,
        agreed: bool,
    },
    /// Starts serving the card page, or revokes its keys. Reply: `PageAddress`.
    Page {
        env: Environment,
        action: PageAction,
    },
    /// Reply: `DaemonStatus`.
    DaemonStatus,
    /// Stops all runs and exits. Reply: `DaemonStatus`.
    DaemonStop,
}

impl Request {
    /// Whether every version and build accepts this request, so that an upgrade never prevents a stop.
    pub fn suits_any_version(&self) -> bool {
        matches!(self, Self::DaemonStatus | Self::DaemonStop | Self::Op { op: Op::Stop { .. }, .. })
    }
}

#[derive(Serialize, Deserialize)]
pub struct BrowserRequest {
    pub command: Command,
    pub run: String,
    pub timeout: Option<f64>,
    /// The agent's purpose.
    pub why: Option<String>,
    /// The client's current folder.
    pub folder: OsString,
    /// The client's name, for the record's `asked_by`.
    pub through: String,
    /// The client's environment, which holds the policy's secrets. Empty unless the command may start a run.
    pub env: Environment,
}

#[derive(Serialize, Deserialize)]
pub struct AdapterRequest {
    pub call: AdapterCommand,
    pub options: AdapterOptions,
    pub folder: OsString,
    pub through: String,
    pub env: Environment,
}

#[derive(Serialize, Deserialize)]
pub struct StartRun {
    pub workflow: WorkflowCommand,
    pub folder: OsString,
    pub through: String,
    pub env: Environment,
    /// Whether the client shows the run's holds to the user at a terminal.
    pub is_attended: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PageAction {
    Serve,
    /// Also issues a link, and keeps the request's environment for the runs that the page starts.
    ServeWithLink,
    RevokeKeys,
}

/// The user's decision about an adapter.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AdapterDecision {
    Approve { name: String, content: String },
    Grant { name: String, sha256: String, grant: Grant },
    Revoke { name: String, grant: Option<Grant> },
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line).await
}

pub async fn receive<T: DeserializeOwned>(
    from: &mut (impl AsyncBufRead + Unpin),
    max_bytes: u64,
) -> io::Result<T> {
    let mut line = Vec::new();
    from.take(max_bytes).read_until(b'\n', &mut line).await?;
    if line.last() != Some(&b'\n') {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(serde_json::from_slice(&line)?)
}
