//! Bounds the memory that one proxy's clients can fill with requests, and with replies that they do not read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use bytes::Bytes;
use futures_util::task::AtomicWaker;

use crate::body::{Body, Length, next_of, wrap};
use crate::metrics::Gauge;
use crate::refusal::{Code, Refusal};

/// Once replies fill this much, each moves on only a small piece at a time.
const REPLY_BYTES: usize = 64 << 20;

/// What a request under way costs besides its head: its task, its connection to the origin, and one piece
/// of its reply.
const REQUEST_BYTES: usize = 64 << 10;

/// hyper's buffers for a reply that flows fast grow to 800 KiB, however little is in them. So with more
/// large replies than this, all are read in pieces.
const FAST_REPLIES: usize = 32;

/// The size of a piece.
pub(crate) const PIECE_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(crate) struct Budget {
    replies: AtomicUsize,
    /// The replies that are open, and larger than a piece.
    pub(crate) large_replies: Gauge,
    requests: AtomicUsize,
    most_for_requests: usize,
}

/// A request's part of the budget, given back on drop.
pub(crate) struct Reserved {
    budget: Arc<Budget>,
    bytes: usize,
    fits: bool,
}

/// The pieces of one reply that have been handed to its client's connection, and are not yet written.
struct Unwritten {
    /// It lasts until the last piece is written.
    reserved: Reserved,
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
        Arc::new(Self {
            replies: 0.into(),
            large_replies: Gauge::default(),
            requests: 0.into(),
            most_for_requests,
        })
    }

    /// Counts a request whose head and unread body may take `bytes`. One that is refused counts too, until
    /// its client has read that.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) -> Reserved {
        let bytes = REQUEST_BYTES + bytes;
        let fits = self.requests.fetch_add(bytes, Relaxed) < self.most_for_requests;
        Reserved { budget: self.clone(), bytes, fits }
    }

    /// Whether clients go on sending while they leave even their refusals unread.
    pub(crate) fn is_flooded(&self) -> bool {
        self.requests.load(Relaxed) >= 2 * self.most_for_requests
    }

    /// The bytes of replies that wait for their clients.
    pub(crate) fn reply_bytes(&self) -> usize {
        self.replies.load(Relaxed)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.reply_bytes() >= REPLY_BYTES
    }

    pub(crate) fn needs_small_reads(&self) -> bool {
        self.is_spent() || self.large_replies.open() > FAST_REPLIES
    }

    /// Notes that something which held `before` bytes of replies now holds `after`.
    pub(crate) fn update(&self, before: usize, after: usize) {
        if before != after {
            self.replies.fetch_add(after.wrapping_sub(before), Relaxed);
        }
    }
}

impl Reserved {
    /// Refuses if the budget had no room for it.
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        if self.fits {
            return Ok(());
        }
        let size = self.budget.most_for_requests >> 20;
        Err(Refusal::new(
            Code::Overloaded,
            format!("The requests under way fill their {size} MiB, so this one was not sent."),
            "Read or cancel the replies to some of them, then send it again.",
        ))
    }

    /// `reply`, whose pieces count until they are written. It keeps this reservation.
    pub(crate) fn meter(self, reply: Body) -> Body {
        let unwritten =
            Arc::new(Unwritten { reserved: self, pieces: 0.into(), reply: AtomicWaker::new() });
        wrap(reply, Length::Same, move |reply, cx| {
            if unwritten.reserved.budget.is_spent() {
                unwritten.reply.register(cx.waker());
                if unwritten.pieces.load(Relaxed) > 0 {
                    return Poll::Pending;
                }
            }
            next_of(reply, cx)
                .map_ok(|frame| frame.map_data(|data| Piece::counted(data, &unwritten)))
        })
    }
}

impl Piece {
    fn counted(data: Bytes, of: &Arc<Unwritten>) -> Bytes {
        of.reserved.budget.update(0, data.len());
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
        self.of.reserved.budget.update(self.data.len(), 0);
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
