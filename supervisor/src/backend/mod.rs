//! Back ends, which turn a [`SandboxSpec`] into a running guest and the pipe to it.
//!
//! Everything that crosses the sandbox's boundary at run time goes over that pipe, so a back end
//! has nothing to do between starting a sandbox and removing it.

pub(crate) mod bubblewrap;
pub(crate) mod docker;
pub(crate) mod kubernetes;

use std::sync::{Arc, Mutex};

use hb_guest::limits::{GuestLimits, LimitsHit};
use hb_guest::link::Distance;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::cleanup::Cleaner;
use crate::failure::Failure;
use crate::spec::SandboxSpec;

/// How much of the back end's and the guest's stderr is kept for an error message.
const MAX_STDERR_BYTES: usize = 2048;

/// One way to make a sandbox. A value manages one sandbox.
pub(crate) trait Backend {
    /// Finds out where its sandbox will be. This is called first.
    async fn locate(&mut self) -> Result<Distance, Failure>;

    /// Starts the guest in a new sandbox. A far one gets an empty folder for each outermost share.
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

/// The start of a guest's stderr. Clones are the same.
#[derive(Clone, Default)]
struct Stderr(Arc<Mutex<Vec<u8>>>);

impl Stderr {
    fn add(&self, bytes: &[u8]) {
        if let Ok(mut text) = self.0.lock() {
            let room = MAX_STDERR_BYTES.saturating_sub(text.len());
            text.extend(bytes.iter().take(room));
        }
    }

    fn text(&self) -> Vec<u8> {
        self.0.lock().map(|text| text.clone()).unwrap_or_default()
    }
}

/// What a back end knows about a sandbox that it has removed.
pub(crate) struct Removed {
    /// The start of what the back end and the guest wrote to stderr.
    pub(crate) stderr: Vec<u8>,
    pub(crate) limits_hit: LimitsHit,
}
