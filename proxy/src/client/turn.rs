//! Keeps hyper's own error replies off the wire.
//!
//! hyper answers a request that it cannot parse with a bare 400, and has no hook to change that. Any
//! bytes that it writes while no request is being answered are that reply. They are dropped here,
//! so that the caller can send a refusal that gives the cause.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Io;

/// Whether it is the proxy's turn to speak. Only the connection's own task touches it.
#[derive(Debug, Default)]
pub(super) struct Turn {
    answering: AtomicUsize,
    /// Set from a request's start until its reply has left hyper's buffer.
    speaking: AtomicBool,
}

/// Keeps the turn. It lives for as long as hyper holds the reply's body.
#[derive(Debug)]
pub(super) struct Answering(Arc<Turn>);

pub(super) struct Watched {
    io: Io,
    turn: Arc<Turn>,
    dropped_reply: bool,
}

impl Turn {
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
        Self { io, turn, dropped_reply: false }
    }

    /// The connection, and whether the client is still owed a reply.
    pub(super) fn into_parts(self) -> (Io, bool) {
        (self.io, self.dropped_reply)
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buf)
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
        // hyper flushes only once its own buffer is empty.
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
