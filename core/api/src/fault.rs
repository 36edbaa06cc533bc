//! Why a command failed, and what to do next.

use std::fmt;

use hb_policy::inert;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::escape::clip;

/// A failure. Its message may quote a page. Its next step never does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS, thiserror::Error)]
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

/// The kinds of failure. The reference of `hb`'s results says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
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
    TooLarge,
    DialogOpen,
    Script,
    Adapter,
    Model,
    Routine,
    Tests,
    Unfinished,
    LoadFailed,
    LoginNeeded,
    Timeout,
    Browser,
    System,
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The result of a command, or of a part of one.
pub type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    /// A failure with no reason of the proxy's.
    pub fn new(code: Code, message: impl Into<String>, next: impl Into<String>) -> Self {
        Self { code, message: message.into(), next: next.into(), reason: None }
    }

    /// A refusal by the policy or the user.
    pub fn refused(reason: &str, message: impl Into<String>, next: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::new(Code::Refused, message, next) }
    }

    /// A failure of this machine, in the attempt to do `what`.
    pub fn system(what: impl fmt::Display, error: impl fmt::Display) -> Self {
        let next = "Check the free space and the permissions there, and try again.";
        Self::new(Code::System, inert(&format!("Cannot {what}: {error}.")), next)
    }

    /// A failure of the browser itself.
    pub fn browser(what: &str) -> Self {
        let message = format!("The browser could not do that: {}.", clip(what, 200));
        Self::new(Code::Browser, message, "Take a new snapshot, and try again.")
    }
}
