//! The one pipe between the supervisor and the guest, which carries many streams.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufStream};
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
pub use yamux::Mode;

/// The workload's connections that are carried at once. More wait their turn.
pub const MAX_CONNECTIONS: usize = 1536;

/// One stream too many ends the whole link, so there is room for those that are still closing.
const MAX_STREAMS: usize = 2048;

/// What the supervisor writes first on a connection's stream. It lets yamux open the next ones.
pub const ACCEPTED: u8 = 1;

pub type Stream = Compat<yamux::Stream>;

/// What a stream is for. Whoever opens it says so in its first three bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Control,
    Stdin,
    Stdout,
    Stderr,
    /// A connection to the proxy's port.
    Proxy,
    /// A connection to this port, which the client takes for the origin's.
    Direct(u16),
}

/// Opens streams. The link ends when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Link(mpsc::UnboundedSender<oneshot::Sender<yamux::Stream>>);

/// The streams that the other end opens. It closes when the link has ended.
pub type Inbound = mpsc::UnboundedReceiver<Stream>;

impl Link {
    /// Runs the link in a task of its own. The supervisor is the client, and the guest the server.
    pub fn start(
        pipe: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        mode: Mode,
    ) -> (Self, Inbound) {
        let mut config = yamux::Config::default();
        config.set_max_num_streams(MAX_STREAMS).set_split_send_size(64 << 10);
        config.set_max_connection_receive_window(Some(
            (MAX_STREAMS + 64) * yamux::DEFAULT_CREDIT as usize,
        ));
        let mut connection = yamux::Connection::new(BufStream::new(pipe).compat(), config, mode);
        let (opener, mut requests) = mpsc::unbounded_channel::<oneshot::Sender<_>>();
        let (arrivals, inbound) = mpsc::unbounded_channel();
        let mut opening = None;
        tokio::spawn(poll_fn(move |cx| {
            loop {
                if opening.is_none() {
                    match requests.poll_recv(cx) {
                        Poll::Ready(None) => return Poll::Ready(()),
                        Poll::Ready(request) => opening = request,
                        Poll::Pending => {}
                    }
                }
                if let Some(request) = opening.take() {
                    match connection.poll_new_outbound(cx) {
                        Poll::Ready(Ok(stream)) => {
                            let _ = request.send(stream);
                            continue;
                        }
                        Poll::Ready(Err(_)) => return Poll::Ready(()),
                        Poll::Pending => opening = Some(request),
                    }
                }
                match std::task::ready!(connection.poll_next_inbound(cx)) {
                    Some(Ok(stream)) => drop(arrivals.send(stream.compat())),
                    _ => return Poll::Ready(()),
                }
            }
        }));
        (Self(opener), inbound)
    }

    /// Whether the link still runs. A stream that was cut reads as one that ended, and this tells.
    pub async fn is_alive(&self) -> bool {
        // The other end learns of a stream only with its first byte.
        self.new_stream().await.is_ok()
    }

    async fn new_stream(&self) -> io::Result<Stream> {
        let (request, opened) = oneshot::channel();
        let _ = self.0.send(request);
        Ok(opened.await.map_err(|_| io::ErrorKind::BrokenPipe)?.compat())
    }

    pub async fn open(&self, purpose: Purpose) -> io::Result<Stream> {
        let mut stream = self.new_stream().await?;
        let (tag, port) = match purpose {
            Purpose::Control => (b'c', 0),
            Purpose::Stdin => (b'0', 0),
            Purpose::Stdout => (b'1', 0),
            Purpose::Stderr => (b'2', 0),
            Purpose::Proxy => (b'p', 0),
            Purpose::Direct(port) => (b'd', port),
        };
        let [high, low] = u16::to_be_bytes(port);
        stream.write_all(&[tag, high, low]).await?;
        Ok(stream)
    }
}

impl Purpose {
    /// Reads what an inbound stream is for.
    pub async fn of(stream: &mut Stream) -> io::Result<Self> {
        match (stream.read_u8().await?, stream.read_u16().await?) {
            (b'c', 0) => Ok(Self::Control),
            (b'0', 0) => Ok(Self::Stdin),
            (b'1', 0) => Ok(Self::Stdout),
            (b'2', 0) => Ok(Self::Stderr),
            (b'p', 0) => Ok(Self::Proxy),
            (b'd', port @ 1..) => Ok(Self::Direct(port)),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}
