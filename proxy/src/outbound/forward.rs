//! Sends a cleared HTTP request, and brings the reply back.

use std::time::Duration;

use hb_policy::Scheme;
use hyper::body::{Body as _, Incoming};
use hyper::{Response, StatusCode};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::connection::Connection;
use super::dial::Route;
use super::failure::Failure;
use super::pool::Found;
use super::trust::{Protocols, Untrusted};
use super::websocket::AcceptedSocket;
use super::{Outbound, reply};
use crate::admission::{Attempt, Authorizer, Clearance, HttpRequest};
use crate::http::body::{Body, duplicate, incoming, incoming_until_closed, lend, with_guard};
use crate::http::is_grpc;
use crate::http::outgoing::Upgrade;
use crate::redact::redact_reply;
use crate::refusal::Refusal;

/// The largest body that is copied, so that it can be tried on a pooled HTTP/2 connection first.
const MAX_COPIED_BYTES: u64 = 64 << 10;

/// After this long a read goes on without a slot, because long polls may occupy all of them.
const READ_SLOT_TIMEOUT: Duration = Duration::from_secs(1);

/// A reply, and the WebSocket that follows it if it accepts one.
pub struct Forwarded {
    pub(crate) response: Response<Body>,
    pub(crate) websocket: Option<AcceptedSocket>,
}

/// What it means when an HTTP/2 origin says that it has not acted on a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfDeclined {
    /// The pooled connection was being retired, so the request counts as not sent.
    Retry,
    /// A new connection has no such excuse, so the outcome is unknown.
    Fail,
}

impl Outbound {
    /// Sends the request. A failure is logged and reported before it is returned.
    pub async fn forward(
        &self,
        mut clearance: Box<Clearance<HttpRequest>>,
    ) -> Result<Forwarded, Refusal> {
        match self.exchange(&mut clearance).await {
            Ok(forwarded) => Ok(forwarded),
            Err(failure) => {
                let method = clearance.content().head().method().as_str();
                let write = clearance.is_write().then_some(method);
                let refusal = failure.refusal(clearance.permit().site(), write);
                Err(clearance.fail(refusal))
            }
        }
    }

