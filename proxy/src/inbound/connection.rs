//! One client's connection, from its first byte through CONNECT and TLS to HTTP.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hb_policy::{Authority, Host, Limits, Scheme, is_web_port};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::{HeaderMap, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use super::http1::Upgraded;
use super::identity::Identities;
use super::turn::Turn;
use super::{Entrance, Server, http1, http2, tcp, tls, uninspected, websocket};
use crate::admission::Gate;
use crate::http::HttpVersion;
use crate::http::body::{Body, whole};
use crate::http::parse::{Tunnel, Via};
use crate::io::{IdleTimer, Io, Stream, rewind};
use crate::outbound::{Outbound, Pool};
use crate::poll_on_wake::poll_on_wake;
use crate::refusal::{Code, Format};
use crate::tenant::Tenant;

/// How long a closing connection goes on reading, so that a client that is still sending gets the reply.
pub(super) const LINGER: Duration = Duration::from_secs(5);

/// What one tenant's requests on one connection share.
#[derive(Clone)]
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
    /// Set while each request must say which client sends it. A tunnel's client is that of its CONNECT.
    pub(super) identities: Option<Arc<Identities>>,
}

/// How a connection or a tunnel begins.
#[derive(PartialEq, Eq)]
enum Protocol {
    Plain,
    Tls,
}

impl ClientConnection {
    pub(super) fn new(server: Arc<Server>) -> Self {
        let tenant = server.clients.anonymous().clone();
        let limits = tenant.settings.current().limits;
        Self {
            identities: (server.clients.are_named())
                .then(|| Identities::new(&server.strangers, &limits).into()),
            gate: Gate::new(server.admission.clone(), tenant.clone()),
            outbound: Outbound::new(server.dialer.clone(), tenant.clone()),
            via: Via::Proxy,
            limits,
            idle_timer: IdleTimer::new(),
            turn: Arc::default(),
            tenant,
            server,
        }
    }

    /// The same connection, for the requests of a client that has logged in.
    pub(super) fn for_tenant(&self, tenant: Arc<Tenant<Pool>>) -> Self {
        Self {
            gate: Gate::new(self.server.admission.clone(), tenant.clone()),
            outbound: Outbound::new(self.server.dialer.clone(), tenant.clone()),
            limits: tenant.settings.current().limits,
            tenant,
            identities: None,
            ..self.clone()
        }
    }

    pub(super) async fn serve(self, io: impl Stream + 'static, entrance: Entrance) {
        let io = self.idle_timer.track(io);
        let Some(identities) = self.identities.clone() else {
            return self.serve_protocols(io, entrance).await;
        };
        let server = self.server.clone();
        Box::pin(async {
            tokio::select! {
                biased;
                () = poll_on_wake(identities.until_unwelcome(&server)) => {}
                () = self.serve_protocols(io, entrance) => {}
            }
        })
        .await;
    }

    async fn serve_protocols(mut self, io: Io, entrance: Entrance) {
        let (io, host, port) = match entrance {
            Entrance::Proxy => match Box::pin(self.open_proxy_connection(io)).await {
                Some((io, HttpVersion::Http1)) => match self.serve_http1(io).await {
                    Some((site, io)) if self.lists_tcp(&site) => {
                        return Box::pin(tcp::relay(&self, site, io)).await;
                    }
                    Some((site, io)) => (io, Some(site.host().clone()), site.port()),
                    None => return,
                },
                Some((io, HttpVersion::Http2)) => {
                    return Box::pin(http2::serve(Arc::new(self), io)).await;
                }
                None => return,
            },
            Entrance::Origin(port) => (io, None, port),
            #[cfg(feature = "fuzzing")]
            Entrance::PlainHttp2 => return http2::serve(Arc::new(self), io).await,
        };
        self.serve_tunnel(io, host, port).await;
    }

    /// The connection as the client that sends these headers has it, or `None` if that is `self`.
    pub(super) fn identify(
        &self,
        headers: &HeaderMap,
    ) -> Result<Option<Arc<Self>>, Box<Response<Body>>> {
        let identified = self.identities.as_ref().map(|all| all.identify(self, headers));
        identified.transpose().map_err(|refusal| {
            let mut response = refusal.response(Format::wanted_by(headers)).map(whole);
            if refusal.code == Code::Overloaded {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response.into()
        })
    }

    fn lists_tcp(&self, site: &Authority) -> bool {
        self.tenant.settings.current().policy.lists_tcp(site, SystemTime::now())
    }

    /// A client may speak TLS to the proxy itself. Only then does a browser use HTTP/2 for `http://` sites, where a
    /// held request takes up a stream and not one of the site's six connections.
    async fn open_proxy_connection(&self, io: Io) -> Option<(Io, HttpVersion)> {
        match self.peek(io).await? {
            (Protocol::Tls, io) => tls::accept_as_proxy(self, io).await,
            (Protocol::Plain, io) => Some((io, HttpVersion::Http1)),
        }
    }

    /// Waits for the client's first bytes, and puts them back. If none come, it closes the connection.
    async fn peek(&self, mut io: Io) -> Option<(Protocol, Io)> {
        const TLS_HANDSHAKE: u8 = 0x16;
        let mut first = Vec::with_capacity(2048);
        let reading = timeout(self.limits.header_time, io.read_buf(&mut first));
        let stopping = &self.server.lifecycle.stopping;
        let Some(Ok(Ok(1..))) = stopping.run_until_cancelled(reading).await else {
            close(io, &[], Duration::ZERO).await;
            return None;
        };
        let is_tls = first.starts_with(&[TLS_HANDSHAKE]);
        Some((if is_tls { Protocol::Tls } else { Protocol::Plain }, rewind(first.into(), io)))
    }

    /// Returns the target and the connection, if the client ends with a CONNECT. `self` is then that client's.
    async fn serve_http1(&mut self, io: Io) -> Option<(Authority, Io)> {
        let (upgrade, io) = Box::pin(http1::serve(self, io)).await?;
        if let Some(client) = upgrade.client {
            *self = Self::clone(&client);
        }
        match upgrade.into {
            Upgraded::Tunnel(site) => return Some((site, io)),
            Upgraded::WebSocket(socket) => Box::pin(websocket::relay(self, *socket, io)).await,
        }
        None
    }

    /// What follows a CONNECT must be TLS or HTTP.
    async fn serve_tunnel(mut self, io: Io, host: Option<Host>, port: u16) {
        let began = Instant::now();
        let Some((protocol, mut io)) = self.peek(io).await else {
            // In protocols such as SMTP and MySQL's, the client waits for the server to speak.
            let was_silent = began.elapsed() >= self.limits.header_time;
            if let Some(host) =
                host.filter(|_| was_silent && self.server.shows_refusals && !is_web_port(port))
            {
                tcp::report_unlisted(&self.gate, &self.tenant.settings.current(), host, Some(port));
            }
            return;
        };
        let mut tunnel = Tunnel { scheme: Scheme::Http, host, port, sni: None };
        let mut version = HttpVersion::Http1;
        if protocol == Protocol::Tls {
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
