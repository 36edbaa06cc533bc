//! One client's connection, from its first byte through CONNECT and TLS to HTTP.

use std::sync::Arc;
use std::time::Duration;

use hb_policy::{Authority, Host, Limits, Scheme};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::http1::Upgraded;
use super::turn::Turn;
use super::{Entrance, Server, http1, http2, tls, uninspected, websocket};
use crate::admission::Gate;
use crate::http::HttpVersion;
use crate::http::parse::{Tunnel, Via};
use crate::io::{IdleTimer, Io, Stream, rewind};
use crate::outbound::{Outbound, Pool};
use crate::tenant::Tenant;

/// How long a closing connection goes on reading, so that a client that is still sending gets the reply.
pub(super) const LINGER: Duration = Duration::from_secs(5);

/// What the requests of one connection share.
pub(super) struct ClientConnection {
    pub(super) server: Arc<Server>,
    pub(super) tenant: Arc<Tenant>,
    pub(super) gate: Arc<Gate>,
    pub(super) outbound: Arc<Outbound>,
    pub(super) via: Via,
    /// The limits at the time when the connection was opened.
    pub(super) limits: Limits,
    pub(super) idle_timer: Arc<IdleTimer>,
    /// Only HTTP/1 uses this.
    pub(super) turn: Arc<Turn>,
}

impl ClientConnection {
    pub(super) fn new(server: Arc<Server>, tenant: Arc<Tenant<Pool>>) -> Self {
        Self {
            gate: Gate::new(server.admission.clone(), tenant.clone()),
            outbound: Outbound::new(server.dialer.clone(), tenant.clone()),
            via: Via::Proxy,
            limits: tenant.settings.current().limits,
            idle_timer: IdleTimer::new(),
            turn: Arc::default(),
            tenant,
            server,
        }
    }

    pub(super) async fn serve(self, io: impl Stream + 'static, entrance: Entrance) {
        let io = self.idle_timer.track(io);
        let (io, host, port) = match entrance {
            Entrance::Proxy => match self.serve_http1(io).await {
                Some((site, io)) => (io, Some(site.host().clone()), site.port()),
                None => return,
            },
            Entrance::Origin(port) => (io, None, port),
            #[cfg(feature = "fuzzing")]
            Entrance::PlainHttp2 => return http2::serve(Arc::new(self), io).await,
        };
        self.serve_tunnel(io, host, port).await;
    }

    /// Returns the target and the connection, if the client ends with a CONNECT.
    async fn serve_http1(&self, io: Io) -> Option<(Authority, Io)> {
        match Box::pin(http1::serve(self, io)).await? {
            (Upgraded::Tunnel(site), io) => return Some((site, io)),
            (Upgraded::WebSocket(socket), io) => {
                Box::pin(websocket::relay(self, *socket, io)).await
            }
        }
        None
    }

    /// What follows a CONNECT must be TLS or HTTP.
    async fn serve_tunnel(mut self, mut io: Io, host: Option<Host>, port: u16) {
        const TLS_HANDSHAKE: u8 = 0x16;
        let mut first = Vec::with_capacity(2048);
        let reading = timeout(self.limits.header_time, io.read_buf(&mut first));
        let stopping = &self.server.lifecycle.stopping;
        let Some(Ok(Ok(1..))) = stopping.run_until_cancelled(reading).await else {
            return close(io, &[], Duration::ZERO).await;
        };
        let is_tls = first.starts_with(&[TLS_HANDSHAKE]);
        let mut tunnel = Tunnel { scheme: Scheme::Http, host, port, sni: None };
        let mut io = rewind(first.into(), io);
        let mut version = HttpVersion::Http1;
        if is_tls {
            let Some(encrypted) = Box::pin(uninspected::try_relay(&self, &tunnel, io)).await else {
                return;
            };
            let Some(accepted) = Box::pin(tls::accept(&self, &mut tunnel, encrypted)).await else {
                return;
            };
            (io, version) = accepted;
        }
        self.via = Via::Tunnel(tunnel);
        self.turn = Arc::default();
        match version {
            HttpVersion::Http1 => drop(self.serve_http1(io).await),
            HttpVersion::Http2 => Box::pin(http2::serve(Arc::new(self), io)).await,
        }
    }
}

/// Writes `last_bytes`, and closes. It reads on for `linger`, because unread input would reset the connection
/// and could destroy those bytes.
pub(super) async fn close(mut io: impl Stream, last_bytes: &[u8], linger: Duration) {
    let closing = async {
        io.write_all(last_bytes).await?;
        io.shutdown().await
    };
    if let Ok(Ok(())) = timeout(LINGER, closing).await {
        let _ = timeout(linger, tokio::io::copy(&mut io, &mut tokio::io::sink())).await;
    }
}
