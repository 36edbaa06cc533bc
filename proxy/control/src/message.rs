//! The params and results of the protocol. Fields and values may be added, and none is removed.

use serde::{Deserialize, Serialize};

use crate::attribution::{Action, Cause, Unattributed, Withheld};
use crate::kind::Kind;

/// The version of the protocol, which `hello` gives.
pub const VERSION: u32 = 1;

/// A notification from the proxy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "method", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Event {
    /// The first message on each connection.
    Hello {
        /// The version of the protocol.
        version: u32,
    },
    /// A request waits for an answer.
    Hold(Box<Hold>),
    /// A hold has ended.
    Settled {
        /// The hold's id.
        id: String,
        /// How it ended.
        outcome: Outcome,
    },
    /// A write waits for its attribution. Only the client that has called `attribute_writes` gets this.
    Unattributed(Unattributed),
    /// One more of a page's own writes was withheld.
    Withheld(Withheld),
}

/// A request that waits for the user's answer. Its texts are masked, and safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hold {
    /// Opaque, and never used again.
    pub id: String,
    /// The run that the request came from.
    pub run: String,
    /// The client that sent it, if the proxy's clients log in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// What is being asked.
    pub kind: Kind,
    /// The method on the request line.
    pub method: String,
    /// The destination.
    pub url: String,
    /// The start of the body, for the user to read.
    pub preview: String,
    /// Whether the body holds more than the preview shows.
    pub preview_truncated: bool,
    /// The size of the body in bytes.
    pub size: u64,
    /// The SHA-256 of the body, in hex.
    pub sha256: String,
    /// The request's `Content-Type`.
    pub content_type: Option<String>,
    /// When it will be refused if nobody answers, in RFC 3339.
    pub expires_at: String,
    /// The latest earlier hold of the same method, URL and body.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat_of: Option<String>,
    /// For a first visit, the domain and port that the answer covers, or with `once_only` the one host. For a TCP
    /// connection, its host and port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// Whether an approval counts for this request alone, whatever its scope. This is set under `--within`,
    /// and for a body that hb cannot parse.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub once_only: bool,
    /// Other methods that the request claims, by a header, or by a `_method` in its URL or body.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
    /// Holds with the same group may be shown as one question. Each is still answered by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// For a first visit, the site of the page that the request claims to come from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<String>,
    /// The headers that the proxy will add from its secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// The GraphQL operations that it asks for, such as `mutation Leave { deleteUser }`, with queries last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    /// Whether it claims that a page sent it and cannot read the reply, as with `sendBeacon`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub beacon: bool,
    /// For a write whose body hb can parse: opaque, and the same for the writes that one approval for the run covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
    /// The `write.digest` that its audit line will have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Who caused it, if a client attributes writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The action that caused it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    /// The writes that a denial with the scope `always` would refuse. If absent, that answer is not offered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal_pattern: Option<String>,
    /// The writes that an approval with the scope `always` would let pass, as ones that only read. If absent, that
    /// answer is not offered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_pattern: Option<String>,
    /// The names of the body's empty fields, if there are so many that `preview` leaves them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty_fields: Vec<String>,
    /// How the body differs from that of the last held write to the same URL. Each line begins with `- ` or `+ `.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<String>,
}

impl Hold {
    /// Every text that comes from the request, and so may quote a secret.
    #[doc(hidden)]
    pub fn request_texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        // No `..` here, so that a new field does not compile until it is put on one side or the other.
        let Self {
            method,
            url,
            preview,
            content_type,
            site,
            overrides,
            page,
            operation,
            action,
            refusal_pattern,
            read_pattern,
            empty_fields,
            difference,
            cause: _,
            id: _,
            run: _,
            client: _,
            kind: _,
            preview_truncated: _,
            size: _,
            sha256: _,
            expires_at: _,
            repeat_of: _,
            once_only: _,
            group: _,
            secrets: _,
            beacon: _,
            shape: _,
            digest: _,
        } = self;
        let optional =
            [content_type, site, page, operation, refusal_pattern, read_pattern, difference];
        [method, url, preview]
            .into_iter()
            .chain(optional.into_iter().flatten())
            .chain(overrides)
            .chain(empty_fields)
            .chain(action.iter_mut().flat_map(Action::texts_mut))
    }
}

/// What an answer covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scope {
    /// This write or message alone.
    Once,
    /// Until the run ends: writes of this shape, or visits or TCP connections to this site.
    Run,
    /// Visits to this site, or writes of this pattern, in every run that uses the state folder.
    Always,
    /// This message, and all later ones on its WebSocket.
    Socket,
}

/// How a hold ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    /// The first visit was approved.
    Allowed,
    /// The write was sent, and the origin replied. Or the TCP connection was opened.
    Sent,
    /// The write was approved, but no byte of it left.
    NotSent,
    /// The user denied it, or a new policy refused it.
    Denied,
    /// Nobody answered in time.
    Expired,
    /// The client left before the answer, or the proxy stopped.
    Withdrawn,
    /// The write may or may not have taken effect. An outcome from a newer proxy reads as this.
    #[serde(other)]
    Unknown,
}

/// A held request in full. Nothing is masked, and nothing is made safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Detail {
    /// The destination.
    pub url: String,
    /// The names and values of the headers.
    pub headers: Vec<(String, String)>,
    /// The whole body.
    pub body: String,
    /// How `body` is written.
    pub encoding: Encoding,
    /// For a compressed body, the text inside it, up to 16 MiB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decoded: Option<String>,
    /// For a push that is too large to give whole, how many bytes follow those in `body`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted_bytes: Option<u64>,
    /// The key of the audit line's `write.digest`. The proxy stores it nowhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest_key: Option<String>,
}

/// An answer that also applies to later requests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Remembered {
    /// What to revoke it by. For a first visit, that is the site.
    pub id: String,
    /// The client that it was given to, if the proxy's clients log in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// The kind of hold that it answers.
    pub kind: Kind,
    /// What it covers: a site, a method and a masked URL, or a pattern.
    pub subject: String,
    /// Whether it is an approval.
    pub allow: bool,
    /// How long it applies.
    pub scope: Option<Scope>,
    /// When it was given, in RFC 3339.
    pub time: String,
    /// For a lasting answer about writes, the nearest `[[rule]]` as TOML. Its comments say where it is wider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

/// How a body is written in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    /// As the text that it is.
    #[default]
    #[serde(rename = "utf-8")]
    Utf8,
    /// In Base64, because it is not text.
    #[serde(rename = "base64")]
    Base64,
}
