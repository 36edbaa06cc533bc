//! Lets hyper read a reply that arrives before the upload is complete.
//!
//! An origin that refuses an upload replies and disconnects. hyper would report the write that then
//! fails, and never read the reply. Here such a write just stalls, and reading ends the exchange.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::io::Io;

pub(super) struct EarlyReply {
    io: Io,
    is_disconnected: bool,
}

impl EarlyReply {
    pub(super) fn new(io: Io) -> Self {
        Self { io, is_disconnected: false }
    }

    fn write<T>(
        &mut self,
        write: impl FnOnce(Pin<&mut Io>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        if self.is_disconnected {
            return Poll::Pending;
        }
        let written = ready!(write(Pin::new(&mut self.io)));
        self.is_disconnected = written
            .as_ref()
            .is_err_and(|error| matches!(error.kind(), BrokenPipe | ConnectionReset));
        if self.is_disconnected { Poll::Pending } else { Poll::Ready(written) }
    }
}

impl AsyncRead for EarlyReply {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let capacity = buf.remaining();
        ready!(Pin::new(&mut self.io).poll_read(cx, buf))?;
        // The failed write consumed the reset, so a read would now report an orderly end.
        let is_cut = self.is_disconnected && buf.remaining() == capacity;
        Poll::Ready(if is_cut { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(()) })
    }
}

impl AsyncWrite for EarlyReply {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write(|io| io.poll_write(cx, buf))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.write(|io| io.poll_write_vectored(cx, bufs))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write(|io| io.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
