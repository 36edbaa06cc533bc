//! The link: many streams multiplexed over the one pipe between the supervisor and the guest.
//!
//! Each end always reads the pipe, and each stream has credit-based flow control. So a stalled
//! stream blocks no other, and a hostile peer can fill no more than the receive windows: 96 MiB in
//! all. Any protocol violation ends the link.
//!
//! yamux is not used because it keeps each frame in its own allocation, so one-byte frames cost
//! tens of times their window, and because it reports an aborted stream as a clean end.

mod frame;
mod multiplexer;
mod stream_state;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::{Semaphore, mpsc};

pub use self::frame::Purpose;
use self::multiplexer::Multiplexer;

/// How many streams each end may have open. Further calls of [`Link::open`] wait.
pub const MAX_STREAMS: usize = 2048;

/// How many seconds of silence end a link to another machine. Each end sends a heartbeat every second.
pub const MAX_SILENT_SECONDS: u32 = 20;

/// Whether the other end is on this machine, where its death always closes the pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distance {
    Near,
    Far,
}

/// A description of the other end's protocol violation.
pub type Violation = &'static str;

/// An end of the link. Its number is the parity of the ids that it chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Supervisor = 0,
    Guest = 1,
}

/// Opens streams.
#[derive(Clone)]
pub struct Link(Arc<Shared>);

/// The streams that the other end opens. It closes when the link has ended.
pub type Inbound = mpsc::UnboundedReceiver<(Purpose, Stream)>;

/// One stream. Dropping it without a shutdown makes the other end's read fail.
pub struct Stream {
    link: Link,
    id: u32,
}

struct Shared {
    multiplexer: Mutex<Multiplexer>,
    slots: Arc<Semaphore>,
}

impl Purpose {
    /// All that the guest opens goes to the proxy.
    fn opener(self) -> Side {
        if matches!(self, Self::Proxy | Self::Direct(_) | Self::Attempt) {
            Side::Guest
        } else {
            Side::Supervisor
        }
    }
}

impl Link {
    /// Returns the link, its incoming streams, and the future that drives it. The link ends when
    /// that future does.
    pub fn new(
        from: impl AsyncRead + Unpin,
        to: impl AsyncWrite + Unpin,
        side: Side,
    ) -> (Self, Inbound, impl Future<Output = ()>) {
        let slots = Semaphore::new(MAX_STREAMS).into();
        let link = Self(Arc::new(Shared { multiplexer: Multiplexer::new(side).into(), slots }));
        let (arrivals, inbound) = mpsc::unbounded_channel();
        let guard = CloseOnDrop(link.clone());
        let running = async move {
            // After a write error, keep reading what the other end has already sent.
            let sending = async {
                let _ = guard.0.send(to).await;
                std::future::pending().await
            };
            tokio::select! {
                () = sending => {}
                violation = guard.0.receive(from, arrivals) => guard.0.multiplexer().violation = violation.err(),
            }
        };
        (link, inbound, running)
    }

    pub async fn open(&self, purpose: Purpose) -> io::Result<Stream> {
        let slot = self.0.slots.clone().acquire_owned().await;
        let slot = slot.map_err(|_| io::ErrorKind::BrokenPipe)?;
        let id = self.multiplexer().open(purpose, slot);
        Ok(Stream { link: self.clone(), id })
    }

    /// Sends heartbeats to a far end, and returns once that has been silent for too long, even if a
    /// write to it is blocked.
    pub async fn until_silent(&self, distance: Distance) {
        if distance == Distance::Near {
            return std::future::pending().await;
        }
        // Counting beats, and not time, keeps a pause of this process from looking like silence.
        while self.multiplexer().beat() <= MAX_SILENT_SECONDS {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// The protocol violation that ended the link, if there was one.
    pub fn violation(&self) -> Option<Violation> {
        self.multiplexer().violation
    }

    async fn send(&self, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut batch = Vec::new();
        loop {
            poll_fn(|cx| self.multiplexer().poll_batch(cx, &mut batch)).await;
            to.write_all(&batch).await?;
            to.flush().await?;
            batch.clear();
        }
    }

    async fn receive(
        &self,
        mut from: impl AsyncRead + Unpin,
        arrivals: mpsc::UnboundedSender<(Purpose, Stream)>,
    ) -> Result<(), Violation> {
        let mut bytes = Vec::with_capacity(128 << 10);
        while let Ok(1..) = from.read_buf(&mut bytes).await {
            let opened = self.multiplexer().receive(&bytes)?;
            for (id, purpose) in opened {
                let _ = arrivals.send((purpose, Stream { link: self.clone(), id }));
            }
            bytes.clear();
        }
        Ok(())
    }

    fn multiplexer(&self) -> MutexGuard<'_, Multiplexer> {
        self.0.multiplexer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends the link's streams when it is dropped.
struct CloseOnDrop(Link);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.0.slots.close();
        self.0.multiplexer().end();
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.link.multiplexer().poll_read(self.id, cx, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.link.multiplexer().poll_write(self.id, cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.link.multiplexer().shut_down(self.id);
        Poll::Ready(Ok(()))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.link.multiplexer().drop_stream(self.id);
    }
}
