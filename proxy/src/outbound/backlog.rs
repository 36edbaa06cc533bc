//! Counts the bytes that a connection has read from its origin but that no client has taken yet, and stops reading
//! while the [`Budget`] is spent.
//!
//! hyper reads ahead for every reply, up to a stream's whole window in HTTP/2, and does not say how much
//! it holds. So this module computes that, as the bytes that were read minus those that replies have taken.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, Once, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body as _, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use super::connection::STREAM_WINDOW;
use crate::budget::{Budget, SMALL_CHUNK_BYTES};
use crate::http::body::{Body, BodyError, NextFrame, poll_frame, with_guard};
use crate::io::Io;
use crate::lock;
use crate::usage::Share;

/// How often a connection that has stopped reading looks at the budget again.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);

/// A reply that has been left unread for this long is cut, if it keeps another on its connection waiting.
const UNREAD_TIMEOUT: Duration = Duration::from_secs(5);

/// A reply's body, until it is cut.
type BodySlot = Mutex<Option<Body>>;

/// The unread bytes of one connection.
pub(super) struct Backlog {
    budget: Arc<Budget>,
    state: Mutex<BacklogState>,
}

struct BacklogState {
    /// The bytes that hyper holds, at most.
    bytes: usize,
    /// The same number, as the budget counts it.
    share: Share,
    /// The requests under way.
    requests: usize,
    next_id: u64,
    /// The replies that have not been polled since they last yielded a frame, and when that was.
    unread: HashMap<u64, (Instant, Weak<BodySlot>)>,
    /// Set while the connection has stopped reading.
    reader: Option<Waker>,
}

/// One request on the connection.
pub(super) struct BacklogEntry {
    backlog: Arc<Backlog>,
    id: u64,
}

struct TrackedReply {
    entry: BacklogEntry,
    body: Arc<BodySlot>,
}

struct Throttled {
    io: Io,
    backlog: Arc<Backlog>,
    recheck: Option<Pin<Box<Sleep>>>,
}

impl Backlog {
    /// Returns a new backlog, and `io` wrapped so that its reads count there.
    pub(super) fn open(budget: Arc<Budget>, io: Io) -> (Arc<Self>, Io) {
        let state = BacklogState {
            bytes: 0,
            share: budget.reply_bytes.take(0),
            requests: 0,
            next_id: 0,
            unread: HashMap::new(),
            reader: None,
        };
        let backlog = Arc::new(Self { budget, state: state.into() });
        (backlog.clone(), Box::new(Throttled { io, backlog, recheck: None }))
    }

    pub(super) fn enter(self: &Arc<Self>) -> BacklogEntry {
        let mut state = lock(&self.state);
        state.requests += 1;
        state.next_id += 1;
        BacklogEntry { backlog: self.clone(), id: state.next_id }
    }

    /// Whether a further request would have to wait behind replies that are not being read.
    pub(super) fn is_blocked(&self) -> bool {
        self.budget.is_spent() && !lock(&self.state).unread.is_empty()
    }

    fn change(&self, change: impl FnOnce(&mut BacklogState)) {
        let mut state = lock(&self.state);
        let state = &mut *state;
        change(state);
        // This cap also discounts heads, framing, and bytes that were read for a reply that has been dropped.
        state.bytes = state.bytes.min(state.unread.len() * STREAM_WINDOW as usize);
        state.share.set(state.bytes as u64);
        if state.reader.is_some() && (state.unread.is_empty() || !self.budget.is_spent()) {
            state.reader.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Returns whether the connection must stop reading. If so, `reader` is woken when one of its replies is read.
    fn must_pause(&self, reader: &Waker) -> bool {
        let mut state = lock(&self.state);
        state.reader = (!state.unread.is_empty()).then(|| reader.clone());
        state.reader.is_some()
    }

    fn cut_what_blocks_others(&self) {
        let mut stalled = Vec::new();
        self.change(|state| {
            if state.requests > state.unread.len() {
                stalled.extend(
                    state.unread.extract_if(|_, (since, _)| since.elapsed() > UNREAD_TIMEOUT),
                );
            }
        });
        if !stalled.is_empty() {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                tracing::warn!(
                    "replies that a client leaves unread are being cut, to free their memory"
                )
            });
            // Dropping a body calls into the connection, which is being polled now.
            tokio::spawn(async move {
                for body in stalled.into_iter().filter_map(|(_, (_, body))| body.upgrade()) {
                    lock(&body).take();
                }
            });
        }
    }
}

impl BacklogEntry {
    /// Wraps the reply's body, so that the backlog knows how far it has been read.
    pub(super) fn track_reply(self, body: Body) -> Body {
        if body.size_hint().exact().is_some_and(|length| length <= SMALL_CHUNK_BYTES as u64) {
            return with_guard(body, self);
        }
        let body = with_guard(body, self.backlog.budget.large_replies.take(1));
        let reply = TrackedReply { entry: self, body: Arc::new(Mutex::new(Some(body))) };
        reply.note_yielded(0);
        reply.boxed_unsync()
    }
}

impl Drop for BacklogEntry {
    fn drop(&mut self) {
        self.backlog.change(|state| {
            state.requests -= 1;
            state.unread.remove(&self.id);
        });
    }
}

impl TrackedReply {
    fn note_yielded(&self, bytes: usize) {
        self.entry.backlog.change(|state| {
            state.bytes = state.bytes.saturating_sub(bytes);
            state.unread.insert(self.entry.id, (Instant::now(), Arc::downgrade(&self.body)));
        });
    }
}

impl hyper::body::Body for TrackedReply {
    type Data = bytes::Bytes;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let polled = match &mut *lock(&self.body) {
            Some(body) => poll_frame(body, cx),
            None => {
                Poll::Ready(Some(Err(BodyError("the reply was left unread for too long".into()))))
            }
        };
        match &polled {
            Poll::Ready(Some(Ok(frame))) => {
                self.note_yielded(frame.data_ref().map_or(0, |data| data.len()))
            }
            _ => self.entry.backlog.change(|state| drop(state.unread.remove(&self.entry.id))),
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        lock(&self.body).as_ref().is_some_and(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        lock(&self.body).as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

impl AsyncRead for Throttled {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { io, backlog, recheck } = self.get_mut();
        while backlog.budget.is_spent() && backlog.must_pause(cx.waker()) {
            ready!(recheck.get_or_insert_with(|| Box::pin(sleep(RECHECK_INTERVAL))).poll_unpin(cx));
            *recheck = None;
            backlog.cut_what_blocks_others();
        }
        let before = buf.filled().len();
        if buf.remaining() > SMALL_CHUNK_BYTES && backlog.budget.needs_small_reads() {
            // hyper makes its buffer as large as the reads are.
            let mut chunk = ReadBuf::new(buf.initialize_unfilled_to(SMALL_CHUNK_BYTES));
            ready!(Pin::new(io).poll_read(cx, &mut chunk))?;
            let length = chunk.filled().len();
            buf.advance(length);
        } else {
            ready!(Pin::new(io).poll_read(cx, buf))?;
        }
        backlog.change(|state| state.bytes += buf.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Throttled {
    crate::io::delegate_async_write!();
}
