//! The head that an origin server gets: the judged target, with framing headers that are derived from the body.

use std::task::ready;
use std::time::Duration;

use futures_util::FutureExt;
use hb_policy::{Scheme, Target};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::Extensions;
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode, Uri, Version};
use tokio_util::sync::CancellationToken;

use super::body::{Body, Length, poll_frame, wrap};
use crate::refusal::Refusal;

/// How long a body waits for an origin's `100 Continue`, which not every origin sends.
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);

/// A request's head, ready for either version of HTTP.
pub(crate) struct Outgoing {
    method: Method,
    url: Uri,
    host: HeaderValue,
    headers: HeaderMap,
    /// These keep the case in which the client wrote each header's name, which some servers depend on.
    extensions: Extensions,
    /// The body's length, if it is known.
    length: Option<u64>,
    upgrade: Upgrade,
}

/// The protocol that a request asks to switch to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Upgrade {
    None,
    WebSocket,
}

impl Outgoing {
    pub(crate) fn new(
        target: &Target,
        head: Parts,
        length: Option<u64>,
        upgrade: Upgrade,
    ) -> Result<Self, Refusal> {
        let unsendable =
            || Refusal::malformed("The URL cannot be forwarded.", "Percent-encode its path.");
        let host = target.host_header();
        let mut headers = head.headers;
        let scheme = if target.scheme() == Scheme::Https { "https" } else { "http" };
        let url = Uri::builder()
            .scheme(scheme)
            .authority(host.as_str())
            .path_and_query(target.path_and_query());
        let declared = headers.contains_key(header::CONTENT_LENGTH);
        // HTTP/1.1 has room for trailers only after chunks.
        let length = length.filter(|length| *length == 0 || !headers.contains_key(header::TRAILER));
        match length.filter(|length| *length > 0 || declared || !head.method.is_safe()) {
            Some(length) => headers.insert(header::CONTENT_LENGTH, length.into()),
            None => headers.remove(header::CONTENT_LENGTH),
        };
        if upgrade == Upgrade::WebSocket {
            headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
            headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
            // An extension would change what frames mean, and a message could no longer be shown.
            headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        }

        Ok(Self {
            method: head.method,
            url: url.build().map_err(|_| unsendable())?,
            host: host.try_into().map_err(|_| unsendable())?,
            headers,
            extensions: head.extensions,
            length,
            upgrade,
        })
    }

    pub(crate) fn method(&self) -> &Method {
        &self.method
    }

    pub(crate) fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    pub(crate) fn length(&self) -> Option<u64> {
        self.length
    }

    pub(crate) fn upgrade(&self) -> Upgrade {
        self.upgrade
    }

    /// Whether no other request may use this one's connection, before or after it.
    pub(crate) fn needs_own_connection(&self) -> bool {
        self.upgrade == Upgrade::WebSocket || self.authenticates_connection()
    }

    pub(crate) fn to_request(&self, version: Version, body: Body) -> Request<Body> {
        let (url, headers) = match version {
            Version::HTTP_2 => (self.url.clone(), self.headers_after(None)),
            _ => (
                self.url.path_and_query().cloned().map(Uri::from).unwrap_or_default(),
                self.http1_headers(),
            ),
        };
        let mut request = Request::new(body);
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = url;
        *request.version_mut() = version;
        *request.headers_mut() = headers;
        if version == Version::HTTP_2 {
            request.headers_mut().remove(header::EXPECT);
            return request;
        }
        request.extensions_mut().clone_from(&self.extensions);
        if self.headers.contains_key(header::EXPECT) { await_continue(request) } else { request }
    }

    fn http1_headers(&self) -> HeaderMap {
        // Nearly every client has sent just this, and a copy needs no hashing.
        let starts_with_host = self.headers.iter().next() == Some((&header::HOST, &self.host));
        let mut headers = if starts_with_host {
            self.headers.clone()
        } else {
            self.headers_after(Some(&self.host))
        };
        if self.length.is_none() {
            headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        headers
    }

    /// The headers, with `host` first in place of the client's.
    fn headers_after(&self, host: Option<&HeaderValue>) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + 2);
        headers.extend(host.map(|host| (header::HOST, host.clone())));
        for (name, value) in self.headers.iter().filter(|(name, _)| *name != header::HOST) {
            headers.append(name, value.clone());
        }
        headers
    }

    /// Whether it logs in by a scheme that applies to the whole connection.
    fn authenticates_connection(&self) -> bool {
        self.headers.get_all(header::AUTHORIZATION).iter().any(|login| {
            let scheme = login.as_bytes().split(u8::is_ascii_whitespace).next().unwrap_or_default();
            ["ntlm", "negotiate", "kerberos"]
                .iter()
                .any(|known| scheme.eq_ignore_ascii_case(known.as_bytes()))
        })
    }
}

/// Leaves the body unread until the origin asks for it. Only then does the client get its own `100 Continue`.
fn await_continue(mut request: Request<Body>) -> Request<Body> {
    let continued = CancellationToken::new();
    let mut waiting =
        Some(tokio::time::timeout(CONTINUE_TIMEOUT, continued.clone().cancelled_owned()).boxed());
    hyper::ext::on_informational(&mut request, move |reply| {
        if reply.status() == StatusCode::CONTINUE {
            continued.cancel();
        }
    });
    request.map(|body| {
        wrap(body, Length::Same, move |body, cx| {
            if let Some(wait) = &mut waiting {
                let _ = ready!(wait.poll_unpin(cx));
                waiting = None;
            }
            poll_frame(body, cx)
        })
    })
}
