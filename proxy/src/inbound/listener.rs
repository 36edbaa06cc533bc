//! The TCP ports of `hb-proxy serve`.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::error::Error;
use crate::metrics::Metrics;

/// A client's connection. Unless it is shut down in order, it ends in a reset, also when the proxy
/// is killed. So a cut reply that only the connection's end delimits never looks complete.
pub(crate) struct Accepted<G> {
    tcp: TcpStream,
    metrics: Arc<Metrics>,
    _guard: G,
}

/// Returns the listener and its bound address. `flag` is the option to name in an error.
pub(crate) fn listen(address: SocketAddr, flag: &str) -> Result<(TcpListener, SocketAddr), Error> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Each connection inherits this.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        io::Result::Ok((socket.listen(4096)?, bound))
    };
    bind().map_err(|error| {
        let next = format!("choose another port with {flag}, or port 0 for any free one");
        Error::system(format!("cannot listen on {address}: {error}"), next)
    })
}

pub(crate) fn parse_listen(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.trim().replace("localhost:", "127.0.0.1:").parse();
    address.map_err(|_| "write an address and a port, such as 127.0.0.1:3128")
}

/// The next connection. It is safe to cancel.
pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    static WARNED: std::sync::Once = std::sync::Once::new();
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Most likely there are no file descriptors left, and soon there will be.
            Err(error) => {
                WARNED.call_once(|| {
                    tracing::warn!(
                        "new clients wait, because none can be accepted: {error}. Raise `ulimit -n`"
                    )
                });
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

impl<G> Accepted<G> {
    /// `guard` lives for as long as the connection.
    pub(crate) fn new(tcp: TcpStream, metrics: Arc<Metrics>, guard: G) -> Self {
        let _ = tcp.set_zero_linger();
        Self { tcp, metrics, _guard: guard }
    }
}

impl<G: Unpin> AsyncRead for Accepted<G> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.tcp).poll_read(cx, buf))?;
        self.metrics.received_bytes.inc_by((buf.filled().len() - before) as u64);
        Poll::Ready(Ok(()))
    }
}

impl<G: Unpin> AsyncWrite for Accepted<G> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.tcp).poll_write_vectored(cx, bufs))?;
        self.metrics.sent_bytes.inc_by(written as u64);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let _ = rustix::net::sockopt::set_socket_linger(&self.tcp, None);
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}
