//! An open connection to an origin, in either version of HTTP.

use std::error::Error as _;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::{Method, Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::backlog::Backlog;
use super::dial::{Handshake, Route};
use super::failure::Failure;
use super::keep_alive::KeepAlive;
use super::odd_heads::{Codings, HeadMender, NextReply};
use crate::admission::{Attempt, HttpRequest};
use crate::budget::Budget;
use crate::http::HttpVersion;
use crate::http::body::Body;
use crate::io::Io;
use crate::lock;

/// The streams on one HTTP/2 connection. More get another connection, so that none has to queue.
const MAX_STREAMS: u32 = 100;

/// What an origin may send ahead on a stream. The connection has room for all streams' windows,
/// so a client that does not read delays no other while the budget lasts.
pub(super) const STREAM_WINDOW: u32 = 1 << 20;

/// A connection can die silently. One that has left its requests unanswered for this long gets no new ones.
const UNRESPONSIVE_AFTER: Duration = Duration::from_secs(2);

pub(super) const MAX_REPLY_HEAD_BYTES: u32 = 400 << 10;
const MAX_REPLY_HEADERS: usize = 1024;

type Driver = Mutex<http2::Connection<TokioIo<Io>, Body, TokioExecutor>>;

pub(super) struct Connection {
    pub(super) route: Route,
    pub(super) backlog: Arc<Backlog>,
    sender: Sender,
    /// Kept only for the first request, whose failure it may explain.
    handshake: Option<Handshake>,
}

enum Sender {
    Http1(http1::SendRequest<Body>, NextReply),
    Http2 {
        sender: http2::SendRequest<Body>,
        /// Only the driver knows how many streams the origin takes.
        driver: Weak<Driver>,
        handle: StreamHandle,
    },
}

/// The pool and each open stream of an HTTP/2 connection hold a clone, so the reference count counts them. The
/// value is the time of the first request since the origin last replied to any.
pub(super) type StreamHandle = Arc<Mutex<Option<Instant>>>;

impl Connection {
    pub(super) async fn start(
        route: Route,
        io: Io,
        handshake: Handshake,
        time_to_connect: Duration,
        budget: Arc<Budget>,
    ) -> hyper::Result<Self> {
        let (backlog, io) = Backlog::open(budget, io);
        if handshake.version == HttpVersion::Http1 {
            let (io, next_reply) = HeadMender::new(io, KeepAlive::new(time_to_connect));
            let (sender, driver) = http1::Builder::new()
                .preserve_header_case(true)
                .title_case_headers(true)
                .max_headers(MAX_REPLY_HEADERS)
                // Browsers accept these. They are safe here, because the head is encoded again for the client.
                .allow_obsolete_multiline_headers_in_responses(true)
                .allow_spaces_after_header_name_in_responses(true)
                .ignore_invalid_headers_in_responses(true)
                .handshake(TokioIo::new(io))
                .await?;
            tokio::spawn(driver.with_upgrades());
            let sender = Sender::Http1(sender, next_reply);
            return Ok(Self { route, backlog, sender, handshake: Some(handshake) });
        }
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS)
            .max_header_list_size(MAX_REPLY_HEAD_BYTES)
            .handshake(TokioIo::new(io))
            .await?;
        let driver: Arc<Driver> = Arc::new(Mutex::new(driver));
        let sender = Sender::Http2 {
            sender,
            driver: Arc::downgrade(&driver),
            handle: StreamHandle::default(),
        };
        tokio::spawn(poll_fn(move |cx| Pin::new(&mut *lock(&driver)).poll(cx)));
        Ok(Self { route, backlog, sender, handshake: Some(handshake) })
    }

    /// Another handle on an HTTP/2 connection, for one more stream.
    pub(super) fn share(&self) -> Option<Self> {
        let Sender::Http2 { sender, driver, handle } = &self.sender else { return None };
        let sender = Sender::Http2 {
            sender: sender.clone(),
            driver: driver.clone(),
            handle: handle.clone(),
        };
        Some(Self {
            route: self.route.clone(),
            backlog: self.backlog.clone(),
            sender,
            handshake: None,
        })
    }

    /// For HTTP/2, what a reply's body keeps for as long as it occupies a stream.
    pub(super) fn stream_handle(&self) -> Option<StreamHandle> {
        if let Sender::Http2 { handle, .. } = &self.sender { Some(handle.clone()) } else { None }
    }

    /// `None` for HTTP/2.
    pub(super) fn keep_alive(&self) -> Option<&KeepAlive> {
        let Sender::Http1(_, next_reply) = &self.sender else { return None };
        Some(next_reply.keep_alive())
    }

    pub(super) fn is_http2(&self) -> bool {
        matches!(self.sender, Sender::Http2 { .. })
    }

    /// Whether a request could start on it now.
    pub(super) fn has_room(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender, _) => sender.is_ready(),
            Sender::Http2 { sender, driver, handle } => {
                let max_streams =
                    driver.upgrade().map_or(0, |driver| lock(&driver).current_max_send_streams());
                !sender.is_closed()
                    && !self.backlog.is_blocked()
                    && lock(handle).is_none_or(|asked| asked.elapsed() < UNRESPONSIVE_AFTER)
                    && Arc::strong_count(handle) <= max_streams.min(MAX_STREAMS as usize)
            }
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender, _) => sender.is_closed(),
            Sender::Http2 { sender, .. } => sender.is_closed(),
        }
    }

    pub(super) async fn send(
        &mut self,
        attempt: &Attempt<'_, HttpRequest>,
        body: Body,
    ) -> Result<Response<Incoming>, Failure> {
        let head = attempt.clearance().content().head();
        let sent = match &mut self.sender {
            Sender::Http1(sender, next_reply) => {
                let has_secret = attempt.clearance().content().redactor().is_some();
                next_reply.expect(if has_secret { Codings::Refuse } else { Codings::Ignore });
                let sent = sender.try_send_request(head.to_request(Version::HTTP_11, body)).await;
                // Some servers send a body all the same.
                if head.method() == Method::HEAD {
                    next_reply.keep_alive().set_strict(false);
                }
                sent
            }
            Sender::Http2 { sender, handle, .. } => {
                lock(handle).get_or_insert_with(Instant::now);
                let sent = sender.try_send_request(head.to_request(Version::HTTP_2, body)).await;
                sent.inspect(|_| *lock(handle) = None)
            }
        };
        let handshake = self.handshake.take();
        sent.map_err(|error| match (classify(error), handshake) {
            // IIS asks for HTTP/1.1 in order to ask for a certificate.
            (failure, Some(handshake)) if !failure.calls_for_http1() => handshake.blame(failure),
            (failure, _) => failure,
        })
    }
}

fn classify(mut failed: TrySendError<Request<Body>>) -> Failure {
    let was_returned = failed.take_message().is_some();
    let error = failed.into_error();
    // With these two, an HTTP/2 origin promises that it has not acted on the request.
    let declines = |error: &h2::Error| match error.reason().filter(|_| error.is_remote()) {
        Some(h2::Reason::NO_ERROR) => error.is_go_away(),
        Some(h2::Reason::REFUSED_STREAM) => error.is_reset(),
        _ => false,
    };
    if was_returned {
        Failure::Unsent(error)
    } else if error.source().and_then(|source| source.downcast_ref()).is_some_and(declines) {
        Failure::Declined(error)
    } else {
        Failure::Broken(error)
    }
}
