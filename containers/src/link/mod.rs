//! The one pipe between the supervisor and the guest, which carries many streams.
//!
//! Each end always reads the pipe, and a stream sends only what its reader has made room for. So a
//! stalled stream holds up no other, and the other end, whatever it sends, can fill no more than the
//! windows: 96 MiB in all. Any breach of the rules ends the link.
//!
//! yamux does not serve here: it keeps each frame in an allocation of its own, so one-byte frames
//! cost tens of times their window, and a stream that was cut reads as one that ended.

mod frame;
mod lane;
mod lanes;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::{Semaphore, mpsc};

pub use self::frame::Purpose;
use self::lanes::Lanes;

/// The streams that each end may have open. More wait their turn.
pub const MAX_STREAMS: usize = 2048;

/// What the other end did that the rules forbid.
pub type Breach = &'static str;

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

/// Dropping one that was not shut down tells the other end that it was cut.
pub struct Stream {
    link: Link,
    id: u32,
}

struct Shared {
    lanes: Mutex<Lanes>,
    slots: Arc<Semaphore>,
}

impl Purpose {
    /// The guest can ask for one thing only: a connection to the proxy.
    fn opener(self) -> Side {
        if matches!(self, Self::Proxy | Self::Direct(_)) { Side::Guest } else { Side::Supervisor }
    }
}

impl Link {
    /// The link lasts while the future that this also gives is run.
    pub fn new(
        from: impl AsyncRead + Unpin,
        to: impl AsyncWrite + Unpin,
        side: Side,
    ) -> (Self, Inbound, impl Future<Output = ()>) {
        let slots = Semaphore::new(MAX_STREAMS).into();
        let link = Self(Arc::new(Shared { lanes: Lanes::new(side).into(), slots }));
        let (arrivals, inbound) = mpsc::unbounded_channel();
        let ending = Ending(link.clone());
        let running = async move {
            // What the other end wrote before it stopped reading still counts.
            let sending = async {
                let _ = ending.0.send(to).await;
                std::future::pending().await
            };
            tokio::select! {
                () = sending => {}
                breach = ending.0.receive(from, arrivals) => ending.0.lanes().breach = breach.err(),
            }
        };
        (link, inbound, running)
    }

    pub async fn open(&self, purpose: Purpose) -> io::Result<Stream> {
        let slot = self.0.slots.clone().acquire_owned().await;
        let slot = slot.map_err(|_| io::ErrorKind::BrokenPipe)?;
        let id = self.lanes().open(purpose, slot);
        Ok(Stream { link: self.clone(), id })
    }

    /// What ended the link, if the other end broke its rules.
    pub fn breach(&self) -> Option<Breach> {
        self.lanes().breach
    }

    async fn send(&self, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut batch = Vec::new();
        loop {
            poll_fn(|cx| self.lanes().poll_batch(cx, &mut batch)).await;
            to.write_all(&batch).await?;
            to.flush().await?;
            batch.clear();
        }
    }

    async fn receive(
        &self,
        mut from: impl AsyncRead + Unpin,
        arrivals: mpsc::UnboundedSender<(Purpose, Stream)>,
    ) -> Result<(), Breach> {
        let mut bytes = Vec::with_capacity(128 << 10);
        while let Ok(1..) = from.read_buf(&mut bytes).await {
            let opened = self.lanes().receive(&bytes)?;
            for (id, purpose) in opened {
                let _ = arrivals.send((purpose, Stream { link: self.clone(), id }));
            }
            bytes.clear();
        }
        Ok(())
    }

    fn lanes(&self) -> MutexGuard<'_, Lanes> {
        self.0.lanes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends the link's streams when it is dropped.
struct Ending(Link);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.0.slots.close();
        self.0.lanes().end();
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.link.lanes().poll_read(self.id, cx, buffer)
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
        self.link.lanes().poll_write(self.id, cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.link.lanes().shut_down(self.id);
        Poll::Ready(Ok(()))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.link.lanes().drop_stream(self.id);
    }
}
