//! Why a run did not come about, or broke off.

use std::fmt::Display;

use hb_policy::inert;

/// The exit status for the supervisor's own failures.
pub(crate) const OWN_FAILURE: u8 = 125;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Proxy(#[from] hb_proxy::Error),
    #[error("{cause}\n  help: {next}")]
    Run { status: u8, cause: String, next: String },
}

impl Failure {
    /// Either text may come from the engine or the sandbox, so both are made inert.
    pub(crate) fn new(cause: impl Display, next: &str) -> Self {
        Self::with_status(OWN_FAILURE, cause, next)
    }

    pub(crate) fn with_status(status: u8, cause: impl Display, next: &str) -> Self {
        Self::Run { status, cause: inert(&cause.to_string()), next: inert(next) }
    }

    pub(crate) fn status(&self) -> u8 {
        match self {
            Self::Proxy(_) => OWN_FAILURE,
            Self::Run { status, .. } => *status,
        }
    }
}
