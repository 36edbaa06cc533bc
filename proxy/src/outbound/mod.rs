//! The origin servers' side of the proxy. Whatever dials or sends here takes a [`Clearance`].
//!
//! The connections themselves never leave this module, so no other code can write to one.

mod backlog;
mod connection;
mod dial;
mod early_reply;
mod failure;
mod forward;
mod issuer;
mod keep_alive;
mod odd_heads;
mod parent;
mod pool;
mod reply;
mod strict_head;
mod trust;
mod websocket;

use std::sync::Arc;

use tokio::io::copy_bidirectional_with_sizes;
use tokio::sync::Semaphore;

pub(crate) use self::dial::Dialer;
#[cfg(feature = "fuzzing")]
pub use self::dial::Network;
pub(crate) use self::forward::Forwarded;
pub(crate) use self::pool::Pool;
pub use self::websocket::OriginWriter;
pub(crate) use self::websocket::{AcceptedSocket, OriginReader, RelayError};
use crate::admission::{Clearance, RawTunnel, TunnelWatch};
use crate::io::Io;
use crate::refusal::Refusal;
use crate::tenant::Tenant;

/// The reads of one client connection that may wait for an HTTP/1.1 origin at once. Each takes a connection, so a
/// page that asks for all its images together would otherwise overload a small server.
const READ_SLOTS: usize = 16;

const TUNNEL_BUFFER_BYTES: usize = 32 << 10;

/// The way out for one client connection.
pub struct Outbound {
    dialer: Arc<Dialer>,
    tenant: Arc<Tenant<Pool>>,
    read_slots: Semaphore,
}

/// A connection to a site that is not inspected.
pub struct OpenTunnel {
    watch: TunnelWatch,
    origin: Io,
}

impl Outbound {
    pub(crate) fn new(dialer: Arc<Dialer>, tenant: Arc<Tenant<Pool>>) -> Arc<Self> {
        Arc::new(Self { dialer, tenant, read_slots: Semaphore::new(READ_SLOTS) })
    }

    /// Dials the tunnel's site. A failure is logged and reported before it is returned.
    pub async fn open_tunnel(
        &self,
        clearance: Box<Clearance<RawTunnel>>,
    ) -> Result<OpenTunnel, Refusal> {
        match self.dialer.connect_tunnel(&clearance).await {
            Ok(origin) => Ok(OpenTunnel { watch: clearance.opened()?, origin }),
            Err(failure) => {
                let refusal = failure.refusal(clearance.permit().site(), None);
                Err(clearance.fail(refusal))
            }
        }
    }
}

impl OpenTunnel {
    /// Copies bytes both ways, until a side closes or the policy no longer allows the tunnel.
    pub(crate) async fn relay(mut self, mut client: Io) {
        let size = TUNNEL_BUFFER_BYTES;
        tokio::select! {
            biased;
            () = self.watch.until_revoked() => {}
            _ = copy_bidirectional_with_sizes(&mut client, &mut self.origin, size, size) => {}
        }
    }
}
