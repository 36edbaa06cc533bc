//! The error type of the supervisor: a cause, advice, and an exit status.

use std::fmt::Display;
use std::io;

use hb_policy::inert;

/// The exit status for the supervisor's own failures.
pub(crate) const SUPERVISOR_FAILED: u8 = 125;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Proxy(#[from] hb_proxy::Error),
    #[error("{cause}\n  help: {help}")]
    Supervisor { status: u8, cause: String, help: String },
}

impl Failure {
    /// Either text may come from the engine or the sandbox, so both are escaped for the terminal.
    pub(crate) fn new(cause: impl Display, help: &str) -> Self {
        Self::with_status(SUPERVISOR_FAILED, cause, help)
    }

    pub(crate) fn with_status(status: u8, cause: impl Display, help: &str) -> Self {
        Self::Supervisor { status, cause: inert(&cause.to_string()), help: inert(help) }
    }

    /// The same failure, with better advice.
    pub(crate) fn with_help(self, help: &str) -> Self {
        match self {
            Self::Supervisor { status, cause, .. } => {
                Self::Supervisor { status, cause, help: inert(help) }
            }
            other => other,
        }
    }

    pub(crate) fn spawn(error: io::Error) -> Self {
        Self::new(format!("cannot start a process: {error}"), "raise `ulimit -u`")
    }

    pub(crate) fn state_folder(error: io::Error) -> Self {
        let cause = format!("cannot write to the state folder: {error}");
        Self::new(cause, "free disk space, or give another --state")
    }

    pub(crate) fn status(&self) -> u8 {
        match self {
            Self::Proxy(_) => SUPERVISOR_FAILED,
            Self::Supervisor { status, .. } => *status,
        }
    }
}
