//! Mends two things that hyper's HTTP/1 server has no hook for, by standing between it and the wire.
//!
//! hyper answers a request that it cannot parse with a bare 400. Any bytes that it writes while no
//! request is being answered are that reply, and are dropped so that a refusal can take its place.
//!
//! hyper also stops reading once it has bytes that it does not need yet, and then misses that the
//! client has left. While a request waits, the wire is read ahead, so that its hold is withdrawn.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_read_buf;

use super::Io;

const READ_AHEAD_BYTES: usize = 256 << 10;

/// Whether it is the proxy's turn to speak. Only the connection's own task touches it.
#[derive(Debug, Default)]
pub(crate) struct Turn {
    answering: AtomicUsize,
    /// Set from a request's start until its reply has left hyper's buffer.
    speaking: AtomicBool,
    waiting: AtomicBool,
}

/// Keeps the turn. It lives for as long as hyper holds the reply's body.
#[derive(Debug)]
pub(super) struct Answering(Arc<Turn>);

pub(super) struct Watched {
    io: Io,
    turn: Arc<Turn>,
    dropped_reply: bool,
    ahead: BytesMut,
}

impl Turn {
    /// Awaits `wait`, and ends the connection if the client leaves meanwhile.
    pub(crate) async fn while_client_stays<T>(&self, wait: impl Future<Output = T>) -> T {
        self.waiting.store(true, Relaxed);
        let result = wait.await;
        self.waiting.store(false, Relaxed);
        result
    }

    pub(super) fn begin(self: &Arc<Self>) -> Answering {
        self.answering.fetch_add(1, Relaxed);
        self.speaking.store(true, Relaxed);
        Answering(self.clone())
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.answering.fetch_sub(1, Relaxed);
    }
}

impl Watched {
    pub(super) fn new(io: Io, turn: Arc<Turn>) -> Self {
        Self { io, turn, dropped_reply: false, ahead: BytesMut::new() }
    }

    /// The connection, and whether the client is still owed a reply.
    pub(super) fn into_parts(self) -> (Io, bool) {
        (self.io, self.dropped_reply)
    }

    fn read_ahead(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while self.turn.waiting.load(Relaxed) && self.ahead.len() < READ_AHEAD_BYTES {
            match poll_read_buf(Pin::new(&mut self.io), cx, &mut self.ahead)? {
                Poll::Ready(0) => return Err(io::ErrorKind::ConnectionAborted.into()),
                // hyper may be waiting for these very bytes.
                Poll::Ready(_) => cx.waker().wake_by_ref(),
                Poll::Pending => break,
            }
        }
        Ok(())
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return Pin::new(&mut self.io).poll_read(cx, buf);
        }
        let length = self.ahead.len().min(buf.remaining());
        buf.put_slice(&self.ahead.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.turn.speaking.load(Relaxed) {
            return Pin::new(&mut self.io).poll_write_vectored(cx, bufs);
        }
        self.dropped_reply = true;
        Poll::Ready(Ok(bufs.iter().map(|buf| buf.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes each time that it is polled, but only once its own buffer is empty.
        self.read_ahead(cx)?;
        ready!(Pin::new(&mut self.io).poll_flush(cx))?;
        if self.turn.answering.load(Relaxed) == 0 {
            self.turn.speaking.store(false, Relaxed);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
