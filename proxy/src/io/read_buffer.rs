//! Buffers the reads of a busy connection. Without this, rustls makes a system call for each 4 KiB.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_read_buf;

use super::Io;

const BUFFER_BYTES: usize = 64 << 10;

/// The buffer exists only while bytes keep arriving, so an idle connection costs no memory.
pub(crate) struct ReadBuffer {
    io: Io,
    buffer: BytesMut,
    /// Whether the last read filled the caller's buffer.
    is_busy: bool,
}

impl ReadBuffer {
    pub(crate) fn new(io: Io) -> Self {
        Self { io, buffer: BytesMut::new(), is_busy: false }
    }
}

impl AsyncRead for ReadBuffer {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { io, buffer, is_busy } = self.get_mut();
        if buffer.is_empty() && !*is_busy {
            ready!(Pin::new(io).poll_read(cx, buf))?;
            *is_busy = buf.remaining() == 0;
            return Poll::Ready(Ok(()));
        }
        if buffer.is_empty() {
            buffer.reserve(BUFFER_BYTES);
            if poll_read_buf(Pin::new(io), cx, buffer)?.is_pending() {
                (*buffer, *is_busy) = (BytesMut::new(), false);
                return Poll::Pending;
            }
        }
        let length = buffer.len().min(buf.remaining());
        buf.put_slice(buffer.get(..length).unwrap_or_default());
        buffer.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ReadBuffer {
    super::delegate_async_write!();
}
