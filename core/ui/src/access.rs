//! The access checks on every request to the card page, and the security headers of every response.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::keys::Keys;
use crate::peer::Peer;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob: data:; media-src blob:; connect-src 'self'; frame-src http://127.0.0.1:*; \
    base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const SECURITY_HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// What a request is checked against.
pub(crate) struct Access {
    pub(crate) origin: String,
    pub(crate) keys: Keys,
}

/// Refuses a request from another user, for another host name, or from another origin.
pub(crate) async fn check_peer_and_origin(
    State(access): State<Arc<Access>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let origin = &access.origin;
    let headers = request.headers();
    let has_only = |name, value: &str| headers.get_all(name).iter().eq([value]);
    // A browser sends `Origin` with every request except a plain same-origin GET.
    let needs_origin = request.method() != Method::GET
        || headers.contains_key(header::UPGRADE)
        || headers.contains_key(header::ORIGIN);
    let refusal = if peer != Peer::SameUser {
        Some("This page is only for the user who runs hb. Open it in that user's browser.".into())
    } else if !has_only(header::HOST, origin.trim_start_matches("http://"))
        || needs_origin && !has_only(header::ORIGIN, origin)
    {
        Some(format!(
            "This page is served only at {origin}, and refuses other origins. Run `hb ui`."
        ))
    } else {
        None
    };
    let mut response = match refusal {
        Some(why) => (StatusCode::FORBIDDEN, why + "\n").into_response(),
        None => next.run(request).await,
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Requires a bearer key. A cookie would not do, because browsers send it to every port of the host.
pub(crate) async fn check_key(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let authorization = request.headers().get(header::AUTHORIZATION);
    let key = authorization.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    match key.is_some_and(|key| access.keys.is_valid(key)) {
        true => next.run(request).await,
        false => unauthorized(),
    }
}

pub(crate) fn unauthorized() -> Response {
    (StatusCode::UNAUTHORIZED, "This browser is not authorized. Run `hb ui`.\n").into_response()
}
