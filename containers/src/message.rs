//! The messages between the supervisor and the guest, as length-prefixed JSON.

use std::ffi::OsString;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::limits::{GuestLimits, LimitsHit};

pub const HOSTNAME: &str = "hb";

/// The folder that the work folder is mounted on.
pub const WORKSPACE: &str = "/workspace";

/// A writable folder of the sandbox, where the guest puts the CA certificate and the home folder.
pub const RUN_FOLDER: &str = "/run/hb";

/// The supervisor can save this folder's content at the end. It is mounted `noexec`.
pub const DOWNLOADS: &str = "/downloads";

/// The other writable folders.
pub const SCRATCH: [&str; 3] = ["/tmp", "/dev/shm", RUN_FOLDER];

/// The maximum size of a message from the guest.
pub const MAX_REPORT_BYTES: u32 = 4096;

/// The maximum size of a message to the guest. It is far more than the kernel allows for a command
/// line and an environment, even as JSON.
pub const MAX_INSTRUCTION_BYTES: u32 = 64 << 20;

/// The supervisor's first message. Each later one is an [`Instruction`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub work: Option<Access>,
    pub mounts: Vec<ExpectedMount>,
    /// The size of the terminal to give the workload, in place of pipes.
    pub terminal: Option<TerminalSize>,
    pub ca: CaBundle,
    /// Ports on the sandbox's loopback that lead to the proxy, as if they were the origin's.
    pub direct_ports: Vec<u16>,
    pub guest_limits: GuestLimits,
    pub needs_downloads: bool,
}

/// A mount that must be in its place before the workload starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExpectedMount {
    pub path: OsString,
    /// The device and inode that it must have, if its source is in a folder that others can change.
    pub inode: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    ReadOnly,
    Writable,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

/// The run's CA, in the forms that programs look for.
#[derive(Debug, Serialize, Deserialize)]
pub struct CaBundle {
    pub pem: String,
    pub spki: String,
    pub nss_database: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Instruction {
    /// Signal the workload's own process.
    Signal(i32),
    /// Signal the workload's process group.
    SignalGroup(i32),
    /// Signal the foreground job of the workload's terminal.
    SignalJob(i32),
    /// Stop every process.
    Pause,
    Resume,
    Resize(TerminalSize),
    /// Kill every process, and stay so that the downloads can be fetched.
    Kill,
}

/// A message from the guest. The workload may have compromised the guest, so none is trusted.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The workload, or the process or connection that a stream asked for, has started.
    Started,
    Failed(StartError),
    Exited(Exit),
}

/// Why something did not start.
#[derive(Debug, Serialize, Deserialize)]
pub struct StartError {
    pub status: u8,
    pub cause: String,
    pub help: String,
}

/// The workload has ended, and so has every other process.
#[derive(Debug, Serialize, Deserialize)]
pub struct Exit {
    /// The exit status, as a shell reports it.
    pub status: u8,
    pub limits_hit: LimitsHit,
    pub has_downloads: bool,
    /// Whether the guest could bind ports 53, 80 and 443.
    pub had_low_ports: bool,
}

impl StartError {
    pub(crate) fn new(cause: String, help: &str) -> Self {
        Self { status: 125, cause, help: help.into() }
    }
}

pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let length = u32::try_from(json.len()).map_err(io::Error::other)?;
    stream.write_all(&[length.to_be_bytes().as_slice(), &json].concat()).await?;
    stream.flush().await
}

/// Reads one message of at most `limit` bytes.
pub async fn receive<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    limit: u32,
) -> io::Result<T> {
    let length = stream.read_u32().await?;
    if length > limit {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "a message on the link is too long",
        ));
    }
    let mut json = vec![0; length as usize];
    stream.read_exact(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_oversized_message_is_refused_before_it_is_read() {
        let error = receive::<Report>(&mut [0xff; 4].as_slice(), 4096).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }
}
