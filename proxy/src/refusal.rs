//! The proxy's own replies. Each says why, and what to do next.

use bytes::Bytes;
use hb_policy::{Basis, Denial, Reason, inert};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::http::{GRPC_TYPE, is_grpc};

pub(crate) const REASON_HEADER: HeaderName = HeaderName::from_static("hb-reason");

/// What is percent-encoded in a header, besides all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
const MAX_HEADER_CHARS: usize = 400;

/// Why the proxy does not send something, or has no reply to it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Refusal {
    pub(crate) code: Code,
    pub(crate) cause: String,
    pub(crate) next: String,
    pub(crate) basis: Option<Basis>,
}

/// Decides a refusal's status and its `hb-reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    Policy(Reason),
    ClientAddress,
    ClientLogin,
    ClientPolicy,
    Denied,
    Withheld,
    HoldExpired,
    NoApprover,
    Streaming,
    /// Not a failure: the proxy has answered git's empty push itself.
    GitProbe,
    BodyTooLarge,
    HeadTooLarge,
    DnsFailed,
    UpstreamTls,
    UpstreamFailed,
    NotSent,
    OutcomeUnknown,
    Overloaded,
    UpstreamTimeout,
}

/// The form of a refusal's body.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Format {
    Json,
    Html,
    /// A gRPC client shows only the status and the message in the headers.
    Grpc,
}

impl Refusal {
    pub(crate) fn new(code: Code, cause: impl AsRef<str>, next: impl Into<String>) -> Self {
        Self { code, cause: inert(cause.as_ref()), next: next.into(), basis: None }
    }

    pub(crate) fn malformed(cause: impl AsRef<str>, next: impl Into<String>) -> Self {
        Self::new(Code::Policy(Reason::Malformed), cause, next)
    }

    /// `or_else` names further limits, after a comma.
    pub(crate) fn head_too_large(max_bytes: usize, or_else: &str) -> Self {
        let cause = format!("The request has a head of over {max_bytes} bytes{or_else}.");
        Self::new(
            Code::HeadTooLarge,
            cause,
            "Send fewer or shorter headers, or raise header_bytes under [limits].",
        )
    }

    pub(crate) fn too_many_connections(state: &str) -> Self {
        let next = "Close some, or ask the policy's owner to raise that under [limits].";
        Self::new(Code::Overloaded, format!("{state} open already."), next)
    }

    pub(crate) fn too_many_holds(state: &str) -> Self {
        let next = "Wait until the user has answered some, then send it again.";
        Self::new(Code::Overloaded, format!("{state}, so this request was not sent."), next)
    }

    pub(crate) fn outcome_unknown(cause: &str) -> Self {
        Self::new(Code::OutcomeUnknown, cause, "Check on the site before you send it again.")
    }

    pub(crate) fn stopping() -> Self {
        let cause = "The proxy is stopping, so this request was not sent.";
        Self::new(Code::Overloaded, cause, "Send it again when the proxy is back.")
    }

    pub(crate) fn response(&self, format: Format) -> Response<Bytes> {
        let (status, name, error_type) = self.code.row();
        let (content_type, body) = match format {
            _ if self.code == Code::GitProbe => {
                ("application/x-git-receive-pack-result", String::new())
            }
            Format::Grpc => (GRPC_TYPE, String::new()),
            Format::Html => ("text/html; charset=utf-8", self.page()),
            Format::Json => {
                let body =
                    serde_json::json!({ "reason": name, "cause": self.cause, "next": self.next });
                ("application/json", format!("{body}\n"))
            }
        };
        let mut response = Response::new(Bytes::from(body));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(REASON_HEADER, HeaderValue::from_static(name));
        // A browser hides the body of many replies from its driver, but not the headers.
        let mut texts = vec![("hb-cause", self.cause.clone()), ("hb-next", self.next.clone())];
        if matches!(format, Format::Grpc) {
            // These are PERMISSION_DENIED and UNKNOWN. Clients retry neither.
            texts.push(("grpc-status", if status.is_client_error() { "7" } else { "2" }.into()));
            texts.push(("grpc-message", format!("hb: {} {}", self.cause, self.next)));
        }
        for (header, text) in texts {
            let text = format!("{text:.MAX_HEADER_CHARS$}");
            if let Ok(value) = utf8_percent_encode(&text, ESCAPED).to_string().try_into() {
                headers.insert(header, value);
            }
        }
        if let Ok(value) = format!("hb; error={error_type}; details=\"{name}\"").try_into() {
            headers.insert("proxy-status", value);
        }
        if self.code == Code::ClientLogin {
            headers
                .insert(header::PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"hb\""));
        }
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        // The page has the refused site's origin, so nothing in it may run.
        let inactive = HeaderValue::from_static("default-src 'none'; style-src 'unsafe-inline'");
        headers.insert(header::CONTENT_SECURITY_POLICY, inactive);
        response
    }

    fn page(&self) -> String {
        include_str!("refusal.html")
            .replace("{reason}", self.code.name())
            .replace("{next}", &escape_html(&self.next))
            .replace("{cause}", &escape_html(&self.cause))
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        let Denial { reason, cause, next, basis, .. } = denial;
        Self { code: Code::Policy(reason), cause, next, basis }
    }
}

