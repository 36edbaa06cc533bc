//! Why the proxy cannot start or reload.

use std::fmt::Display;
use std::path::Path;

use hb_policy::{PolicyError, inert};

/// A failure to start or reload. It displays the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy is wrong.
    #[error("{place}: {error}")]
    Policy {
        /// The file, line and column, or the flag.
        place: String,
        /// What is wrong there.
        error: PolicyError,
    },
    /// An option is wrong.
    #[error("{cause}\n  help: {next}")]
    Usage {
        /// What is wrong.
        cause: String,
        /// What to do.
        next: String,
    },
    /// The system did not provide what the proxy needs.
    #[error("{cause}\n  help: {next}")]
    System {
        /// What failed.
        cause: String,
        /// What to do.
        next: String,
    },
}

impl Error {
    pub(crate) fn usage(cause: impl Display, next: impl Into<String>) -> Self {
        Self::Usage { cause: inert(&cause.to_string()), next: next.into() }
    }

    pub(crate) fn system(cause: impl Display, next: impl Into<String>) -> Self {
        Self::System { cause: inert(&cause.to_string()), next: next.into() }
    }

    /// A failure to `act` on `path`, which `flag` lets the user choose.
    pub(crate) fn file(act: &str, path: &Path, error: impl Display, flag: &str) -> Self {
        Self::system(
            format!("cannot {act} {}: {error}", path.display()),
            format!("check its folder and permissions, or choose another place with {flag}"),
        )
    }
}