    async fn exchange(&self, clearance: &mut Clearance<HttpRequest>) -> Result<Forwarded, Failure> {
        let mut response = if clearance.is_write() {
            Box::pin(self.write(clearance)).await?
        } else {
            let watch = clearance.watch().clone();
            tokio::select! {
                biased;
                refusal = watch.until_revoked() => return Err(refusal.into()),
                response = self.read(clearance) => response?,
            }
        };
        let mut websocket = None;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            websocket = Some(AcceptedSocket::new(clearance, &mut response).await?);
        }
        if let Some(redactor) = clearance.content().redactor() {
            response = redact_reply(redactor, response, &self.tenant.budget)
                .map_err(Failure::Unsearchable)?;
        }
        Ok(Forwarded { response: clearance.guard_reply(response), websocket })
    }

    /// Sends a read, on a pooled connection if there is one.
    async fn read(
        &self,
        clearance: &mut Clearance<HttpRequest>,
    ) -> Result<Response<Body>, Failure> {
        let routes: Vec<_> = Route::all_of(clearance).collect();
        let mut slot = self.read_slots.try_acquire().ok();
        if slot.is_none() {
            let waiting = Box::pin(timeout(READ_SLOT_TIMEOUT, self.read_slots.acquire()));
            slot = waiting.await.ok().and_then(Result::ok);
        }
        let may_be_http2 = clearance.permit().scheme() == Scheme::Https;
        let pool_tries = if clearance.content().head().needs_own_connection() { 0 } else { 2 };
        let mut dial_turn = None;
        // When an origin retires a shared connection, its reads look in the pool again, and so share the next one.
        for _ in 0..pool_tries {
            match self.tenant.pool.find(&routes, may_be_http2).await {
                Found::Pooled(pooled) => {
                    slot.take_if(|_| pooled.is_http2());
                    match self.send(pooled, clearance, Body::default(), IfDeclined::Retry).await {
                        Err(Failure::Unsent(_) | Failure::Declined(_)) => continue,
                        // The origin may have closed it just now, and a read can safely be sent again.
                        Err(Failure::Broken(_)) => {}
                        result => return result,
                    }
                }
                Found::Dial(turn) => dial_turn = turn,
            }
            break;
        }
        let fresh = self.connect(clearance).await?;
        drop(dial_turn);
        slot.take_if(|_| fresh.is_http2());
        match self.send(fresh, clearance, Body::default(), IfDeclined::Fail).await {
            Err(failure) if failure.calls_for_http1() => {
                let fresh = self.connect(clearance).await?;
                self.send(fresh, clearance, Body::default(), IfDeclined::Fail).await
            }
            result => result,
        }
    }

    /// Sends a write. On a pooled connection a failure is likelier, and may not show whether the write arrived. So
    /// one that the user approved gets a new connection.
    async fn write(
        &self,
        clearance: &mut Clearance<HttpRequest>,
    ) -> Result<Response<Body>, Failure> {
        let mut body = clearance.content().take_body();
        let head = clearance.content().head();
        let routes: Vec<_> = Route::all_of(clearance).collect();
        let may_share =
            clearance.authorizer() == Authorizer::Policy && !head.needs_own_connection();
        if may_share
            && !is_grpc(head.headers())
            && let Some(pooled) = self.tenant.pool.find_for_write(&routes)
        {
            let (lent, loan) = lend(body);
            body = match self.send(pooled, clearance, lent, IfDeclined::Fail).await {
                Err(failure @ Failure::Unsent(_)) => loan.take_back().ok_or(failure)?,
                result => return result,
            };
        } else if may_share
            && head.length().is_some_and(|length| length <= MAX_COPIED_BYTES)
            && self.tenant.pool.find_http2(&routes).is_some()
        {
            let copy;
            (body, copy) = duplicate(body).await.map_err(Failure::Incomplete)?;
            if let Some(pooled) = self.tenant.pool.find_http2(&routes) {
                match self.send(pooled, clearance, copy, IfDeclined::Retry).await {
                    Err(Failure::Unsent(_) | Failure::Declined(_)) => {}
                    result => return result,
                }
            }
        }
        let fresh = self.connect(clearance).await?;
        self.send(fresh, clearance, body, IfDeclined::Fail).await
    }

    async fn connect(&self, clearance: &Clearance<HttpRequest>) -> Result<Connection, Failure> {
        let connection = Box::pin(self.dial(clearance)).await?;
        if !clearance.content().head().needs_own_connection()
            && let Some(shared) = connection.share()
        {
            self.tenant.pool.keep(shared);
        }
        Ok(connection)
    }

    /// A new connection. If the origin's chain lacks a certificate, that is fetched, and the origin dialled again.
    async fn dial(&self, clearance: &Clearance<HttpRequest>) -> Result<Connection, Failure> {
        let head = clearance.content().head();
        let needs_http1 = head.upgrade() != Upgrade::None
            || self.tenant.pool.needs_http1(clearance.permit().site()) && !is_grpc(head.headers());
        let protocols = if needs_http1 { Protocols::Http1 } else { Protocols::Both };
        let dialled = self.dialer.connect_http(clearance, protocols).await;
        let Err(Failure::Tls(error)) = &dialled else { return dialled };
        let Some(Untrusted::MissingIssuer(url)) = Untrusted::of(error) else { return dialled };
        let fetch = Box::pin(self.fetch_issuer(clearance, url));
        self.dialer.issuers().learn(url, fetch).await.map_err(Failure::NoIssuer)?;
        clearance.confirm()?;
        self.dialer.connect_http(clearance, protocols).await
    }

    /// Makes one attempt on `connection`, and tells the clearance how it went.
    pub(super) async fn send(
        &self,
        mut connection: Connection,
        clearance: &mut Clearance<HttpRequest>,
        body: Body,
        if_declined: IfDeclined,
    ) -> Result<Response<Body>, Failure> {
        let attempt = clearance.attempt()?;
        let entry = connection.backlog.enter();
        let began = std::time::Instant::now();
        let replied = if body.is_end_stream() {
            let limit = attempt.clearance().settings().limits.reply_time;
            timeout(limit, connection.send(&attempt, body)).await.unwrap_or(Err(Failure::NoReply))
        } else {
            Box::pin(send_with_body(&mut connection, &attempt, body)).await
        };
        let mut response = match replied {
            Ok(response) => response,
            Err(failure) => {
                self.tenant.pool.discard(&connection);
                if failure.calls_for_http1() {
                    self.tenant.pool.require_http1(connection.route.site());
                }
                let is_declined = matches!(failure, Failure::Declined(_));
                if !failure.may_have_left() || is_declined && if_declined == IfDeclined::Retry {
                    attempt.not_sent();
                }
                return Err(failure);
            }
        };
        self.dialer.metrics().count_reply(began.elapsed());
        let request = attempt.clearance().content();
        request.idle_timer().reset();
        let is_part_of_page =
            reply::is_undelimited_part_of_page(request.head().headers(), response.headers());
        reply::prepare(&mut response, request.head().upgrade())?;
        let stream = connection.stream_handle();
        if stream.is_none() && !request.head().needs_own_connection() {
            self.tenant.pool.keep(connection);
        }
        attempt.sent(Some(response.status().as_u16()));
        Ok(response.map(|body| match stream {
            Some(stream) => entry.track_reply(with_guard(incoming(body), stream)),
            None if is_part_of_page => entry.track_reply(incoming_until_closed(body)),
            None => entry.track_reply(incoming(body)),
        }))
    }
}

async fn send_with_body(
    connection: &mut Connection,
    attempt: &Attempt<'_, HttpRequest>,
    body: Body,
) -> Result<Response<Incoming>, Failure> {
    let limits = &attempt.clearance().settings().limits;
    let idle_timer = attempt.clearance().content().idle_timer();
    // hyper drops the body once all of it is sent, which starts the clock for the reply.
    let (sending, sent) = oneshot::channel::<()>();
    let timed_out = async {
        idle_timer.reset();
        tokio::select! {
            _ = sent => tokio::time::sleep(limits.reply_time).await,
            () = idle_timer.idle_for(limits.idle_time) => {}
        }
    };
    tokio::select! {
        reply = connection.send(attempt, with_guard(body, sending)) => reply,
        () = timed_out => Err(Failure::NoReply),
    }
}
