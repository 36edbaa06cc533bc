//! Limits the memory that clients can fill with requests, and with replies that they do not read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use bytes::Bytes;
use futures_util::task::AtomicWaker;

use crate::http::body::{Body, Length, poll_frame, wrap};
use crate::refusal::{Code, Refusal};
use crate::usage::{Share, Usage};

/// Once unread replies fill this much, each advances only one small chunk at a time.
const REPLY_BYTES: u64 = 64 << 20;

/// What a request costs besides its head: its task, its connection to the origin, and one chunk of its reply.
const REQUEST_OVERHEAD_BYTES: u64 = 64 << 10;

/// hyper's buffers for a fast reply grow to 800 KiB, however little is in them. So with more large replies than
/// this, all are read in small chunks.
const MAX_FAST_REPLIES: u64 = 32;

pub(crate) const SMALL_CHUNK_BYTES: usize = 16 << 10;

#[derive(Debug, Default)]
pub(crate) struct Budget {
    /// The bytes of replies that wait for their clients.
    pub(crate) reply_bytes: Usage,
    /// The number of open replies that are larger than a small chunk.
    pub(crate) large_replies: Usage,
    request_bytes: Usage,
    request_limit: u64,
}

/// A request's part of the budget.
pub(crate) struct Reservation {
    _share: Share,
    /// The limit, if the budget had no room.
    exceeded_limit: Option<u64>,
}

/// The chunks of one reply that its client's connection has accepted, but not yet written.
struct UnwrittenChunks {
    /// Kept until the last chunk is written.
    _reservation: Reservation,
    count: AtomicUsize,
    reply: AtomicWaker,
}

/// The owner of a chunk's bytes. hyper drops it when the chunk is written.
struct CountedChunk {
    data: Bytes,
    share: Share,
    unwritten: Arc<UnwrittenChunks>,
}

impl Budget {
    /// For one run: about 4,000 requests at once.
    pub(crate) fn for_run() -> Arc<Self> {
        Arc::new(Self { request_limit: 256 << 20, ..Self::default() })
    }

    /// For a proxy with many clients: about 32,000 requests at once.
    pub(crate) fn for_service() -> Arc<Self> {
        Arc::new(Self { request_limit: 2 << 30, ..Self::default() })
    }

    /// Counts a request whose head and unread body may take `bytes`. A refused request counts too, until its
    /// client has read the refusal.
    pub(crate) fn reserve(&self, bytes: u64) -> Reservation {
        let mut share = self.request_bytes.take(0);
        let total_before = share.grow(REQUEST_OVERHEAD_BYTES + bytes) - share.amount();
        let exceeded_limit = (total_before >= self.request_limit).then_some(self.request_limit);
        Reservation { _share: share, exceeded_limit }
    }

    /// Whether clients keep sending while they leave even their refusals unread.
    pub(crate) fn is_flooded(&self) -> bool {
        self.request_bytes.total() >= 2 * self.request_limit
    }

    /// Whether unread replies have used up their part.
    pub(crate) fn is_spent(&self) -> bool {
        self.reply_bytes.total() >= REPLY_BYTES
    }

    pub(crate) fn needs_small_reads(&self) -> bool {
        self.is_spent() || self.large_replies.total() > MAX_FAST_REPLIES
    }

    /// Wraps `reply` so that each chunk counts until it is written. The reply keeps its request's `reservation`.
    pub(crate) fn meter(self: Arc<Self>, reply: Body, reservation: Reservation) -> Body {
        let unwritten = Arc::new(UnwrittenChunks {
            _reservation: reservation,
            count: 0.into(),
            reply: AtomicWaker::new(),
        });
        wrap(reply, Length::Same, move |reply, cx| {
            if self.is_spent() {
                unwritten.reply.register(cx.waker());
                if unwritten.count.load(Relaxed) > 0 {
                    return Poll::Pending;
                }
            }
            let count = |data: Bytes| {
                let share = self.reply_bytes.take(data.len() as u64);
                unwritten.count.fetch_add(1, Relaxed);
                Bytes::from_owner(CountedChunk { data, share, unwritten: unwritten.clone() })
            };
            poll_frame(reply, cx).map_ok(|frame| frame.map_data(count))
        })
    }
}

impl Reservation {
    /// Refuses if the budget had no room for the request.
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        let Some(limit) = self.exceeded_limit else { return Ok(()) };
        Err(Refusal::new(
            Code::Overloaded,
            format!(
                "The requests under way fill their {} MiB, so this one was not sent.",
                limit >> 20
            ),
            "Read or cancel the replies to some of them, then send it again.",
        ))
    }
}

impl AsRef<[u8]> for CountedChunk {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Drop for CountedChunk {
    fn drop(&mut self) {
        self.share.set(0);
        if self.unwritten.count.fetch_sub(1, Relaxed) == 1 {
            self.unwritten.reply.wake();
        }
    }
}
