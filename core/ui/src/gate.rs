//! What every request must pass, and what every reply carries.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::Site;
use crate::peer::Visitor;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob: data:; connect-src 'self'; frame-src http://127.0.0.1:*; \
    base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) async fn check_place(
    State(site): State<Arc<Site>>,
    Extension(visitor): Extension<Visitor>,
    request: Request,
    next: Next,
) -> Response {
    let (origin, headers) = (site.origin(), request.headers());
    let is_just = |name, value: &str| headers.get_all(name).iter().eq([value]);
    // A browser names the origin on all but a plain GET of its own page.
    let needs_origin = request.method() != Method::GET
        || headers.contains_key(header::UPGRADE)
        || headers.contains_key(header::ORIGIN);
    let refusal = if !visitor.is_own {
        Some("This page is for the user who runs hb. Open it in a browser of theirs.".into())
    } else if !is_just(header::HOST, origin.trim_start_matches("http://"))
        || needs_origin && !is_just(header::ORIGIN, &origin)
    {
        Some(format!("This page answers only as {origin}, and only to itself. Run `hb ui`."))
    } else {
        None
    };
    let mut reply = match refusal {
        Some(why) => (StatusCode::FORBIDDEN, why + "\n").into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        reply.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    reply
}

/// The key is no cookie, since a browser would send that to every port of this machine.
pub(crate) async fn check_key(
    State(site): State<Arc<Site>>,
    request: Request,
    next: Next,
) -> Response {
    let shown = request.headers().get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
    match shown.and_then(|it| it.strip_prefix("Bearer ")).is_some_and(|key| site.keys.admits(key)) {
        true => next.run(request).await,
        false => locked(),
    }
}

pub(crate) fn locked() -> Response {
    (StatusCode::UNAUTHORIZED, "This browser has not been let in. Run `hb ui`.\n").into_response()
}
