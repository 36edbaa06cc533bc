//! What the daemon and its clients say, one JSON message to a line. Both are of one version.

pub mod op;
pub mod schedule;
pub mod site;

use std::ffi::OsString;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use self::op::{Flight, Op};
use self::schedule::ScheduleCall;
use self::site::{Call, Grant, Options};
use crate::browser::Command;
use crate::{Feature, Language};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub const MAX_REQUEST_BYTES: u64 = 8 << 20;

/// The daemon's first message. Until a client has it, the daemon may be leaving, and has taken no request.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub pid: u32,
}

pub type Environment = Vec<(OsString, OsString)>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    Browser(Box<Browse>),
    Site(Box<SiteCall>),
    Adapter(Decision),
    Launch(Box<Launch>),
    /// Waits a while for news of a run, and gives its steps after this one.
    Follow {
        run: String,
        after: u32,
    },
    SaveRoutine {
        run: String,
        name: String,
        language: Language,
        folder: OsString,
    },
    Schedule(ScheduleCall),
    Op {
        op: Op,
        folder: OsString,
    },
    /// What waits for the person, in all runs.
    Waiting,
    Answer {
        id: String,
        allow: bool,
    },
    Consent {
        feature: Feature,
        agreed: bool,
    },
    /// Opens the card page. The reply has a link only if one is asked for.
    Page {
        env: Environment,
        wants_link: bool,
        forgets: bool,
    },
    DaemonStatus,
    DaemonStop,
}

impl Request {
    /// Every version must take these, so that an upgrade never keeps anyone from stopping.
    pub fn suits_any_version(&self) -> bool {
        matches!(self, Self::DaemonStatus | Self::DaemonStop | Self::Op { op: Op::Stop { .. }, .. })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Browse {
    pub command: Command,
    pub run: String,
    pub timeout: Option<f64>,
    /// The client's current folder.
    pub folder: OsString,
    /// The program that asks.
    pub through: String,
    /// For a command that may start a run, the client's environment, which has the policy's secrets.
    pub env: Environment,
}

#[derive(Serialize, Deserialize)]
pub struct SiteCall {
    pub call: Call,
    pub options: Options,
    pub folder: OsString,
    pub through: String,
    pub env: Environment,
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub flight: Flight,
    pub folder: OsString,
    pub through: String,
    pub env: Environment,
    /// Whether the client asks the run's questions at a terminal.
    pub is_attended: bool,
}

/// What the person has decided about an adapter.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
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
    most_bytes: u64,
) -> io::Result<T> {
    let mut line = Vec::new();
    from.take(most_bytes).read_until(b'\n', &mut line).await?;
    if line.last() != Some(&b'\n') {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(serde_json::from_slice(&line)?)
}
