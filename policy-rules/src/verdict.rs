//! Verdicts, and the reasons for a denial.

use crate::entry::Basis;

/// What happens to a request, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub enum Verdict {
    /// It passes.
    Allow,
    /// It is held until the user approves it.
    Hold,
    /// It is the first visit to an unlisted site, and waits until the user approves the site.
    Ask,
    /// It is refused.
    Deny,
}

impl Verdict {
    pub(crate) const ALL: [Self; 4] = [Self::Allow, Self::Hold, Self::Ask, Self::Deny];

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
    /// A fixed block covers the site.
    FixedBlock,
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
    pub(crate) const ALL: [Self; 8] = [
        Self::Malformed,
        Self::HostMismatch,
        Self::Scheme,
        Self::FixedBlock,
        Self::BlockedSite,
        Self::PrivateAddress,
        Self::UnlistedSite,
        Self::Rule,
    ];

    /// The reason's fixed name, as the `hb-reason` header gives it.
    pub fn code(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::HostMismatch => "host-mismatch",
            Self::Scheme => "scheme",
            Self::FixedBlock => "fixed-block",
            Self::BlockedSite => "blocked-site",
            Self::PrivateAddress => "private-address",
            Self::UnlistedSite => "unlisted-site",
            Self::Rule => "rule",
        }
    }
}

/// A refusal. Its texts are inert, and name no address that the client did not give itself.
#[derive(Clone, Debug, thiserror::Error)]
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

    pub(crate) fn by(self, basis: Basis) -> Self {
        Self { basis: Some(basis), ..self }
    }
}
