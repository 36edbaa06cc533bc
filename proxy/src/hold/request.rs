//! A held request, and how it is described to the user.

use std::io::{self, Read};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_control::{Detail, Encoding, Hold, Kind};
use hb_policy::{Request, inert};
use hyper::header::{CONTENT_TYPE, HeaderMap};

use super::attributor::Attributed;
use super::spool::Spool;
use super::topic::{GroupKey, Reuse, Subject, Topic};
use crate::digest::{hmac_hex, random_id, sha256_hex};
use crate::http::compressed::{coding, open_or_fail};
use crate::preview::{Focus, Outline, decoded, difference, git_preview, masked_url, preview};
use crate::redact::TextRedactor;

const MAX_OPERATION_CHARACTERS: usize = 2000;

const LARGE_BODY_START_BYTES: u64 = 1 << 20;

/// A held request in full, with nothing masked.
#[derive(Clone)]
pub(crate) struct HeldRequest {
    url: String,
    headers: HeaderMap,
    /// `None` for a first visit.
    body: Option<Spool>,
    /// The key of the request's digest, if it has a body.
    pub(super) digest_key: Option<String>,
}

/// What is known of a held request, besides the request itself.
#[derive(Default)]
pub(crate) struct Circumstances<'a> {
    /// The headers that the proxy will add from its secrets.
    pub(crate) secret_names: Vec<String>,
    pub(crate) attributed: Option<&'a Attributed>,
    /// If so, the user may be logging in, and nothing of the request may be kept.
    pub(crate) is_in_takeover: bool,
}

/// Everything that is needed to open a hold.
pub(crate) struct HoldRequest {
    /// The notification for approvers. The registry fills in the fields that only it knows.
    pub(super) hold: Hold,
    pub(super) topic: Topic,
    pub(super) held: HeldRequest,
    /// First visits that have the same key share one hold.
    pub(super) share_key: Option<(String, Reuse)>,
    /// Set for a write that has a cause, claims another method or is a mutation. A group's question would not say so.
    pub(super) needs_own_question: bool,
    /// The body, to compare with others. A write from a takeover has none.
    pub(super) outline: Option<Arc<Outline>>,
}

impl HeldRequest {
    pub(crate) fn new(request: &Request, headers: &HeaderMap, body: Option<Spool>) -> Self {
        let digest_key = body.is_some().then(|| random_id(32));
        Self { url: request.target().to_string(), headers: headers.clone(), body, digest_key }
    }

    /// Builds the notification. No text in it has a secret that `redactor` knows.
    pub(crate) async fn describe(
        mut self,
        topic: &Topic,
        request: &Request,
        circumstances: Circumstances<'_>,
        redactor: &TextRedactor,
    ) -> HoldRequest {
        let Circumstances { secret_names, attributed, is_in_takeover } = circumstances;
        let mut hold = Hold::default();
        hold.id = attributed.map_or_else(|| random_id(32), |attributed| attributed.id.clone());
        hold.cause = attributed.and_then(Attributed::shown_cause);
        hold.action = attributed.and_then(|attributed| attributed.action.as_deref().cloned());
        let offer = |pattern: &Option<Subject>| {
            pattern.as_ref().filter(|_| !is_in_takeover)?.offer(redactor)
        };
        hold.refusal_pattern = offer(&topic.refusal);
        hold.read_pattern = offer(&topic.read);
        hold.kind = topic.subject.kind;
        hold.method = request.method().into();
        hold.url = masked_url(request.target());
        if hold.kind == Kind::Tcp {
            hold.url.clone_from(&topic.subject.label);
            hold.site = Some(request.target().authority().to_string());
            self.url.clone_from(&hold.url);
        }
        hold.once_only = topic.reuse == Reuse::DenialsOnly;
        hold.beacon = topic.is_beacon();
        hold.secrets = secret_names;
        let content_type = self.headers.get(CONTENT_TYPE);
        hold.content_type =
            content_type.map(|value| inert(&String::from_utf8_lossy(value.as_bytes())));
        // The policy engine has put these in upper case.
        let overrides = request.overrides().iter();
        hold.overrides = overrides.map(|name| inert(&redactor.redact_upper_case(name))).collect();
        let mut needs_own_question = !hold.overrides.is_empty() || hold.cause.is_some();
        let mut share_key = None;
        match &topic.group {
            GroupKey::Alone => {}
            GroupKey::Endpoint { .. } => {
                let operations = request.operations().join(", ");
                if !operations.is_empty() {
                    needs_own_question |= !operations.starts_with("query");
                    // Cutting first could leave half of a secret, which would no longer be found.
                    let operations = redactor.redact(&operations);
                    hold.operation = Some(format!("{operations:.MAX_OPERATION_CHARACTERS$}"));
                }
                let shape =
                    topic.shape_prefix().and_then(|url| topic.subject.id.strip_prefix(&url));
                hold.shape = shape.map(str::to_owned);
            }
            GroupKey::Page(page) => {
                hold.page = page.clone().filter(|page| !page.is_empty());
                share_key = Some(approved_site(topic, request));
            }
            GroupKey::AfterLogin => {
                // A mask would hide the very data that the URL may be carrying off.
                hold.preview = inert(&self.url);
                share_key = Some(self.url.clone());
            }
        }
        if hold.kind == Kind::FirstVisit {
            hold.site = Some(approved_site(topic, request));
        }
        let focus = attributed.map(Attributed::focus).unwrap_or_default();
        let outline = self.describe_body(&mut hold, request, focus, redactor).await;
        let outline = outline.filter(|_| !is_in_takeover).map(Arc::new);
        for text in hold.request_texts_mut() {
            *text = redactor.redact(text).into_owned();
        }
        let share_key = share_key.map(|key| (key, topic.reuse));
        HoldRequest {
            hold,
            topic: topic.clone(),
            held: self,
            share_key,
            needs_own_question,
            outline,
        }
    }

