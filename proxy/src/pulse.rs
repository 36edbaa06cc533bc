//! Tells when a connection or a stream has been idle for too long.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

/// When something last moved.
#[derive(Debug)]
pub(crate) struct Pulse {
    start: Instant,
    last_millis: AtomicU64,
    busy: AtomicUsize,
}

/// While it lives, silence is the proxy's doing and does not count.
pub(crate) struct Busy<'a>(&'a Pulse);

/// A connection that beats a pulse whenever bytes move.
pub(crate) struct Paced<T> {
    pub(crate) io: T,
    pub(crate) pulse: Arc<Pulse>,
}

impl Pulse {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { start: Instant::now(), last_millis: 0.into(), busy: 0.into() })
    }

    pub(crate) fn beat(&self) {
        self.last_millis
            .store(u64::try_from(self.start.elapsed().as_millis()).unwrap_or(0), Relaxed);
    }

    pub(crate) fn busy(&self) -> Busy<'_> {
        self.busy.fetch_add(1, Relaxed);
        Busy(self)
    }

    /// Waits until nothing has moved for `limit`.
    pub(crate) async fn silent_for(&self, limit: Duration) {
        loop {
            if self.busy.load(Relaxed) > 0 {
                self.beat();
            }
            let end = self.start + Duration::from_millis(self.last_millis.load(Relaxed)) + limit;
            if end <= Instant::now() {
                return;
            }
            tokio::time::sleep_until(end).await;
        }
    }

    fn beat_if_ready<T>(&self, poll: Poll<T>) -> Poll<T> {
        if poll.is_ready() {
            self.beat();
        }
        poll
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.beat();
        self.0.busy.fetch_sub(1, Relaxed);
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Paced<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { io, pulse } = self.get_mut();
        pulse.beat_if_ready(Pin::new(io).poll_read(cx, buf))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Paced<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { io, pulse } = self.get_mut();
        pulse.beat_if_ready(Pin::new(io).poll_write(cx, buf))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { io, pulse } = self.get_mut();
        pulse.beat_if_ready(Pin::new(io).poll_write_vectored(cx, bufs))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
