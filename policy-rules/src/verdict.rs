//! The words of a decision: its verdict, the reason for a denial, and the entry behind it.

use std::fmt;
use std::sync::Arc;

/// What happens to a request, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub enum Verdict {
    /// It passes.
    Allow,
    /// It is a write, and waits for a person.
    Hold,
    /// It is a first visit, and waits for a person.
    Ask,
    /// It is refused.
    Deny,
}

impl Verdict {
    /// The verdict's fixed name.
    pub fn code(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Hold => "hold",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

/// Why the policy refuses. Where several reasons apply, the earliest here is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Reason {
    /// The request cannot be read in exactly one way.
    Malformed,
    /// The request names two different sites.
    HostMismatch,
    /// The URL is not `http`, `https` or `about:blank`.
    Scheme,
    /// A `blocked` entry covers the site.
    BlockedSite,
    /// The site is at a closed address.
    PrivateAddress,
    /// No entry covers the site, and the default is `blocked`.
    UnlistedSite,
    /// A rule forbids the request.
    Rule,
}

impl Reason {
    /// The reason's fixed name, as the `hb-reason` header gives it.
    pub fn code(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::HostMismatch => "host-mismatch",
            Self::Scheme => "scheme",
            Self::BlockedSite => "blocked-site",
            Self::PrivateAddress => "private-address",
            Self::UnlistedSite => "unlisted-site",
            Self::Rule => "rule",
        }
    }
}

/// A refusal. Its texts are inert, and name no address that the client did not give itself.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} {next}")]
#[non_exhaustive]
#[must_use]
pub struct Denial {
    /// The kind of refusal.
    pub reason: Reason,
    /// What is wrong, in a sentence.
    pub cause: String,
    /// What to do about it, in a sentence.
    pub next: String,
    /// The entry that decided, if one did.
    pub basis: Option<Basis>,
}

impl Denial {
    pub(crate) fn new(reason: Reason, cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self { reason, cause: cause.into(), next: next.into(), basis: None }
    }

    pub(crate) fn by(self, basis: &Basis) -> Self {
        Self { basis: Some(basis.clone()), ..self }
    }
}

/// The part of a policy that made a decision. It displays as `blocked = "example.com"`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Basis {
    text: Arc<str>,
    line: Option<usize>,
}

impl Basis {
    pub(crate) fn new(text: String, line: Option<usize>) -> Self {
        Self { text: text.into(), line }
    }

    /// Its line in the policy file. An entry that was added from outside the file has none.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
