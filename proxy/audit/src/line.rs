//! The `request` and `outcome` lines. The chain adds `version`, `seq` and `hash` to each.

use std::borrow::Cow;
use std::net::IpAddr;

use hb_control::{Outcome, Scope};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A line about one request. The writer fills the type parameters with references, to avoid copies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line<H = Header, D = Decision> {
    /// The fields that both kinds of line have.
    #[serde(flatten)]
    pub header: H,
    /// The fields that depend on the kind.
    #[serde(flatten)]
    pub event: Event<D>,
}

/// Says which request a line is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// When the line was made.
    pub time: Timestamp,
    /// The id of the run.
    pub run: String,
    /// The client that sent it, if clients log in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// The request's number, which is unique in the run.
    pub request: u64,
    /// `None` if the request could not be parsed that far.
    pub method: Option<String>,
    /// The masked URL, or `None` if the request could not be parsed that far.
    pub url: Option<String>,
}

/// The two kinds of line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event<D = Decision> {
    /// Written once for each request, before the proxy connects anywhere for it.
    Request(D),
    /// Follows a forwarded write, or a forwarded read that failed.
    Outcome(Completion),
}

/// What the proxy decided to do with a request, and why.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// Whether the request is a write, or was held like one.
    pub writes: bool,
    /// The policy's verdict: `allow`, `hold`, `ask` or `deny`.
    pub verdict: Cow<'static, str>,
    /// What the proxy did.
    pub action: Action,
    /// The `hb-reason` of a refusal.
    pub reason: Option<Cow<'static, str>>,
    /// The policy entry that decided.
    pub rule: Option<String>,
    /// The addresses that the host name resolved to.
    pub addresses: Vec<IpAddr>,
    /// The names of the secret headers that the proxy added.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// Present if the site needed the user's approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_visit: Option<Box<Consent>>,
    /// Present if the write needed the user's approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write: Option<Box<Consent>>,
}

/// What the proxy did with a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// It went on to send the request.
    Forwarded,
    /// It refused the request.
    #[default]
    Refused,
    /// The client left before there was a decision.
    Withdrawn,
}

/// An approval that a request needed, and the answer if there was one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consent {
    /// The id of the hold. There is none if a remembered answer applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// The size of the body in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// An HMAC of the whole request. With a plain hash, anyone who has the log could guess a password in the body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Whether the user approved, or `None` if nobody answered.
    pub allow: Option<bool>,
    /// What else the answer covers.
    pub scope: Option<Scope>,
    /// Who answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Approver>,
    /// When they answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
}

/// Who answered a hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approver {
    /// `terminal`, `control`, `token` or `login-proxy`.
    pub via: String,
    /// The user id, as the kernel reported it.
    pub uid: Option<u32>,
    /// The process id, as the kernel reported it.
    pub pid: Option<i32>,
    /// The approver who logged in. With `control`, it is only what the socket's client claimed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// How a forwarded request ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Completion {
    /// `Sent`, `NotSent` or `Unknown` for a write, and `None` for a read.
    pub outcome: Option<Outcome>,
    /// The origin server's status code, if it replied.
    pub status: Option<u16>,
    /// The `hb-reason` of a failure.
    pub reason: Option<Cow<'static, str>>,
}

impl Decision {
    /// Whether an `outcome` line always follows this one, unless the proxy crashes first.
    pub fn expects_outcome(&self) -> bool {
        self.writes && self.action == Action::Forwarded
    }
}

impl Action {
    /// The name that the log uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Forwarded => "forwarded",
            Self::Refused => "refused",
            Self::Withdrawn => "withdrawn",
        }
    }
}

impl Completion {
    /// The outcome's name in the log, or `failed` for a read.
    pub fn name(&self) -> &'static str {
        match self.outcome {
            None => "failed",
            Some(Outcome::Sent) => "sent",
            Some(Outcome::NotSent) => "not-sent",
            Some(_) => "unknown",
        }
    }
}
