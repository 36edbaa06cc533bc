//! The origin's side of the proxy: sends exactly what was judged, and brings the reply back.

mod backlog;
mod connection;
mod dial;
mod failure;
mod listening;
mod outgoing;
mod parent;
mod pool;
mod reply;
mod trust;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_policy::{Permit, Scheme};
use hyper::Response;
use hyper::body::{Body as _, Incoming};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use self::connection::Connection;
use self::dial::{Dialer, Route};
pub(crate) use self::failure::Failure;
pub(crate) use self::outgoing::Outgoing;
use self::pool::{Found, Pool};
use self::trust::{Protocols, Trust};
use crate::body::{Body, empty, guarded, incoming, twice};
use crate::budget::Budget;
use crate::client::Io;
use crate::error::Error;
use crate::metrics::Metrics;
use crate::pulse::Pulse;
use crate::resolve::Resolver;
use crate::settings::Settings;

/// The largest body that is copied, so that it can be tried on a kept connection first.
const COPIED_BYTES: u64 = 64 << 10;

/// The reads of one client connection that may wait for an HTTP/1.1 origin at once. Each takes a
/// connection, and a page that asks for all its images together would swamp a small server.
pub(crate) const LANES: usize = 16;

/// After this long a read goes without a lane, since long polls may have them all.
const WAIT_FOR_LANE: Duration = Duration::from_secs(1);

pub(crate) struct Upstream {
    pub(crate) dialer: Dialer,
    pool: Pool,
}

/// One request to an origin.
pub(crate) struct Call<'a> {
    pub(crate) permit: &'a Permit,
    pub(crate) settings: &'a Settings,
    pub(crate) outgoing: &'a Outgoing,
    /// Beats as the body goes out.
    pub(crate) pulse: &'a Pulse,
}

impl Upstream {
    pub(crate) fn new(
        extra_ca: Option<&Path>,
        resolver: Arc<Resolver>,
        metrics: Arc<Metrics>,
        budget: Arc<Budget>,
    ) -> Result<Self, Error> {
        Ok(Self {
            dialer: Dialer::new(Trust::new(extra_ca)?, resolver, metrics, budget),
            pool: Pool::new(),
        })
    }

    /// Bytes to and from the origin, for a site that is not inspected.
    pub(crate) async fn raw(&self, permit: &Permit, settings: &Settings) -> Result<Io, Failure> {
        Ok(self.dialer.reach(permit, settings).await?.1)
    }

    /// A new connection, on which nothing has been sent.
    pub(crate) async fn connect(&self, call: &Call<'_>) -> Result<Connection, Failure> {
        let protocols = if call.outgoing.is_websocket { Protocols::Http1 } else { Protocols::Both };
        let connection = Box::pin(self.dialer.dial(call.permit, call.settings, protocols)).await?;
        if let Some(shared) = connection.shared().filter(|_| !call.is_private()) {
            self.pool.keep(shared);
        }
        Ok(connection)
    }

    /// Sends a read, on a kept connection if there is one.
    pub(crate) async fn read(
        &self,
        call: &Call<'_>,
        lanes: &Semaphore,
    ) -> Result<Response<Body>, Failure> {
        let (routes, mut dialing) = (call.routes(), None);
        let mut lane = lanes.try_acquire().ok();
        if lane.is_none() {
            lane =
                Box::pin(timeout(WAIT_FOR_LANE, lanes.acquire())).await.ok().and_then(Result::ok);
        }
        let mut send = async |connection: Connection| {
            lane.take_if(|_| connection.is_http2());
            self.send(connection, call, empty()).await
        };
        // When an origin retires a shared connection, its reads look again, and so share the next.
        for _ in 0..if call.is_private() { 0 } else { 2 } {
            match self.pool.find(&routes, call.permit.scheme() == Scheme::Https).await {
                Found::Kept(kept) => match send(kept).await {
                    Err(Failure::Unsent(_) | Failure::Declined(_)) => continue,
                    // The origin may have closed it just now, and a read can safely be sent again.
                    Err(Failure::Broken(_)) => {}
                    result => return result,
                },
                Found::Dial(turn) => dialing = turn,
            }
            break;
        }
        let connection = self.connect(call).await?;
        drop(dialing);
        send(connection).await
    }

    /// Tries a small write on a kept HTTP/2 connection, where an origin says if it did not take it.
    ///
    /// Gives the connection and a copy of `body` to send on it.
    pub(crate) async fn share(
        &self,
        call: &Call<'_>,
        body: &mut Body,
    ) -> Result<Option<(Connection, Body)>, Failure> {
        let is_small = call.outgoing.length.is_some_and(|length| length <= COPIED_BYTES);
        if !is_small || call.is_private() || self.pool.share(&call.routes()).is_none() {
            return Ok(None);
        }
        let copy;
        (*body, copy) = twice(std::mem::take(body)).await.map_err(Failure::Incomplete)?;
        Ok(self.pool.share(&call.routes()).map(|connection| (connection, copy)))
    }

    /// Sends a request on `connection`, once.
    pub(crate) async fn send(
        &self,
        mut connection: Connection,
        call: &Call<'_>,
        body: Body,
    ) -> Result<Response<Body>, Failure> {
        let limits = &call.settings.limits;
        let entry = connection.backlog.enter();
        let replied = if body.is_end_stream() {
            timeout(limits.reply_time, connection.send(call.outgoing, body))
                .await
                .unwrap_or(Err(Failure::Silent))
        } else {
            Box::pin(send_body(&mut connection, call, body)).await
        };
        let mut response = replied.inspect_err(|_| self.pool.discard(&connection))?;
        call.pulse.beat();
        reply::prepare(&mut response, call.outgoing.is_websocket)?;
        let seat = connection.seat();
        if seat.is_none() && !call.is_private() {
            self.pool.keep(connection);
        }
        Ok(response.map(|body| match seat {
            Some(seat) => entry.reply(guarded(incoming(body), seat)),
            None => entry.reply(incoming(body)),
        }))
    }
}

async fn send_body(
    connection: &mut Connection,
    call: &Call<'_>,
    body: Body,
) -> Result<Response<Incoming>, Failure> {
    let limits = &call.settings.limits;
    // hyper drops the body when all of it is sent, which starts the clock for the reply.
    let (sending, sent) = oneshot::channel::<()>();
    let patience = async {
        call.pulse.beat();
        tokio::select! {
            _ = sent => tokio::time::sleep(limits.reply_time).await,
            () = call.pulse.silent_for(limits.idle_time) => {}
        }
    };
    tokio::select! {
        reply = connection.send(call.outgoing, guarded(body, sending)) => reply,
        () = patience => Err(Failure::Silent),
    }
}

impl Call<'_> {
    /// Whether its connection is for nobody else.
    fn is_private(&self) -> bool {
        self.outgoing.is_websocket || self.outgoing.claims_connection()
    }

    fn routes(&self) -> Vec<Route> {
        Route::all_of(self.permit, self.settings).collect()
    }
}
