//! What a hold is about. That decides which answers apply to it, and which holds are shown with it.

use std::sync::Arc;

use hb_control::{Cause, Kind, Scope};
use hb_policy::git::GitBody;
use hb_policy::{Authority, Request, Target, WritePattern};
use hyper::header::{HeaderMap, ORIGIN, REFERER};

use crate::digest::{opaque_id, random_id, sha256_hex};
use crate::preview::{masked_url, tcp_url};
use crate::redact::TextRedactor;

/// A longer pattern is not offered, because the user must be able to read all of it.
const MAX_PATTERN_BYTES: usize = 4000;

/// The limit on a pattern as it is stored, with its GraphQL documents.
const MAX_STORED_PATTERN_BYTES: usize = 64 << 10;

/// How many hex digits of a pattern's hash the user types to revoke it.
const SHORT_ID_DIGITS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Topic {
    /// What an approval covers.
    pub(crate) subject: Subject,
    pub(crate) reuse: Reuse,
    pub(super) group: GroupKey,
    /// Who caused it, if the attributor has said.
    pub(super) cause: Option<Cause>,
    /// What "always refuse this" would cover.
    pub(super) refusal: Option<Subject>,
    /// What "this only reads" would cover.
    pub(super) read: Option<Subject>,
}

/// The key under which an answer is remembered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Subject {
    pub(super) kind: Kind,
    /// The site for a first visit, and otherwise a keyed hash or a random id.
    pub(super) id: String,
    /// What the user sees in the list of answers. It has no secrets.
    pub(super) label: String,
    /// Set for the writes of a lasting answer.
    pub(super) pattern: Option<Arc<WritePattern>>,
}

/// Which answers carry over between requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reuse {
    AnyAnswer,
    /// No remembered approval applies, and a new approval counts for this request alone.
    DenialsOnly,
}

/// Decides which holds may be shown as one question.
///
/// It comes partly from headers, which a client can forge. So it may group a request or widen a denial, and never
/// lets a request pass.
#[derive(Clone, Debug)]
pub(super) enum GroupKey {
    /// A WebSocket message or a TCP connection, which is always shown by itself.
    Alone,
    /// A page that is opened after a login elsewhere, which is always shown by itself.
    AfterLogin,
    /// A first visit, with the site of the page that loads it. That is empty if the page hides it.
    Page(Option<String>),
    /// A write.
    Endpoint {
        /// Its method and path.
        endpoint: Subject,
        /// Its method and whole URL.
        url: Subject,
        is_beacon: bool,
    },
}

impl Topic {
    fn new(subject: Subject, reuse: Reuse, group: GroupKey) -> Self {
        Self { subject, reuse, group, cause: None, refusal: None, read: None }
    }

    pub(crate) fn first_visit(site: String, headers: &HeaderMap, reuse: Reuse) -> Self {
        Self::new(Subject::site(site), reuse, GroupKey::Page(loading_page(headers)))
    }

    pub(crate) fn page_after_login(site: String) -> Self {
        Self::new(Subject::site(site), Reuse::DenialsOnly, GroupKey::AfterLogin)
    }

    pub(crate) fn message(socket: Subject, reuse: Reuse) -> Self {
        Self::new(socket, reuse, GroupKey::Alone)
    }

    pub(crate) fn connection(site: &Authority, reuse: Reuse) -> Self {
        let label = tcp_url(site);
        let subject = Subject { kind: Kind::Tcp, id: label.clone(), label, pattern: None };
        Self::new(subject, reuse, GroupKey::Alone)
    }

    /// An approval of a write covers only its shape. With no shape, nothing says which later writes are like it.
    pub(crate) fn write(
        request: &Request,
        headers: &HeaderMap,
        reuse: Reuse,
        redactor: &TextRedactor,
    ) -> Self {
        let key = format!("{} {}", request.method(), request.target());
        let label = format!("{} {}", request.method(), masked_url(request.target()));
        let label = redactor.redact(&label);
        let any_query = |text: &str| format!("{}?*", text.split('?').next().unwrap_or_default());
        let url = Subject::writes(&key, label.to_string());
        let endpoint = Subject::writes(&any_query(&key), any_query(&label));
        // An approval of LFS uploads is for those objects, and says nothing of others.
        let is_lfs_upload = matches!(request.git_body(), Some(GitBody::LfsUpload(_)));
        let (subject, reuse) = match request.shape().filter(|_| !is_lfs_upload) {
            Some(shape) => {
                let id = url.shape_prefix() + &opaque_id(&shape.to_string());
                (Subject { id, ..url.clone() }, reuse)
            }
            None => (url.clone(), Reuse::DenialsOnly),
        };
        // In this mode a page cannot read the reply, as with `sendBeacon`.
        let is_beacon = headers.get("sec-fetch-mode").is_some_and(|mode| mode == "no-cors");
        Self::new(subject, reuse, GroupKey::Endpoint { endpoint, url, is_beacon })
    }

    /// Adds the subjects of lasting answers to a write. The body of `request` must have been inspected.
    pub(crate) fn with_patterns(mut self, request: &Request, redactor: &TextRedactor) -> Self {
        let has_secret = |text: &str| redactor.redact(text) != text;
        self.refusal = Some(Subject::pattern(WritePattern::to_refuse(request, &has_secret)));
        if self.reuse == Reuse::AnyAnswer {
            self.read = WritePattern::to_read(request, &has_secret).map(Subject::pattern);
        }
        self
    }

