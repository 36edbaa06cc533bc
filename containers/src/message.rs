//! The messages between the supervisor and the guest, as length-prefixed JSON.

use std::ffi::OsString;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::limits::{GuestLimits, LimitsHit};

pub const HOSTNAME: &str = "hb";

/// The guest's program, inside every sandbox.
pub const GUEST_PATH: &str = "/.hb/hb-guest";

/// How long a pod may take to start, with the pulling of its images.
pub const MAX_POD_START_TIME: Duration = Duration::from_mins(10);

/// How a guest's error begins if its pod may not do what a sandbox needs.
pub const NO_NAMESPACES: &str = "the pod may not make its own network and mounts";

/// This path always leads to the work folder.
pub const WORKSPACE: &str = "/workspace";

/// A writable folder of the sandbox, where the guest puts the CA certificate and the home folder.
pub const RUN_FOLDER: &str = "/run/hb";

/// The sandbox's home folder.
pub const HOME: &str = "/run/hb/home";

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
    /// Its variables apply to every process.
    pub workload: Launch,
    /// The work folder's path in the sandbox.
    pub work: Option<(OsString, Access)>,
    pub mounts: Vec<ExpectedMount>,
    /// Folders to search for programs before the sandbox's own.
    pub program_folders: Vec<OsString>,
    /// Links to make in the home folder: each one's relative path, and its destination.
    pub home_links: Vec<(OsString, OsString)>,
    /// The settings that git gets from the user's own, in git's syntax.
    pub git_settings: Vec<u8>,
    /// The empty folders that the supervisor fills over the link, since it cannot mount them.
    pub copied_folders: Vec<OsString>,
    pub ca: CaBundle,
    pub ports: Ports,
    pub guest_limits: GuestLimits,
    pub needs_downloads: bool,
}

/// The mounts that a pod's guest makes. It gets this before the link begins.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PodSetup {
    pub scratch_bytes: u64,
    /// Writable folders of that size, outermost first.
    pub scratch: Vec<PathBuf>,
    /// A second path for a folder, and that folder.
    pub aliases: Vec<(PathBuf, PathBuf)>,
    /// Files of the image, with their new content.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// The line to add to `/etc/passwd`.
    pub user: String,
}

/// A process to start.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    /// The size of the terminal to give it, in place of pipes.
    pub terminal: Option<TerminalSize>,
}

/// Where the guest listens on behalf of the proxy, besides ports 80 and 443.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ports {
    /// Ports of `localhost` that lead to the proxy, as if they were the origin's.
    pub direct: Vec<u16>,
    pub tcp: Vec<TcpSite>,
}

/// A site that the policy lists under `[[tcp]]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TcpSite {
    /// As a URL spells it.
    pub host: String,
    pub port: u16,
    /// The loopback addresses that the host stands for. If there are none, the guest gives the name one.
    pub addresses: Vec<IpAddr>,
}

/// A connection to another machine that found no listener.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attempt {
    pub host: String,
    /// The guest cannot see it in a container.
    pub port: Option<u16>,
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CaBundle {
    pub pem: String,
    pub spki: String,
    pub nss_database: Vec<u8>,
    pub java_key_store: Vec<u8>,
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

/// The workload has ended, and so has every other process. Or an attached process has ended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Exit {
    /// The exit status, as a shell reports it.
    pub status: u8,
    pub limits_hit: LimitsHit,
    pub has_downloads: bool,
    /// Whether the guest could bind ports 53, 80 and 443.
    pub had_low_ports: bool,
}

impl StartError {
    pub fn new(cause: String, help: &str) -> Self {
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
