//! What a hold is about. That decides which answers apply to it, and which holds are shown with it.

use hb_control::Kind;
use hb_policy::{Request, Target};
use hyper::header::{HeaderMap, ORIGIN, REFERER};

use crate::digest::{opaque_id, random_id};
use crate::preview::masked_url;
use crate::redact::TextRedactor;

#[derive(Clone, Debug)]
pub(crate) struct Topic {
    /// What an approval covers.
    pub(crate) subject: Subject,
    pub(crate) reuse: Reuse,
    pub(super) group: GroupKey,
}

/// The key under which an answer is remembered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Subject {
    pub(super) kind: Kind,
    /// The site for a first visit, and otherwise a keyed hash or a random id.
    pub(super) id: String,
    /// What the user sees in the list of answers. It has no secrets.
    pub(super) label: String,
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
    /// A WebSocket message, which is always shown by itself.
    Message,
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
    pub(crate) fn first_visit(site: String, headers: &HeaderMap, reuse: Reuse) -> Self {
        Self { subject: Subject::site(site), reuse, group: GroupKey::Page(loading_page(headers)) }
    }

    pub(crate) fn page_after_login(site: String) -> Self {
        Self {
            subject: Subject::site(site),
            reuse: Reuse::DenialsOnly,
            group: GroupKey::AfterLogin,
        }
    }

    pub(crate) fn message(socket: Subject, reuse: Reuse) -> Self {
        Self { subject: socket, reuse, group: GroupKey::Message }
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
        let (subject, reuse) = match request.shape() {
            Some(shape) => {
                let id = url.shape_prefix() + &opaque_id(&shape.to_string());
                (Subject { id, ..url.clone() }, reuse)
            }
            None => (url.clone(), Reuse::DenialsOnly),
        };
        // In this mode a page cannot read the reply, as with `sendBeacon`.
        let is_beacon = headers.get("sec-fetch-mode").is_some_and(|mode| mode == "no-cors");
        Self { subject, reuse, group: GroupKey::Endpoint { endpoint, url, is_beacon } }
    }

    /// The topic's own subject, and the wider ones that only a denial can be about.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = &Subject> {
        let wider = match &self.group {
            GroupKey::Endpoint { endpoint, url, .. } => Some([endpoint, url]),
            _ => None,
        };
        std::iter::once(&self.subject).chain(wider.into_iter().flatten())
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
        Self { kind: Kind::FirstVisit, id: site.clone(), label: site }
    }

    /// The messages of one WebSocket.
    pub(crate) fn socket(handshake: &Request, redactor: &TextRedactor) -> Self {
        let label = redactor.redact(&masked_url(handshake.target())).into_owned();
        Self { kind: Kind::WebSocket, id: format!("socket/{}", random_id(32)), label }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    fn writes(key: &str, label: String) -> Self {
        Self { kind: Kind::Write, id: format!("write/{}", opaque_id(key)), label }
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

/// The site of the page that loads a resource, or `None` if no page does.
fn loading_page(headers: &HeaderMap) -> Option<String> {
    let destination = headers.get("sec-fetch-dest");
    if destination.is_some_and(|destination| destination == "document") {
        return None;
    }
    let site = |name| Some(Target::parse(headers.get(name)?.to_str().ok()?).ok()?.host_header());
    site(REFERER).or_else(|| site(ORIGIN)).or_else(|| destination.map(|_| String::new()))
}