    /// The whole request, but only the start of a body that is over `max_bytes`, as a push can be. This may block.
    pub(crate) fn detail(&self, max_bytes: u64) -> io::Result<Detail> {
        let mut detail = Detail::default();
        detail.url.clone_from(&self.url);
        detail.digest_key.clone_from(&self.digest_key);
        for (name, value) in &self.headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            detail.headers.push((name.to_string(), value.into()));
        }
        let Some(body) = &self.body else { return Ok(detail) };
        let mut bytes = Vec::new();
        let shown_bytes =
            if body.size() > max_bytes { LARGE_BODY_START_BYTES } else { body.size() };
        body.reader().take(shown_bytes).read_to_end(&mut bytes)?;
        detail.omitted_bytes =
            Some(body.size().saturating_sub(shown_bytes)).filter(|bytes| *bytes > 0);
        detail.decoded = decoded(&self.headers, bytes.as_slice());
        (detail.body, detail.encoding) = match String::from_utf8(bytes) {
            Ok(text) => (text, Encoding::Utf8),
            Err(binary) => (BASE64_STANDARD.encode(binary.as_bytes()), Encoding::Base64),
        };
        Ok(detail)
    }

    async fn describe_body(
        &self,
        hold: &mut Hold,
        request: &Request,
        focus: Focus,
        redactor: &TextRedactor,
    ) -> Option<Outline> {
        let Some((body, key)) = self.body.clone().zip(self.digest_key.as_ref()) else {
            hold.sha256 = sha256_hex(&[]);
            return None;
        };
        hold.size = body.size();
        hold.sha256 = body.sha256().into();
        hold.digest = Some(request_digest(key, request, &self.headers, &body));
        let headers = self.headers.clone();
        let redactor = redactor.clone();
        let shown = match request.git_body().and_then(|git_body| git_preview(git_body, &redactor)) {
            Some(shown) => Some(shown),
            None => {
                body.workers()
                    .run(move || preview(&headers, body.reader(), &focus, &redactor))
                    .await
            }
        };
        hold.preview_truncated = shown.as_ref().is_none_or(|shown| shown.truncated);
        let shown = shown?;
        hold.preview = shown.text;
        hold.empty_fields = shown.empty_fields;
        // Two pushes differ in all of their ids, so comparing them says nothing.
        request.git_body().is_none().then_some(shown.outline)
    }
}

impl HoldRequest {
    pub(super) async fn compare_with(&mut self, earlier: Arc<Outline>, redactor: &TextRedactor) {
        let Some((later, body)) = self.outline.clone().zip(self.held.body.as_ref()) else { return };
        let lines = body.workers().run(move || difference(&earlier, &later)).await.flatten();
        self.hold.difference = lines.map(|lines| redactor.redact(&lines).into_owned());
    }

    pub(crate) fn digest(&self) -> Option<String> {
        self.hold.digest.clone()
    }
}

/// What approving a first visit covers: the registrable domain, or only the host if the approval is not remembered.
fn approved_site(topic: &Topic, request: &Request) -> String {
    match topic.reuse {
        Reuse::AnyAnswer => topic.subject.id.clone(),
        Reuse::DenialsOnly => request.target().host_header(),
    }
}

/// The HMAC of the request as `detail` gives it, with the body's hash in place of the body.
pub(crate) fn request_digest(
    key: &str,
    request: &Request,
    headers: &HeaderMap,
    body: &Spool,
) -> String {
    let mut text = format!("{} {}\n", request.method(), request.target()).into_bytes();
    for (name, value) in headers {
        text.extend([name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\n"].concat());
    }
    text.extend(format!("\n{}", body.sha256()).bytes());
    hmac_hex(key, &text)
}

/// Has the policy engine read `body`. Returns `None` if the runtime is shutting down.
pub(crate) async fn inspect_body(
    mut request: Request,
    headers: &HeaderMap,
    body: Spool,
) -> Option<Request> {
    let coding = coding(headers);
    let workers = body.workers();
    let inspect = move || {
        request.read_body(|| body.reader());
        if !coding.is_empty() {
            request.read_body(|| open_or_fail(&coding, body.reader()));
        }
        request
    };
    workers.run(inspect).await
}
