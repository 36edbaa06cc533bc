//! Bounds the memory that one proxy's clients can fill with requests, and with replies that they do not read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use hyper::body::Body as _;

use crate::body::{Body, Length, next_of, wrap};
use crate::refusal::{Code, Refusal};

/// Once replies fill this much, each moves on only a small piece at a time.
const REPLY_BYTES: usize = 64 << 20;

/// What a request under way costs besides its head: its task, its connection to the origin, and one piece
/// of its reply.
const REQUEST_BYTES: usize = 64 << 10;

/// A reply up to this size is within that cost.
pub(crate) const PIECE_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(crate) struct Budget {
    replies: AtomicUsize,
    requests: AtomicUsize,
    most_for_requests: usize,
}

/// A request's part of the budget, given back on drop.
pub(crate) struct Reserved {
    budget: Arc<Budget>,
    bytes: usize,
}

/// The pieces of one reply that have been handed to its client's connection, and are not yet written.
struct Unwritten {
    budget: Arc<Budget>,
    pieces: AtomicUsize,
    reply: AtomicWaker,
}

struct Piece {
    data: Bytes,
    of: Arc<Unwritten>,
}

impl Budget {
    /// For one run: about 4,000 requests at once.
    pub(crate) fn for_run() -> Arc<Self> {
        Self::new(256 << 20)
    }

    /// For a proxy with many clients: about 32,000.
    pub(crate) fn for_service() -> Arc<Self> {
        Self::new(2 << 30)
    }

    fn new(most_for_requests: usize) -> Arc<Self> {
        Arc::new(Self { replies: 0.into(), requests: 0.into(), most_for_requests })
    }

    /// Makes room for a request whose head and unread body may take `bytes`.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) -> Result<Reserved, Refusal> {
        let reserved = Reserved { budget: self.clone(), bytes: REQUEST_BYTES + bytes };
        if self.requests.fetch_add(reserved.bytes, Relaxed) < self.most_for_requests {
            return Ok(reserved);
        }
        Err(Refusal::new(
            Code::Overloaded,
            format!(
                "The requests under way fill their {} MiB, so this one was not sent.",
                self.most_for_requests >> 20
            ),
            "Read or cancel the replies to some of them, then send it again.",
        ))
    }

    /// The bytes of replies that wait for their clients.
    pub(crate) fn reply_bytes(&self) -> usize {
        self.replies.load(Relaxed)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.reply_bytes() >= REPLY_BYTES
    }

    /// Notes that something which held `before` bytes of replies now holds `after`.
    pub(crate) fn update(&self, before: usize, after: usize) {
        if before != after {
            self.replies.fetch_add(after.wrapping_sub(before), Relaxed);
        }
    }
}

impl Reserved {
    /// `reply`, whose pieces count until they are written. It keeps this reservation.
    pub(crate) fn meter(self, reply: Body) -> Body {
        let unwritten = (!is_small(&reply)).then(|| {
            let budget = self.budget.clone();
            Arc::new(Unwritten { budget, pieces: 0.into(), reply: AtomicWaker::new() })
        });
        wrap(reply, Length::Same, move |reply, cx| {
            let Self { budget, .. } = &self;
            let Some(unwritten) = &unwritten else { return next_of(reply, cx) };
            if budget.is_spent() {
                unwritten.reply.register(cx.waker());
                if unwritten.pieces.load(Relaxed) > 0 {
                    return Poll::Pending;
                }
            }
            next_of(reply, cx)
                .map_ok(|frame| frame.map_data(|data| Piece::counted(data, unwritten)))
        })
    }
}

pub(crate) fn is_small(reply: &Body) -> bool {
    reply.size_hint().exact().is_some_and(|length| length <= PIECE_BYTES as u64)
}

impl Piece {
    fn counted(data: Bytes, of: &Arc<Unwritten>) -> Bytes {
        of.budget.update(0, data.len());
        of.pieces.fetch_add(1, Relaxed);
        Bytes::from_owner(Self { data, of: of.clone() })
    }
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.of.budget.update(self.data.len(), 0);
        if self.of.pieces.fetch_sub(1, Relaxed) == 1 {
            self.of.reply.wake();
        }
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        self.budget.requests.fetch_sub(self.bytes, Relaxed);
    }
}
