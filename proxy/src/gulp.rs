//! Reads a busy connection in large gulps. rustls by itself makes a system call for each 4 KiB.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_read_buf;

use crate::client::Io;

const GULP_BYTES: usize = 64 << 10;

/// It has a buffer only while bytes keep coming, so an idle connection costs nothing.
pub(crate) struct Gulping {
    io: Io,
    buffer: BytesMut,
    /// Whether the last read filled what it was given.
    is_busy: bool,
}

impl Gulping {
    pub(crate) fn new(io: Io) -> Self {
        Self { io, buffer: BytesMut::new(), is_busy: false }
    }
}

impl AsyncRead for Gulping {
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
            buffer.reserve(GULP_BYTES);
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

impl AsyncWrite for Gulping {
    crate::client::write_to_io!();
}
