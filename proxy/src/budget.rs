//! Limits what one client can fill: memory, with requests and with replies that it does not read, and connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use hb_policy::Limits;
use rustix::process::{Resource, getrlimit};
use tokio::sync::Semaphore;

use crate::http::body::{Body, Length, poll_frame, wrap};
use crate::refusal::{Code, Refusal};
use crate::usage::{Share, SharedLimit, Usage};

/// For one run: about 4,000 requests at once.
pub(crate) const RUN_REQUEST_BYTES: u64 = 256 << 20;

/// For a proxy with many clients: about 32,000 requests at once.
pub(crate) const SERVICE_REQUEST_BYTES: u64 = 2 << 30;

/// Once a tenant has this much of held bodies in memory, its small ones go to files too.
pub(crate) const HELD_MEMORY_BYTES: u64 = 64 << 20;

/// All clients together get this many times what one gets, of the memory that no policy limits.
const ALL_CLIENTS: u64 = 8;

/// The DNS queries that one client of several may have open. The resolver takes 1,024.
const CLIENT_LOOKUPS: usize = 64;

/// Once unread replies fill this much, each advances only one small chunk at a time.
const REPLY_BYTES: u64 = 64 << 20;

/// What a request costs besides its head: its task, its connection to the origin, and one chunk of its reply.
const REQUEST_OVERHEAD_BYTES: u64 = 64 << 10;

/// hyper's buffers for a fast reply grow to 800 KiB, however little is in them. So with more large replies than
/// this, all are read in small chunks.
const MAX_FAST_REPLIES: u64 = 32;

pub(crate) const SMALL_CHUNK_BYTES: usize = 16 << 10;

/// What the clients of a gateway divide among them.
#[derive(Default)]
pub(crate) struct SharedLimits {
    pub(crate) holds: Arc<SharedLimit>,
    pub(crate) held_bytes: Arc<SharedLimit>,
    pub(crate) held_memory: Arc<SharedLimit>,
    pub(crate) held_files: Arc<SharedLimit>,
    connections: Arc<SharedLimit>,
    origin_connections: Arc<SharedLimit>,
    request_bytes: Arc<SharedLimit>,
    reply_bytes: Arc<SharedLimit>,
    large_replies: Arc<SharedLimit>,
}

#[derive(Debug)]
pub(crate) struct Budget {
    /// The connections on which this client has logged in.
    pub(crate) connections: Usage,
    /// `None` for a proxy's only tenant, which nobody needs to be protected from.
    pub(crate) origin_connections: Option<Usage>,
    pub(crate) lookups: Semaphore,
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

/// A quarter of the file descriptors.
pub(crate) fn descriptor_quarter() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4
}

impl SharedLimits {
    /// `limits` are those of the gateway's own policy.
    pub(crate) fn set(&self, limits: &Limits) {
        self.holds.set(limits.pending_holds as u64);
        self.held_bytes.set(limits.hold_total_bytes);
        self.held_memory.set(ALL_CLIENTS * HELD_MEMORY_BYTES);
        self.held_files.set(descriptor_quarter());
        self.connections.set(descriptor_quarter().min(limits.connections as u64));
        self.origin_connections.set(2 * descriptor_quarter());
        self.request_bytes.set(SERVICE_REQUEST_BYTES);
        self.reply_bytes.set(ALL_CLIENTS * REPLY_BYTES);
        self.large_replies.set(ALL_CLIENTS * MAX_FAST_REPLIES);
    }
}

impl Budget {
    /// `shared` is `None` for a proxy's only tenant.
    pub(crate) fn new(request_limit: u64, shared: Option<&SharedLimits>) -> Arc<Self> {
        Arc::new(Self {
            connections: Usage::within(shared.map(|all| &all.connections)),
            origin_connections: shared.map(|all| Usage::within(Some(&all.origin_connections))),
            lookups: Semaphore::new(shared.map_or(Semaphore::MAX_PERMITS, |_| CLIENT_LOOKUPS)),
            reply_bytes: Usage::within(shared.map(|all| &all.reply_bytes)),
            large_replies: Usage::within(shared.map(|all| &all.large_replies)),
            request_bytes: Usage::within(shared.map(|all| &all.request_bytes)),
            request_limit,
        })
    }

    /// Counts a request whose head and unread body may take `bytes`. A refused request counts too, until its
    /// client has read the refusal.
    pub(crate) fn reserve(&self, bytes: u64) -> Reservation {
        let used = &self.request_bytes;
        let exceeded_limit =
            used.is_full(self.request_limit).then(|| used.total().min(self.request_limit));
        Reservation { _share: used.take(REQUEST_OVERHEAD_BYTES + bytes), exceeded_limit }
    }

    /// Whether clients keep sending while they leave even their refusals unread.
    pub(crate) fn is_flooded(&self) -> bool {
        self.request_bytes.total() >= 2 * self.request_limit
    }

    /// Whether unread replies have used up their part.
    pub(crate) fn is_spent(&self) -> bool {
        self.reply_bytes.is_full(REPLY_BYTES)
    }

    pub(crate) fn needs_small_reads(&self) -> bool {
        self.is_spent() || self.large_replies.is_overdrawn(MAX_FAST_REPLIES)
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
