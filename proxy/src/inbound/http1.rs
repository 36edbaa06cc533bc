//! Serves HTTP/1.1 on one client connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use hb_policy::{Authority, Host, Limits, is_web_port, tcp_entry_for};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, Version};
use hyper_util::rt::TokioIo;
use tokio::time::sleep;

use super::connection::{ClientConnection, LINGER, close};
use super::exchange::exchange;
use super::turn::TurnIo;
use crate::http::body::{Body, incoming, whole, with_guard};
use crate::http::parse::{Tunnel, Via};
use crate::io::{Io, Stream, rewind};
use crate::lock;
use crate::outbound::{AcceptedSocket, Forwarded};
use crate::poll_on_wake::poll_on_wake;
use crate::refusal::{Format, Refusal};

const MAX_HEADERS: usize = 256;

/// A connection frees hyper's buffers, which are most of its memory, once it has been quiet for this long.
const SUSPEND_AFTER: Duration = Duration::from_millis(200);

/// The last request of a connection that goes on in another protocol.
pub(super) struct Upgrade {
    pub(super) into: Upgraded,
    /// Who sent it, if clients log in.
    pub(super) client: Option<Arc<ClientConnection>>,
}

/// What a connection turns into.
pub(super) enum Upgraded {
    Tunnel(Authority),
    WebSocket(Box<AcceptedSocket>),
}

enum Http1End {
    Done,
    Failed(hyper::Error),
    SlowHead,
    Idle,
    /// The connection is between requests, so hyper can be dropped until more bytes arrive.
    Suspended,
}

/// Answers requests until the connection ends or turns into something else.
pub(super) async fn serve(client: &ClientConnection, io: Io) -> Option<(Upgrade, Io)> {
    let upgraded = Mutex::new(None);
    let is_http10 = AtomicBool::new(false);
    let mut socket = TurnIo::new(io, client.turn.clone());
    let ended = loop {
        let ended;
        (ended, socket) = Box::pin(run_hyper(client, socket, &upgraded, &is_http10)).await;
        if !matches!(ended, Http1End::Suspended) {
            break ended;
        }
        tokio::select! {
            biased;
            woken = socket.next_bytes() => if woken.is_err() { break Http1End::Done },
            () = client.server.lifecycle.stopping.child_token().cancelled_owned() => break Http1End::Done,
            () = client.idle_timer.idle_for(client.limits.idle_time) => break Http1End::Idle,
        }
    };
    let upgraded = lock(&upgraded).take();
    Box::pin(finish(client, socket, ended, upgraded, is_http10.load(Relaxed))).await
}

/// Lets hyper serve the connection for a while. What it leaves unread is put back.
async fn run_hyper(
    client: &ClientConnection,
    socket: TurnIo,
    upgraded: &Mutex<Option<Upgrade>>,
    is_http10: &AtomicBool,
) -> (Http1End, TurnIo) {
    let ClientConnection { limits, turn, .. } = client;
    let service = service_fn(|request: Request<Incoming>| {
        is_http10.store(request.version() == Version::HTTP_10, Relaxed);
        let answering = turn.begin();
        Box::pin(async move {
            let mut response = answer(client, request, upgraded).await;
            if turn.has_skipped() {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(answering.wrap_reply(response))
        })
    });
    let mut connection = Builder::new()
        .max_header_size(limits.header_bytes)
        .max_headers(MAX_HEADERS)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(socket), service);
    let mut stopping =
        pin!(poll_on_wake(client.server.lifecycle.stopping.child_token().cancelled_owned()).fuse());
    let mut idle = pin!(poll_on_wake(client.idle_timer.idle_for(limits.idle_time)));
    let mut slow_head = pin!(sleep(limits.header_time));
    let mut quiet = pin!(client.idle_timer.idle_for(SUSPEND_AFTER).fuse());
    let ended = poll_fn(|cx| {
        if stopping.poll_unpin(cx).is_ready() {
            Pin::new(&mut connection).graceful_shutdown();
        }
        if let Poll::Ready(result) = connection.poll_without_shutdown(cx) {
            return Poll::Ready(result.map_or_else(Http1End::Failed, |()| Http1End::Done));
        }
        if let Some(deadline) = turn.head_began().map(|began| began + limits.header_time) {
            if slow_head.deadline() != deadline {
                slow_head.as_mut().reset(deadline);
            }
            if slow_head.poll_unpin(cx).is_ready() {
                return Poll::Ready(Http1End::SlowHead);
            }
        }
        if turn.is_between_requests() && quiet.poll_unpin(cx).is_ready() {
            // Another thread may just have dropped a half-read body. hyper then ends the connection for good.
            if let Poll::Ready(result) = connection.poll_without_shutdown(cx) {
                return Poll::Ready(result.map_or_else(Http1End::Failed, |()| Http1End::Done));
            }
            if turn.is_between_requests() {
                // Only hyper knows whether all of the last request has come. If so, this ends it at once.
                Pin::new(&mut connection).graceful_shutdown();
                if let Poll::Ready(result) = connection.poll_without_shutdown(cx) {
                    return Poll::Ready(
                        result.map_or_else(Http1End::Failed, |()| Http1End::Suspended),
                    );
                }
            }
            quiet.set(client.idle_timer.idle_for(SUSPEND_AFTER).fuse());
        }
        idle.poll_unpin(cx).map(|()| Http1End::Idle)
    })
    .await;
    let parts = connection.into_parts();
    let mut socket = parts.io.into_inner();
    socket.put_back(&parts.read_buf);
    (ended, socket)
}

