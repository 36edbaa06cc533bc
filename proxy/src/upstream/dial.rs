//! The one place that opens a connection to an origin. It takes a permit, never a name.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use hb_policy::{Authority, Permit, Scheme};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::Outgoing;
use super::failure::Failure;
use super::trust::Trust;
use crate::client::Io;

/// For each address, and again for the TLS handshake.
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// The first addresses are tried in turn. More would only keep the client waiting.
const ADDRESSES_TRIED: usize = 6;

pub(super) struct Dialer {
    trust: Trust,
}

pub(crate) struct Connection {
    pub(super) route: Route,
    pub(super) sender: SendRequest<Outgoing>,
}

/// What a connection was opened for. It may serve only requests that were permitted the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Route {
    scheme: Scheme,
    site: Authority,
    address: SocketAddr,
}

impl Route {
    pub(super) fn all_of(permit: &Permit) -> impl Iterator<Item = Self> {
        let route =
            |&address| Self { scheme: permit.scheme(), site: permit.site().clone(), address };
        permit.addresses().iter().map(route)
    }
}

impl Dialer {
    pub(super) fn new(trust: Trust) -> Self {
        Self { trust }
    }

    pub(super) async fn dial(&self, permit: &Permit) -> Result<Connection, Failure> {
        let (route, tcp) = connect(permit).await.map_err(Failure::Unreachable)?;
        let io: Io = match route.scheme {
            Scheme::Http => Box::new(tcp),
            Scheme::Https => self.secure(tcp, &route.site).await?,
        };
        let (sender, driver) = Builder::new()
            .title_case_headers(true)
            .max_headers(256)
            .handshake(TokioIo::new(io))
            .await
            .map_err(|error| Failure::Unreachable(io::Error::other(error)))?;
        tokio::spawn(driver);
        Ok(Connection { route, sender })
    }

    async fn secure(&self, tcp: TcpStream, site: &Authority) -> Result<Io, Failure> {
        let name = match site.host().address() {
            Some(address) => ServerName::from(address),
            None => ServerName::try_from(site.host().to_string())
                .map_err(|error| Failure::Tls(io::Error::other(error)))?,
        };
        let config =
            self.trust.config().await.map_err(|error| Failure::Tls(io::Error::other(error)))?;
        match timeout(CONNECT_PATIENCE, TlsConnector::from(config).connect(name, tcp)).await {
            Ok(Ok(tls)) => Ok(Box::new(tls)),
            // rustls reports its own findings as invalid data. The rest is the network's doing.
            Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Failure::Tls(error))
            }
            Ok(Err(error)) => Err(Failure::Unreachable(error)),
            Err(elapsed) => Err(Failure::Unreachable(elapsed.into())),
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "this is the dialer")]
async fn connect(permit: &Permit) -> io::Result<(Route, TcpStream)> {
    let mut first_error = None;
    for route in Route::all_of(permit).take(ADDRESSES_TRIED) {
        match timeout(CONNECT_PATIENCE, TcpStream::connect(route.address)).await {
            Ok(Ok(tcp)) => return tcp.set_nodelay(true).map(|()| (route, tcp)),
            Ok(Err(error)) => first_error.get_or_insert(error),
            Err(elapsed) => first_error.get_or_insert(elapsed.into()),
        };
    }
    Err(first_error.unwrap_or_else(|| io::ErrorKind::AddrNotAvailable.into()))
}
