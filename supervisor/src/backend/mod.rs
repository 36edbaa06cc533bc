//! Back ends, which turn a [`SandboxSpec`] into a running guest and the pipe to it.
//!
//! Everything that crosses the sandbox's boundary at run time goes over that pipe, so a back end
//! has nothing to do between starting a sandbox and removing it.

pub(crate) mod bubblewrap;
pub(crate) mod docker;

use std::ffi::OsString;

use hb_guest::limits::{GuestLimits, LimitsHit};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::cleanup::Cleaner;
use crate::failure::Failure;
use crate::spec::SandboxSpec;

/// How much of the back end's and the guest's stderr is kept for an error message.
const MAX_STDERR_BYTES: usize = 2048;

/// One way to make a sandbox. A value manages one sandbox.
pub(crate) trait Backend {
    /// Starts the guest in a new sandbox.
    ///
    /// Each resource must be registered with `cleaner` before it is created. Whether this succeeds,
    /// fails or is cancelled, the caller then calls [`remove`](Self::remove).
    async fn start(&mut self, spec: &SandboxSpec, cleaner: &Cleaner) -> Result<Started, Failure>;

    /// Kills everything in the sandbox, with or without the guest's help, and waits until it is gone.
    async fn remove(self, reason: RemovalReason) -> Removed;

    /// Whether its sandboxes run the host's own programs.
    const RUNS_HOST_PROGRAMS: bool;

    /// What the user can do about a sandbox that failed to start with this error text.
    fn help_for(error: &str) -> &'static str;
}

/// A sandbox whose guest is waiting for its first message.
pub(crate) struct Started {
    pub(crate) pipe: Pipe,
    pub(crate) guest_limits: GuestLimits,
    /// The command that starts the guest's program in the sandbox.
    pub(crate) guest_command: Vec<String>,
    /// Variables of the image that the workload should get, but that were withheld from the guest.
    pub(crate) workload_env: Vec<(OsString, OsString)>,
}

/// The guest's stdout and stdin.
pub(crate) struct Pipe {
    pub(crate) from_guest: Box<dyn AsyncRead + Send + Unpin>,
    pub(crate) to_guest: Box<dyn AsyncWrite + Send + Unpin>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RemovalReason {
    RunEnded,
    /// The pipe closed unexpectedly, so the back end should take a moment to find out why.
    GuestLost,
}

/// What a back end knows about a sandbox that it has removed.
pub(crate) struct Removed {
    /// The start of what the back end and the guest wrote to stderr.
    pub(crate) stderr: Vec<u8>,
    pub(crate) limits_hit: LimitsHit,
}