impl Code {
    pub(crate) fn name(self) -> &'static str {
        self.row().1
    }

    /// The status, the `hb-reason`, and the error type of RFC 9209.
    ///
    /// None is 408 or 421, because browsers answer those by sending a write again.
    fn row(self) -> (StatusCode, &'static str, &'static str) {
        use StatusCode as Status;
        const DENIED: &str = "http_request_denied";
        const BAD: &str = "http_request_error";
        match self {
            Self::Policy(reason @ (Reason::Malformed | Reason::HostMismatch)) => {
                (Status::BAD_REQUEST, reason.code(), BAD)
            }
            Self::Policy(reason @ Reason::PrivateAddress) => {
                (Status::FORBIDDEN, reason.code(), "destination_ip_prohibited")
            }
            Self::Policy(reason) => (Status::FORBIDDEN, reason.code(), DENIED),
            Self::ClientAddress => (Status::FORBIDDEN, "client-address", DENIED),
            Self::ClientLogin => (Status::PROXY_AUTHENTICATION_REQUIRED, "client-login", DENIED),
            Self::ClientPolicy => (Status::FORBIDDEN, "client-policy", DENIED),
            Self::Denied => (Status::FORBIDDEN, "denied", DENIED),
            Self::Withheld => (Status::FORBIDDEN, "withheld", DENIED),
            Self::HoldExpired => (Status::FORBIDDEN, "hold-expired", DENIED),
            Self::NoApprover => (Status::FORBIDDEN, "no-approver", DENIED),
            Self::Streaming => (Status::FORBIDDEN, "streaming", DENIED),
            Self::GitProbe => (Status::OK, "git-probe", "proxy_internal_response"),
            Self::BodyTooLarge => (Status::PAYLOAD_TOO_LARGE, "too-large", BAD),
            Self::HeadTooLarge => (Status::REQUEST_HEADER_FIELDS_TOO_LARGE, "too-large", BAD),
            Self::DnsFailed => (Status::BAD_GATEWAY, "dns-failed", "dns_error"),
            Self::UpstreamTls => (Status::BAD_GATEWAY, "upstream-tls", "tls_certificate_error"),
            Self::UpstreamFailed => {
                (Status::BAD_GATEWAY, "upstream-failed", "destination_unavailable")
            }
            Self::NotSent => (Status::BAD_GATEWAY, "not-sent", "destination_unavailable"),
            Self::OutcomeUnknown => {
                (Status::BAD_GATEWAY, "outcome-unknown", "http_response_incomplete")
            }
            Self::Overloaded => (Status::SERVICE_UNAVAILABLE, "overloaded", "proxy_internal_error"),
            Self::UpstreamTimeout => {
                (Status::GATEWAY_TIMEOUT, "upstream-timeout", "http_response_timeout")
            }
        }
    }
}

impl Format {
    pub(crate) fn wanted_by(headers: &HeaderMap) -> Self {
        let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
        if is_grpc(headers) {
            Self::Grpc
        } else if accept.is_some_and(|types| types.contains("text/html")) {
            Self::Html
        } else {
            Self::Json
        }
    }
}

/// Braces are escaped too, so that the text cannot contain a placeholder of the template.
fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('{', "&#123;")
}
