//! A request that waits, and what the person is told about it.

use std::io::{self, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_control::{Detail, Encoding, Hold, Kind};
use hb_policy::{Request, Target, inert};
use hyper::header::{CONTENT_TYPE, HeaderMap, ORIGIN, REFERER};
use tokio::sync::Semaphore;

use super::spool::Spool;
use crate::digest::{hmac_hex, random_id, sha256_hex};
use crate::preview::{coding, decoded, masked_url, open_or_fail, preview};

/// Opening a compressed body or parsing a large one takes memory and time, so only a few are looked at at once.
static PREVIEWS: Semaphore = Semaphore::const_new(4);

#[derive(Clone)]
pub(crate) struct Held {
    pub(super) url: String,
    headers: HeaderMap,
    /// A first visit has none.
    body: Option<Spool>,
    /// A first visit has none of this either.
    pub(super) digest_key: Option<String>,
}

impl Held {
    pub(super) fn new(request: &Request, headers: &HeaderMap, body: Option<Spool>) -> Self {
        let digest_key = body.is_some().then(|| random_id(32));
        Self { url: request.target().to_string(), headers: headers.clone(), body, digest_key }
    }

    /// The notification, but for what only the registry knows.
    pub(super) async fn describe(&self, kind: Kind, request: &Request) -> Hold {
        let mut hold = Hold::default();
        hold.kind = kind;
        hold.method = request.method().to_owned();
        hold.overrides = request.overrides().iter().map(|method| inert(method)).collect();
        let operations = if kind == Kind::Write { request.operations() } else { Vec::new() };
        hold.operation =
            (!operations.is_empty()).then(|| format!("{:.2000}", operations.join(", ")));
        hold.beacon = kind == Kind::Write && is_beacon(&self.headers);
        hold.url = masked_url(request.target());
        let content_type = self.headers.get(CONTENT_TYPE);
        hold.content_type =
            content_type.map(|value| inert(&String::from_utf8_lossy(value.as_bytes())));
        hold.sha256 = sha256_hex(&[]);
        if let Some(body) = self.body.clone() {
            (hold.size, hold.sha256) = (body.size(), body.sha256().into());
            hold.digest =
                self.digest_key.as_ref().map(|key| digest(key, request, &self.headers, &body));
            let (headers, turn) = (self.headers.clone(), PREVIEWS.acquire().await);
            let shown =
                tokio::task::spawn_blocking(move || (preview(&headers, body.reader()), turn).0);
            (hold.preview, hold.preview_truncated) = shown.await.unwrap_or((String::new(), true));
        }
        hold
    }

    /// All of it. This may block.
    pub(crate) fn detail(&self) -> io::Result<Detail> {
        let mut detail = Detail::default();
        detail.url.clone_from(&self.url);
        detail.digest_key.clone_from(&self.digest_key);
        for (name, value) in &self.headers {
            detail
                .headers
                .push((name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        }
        let Some(body) = &self.body else { return Ok(detail) };
        let mut bytes = Vec::new();
        body.reader().read_to_end(&mut bytes)?;
        detail.decoded = decoded(&self.headers, bytes.as_slice());
        (detail.body, detail.encoding) = match String::from_utf8(bytes) {
            Ok(text) => (text, Encoding::Utf8),
            Err(binary) => (BASE64_STANDARD.encode(binary.as_bytes()), Encoding::Base64),
        };
        Ok(detail)
    }
}

/// The HMAC of the request as `detail` gives it, with its body's hash for the body.
pub(super) fn digest(key: &str, request: &Request, headers: &HeaderMap, body: &Spool) -> String {
    let mut text = format!("{} {}\n", request.method(), request.target()).into_bytes();
    for (name, value) in headers {
        text.extend([name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\n"].concat());
    }
    text.extend(format!("\n{}", body.sha256()).bytes());
    hmac_hex(key, &text)
}

/// `request`, once the engine has read its body.
pub(crate) async fn with_body_read(
    mut request: Request,
    headers: &HeaderMap,
    body: Spool,
) -> Option<Request> {
    let (coding, turn) = (coding(headers), PREVIEWS.acquire().await);
    let reading = tokio::task::spawn_blocking(move || {
        request.read_body(|| body.reader());
        if !coding.is_empty() {
            request.read_body(|| open_or_fail(&coding, body.reader()));
        }
        drop(turn);
        request
    });
    reading.await.ok()
}

// A client can put anything in the headers below. They decide what is shown together, and no more.

/// Whether a page sent this write and cannot read the reply, as with `sendBeacon`.
pub(super) fn is_beacon(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-mode").is_some_and(|mode| mode == "no-cors")
}

/// The site of the page that loads this, which is empty if the page hides it. `None` if no page does.
pub(super) fn loading_page(headers: &HeaderMap) -> Option<String> {
    let purpose = headers.get("sec-fetch-dest");
    if purpose.is_some_and(|purpose| purpose == "document") {
        return None;
    }
    let site = |name| Some(Target::parse(headers.get(name)?.to_str().ok()?).ok()?.host_header());
    site(REFERER).or_else(|| site(ORIGIN)).or_else(|| purpose.map(|_| String::new()))
}
