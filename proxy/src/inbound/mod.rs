//! The clients' side of the proxy: their connections, CONNECT, TLS, both versions of HTTP, and WebSocket.

pub(crate) mod access;
pub(crate) mod ca;
mod connection;
mod exchange;
mod http1;
mod http2;
mod identity;
pub(crate) mod listener;
mod strangers;
pub(crate) mod tcp;
#[cfg(test)]
mod tests;
mod tls;
mod turn;
mod uninspected;
mod websocket;

use std::sync::Arc;

use hb_policy::Host;

use self::ca::Ca;
use self::connection::ClientConnection;
pub(crate) use self::strangers::Strangers;
use crate::admission::Admission;
use crate::clients::Clients;
use crate::io::Stream;
use crate::lifecycle::Lifecycle;
use crate::metrics::Metrics;
use crate::outbound::Dialer;
use crate::refusal::Refusal;
use crate::usage::Usage;

/// How many clients at once are told why they are not served. Any more are just disconnected.
const MAX_TURNING_AWAY: usize = 256;

/// Where a sandbox reads its refusals. The proxy answers that itself.
pub const REFUSALS_URL: &str = "http://hb.internal/refusals";

/// What all client connections share.
pub(crate) struct Server {
    pub(crate) clients: Arc<Clients>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) dialer: Arc<Dialer>,
    pub(crate) ca: Ca,
    /// The names that the proxy has for a client that speaks TLS to it.
    pub(crate) tls_names: Vec<Host>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) turning_away: Usage,
    pub(crate) strangers: Strangers,
    /// Whether the client may read its own refusals, at [`REFUSALS_URL`].
    pub(crate) shows_refusals: bool,
}

/// What a client believes that it has connected to.
#[derive(Clone, Copy)]
pub(crate) enum Entrance {
    Proxy,
    /// This port of the origin server.
    Origin(u16),
    /// A proxy that speaks HTTP/2 without TLS, which a fuzzer could not get through.
    #[cfg(feature = "fuzzing")]
    PlainHttp2,
}

impl Server {
    /// Serves a client in a task of its own.
    pub(crate) fn serve(self: &Arc<Self>, io: impl Stream + 'static, entrance: Entrance) {
        let limit = self.clients.anonymous().settings.current().limits.connections;
        let Some(counted) = self.metrics.connections.try_take_one(limit) else {
            let state = format!("The proxy has the {limit} that `connections` allows");
            return self.turn_away(io, Refusal::too_many_connections(&state));
        };
        let connection = ClientConnection::new(self.clone());
        self.lifecycle.clients.spawn(async move {
            connection.serve(io, entrance).await;
            drop(counted);
        });
    }

    /// Tells a client why it is not served, without reading from it.
    pub(crate) fn turn_away(&self, io: impl Stream + 'static, refusal: Refusal) {
        self.report_turned_away(&refusal);
        if let Some(counted) = self.turning_away.try_take_one(MAX_TURNING_AWAY) {
            self.lifecycle.background.spawn(async move {
                http1::turn_away(io, refusal).await;
                drop(counted);
            });
        }
    }

    /// Such a refusal gets no audit line, so that a stranger cannot fill the log.
    fn report_turned_away(&self, refusal: &Refusal) {
        self.metrics.count_turned_away(refusal.code.name());
        self.admission.reporter.report(refusal.code, &refusal.cause, &refusal.next, &[]);
    }
}
