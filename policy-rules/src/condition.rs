//! A rule's `refs` or `only`: conditions that understand a protocol.

use std::fmt;
use std::sync::LazyLock;

use crate::git::{GitBody, GitRequest, RefChange, RefPattern, RefUpdate};
use crate::path::{Paths, Pattern};
use crate::request::Request;

/// Every path that some server might take a push at.
static PUSH_PATH: LazyLock<Option<Pattern>> =
    LazyLock::new(|| Pattern::parse("/**/git-receive-pack").ok());

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// A push to these refs.
    Refs(Vec<RefPattern>),
    /// What git and Git LFS send by `POST` in order to read.
    GitReads,
    /// A request to a model that gives its server nothing to fetch or run.
    Inference,
}

impl Condition {
    /// The values of `only`.
    pub(crate) const NAMES: [&str; 2] = ["git-reads", "inference"];

    pub(crate) fn named(name: &str) -> Option<Self> {
        let mut all = Self::NAMES.into_iter().zip([Self::GitReads, Self::Inference]);
        all.find(|(known, _)| *known == name).map(|(_, condition)| condition)
    }

    /// Whether it holds however the origin reads the request. An `allow` needs that.
    pub(crate) fn surely_holds(&self, request: &Request) -> bool {
        match (self, request.git_body()) {
            (Self::Refs(patterns), Some(GitBody::Push(push))) => {
                let fits = |update: &RefUpdate| {
                    update.change() != RefChange::Delete
                        && patterns.iter().any(|pattern| pattern.surely_matches(&update.name))
                };
                push.options.is_empty() && push.updates.iter().all(fits)
            }
            (Self::Refs(_), _) => false,
            (Self::GitReads, Some(GitBody::LfsDownload | GitBody::LfsLockCheck)) => true,
            (Self::GitReads, _) => GitRequest::of(request) == Some(GitRequest::Fetch),
            (Self::Inference, _) => request.is_plain_inference(),
        }
    }

    /// Whether it might hold. A restriction needs only that, and its condition is always `refs`.
    pub(crate) fn might_hold(&self, request: &Request, paths: &Paths<'_>) -> bool {
        match (self, request.git_body()) {
            (Self::Refs(patterns), Some(GitBody::Push(push))) => push
                .updates
                .iter()
                .any(|update| patterns.iter().any(|pattern| pattern.might_match(&update.name))),
            (Self::Refs(_), Some(_)) => false,
            _ => self.depends_on_body(request, paths),
        }
    }

    /// Whether the request's head leaves it to the body to decide.
    pub(crate) fn depends_on_body(&self, request: &Request, paths: &Paths<'_>) -> bool {
        match self {
            Self::Refs(_) => {
                request.has_body && PUSH_PATH.as_ref().is_none_or(|path| path.might_match(paths))
            }
            Self::GitReads => matches!(
                GitRequest::of(request),
                Some(GitRequest::LfsBatch | GitRequest::LfsLockCheck)
            ),
            Self::Inference => request.may_be_inference(),
        }
    }
}

/// As its line in a `[[rule]]`.
impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [git_reads, inference] = Self::NAMES;
        match self {
            Self::Refs(patterns) => {
                let patterns: Vec<_> = patterns.iter().map(ToString::to_string).collect();
                write!(formatter, "refs = [{}]", patterns.join(", "))
            }
            Self::GitReads => write!(formatter, "only = \"{git_reads}\""),
            Self::Inference => write!(formatter, "only = \"{inference}\""),
        }
    }
}