    /// Messages have no shape, so nothing says which later ones are like an agent's: each gets its own answer.
    pub(crate) fn caused_by(mut self, cause: Option<Cause>) -> Self {
        self.cause = cause;
        if cause == Some(Cause::Agent) && self.subject.kind == Kind::WebSocket {
            self.reuse = Reuse::DenialsOnly;
        }
        self
    }

    /// Whether an approval of one of its subjects covers it. `given_to` caused the request that the user saw.
    pub(super) fn accepts_approval(&self, scope: Option<Scope>, given_to: Option<Cause>) -> bool {
        let fits_cause = match self.cause {
            Some(Cause::Page | Cause::User) => true,
            Some(Cause::Agent) => given_to == Some(Cause::Agent),
            Some(Cause::Unknown) => false,
            // There is no attributor now. It may be an agent's.
            None => matches!(given_to, None | Some(Cause::Agent)),
        };
        self.reuse == Reuse::AnyAnswer && (fits_cause || scope == Some(Scope::Always))
    }

    /// What withheld writes are counted and asked for by: the pattern of a refusal, or the socket.
    pub(crate) fn withheld_as(&self) -> &Subject {
        self.refusal.as_ref().unwrap_or(&self.subject)
    }

    /// The topic's own subject, the wider ones that only a denial can be about, and those of lasting answers.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = &Subject> {
        let wider = match &self.group {
            GroupKey::Endpoint { endpoint, url, .. } => Some([endpoint, url]),
            _ => None,
        };
        let lasting = self.refusal.iter().chain(&self.read);
        std::iter::once(&self.subject).chain(wider.into_iter().flatten()).chain(lasting)
    }

    /// The id by which a lasting refusal of this write is revoked.
    pub(crate) fn refusal_id(&self) -> Option<&str> {
        self.refusal.as_ref().map(Subject::listed_id)
    }

    /// An id that writes with one method and URL share, as do the messages of one socket.
    pub(super) fn url_id(&self) -> &str {
        match &self.group {
            GroupKey::Endpoint { url, .. } => &url.id,
            _ => &self.subject.id,
        }
    }

    pub(crate) fn is_beacon(&self) -> bool {
        matches!(self.group, GroupKey::Endpoint { is_beacon: true, .. })
    }

    /// For a write, how the ids of all shapes with its method and URL begin.
    pub(super) fn shape_prefix(&self) -> Option<String> {
        let GroupKey::Endpoint { url, .. } = &self.group else { return None };
        Some(url.shape_prefix())
    }
}

impl Subject {
    /// `site` is a registrable domain, with its port unless that is 80 or 443.
    pub(crate) fn site(site: String) -> Self {
        Self { kind: Kind::FirstVisit, id: site.clone(), label: site, pattern: None }
    }

    /// The messages of one WebSocket.
    pub(crate) fn socket(handshake: &Request, redactor: &TextRedactor) -> Self {
        let label = redactor.redact(&masked_url(handshake.target())).into_owned();
        Self {
            kind: Kind::WebSocket,
            id: format!("socket/{}", random_id(32)),
            label,
            pattern: None,
        }
    }

    /// The writes that `pattern` covers. Its id is the same in every run.
    pub(super) fn pattern(pattern: WritePattern) -> Self {
        let id = sha256_hex(stored_form(&pattern).as_bytes());
        Self { kind: Kind::Write, id, label: pattern.to_string(), pattern: Some(pattern.into()) }
    }

    /// The line that offers this pattern to the user, unless it is too long or has a secret.
    pub(super) fn offer(&self, redactor: &TextRedactor) -> Option<String> {
        let stored = stored_form(self.pattern.as_ref()?);
        let is_fit = |text: &str, limit| text.len() <= limit && redactor.redact(text) == text;
        (is_fit(&self.label, MAX_PATTERN_BYTES) && is_fit(&stored, MAX_STORED_PATTERN_BYTES))
            .then(|| self.label.clone())
    }

    /// The id by which the user revokes an answer.
    pub(super) fn listed_id(&self) -> &str {
        let short = self.id.get(..SHORT_ID_DIGITS).filter(|_| self.pattern.is_some());
        short.unwrap_or(&self.id)
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    fn writes(key: &str, label: String) -> Self {
        Self { kind: Kind::Write, id: format!("write/{}", opaque_id(key)), label, pattern: None }
    }

    fn shape_prefix(&self) -> String {
        format!("{}/", self.id)
    }
}

impl Reuse {
    /// Takes the policy engine's `may_recall`.
    pub(crate) fn allowed_if(may_recall: bool) -> Self {
        if may_recall { Self::AnyAnswer } else { Self::DenialsOnly }
    }
}

fn stored_form(pattern: &WritePattern) -> String {
    // A struct of texts always has a JSON form.
    serde_json::to_string(pattern).unwrap_or_default()
}

/// The site of the page that loads a resource, or `None` if no page does.
fn loading_page(headers: &HeaderMap) -> Option<String> {
    let destination = headers.get("sec-fetch-dest");
    if destination.is_some_and(|destination| destination == "document") {
        return None;
    }
    let site = |name| Some(Target::parse(headers.get(name)?.to_str().ok()?).ok()?.host_header());
    site(REFERER).or_else(|| site(ORIGIN)).or_else(|| destination.map(|_| String::new()))
}
