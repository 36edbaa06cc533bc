//! Why a command failed, and what to do next.

use hb_policy::inert;
use serde::{Deserialize, Serialize};

/// A failure. Its message may quote a page. Its next step never does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// Its kind, for programs.
    pub code: Code,
    /// What happened.
    #[serde(rename = "error")]
    pub message: String,
    /// What to do now.
    pub next: String,
    /// For a refusal, its `hb-reason`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The kinds of failure. `docs/core.md` says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Code {
    Usage,
    BadPolicy,
    UntrustedPolicy,
    NoRun,
    Refused,
    ToolOff,
    SecretField,
    StaleRef,
    Covered,
    NotReady,
    WrongTarget,
    DialogOpen,
    Script,
    Adapter,
    Model,
    Routine,
    Tests,
    Unfinished,
    LoadFailed,
    Timeout,
    Browser,
    System,
}

/// What the commands give.
pub type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    /// A failure with no reason of the proxy's.
    pub fn new(code: Code, message: impl Into<String>, next: impl Into<String>) -> Self {
        Self { code, message: message.into(), next: next.into(), reason: None }
    }

    /// A refusal by the policy or the person.
    pub fn refused(reason: &str, message: impl Into<String>, next: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::new(Code::Refused, message, next) }
    }

    /// A failure of this machine, in the attempt to do `what`.
    pub fn system(what: impl std::fmt::Display, error: impl std::fmt::Display) -> Self {
        let next = "Check the free space and the permissions there, and try again.";
        Self::new(Code::System, inert(&format!("Cannot {what}: {error}.")), next)
    }

    pub(crate) fn browser(what: &str) -> Self {
        let message = format!("The browser could not do that: {}.", clip(what, 200));
        Self::new(Code::Browser, message, "Take a new snapshot, and try again.")
    }
}

/// `text` made inert, and cut after `most` characters.
pub fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => inert(text.get(..end).unwrap_or_default()) + "…",
        None => inert(text),
    }
}
