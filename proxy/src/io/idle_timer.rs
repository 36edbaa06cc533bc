//! Tells when a connection or a stream has been idle for too long.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::{Io, Stream};

/// Remembers when data last moved.
#[derive(Debug)]
pub(crate) struct IdleTimer {
    start: Instant,
    last_millis: AtomicU64,
    pauses: AtomicUsize,
}

/// While this lives, the proxy itself is the reason that no data moves, so the time does not count as idle.
pub(crate) struct Paused<'a>(&'a IdleTimer);

/// A connection that resets a timer whenever bytes move.
struct Tracked<T> {
    io: T,
    timer: Arc<IdleTimer>,
}

impl IdleTimer {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { start: Instant::now(), last_millis: 0.into(), pauses: 0.into() })
    }

    /// Wraps `io`, so that each read and write resets this timer.
    pub(crate) fn track(self: &Arc<Self>, io: impl Stream + 'static) -> Io {
        Box::new(Tracked { io, timer: self.clone() })
    }

    pub(crate) fn reset(&self) {
        self.last_millis
            .store(u64::try_from(self.start.elapsed().as_millis()).unwrap_or(0), Relaxed);
    }

    pub(crate) fn pause(&self) -> Paused<'_> {
        self.pauses.fetch_add(1, Relaxed);
        Paused(self)
    }

    /// Waits until no data has moved for `limit`.
    pub(crate) async fn idle_for(&self, limit: Duration) {
        loop {
            if self.pauses.load(Relaxed) > 0 {
                self.reset();
            }
            let end = self.start + Duration::from_millis(self.last_millis.load(Relaxed)) + limit;
            if end <= Instant::now() {
                return;
            }
            tokio::time::sleep_until(end).await;
        }
    }

    fn reset_if_ready<T>(&self, poll: Poll<T>) -> Poll<T> {
        if poll.is_ready() {
            self.reset();
        }
        poll
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.0.reset();
        self.0.pauses.fetch_sub(1, Relaxed);
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Tracked<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { io, timer } = self.get_mut();
        timer.reset_if_ready(Pin::new(io).poll_read(cx, buf))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Tracked<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { io, timer } = self.get_mut();
        timer.reset_if_ready(Pin::new(io).poll_write(cx, buf))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { io, timer } = self.get_mut();
        timer.reset_if_ready(Pin::new(io).poll_write_vectored(cx, bufs))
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
