//! A stream that keeps a value alive for as long as it is open.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Io, delegate_async_write};

pub(crate) struct Guarded<G> {
    io: Io,
    _guard: G,
}

impl<G> Guarded<G> {
    pub(crate) fn new(io: Io, guard: G) -> Self {
        Self { io, _guard: guard }
    }
}

impl<G: Unpin> AsyncRead for Guarded<G> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buf)
    }
}

impl<G: Unpin> AsyncWrite for Guarded<G> {
    delegate_async_write!();
}