/// Hands the connection on, or closes it with the refusal that its end calls for.
async fn finish(
    client: &ClientConnection,
    socket: TurnIo,
    ended: Http1End,
    upgraded: Option<Upgrade>,
    is_http10: bool,
) -> Option<(Upgrade, Io)> {
    let limits = &client.limits;
    let (io, unread, owes_reply) = socket.into_parts();
    let refusal = match (ended, upgraded) {
        (Http1End::Done, Some(upgraded)) => {
            // A client may send its first bytes without waiting for the reply.
            return Some((upgraded, rewind(unread, io)));
        }
        (Http1End::Failed(error), _) if error.is_parse() => {
            Some((unreadable(&error, client), owes_reply || error.is_parse_version_h2()))
        }
        (Http1End::SlowHead, _) if !unread.trim_ascii().is_empty() => Some((slow(limits), true)),
        // An HTTP/1.0 reply may have no end but the connection's, so only a reset shows a cut.
        (Http1End::Failed(_) | Http1End::Idle, _) if is_http10 => return None,
        _ => None,
    };
    let mut last_reply = Vec::new();
    if let Some((refusal, can_reply)) = refusal {
        let refusal = client.gate.refuse_unparsed(None, refusal);
        last_reply.extend(
            can_reply.then(|| encode(&refusal.response(Format::Json))).into_iter().flatten(),
        );
    }
    // An idle client may never disconnect, and a stop must not wait for that.
    let linger = if client.server.lifecycle.stopping.is_cancelled() { LINGER / 50 } else { LINGER };
    close(io, &last_reply, linger).await;
    None
}

/// Refuses a connection before anything is read from it.
pub(super) async fn turn_away(io: impl Stream, refusal: Refusal) {
    close(io, &encode(&refusal.response(Format::Json)), LINGER / 5).await;
}

async fn answer(
    connection: &ClientConnection,
    request: Request<Incoming>,
    upgraded: &Mutex<Option<Upgrade>>,
) -> Response<Body> {
    let identified = match connection.identify(request.headers()) {
        Ok(identified) => identified,
        Err(refusal) => return *refusal,
    };
    let client = identified.as_deref().unwrap_or(connection);
    let (response, into) =
        if matches!(client.via, Via::Proxy) && request.method() == Method::CONNECT {
            connect(client, &request)
        } else {
            let request = request.map(|body| match body.is_end_stream() {
                true => Body::default(),
                false => with_guard(incoming(body), client.turn.receive()),
            });
            let Forwarded { response, websocket } = exchange(client, request).await;
            (response, websocket.map(|socket| Upgraded::WebSocket(Box::new(socket))))
        };
    *lock(upgraded) = into.map(|into| Upgrade { into, client: identified });
    response
}

/// Accepts any well-formed CONNECT. The request inside is what gets refused, because a browser shows only that refusal.
fn connect(
    client: &ClientConnection,
    request: &Request<Incoming>,
) -> (Response<Body>, Option<Upgraded>) {
    match Authority::parse(&request.uri().to_string(), None) {
        Ok(site) => (Response::default(), Some(Upgraded::Tunnel(site))),
        Err(denial) => {
            let refusal = client.gate.refuse_unparsed(Some("CONNECT"), denial.into());
            (refusal.response(Format::Json).map(whole), None)
        }
    }
}

fn unreadable(
    error: &hyper::Error,
    ClientConnection { limits, via, .. }: &ClientConnection,
) -> Refusal {
    if error.is_parse_too_large() {
        return Refusal::head_too_large(
            limits.header_bytes,
            &format!(", over {MAX_HEADERS} headers, or a URL over 64 KiB"),
        );
    }
    let check = "Check the headers, and percent-encode quotes and angle brackets in the URL.";
    match via {
        Via::Tunnel(Tunnel { host, port, .. }) if !is_web_port(*port) => {
            let site =
                format!("{}:{port}", host.as_ref().map_or("localhost".into(), Host::to_string));
            Refusal::malformed(
                format!("What the client sent to {site} is not a valid HTTP/1.1 request: {error}."),
                format!(
                    "For another protocol, such as SSH or gRPC without TLS, ask the policy's owner to add {}. Otherwise: {check}",
                    tcp_entry_for(&site)
                ),
            )
        }
        _ => Refusal::malformed(
            format!("What the client sent is not a valid HTTP/1.1 request: {error}."),
            format!("Only HTTP and HTTPS pass here, and HTTP/2 only in TLS. {check}"),
        ),
    }
}

fn slow(limits: &Limits) -> Refusal {
    Refusal::malformed(
        format!("The request's head was not complete after {:?}.", limits.header_time),
        "End the headers with an empty line, or raise header_seconds under [limits].",
    )
}

/// Encodes the last reply on a connection.
fn encode(response: &Response<Bytes>) -> Vec<u8> {
    let mut bytes = format!("HTTP/1.1 {}\r\n", response.status()).into_bytes();
    bytes.extend(super::turn::field_lines(response.headers()));
    let length = response.body().len();
    bytes.extend(format!("content-length: {length}\r\nconnection: close\r\n\r\n").bytes());
    bytes.extend(response.body());
    bytes
}
