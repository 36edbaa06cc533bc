//! Answers one HTTP request: `admission` clears it, and `outbound` sends it.

use futures_util::FutureExt;
use hyper::body::Body as _;
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Method, Request, Response};

use super::REFUSALS_URL;
use super::connection::ClientConnection;
use super::http2::STREAM_WINDOW;
use crate::admission::{Authorized, Authorizer, HttpRequest};
use crate::http::body::{Body, whole};
use crate::lifecycle::IfAbandoned;
use crate::outbound::Forwarded;
use crate::refusal::{Format, Refusal};

/// Returns the origin server's reply, or a refusal.
pub(super) async fn exchange(client: &ClientConnection, request: Request<Body>) -> Forwarded {
    if client.server.shows_refusals && asks_for_refusals(&request) {
        let mut response = Response::new(whole(client.tenant.refusals.to_text().into()));
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        return Forwarded { response, websocket: None };
    }
    let _paused = client.idle_timer.pause();
    let format = Format::wanted_by(request.headers());
    let budget = client.tenant.budget.clone();
    let memory = budget.reserve(memory_for(&request));
    let waiting = client.turn.watch_for_disconnect();
    let authorized = HttpRequest::authorize(&client.gate, &client.via, request, &memory).await;
    drop(waiting);
    let forwarded = match authorized {
        Ok(authorized) => send(client, authorized).await,
        Err(refusal) => Err(refusal),
    };
    let Forwarded { response, websocket } = forwarded.unwrap_or_else(|refusal| Forwarded {
        response: refusal.response(format).map(whole),
        websocket: None,
    });
    Forwarded { response: response.map(|body| budget.meter(body, memory)), websocket }
}

/// A client that ignores the proxy variables names the host only in its header.
fn asks_for_refusals(request: &Request<Body>) -> bool {
    let in_header = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    let host = request.uri().host().or(in_header).unwrap_or_default();
    let path = REFUSALS_URL.strip_prefix("http://").and_then(|rest| rest.strip_prefix(host));
    request.method() == Method::GET && path == Some(request.uri().path())
}

async fn send(
    client: &ClientConnection,
    authorized: Authorized<HttpRequest>,
) -> Result<Forwarded, Refusal> {
    let if_abandoned = match authorized.write_authorizer() {
        None => return client.outbound.forward(authorized.record().await?).await,
        Some(Authorizer::Policy) => IfAbandoned::ContinueBriefly,
        Some(Authorizer::User) => IfAbandoned::Finish,
    };
    let outbound = client.outbound.clone();
    let write = async move { outbound.forward(authorized.record().await?).await };
    client.server.lifecycle.run_write(if_abandoned, write.boxed()).await
}

/// The most bytes that a request's head, and the part of its body that the client may send ahead, can take.
fn memory_for(request: &Request<Body>) -> u64 {
    let fields = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
    let url = request.uri().path_and_query().map_or(0, |path| path.as_str().len());
    let ahead = request.body().size_hint().upper().unwrap_or(u64::MAX).min(STREAM_WINDOW.into());
    // The head is copied for the policy engine, for a hold and for the origin server.
    3 * (url + fields.sum::<usize>()) as u64 + ahead
}
