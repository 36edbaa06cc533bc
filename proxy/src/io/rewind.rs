//! Puts bytes that were read too early back in front of a connection.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Io;

struct Rewound {
    unread: Bytes,
    io: Io,
}

/// Wraps `io`, so that `unread` is read before its own bytes.
pub(crate) fn rewind(unread: Bytes, io: Io) -> Io {
    if unread.is_empty() { io } else { Box::new(Rewound { unread, io }) }
}

impl AsyncRead for Rewound {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { unread, io } = self.get_mut();
        if unread.is_empty() {
            return Pin::new(io).poll_read(cx, buf);
        }
        // Splitting off the last bytes also frees their buffer.
        buf.put_slice(&unread.split_to(unread.len().min(buf.remaining())));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Rewound {
    super::delegate_async_write!();
}
