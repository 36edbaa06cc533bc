//! The guest's own stdin and stdout, which are the link.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bytes::{Bytes, BytesMut};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;

pub(super) fn pipe() -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
    let mut input = pipe::Receiver::from_owned_fd_unchecked(non_blocking(io::stdin().as_fd())?)?;
    let output = pipe::Sender::from_owned_fd_unchecked(non_blocking(io::stdout().as_fd())?)?;
    // yamux stops reading while it owes an answer to a ping. If both ends did so with the pipe full,
    // they would wait for each other, so this end always reads. The streams' windows bound the queue.
    let (sender, mut queue) = mpsc::unbounded_channel::<io::Result<Bytes>>();
    tokio::spawn(async move {
        let mut buffer = BytesMut::new();
        loop {
            if buffer.capacity() < 16 << 10 {
                buffer.reserve(128 << 10);
            }
            let Ok(1..) = input.read_buf(&mut buffer).await else { return };
            if sender.send(Ok(buffer.split().freeze())).is_err() {
                return;
            }
        }
    });
    let queued = futures_util::stream::poll_fn(move |cx| queue.poll_recv(cx));
    Ok(tokio::io::join(StreamReader::new(queued), output))
}

fn non_blocking(fd: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    fcntl_setfl(fd, fcntl_getfl(fd)? | OFlags::NONBLOCK)?;
    fd.try_clone_to_owned()
}
