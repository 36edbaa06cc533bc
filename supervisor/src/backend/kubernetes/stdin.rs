//! Writes to the stdin of an `exec`, over its WebSocket.

use std::error::Error;
use std::io;

use futures_util::{Sink, SinkExt, future};
use tokio::io::AsyncWrite;
use tokio_util::bytes::Bytes;
use tokio_util::io::{CopyToBytes, SinkWriter};

/// Converts the socket's errors. `sink_map_err` would panic at the second one.
struct SendFailed(io::Error);

impl<E: Error + Send + Sync + 'static> From<E> for SendFailed {
    fn from(error: E) -> Self {
        Self(io::Error::other(error))
    }
}

impl From<SendFailed> for io::Error {
    fn from(failed: SendFailed) -> Self {
        failed.0
    }
}

/// Each message begins with the number of its file descriptor, which is 0.
pub(super) fn writer<M: From<Vec<u8>>>(
    socket: impl Sink<M, Error: Error + Send + Sync + 'static> + Unpin,
) -> impl AsyncWrite + Unpin {
    let frame = |bytes: Bytes| future::ok::<_, SendFailed>([&[0], &*bytes].concat().into());
    SinkWriter::new(CopyToBytes::new(socket.with(frame)))
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio_util::sync::PollSender;

    #[tokio::test]
    async fn every_write_to_a_closed_socket_fails() {
        let (closed, _) = tokio::sync::mpsc::channel::<Vec<u8>>(1);
        let mut stdin = super::writer(PollSender::new(closed));
        for _ in 0..2 {
            assert!(stdin.write_all(b"x").await.is_err());
        }
    }
}
