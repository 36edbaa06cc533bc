//! Counts what a connection has read from its origin for replies that nobody reads, and stops reading
//! while the [`Budget`] is spent.
//!
//! hyper reads ahead for every reply, up to a stream's whole window in HTTP/2, and does not say how much
//! it holds. So that is worked out here, as the bytes that were read less those that replies have taken.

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
use crate::body::{Body, Cut, Next, guarded, next_of};
use crate::budget::{Budget, PIECE_BYTES};
use crate::client::Io;
use crate::lock;

/// How often a connection that has stopped reading looks at the budget again.
const RECHECK: Duration = Duration::from_millis(250);

/// A reply that has been left unread for this long is cut, if it keeps another on its connection waiting.
const UNREAD_LIMIT: Duration = Duration::from_secs(5);

/// A reply's body, until it is cut.
type Slot = Mutex<Option<Body>>;

/// The account of one connection.
pub(super) struct Backlog {
    budget: Arc<Budget>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The bytes that hyper holds, at most.
    bytes: usize,
    /// The requests under way.
    requests: usize,
    next_id: u64,
    /// The replies that have not come back for more since they were given something, and when that was.
    unread: HashMap<u64, (Instant, Weak<Slot>)>,
    /// Set while the connection has stopped reading.
    reader: Option<Waker>,
}

/// One request on the connection.
pub(super) struct Entry {
    backlog: Arc<Backlog>,
    id: u64,
}

struct Reply {
    entry: Entry,
    body: Arc<Slot>,
}

struct Throttled {
    io: Io,
    backlog: Arc<Backlog>,
    recheck: Option<Pin<Box<Sleep>>>,
}

impl Backlog {
    /// A new account, and `io` with its reads counted there.
    pub(super) fn open(budget: Arc<Budget>, io: Io) -> (Arc<Self>, Io) {
        let backlog = Arc::new(Self { budget, state: Mutex::default() });
        (backlog.clone(), Box::new(Throttled { io, backlog, recheck: None }))
    }

    pub(super) fn enter(self: &Arc<Self>) -> Entry {
        let mut state = lock(&self.state);
        state.requests += 1;
        state.next_id += 1;
        Entry { backlog: self.clone(), id: state.next_id }
    }

    /// Whether a further request would have to wait behind replies that are not being read.
    pub(super) fn is_blocked(&self) -> bool {
        self.budget.is_spent() && !lock(&self.state).unread.is_empty()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        let before = state.bytes;
        change(&mut state);
        // This also writes off heads, framing, and what was read for a reply that has gone.
        state.bytes = state.bytes.min(state.unread.len() * STREAM_WINDOW as usize);
        self.budget.update(before, state.bytes);
        if state.reader.is_some() && (state.unread.is_empty() || !self.budget.is_spent()) {
            state.reader.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Says whether the connection must stop reading. If so, `reader` is woken when its own replies move on.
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
                    state.unread.extract_if(|_, (since, _)| since.elapsed() > UNREAD_LIMIT),
                );
            }
        });
        if !stalled.is_empty() {
            static TOLD: Once = Once::new();
            TOLD.call_once(|| {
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

impl Entry {
    /// The reply's body, which tells the account how far it has been read.
    pub(super) fn reply(self, body: Body) -> Body {
        if body.size_hint().exact().is_some_and(|length| length <= PIECE_BYTES as u64) {
            return guarded(body, self);
        }
        let body = guarded(body, self.backlog.budget.large_replies.admit(usize::MAX));
        let reply = Reply { entry: self, body: Arc::new(Mutex::new(Some(body))) };
        reply.note_given(0);
        reply.boxed_unsync()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.backlog.change(|state| {
            state.requests -= 1;
            state.unread.remove(&self.id);
        });
    }
}

impl Reply {
    fn note_given(&self, bytes: usize) {
        self.entry.backlog.change(|state| {
            state.bytes = state.bytes.saturating_sub(bytes);
            state.unread.insert(self.entry.id, (Instant::now(), Arc::downgrade(&self.body)));
        });
    }
}

impl hyper::body::Body for Reply {
    type Data = bytes::Bytes;
    type Error = Cut;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Next> {
        let polled = match &mut *lock(&self.body) {
            Some(body) => next_of(body, cx),
            None => Poll::Ready(Some(Err(Cut("the reply was left unread for too long".into())))),
        };
        match &polled {
            Poll::Ready(Some(Ok(frame))) => {
                self.note_given(frame.data_ref().map_or(0, |data| data.len()))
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
            ready!(recheck.get_or_insert_with(|| Box::pin(sleep(RECHECK))).poll_unpin(cx));
            *recheck = None;
            backlog.cut_what_blocks_others();
        }
        let before = buf.filled().len();
        if buf.remaining() > PIECE_BYTES && backlog.budget.needs_small_reads() {
            // hyper makes its buffer as large as the reads are.
            let mut piece = ReadBuf::new(buf.initialize_unfilled_to(PIECE_BYTES));
            ready!(Pin::new(io).poll_read(cx, &mut piece))?;
            let length = piece.filled().len();
            buf.advance(length);
        } else {
            ready!(Pin::new(io).poll_read(cx, buf))?;
        }
        backlog.change(|state| state.bytes += buf.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Throttled {
    crate::client::write_to_io!();
}
