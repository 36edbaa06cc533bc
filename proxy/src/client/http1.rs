//! Serves HTTP/1.1 on one client connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use hb_policy::{Authority, Limits};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, Version};
use hyper_util::rt::TokioIo;
use tokio::time::sleep;

use super::turn::Watched;
use super::{Client, Io, LINGER, Stream, close, with_unread};
use crate::body::{Body, empty, guarded, incoming, whole};
use crate::exchange::exchange;
use crate::forward::Forwarded;
use crate::lock;
use crate::parse::Via;
use crate::refusal::{Format, Refusal};
use crate::seldom::seldom;
use crate::websocket::Socket;

const MAX_HEADERS: usize = 256;

/// A connection gives back hyper's buffers, which are most of its memory, once it has been quiet for this long.
const REST_AFTER: Duration = Duration::from_millis(200);

/// What a connection turns into.
pub(super) enum Sequel {
    Tunnel(Authority),
    Socket(Box<Socket>),
}

enum End {
    Done,
    Failed(hyper::Error),
    SlowHead,
    Idle,
    /// Between requests, with nothing in hyper's buffers that it has acted on.
    Resting,
}

/// Answers requests until the connection ends or turns into something else.
pub(super) async fn serve(client: &Client, io: Io) -> Option<(Sequel, Io)> {
    let (sequel, is_old) = (Mutex::new(None), AtomicBool::new(false));
    let mut wire = Watched::new(io, client.turn.clone());
    let ended = loop {
        let ended;
        (ended, wire) = Box::pin(converse(client, wire, &sequel, &is_old)).await;
        if !matches!(ended, End::Resting) {
            break ended;
        }
        tokio::select! {
            biased;
            woken = wire.next_bytes() => if woken.is_err() { break End::Done },
            () = client.gateway.stopping.child_token().cancelled_owned() => break End::Done,
            () = client.pulse.silent_for(client.limits.idle_time) => break End::Idle,
        }
    };
    let sequel = lock(&sequel).take();
    Box::pin(conclude(client, wire, ended, sequel, is_old.load(Relaxed))).await
}

/// Lets hyper serve the connection for a while. What it leaves unread is put back.
async fn converse(
    client: &Client,
    wire: Watched,
    sequel: &Mutex<Option<Sequel>>,
    is_old: &AtomicBool,
) -> (End, Watched) {
    let (limits, turn) = (&client.limits, &client.turn);
    let service = service_fn(|request: Request<Incoming>| {
        is_old.store(request.version() == Version::HTTP_10, Relaxed);
        let answering = turn.begin();
        Box::pin(async move {
            let mut response = answer(client, request, sequel).await;
            if turn.has_skipped() {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(answering.with(response))
        })
    });
    let mut connection = Builder::new()
        .max_header_size(limits.header_bytes)
        .max_headers(MAX_HEADERS)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(wire), service);
    let mut stopping = pin!(seldom(client.gateway.stopping.child_token().cancelled_owned()).fuse());
    let mut idle = pin!(seldom(client.pulse.silent_for(limits.idle_time)));
    let mut slow_head = pin!(sleep(limits.header_time));
    let mut quiet = pin!(client.pulse.silent_for(REST_AFTER).fuse());
    let ended = poll_fn(|cx| {
        if stopping.poll_unpin(cx).is_ready() {
            Pin::new(&mut connection).graceful_shutdown();
        }
        if let Poll::Ready(result) = connection.poll_without_shutdown(cx) {
            return Poll::Ready(result.map_or_else(End::Failed, |()| End::Done));
        }
        if let Some(deadline) = turn.head_began().map(|began| began + limits.header_time) {
            if slow_head.deadline() != deadline {
                slow_head.as_mut().reset(deadline);
            }
            if slow_head.poll_unpin(cx).is_ready() {
                return Poll::Ready(End::SlowHead);
            }
        }
        if turn.is_between_requests() && quiet.poll_unpin(cx).is_ready() {
            // Another thread may just have dropped a half-read body. The end that follows is no rest.
            if let Poll::Ready(result) = connection.poll_without_shutdown(cx) {
                return Poll::Ready(result.map_or_else(End::Failed, |()| End::Done));
            }
            if turn.is_between_requests() {
                // Only hyper knows whether all of the last request has come. If so, this ends it at once.
                Pin::new(&mut connection).graceful_shutdown();
                if let Poll::Ready(result) = connection.poll_without_shutdown(cx) {
                    return Poll::Ready(result.map_or_else(End::Failed, |()| End::Resting));
                }
            }
            quiet.set(client.pulse.silent_for(REST_AFTER).fuse());
        }
        idle.poll_unpin(cx).map(|()| End::Idle)
    })
    .await;
    let parts = connection.into_parts();
    let mut wire = parts.io.into_inner();
    wire.put_back(&parts.read_buf);
    (ended, wire)
}

