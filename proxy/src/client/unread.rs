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

/// `io`, which gives `unread` before its own bytes.
pub(super) fn with_unread(unread: Bytes, io: Io) -> Io {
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
        // Taking all of it leaves a handle that keeps no buffer alive.
        buf.put_slice(&unread.split_to(unread.len().min(buf.remaining())));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Rewound {
    super::write_to_io!();
}
