//! The client's side of the proxy: its connection, CONNECT, and the TLS inside.

mod http1;
mod http2;
mod raw;
mod tls;
mod turn;
mod unread;
mod wrapper;

use std::sync::Arc;
use std::time::Duration;

use hb_policy::{Host, Limits, Scheme};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::http1::Sequel;
pub(crate) use self::http1::turn_away;
pub(crate) use self::http2::STREAM_WINDOW;
use self::turn::Turn;
use self::unread::with_unread;
pub(crate) use self::wrapper::write_to_io;
use crate::gateway::Gateway;
use crate::hold::BEACONS_PER_CONNECTION;
use crate::parse::{Tunnel, Via};
use crate::pulse::{Paced, Pulse};
use crate::upstream::LANES;

/// How long a closing connection goes on reading, so that a client that still sends gets the reply.
const LINGER: Duration = Duration::from_secs(5);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) type Io = Box<dyn Stream>;

/// What the requests of one connection share.
pub(crate) struct Client {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) via: Via,
    /// The limits as they were when it opened.
    limits: Limits,
    pub(crate) pulse: Arc<Pulse>,
    pub(crate) beacons: Semaphore,
    pub(crate) lanes: Arc<Semaphore>,
    /// HTTP/2 has no use for it.
    pub(crate) turn: Arc<Turn>,
}

/// Serves a client that knows it speaks to a proxy.
pub(crate) async fn serve_proxied(gateway: Arc<Gateway>, io: impl Stream + 'static) {
    let (client, io) = Client::new(gateway, io);
    let Some((site, io)) = client.speak_http1(io).await else { return };
    client.serve_tunnel(io, Some(site.host().clone()), site.port()).await;
}

/// Serves a client that takes its connection for one to `port` of the origin.
pub(crate) async fn serve_direct(gateway: Arc<Gateway>, io: impl Stream + 'static, port: u16) {
    let (client, io) = Client::new(gateway, io);
    client.serve_tunnel(io, None, port).await;
}

/// Serves HTTP/2 with no TLS round it, which a fuzzer could not get through.
#[cfg(feature = "fuzzing")]
pub(crate) async fn serve_bare_http2(gateway: Arc<Gateway>, io: impl Stream + 'static) {
    let (client, io) = Client::new(gateway, io);
    http2::serve(Arc::new(client), io).await;
}

impl Client {
    fn new(gateway: Arc<Gateway>, io: impl Stream + 'static) -> (Self, Io) {
        let (limits, pulse) = (gateway.settings().limits, Pulse::new());
        let io = Box::new(Paced { io, pulse: pulse.clone() });
        let (beacons, lanes) =
            (Semaphore::new(BEACONS_PER_CONNECTION), Semaphore::new(LANES).into());
        (Self { gateway, via: Via::Proxy, limits, pulse, beacons, lanes, turn: Arc::default() }, io)
    }

    /// Gives the target and the connection, if it ends in a CONNECT.
    async fn speak_http1(&self, io: Io) -> Option<(hb_policy::Authority, Io)> {
        match Box::pin(http1::serve(self, io)).await? {
            (Sequel::Tunnel(site), io) => return Some((site, io)),
            (Sequel::Socket(socket), io) => Box::pin(socket.relay(io, &self.pulse)).await,
        }
        None
    }

    /// What follows a CONNECT is TLS or HTTP, never any other bytes.
    async fn serve_tunnel(mut self, mut io: Io, host: Option<Host>, port: u16) {
        const TLS_HANDSHAKE: u8 = 0x16;
        let mut first = Vec::with_capacity(2048);
        let reading = timeout(self.limits.header_time, io.read_buf(&mut first));
        let Some(Ok(Ok(1..))) = self.gateway.stopping.run_until_cancelled(reading).await else {
            return close(io, &[], Duration::ZERO).await;
        };
        let is_tls = first.starts_with(&[TLS_HANDSHAKE]);
        let mut tunnel = Tunnel { scheme: Scheme::Http, host, port, sni: None };
        let mut io = with_unread(first.into(), io);
        let mut is_http2 = false;
        if is_tls {
            let Some(unopened) = Box::pin(raw::pass_if_uninspected(&self, &tunnel, io)).await
            else {
                return;
            };
            let Some(opened) = Box::pin(tls::accept(&self, &mut tunnel, unopened)).await else {
                return;
            };
            (io, is_http2) = opened;
        }
        (self.via, self.turn) = (Via::Tunnel(tunnel), Arc::default());
        if is_http2 {
            Box::pin(http2::serve(Arc::new(self), io)).await;
        } else {
            self.speak_http1(io).await;
        }
    }
}

/// Says `last_words`, and closes in a way that does not destroy them.
async fn close(mut io: impl Stream, last_words: &[u8], linger: Duration) {
    let closing = async {
        io.write_all(last_words).await?;
        io.shutdown().await
    };
    if let Ok(Ok(())) = timeout(LINGER, closing).await {
        let _ = timeout(linger, tokio::io::copy(&mut io, &mut tokio::io::sink())).await;
    }
}