/// Hands the connection on, or closes it with the refusal that its end calls for.
async fn conclude(
    client: &Client,
    wire: Watched,
    ended: End,
    sequel: Option<Sequel>,
    is_old: bool,
) -> Option<(Sequel, Io)> {
    let (limits, (io, unread, owes_reply)) = (&client.limits, wire.into_parts());
    let refusal = match (ended, sequel) {
        (End::Done, Some(sequel)) => {
            // A client may send its first bytes without waiting for the reply.
            return Some((sequel, with_unread(unread, io)));
        }
        (End::Failed(error), _) if error.is_parse() => {
            Some((unreadable(&error, limits), owes_reply || error.is_parse_version_h2()))
        }
        (End::SlowHead, _) if !unread.trim_ascii().is_empty() => Some((slow(limits), true)),
        // An HTTP/1.0 reply may have no end but the connection's, so only a reset shows a cut.
        (End::Failed(_) | End::Idle, _) if is_old => return None,
        _ => None,
    };
    let mut last_words = Vec::new();
    if let Some((refusal, can_reply)) = refusal {
        client.gateway.refuse(client.gateway.audit.begin(), &refusal);
        last_words.extend(
            can_reply.then(|| encode(&refusal.response(Format::Json))).into_iter().flatten(),
        );
    }
    // An idle client may never hang up, and a stop must not wait for that.
    let linger = if client.gateway.stopping.is_cancelled() { LINGER / 50 } else { LINGER };
    close(io, &last_words, linger).await;
    None
}

/// Refuses a connection before anything is read from it.
pub(crate) async fn turn_away(io: impl Stream, refusal: Refusal) {
    close(io, &encode(&refusal.response(Format::Json)), LINGER / 5).await;
}

async fn answer(
    client: &Client,
    request: Request<Incoming>,
    sequel: &Mutex<Option<Sequel>>,
) -> Response<Body> {
    let gateway = &client.gateway;
    if matches!(client.via, Via::Proxy) {
        if let Some(Err(refusal)) =
            gateway.logins.as_ref().map(|logins| logins.check(gateway, request.headers()))
        {
            return refusal.response(Format::wanted_by(request.headers())).map(whole);
        }
        if request.method() == Method::CONNECT {
            return connect(client, &request, sequel);
        }
    }
    let request = request.map(|body| match body.is_end_stream() {
        true => empty(),
        false => guarded(incoming(body), client.turn.receive()),
    });
    let Forwarded { response, socket } = exchange(client, request).await;
    *lock(sequel) = socket.map(|socket| Sequel::Socket(Box::new(socket)));
    response
}

/// Accepts any well-formed CONNECT. Refusals come at the request inside, where a browser shows them.
fn connect(
    client: &Client,
    request: &Request<Incoming>,
    sequel: &Mutex<Option<Sequel>>,
) -> Response<Body> {
    match Authority::parse(&request.uri().to_string(), None) {
        Ok(site) => {
            *lock(sequel) = Some(Sequel::Tunnel(site));
            Response::new(empty())
        }
        Err(denial) => {
            let (mut record, refusal) = (client.gateway.audit.begin(), Refusal::from(denial));
            record.set_method("CONNECT");
            client.gateway.refuse(record, &refusal);
            refusal.response(Format::Json).map(whole)
        }
    }
}

fn unreadable(error: &hyper::Error, limits: &Limits) -> Refusal {
    if error.is_parse_too_large() {
        return Refusal::head_too_large(
            limits.header_bytes,
            &format!(", over {MAX_HEADERS} headers, or a URL over 64 KiB"),
        );
    }
    Refusal::malformed(
        format!("What the client sent is not a valid HTTP/1.1 request: {error}."),
        "Only HTTP and HTTPS pass this proxy, and HTTP/2 only in TLS. Check the headers, and percent-encode quotes and angle brackets in the URL.",
    )
}

fn slow(limits: &Limits) -> Refusal {
    Refusal::malformed(
        format!("The request's head was not complete after {:?}.", limits.header_time),
        "End the headers with an empty line, or raise header_seconds under [limits].",
    )
}

/// The last reply on a connection, as bytes.
fn encode(response: &Response<Bytes>) -> Vec<u8> {
    let mut bytes = format!("HTTP/1.1 {}\r\n", response.status()).into_bytes();
    bytes.extend(super::turn::field_lines(response.headers()));
    let length = response.body().len();
    bytes.extend(format!("content-length: {length}\r\nconnection: close\r\n\r\n").bytes());
    bytes.extend(response.body());
    bytes
}
