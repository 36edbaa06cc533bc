//! The one place that opens a connection. For an origin server it takes a clearance, never a name.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hb_policy::{Authority, Limits, Scheme};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use super::connection::Connection;
use super::early_reply::EarlyReply;
use super::failure::Failure;
use super::parent::{self, Target};
use super::trust::{Issuers, Protocols, Trust, noting_request};
use crate::admission::{Clearance, HttpRequest, RawTunnel};
use crate::error::Error;
use crate::http::HttpVersion;
use crate::http::outgoing::Upgrade;
use crate::io::{Guarded, Io, ReadBuffer};
use crate::metrics::Metrics;
use crate::resolve::Resolver;
use crate::tenant::Settings;
use crate::usage::Usage;

/// How long one address is tried alone before the next joins it, as RFC 8305 advises.
const HEAD_START: Duration = Duration::from_millis(250);

const ADDRESSES_TRIED: usize = 16;

/// Stands in for the network: it returns a connection to an address.
#[cfg(feature = "fuzzing")]
pub type Network = Box<dyn Fn(SocketAddr) -> tokio::io::DuplexStream + Send + Sync>;

/// Opens connections to origin servers, directly or through the parent proxy.
pub(crate) struct Dialer {
    trust: Trust,
    resolver: Arc<Resolver>,
    metrics: Arc<Metrics>,
    #[cfg(feature = "fuzzing")]
    pub(crate) in_memory: std::sync::OnceLock<Network>,
}

/// What a connection was opened for. It may serve only requests whose clearance has the same route.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Route {
    scheme: Scheme,
    site: Authority,
    way: Way,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Way {
    Direct(SocketAddr),
    /// The parent is asked for this address, or with none, for the site's name.
    Through(Authority, Option<SocketAddr>),
}

/// What a TLS handshake has shown of an origin.
#[derive(Clone, Copy)]
pub(super) struct Handshake {
    pub(super) version: HttpVersion,
    pub(super) asked_for_certificate: bool,
}

impl Route {
    pub(super) fn site(&self) -> &Authority {
        &self.site
    }

    pub(super) fn all_of<C>(clearance: &Clearance<C>) -> impl Iterator<Item = Self> {
        let permit = clearance.permit();
        let (site, parent) = (permit.site(), clearance.settings().policy.parent());
        let carrier = move |address: Option<&SocketAddr>| {
            parent.filter(|parent| parent.carries(site, address.map(SocketAddr::ip)))
        };
        let by_name = match permit.addresses() {
            [] => carrier(None),
            found => found.iter().find_map(|address| carrier(Some(address))),
        };
        let by_name = by_name.filter(|parent| parent.judges_names);
        let by_address =
            permit.addresses().iter().filter_map(move |address| match carrier(Some(address)) {
                None => Some(Way::Direct(*address)),
                Some(parent) => (!parent.judges_names)
                    .then(|| Way::Through(parent.site.clone(), Some(*address))),
            });
        let ways = by_name
            .map(|parent| Way::Through(parent.site.clone(), None))
            .into_iter()
            .chain(by_address);
        ways.map(move |way| Self { scheme: permit.scheme(), site: site.clone(), way })
    }

    fn is_ipv4(&self) -> bool {
        matches!(self.way, Way::Direct(address) | Way::Through(_, Some(address)) if address.is_ipv4())
    }
}

impl Handshake {
    /// If the origin asked for a certificate and then gave no reply at all, that is the likely cause of `failure`.
    pub(super) fn blame(self, failure: Failure) -> Failure {
        match failure {
            Failure::Broken(ref error) if error.is_parse() => failure,
            _ if self.asked_for_certificate => Failure::WantsCertificate(failure.into()),
            _ => failure,
        }
    }
}

impl Dialer {
    /// `extra_ca` is a file of certificates to trust besides the system's.
    pub(crate) fn new(
        extra_ca: Option<&Path>,
        resolver: Arc<Resolver>,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Error> {
        Ok(Self {
            trust: Trust::new(extra_ca)?,
            resolver,
            metrics,
            #[cfg(feature = "fuzzing")]
            in_memory: std::sync::OnceLock::new(),
        })
    }

    pub(super) fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub(super) fn issuers(&self) -> &Issuers {
        &self.trust.issuers
    }

    /// A new connection, on which nothing has been sent.
    pub(super) async fn connect_http(
        &self,
        clearance: &Clearance<HttpRequest>,
        protocols: Protocols,
    ) -> Result<Connection, Failure> {
        let limits = &clearance.settings().limits;
        let upgrade = clearance.content().head().upgrade();
        let began = Instant::now();
        let (route, io) = self.reach(clearance).await?;
        let (mut io, handshake) = match route.scheme {
            Scheme::Http => {
                (io, Handshake { version: HttpVersion::Http1, asked_for_certificate: false })
            }
            Scheme::Https => self.secure(io, &route.site, protocols, limits).await?,
        };
        if handshake.version == HttpVersion::Http1 && upgrade == Upgrade::None {
            io = Box::new(EarlyReply::new(io));
        }
        let budget = clearance.budget().clone();
        let starting = Connection::start(route, io, handshake, began.elapsed(), budget);
        let started = timeout(limits.handshake_time, starting).await;
        let started = started.map_err(|elapsed| Failure::Unreachable(elapsed.into()))?;
        started.map_err(|error| handshake.blame(Failure::Unreachable(io::Error::other(error))))
    }

    pub(super) async fn connect_tunnel(
        &self,
        clearance: &Clearance<RawTunnel>,
    ) -> Result<Io, Failure> {
        Ok(self.reach(clearance).await?.1)
    }

    /// A byte stream to one of the permitted addresses, or to where a parent that judges names leads.
    async fn reach<C>(&self, clearance: &Clearance<C>) -> Result<(Route, Io), Failure> {
        let settings = clearance.settings();
        let take_one = |open: &Usage| {
            let full = || io::Error::other("this client has its share of the open connections");
            open.try_take_one(usize::MAX).ok_or_else(|| Failure::Unreachable(full()))
        };
        let counted = clearance.budget().origin_connections.as_ref().map(take_one).transpose()?;
        let routes = families_in_turn(Route::all_of(clearance), Route::is_ipv4);
        let attempts = routes.into_iter().map(|route| async move {
            let io = match route.way {
                Way::Direct(address) => self.connect(address).await?,
                Way::Through(_, address) => {
                    let target = address.map_or(Target::Name(&route.site), Target::Address);
                    self.through(target, settings).await?
                }
            };
            Ok((route, io))
        });
        let reached =
            timeout(settings.limits.connect_time, first_to_work(attempts.collect())).await;
        let (route, io) = reached.map_err(|elapsed| Failure::Unreachable(elapsed.into()))??;
        self.metrics.dials.inc();
        match counted {
            Some(counted) => Ok((route, Box::new(Guarded::new(io, counted)))),
            None => Ok((route, io)),
        }
    }

    async fn through(&self, target: Target<'_>, settings: &Settings) -> Result<Io, Failure> {
        let parent = settings.policy.parent().ok_or_else(no_address)?;
        let found = self.resolver.resolve_parent(parent).await;
        let found = found.map_err(|refusal| Failure::Parent(refusal.cause, refusal.next))?;
        let found = found.into_iter().map(|found| SocketAddr::new(found, parent.site.port()));
        let attempts = families_in_turn(found, SocketAddr::is_ipv4)
            .into_iter()
            .map(|address| self.connect(address));
        let at_parent = |failure: Failure| failure.at_parent(&parent.site);
        let mut io = first_to_work(attempts.collect()).await.map_err(at_parent)?;
        if parent.scheme == Scheme::Https {
            io = self
                .secure(io, &parent.site, Protocols::Http1, &settings.limits)
                .await
                .map_err(at_parent)?
                .0;
        }
        parent::tunnel(io, &parent.site, target, settings.secrets.parent_login.as_ref()).await
    }

    /// Starts TLS on `io`.
    async fn secure(
        &self,
        io: Io,
        site: &Authority,
        protocols: Protocols,
        limits: &Limits,
    ) -> Result<(Io, Handshake), Failure> {
        let name = match site.host().address() {
            Some(address) => ServerName::from(address),
            None => ServerName::try_from(site.host().to_string())
                .map_err(|_| Failure::Tls(rustls::Error::UnsupportedNameType))?,
        };
        let config = self.trust.config(protocols).await.map_err(Failure::Tls)?;
        let connecting = TlsConnector::from(config).connect(name, ReadBuffer::new(io));
        let (connected, asked_for_certificate) =
            timeout(limits.handshake_time, noting_request(connecting))
                .await
                .map_err(|elapsed| Failure::Unreachable(elapsed.into()))?;
        let protocol = connected.as_ref().ok().and_then(|tls| tls.get_ref().1.alpn_protocol());
        let handshake =
            Handshake { version: HttpVersion::from_alpn(protocol), asked_for_certificate };
        match connected.map_err(io::Error::downcast) {
            Ok(tls) => Ok((Box::new(tls), handshake)),
            Err(Ok(error @ rustls::Error::AlertReceived(_))) => {
                Err(handshake.blame(Failure::Tls(error)))
            }
            Err(Ok(error)) => Err(Failure::Tls(error)),
            Err(Err(of_network)) => Err(handshake.blame(Failure::Unreachable(of_network))),
        }
    }

    #[expect(clippy::disallowed_methods, reason = "this is the dialer")]
    async fn connect(&self, address: SocketAddr) -> Result<Io, Failure> {
        #[cfg(feature = "fuzzing")]
        if let Some(network) = self.in_memory.get() {
            return Ok(Box::new(network(address)));
        }
        let tcp = TcpStream::connect(address).await.map_err(Failure::Unreachable)?;
        tcp.set_nodelay(true).map_err(Failure::Unreachable)?;
        Ok(Box::new(tcp))
    }
}

/// Alternates IPv4 and IPv6, so that a family that does not work costs one head start.
fn families_in_turn<T>(items: impl Iterator<Item = T>, is_ipv4: impl Fn(&T) -> bool) -> Vec<T> {
    let (mut v4, mut v6) = (0, 0);
    let mut ranked: Vec<_> = items
        .map(|item| {
            let seen = if is_ipv4(&item) { &mut v4 } else { &mut v6 };
            *seen += 1;
            (*seen, item)
        })
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, item)| item).take(ADDRESSES_TRIED).collect()
}

/// Starts each attempt when the one before has failed or had its head start.
async fn first_to_work<T>(
    attempts: Vec<impl Future<Output = Result<T, Failure>>>,
) -> Result<T, Failure> {
    let mut waiting = attempts.into_iter();
    let mut running = FuturesUnordered::new();
    let mut first_failure = None;
    loop {
        running.extend(waiting.next());
        tokio::select! {
            ended = running.next() => match ended {
                Some(Ok(connection)) => return Ok(connection),
                Some(Err(failure)) => first_failure = first_failure.or(Some(failure)),
                None => break,
            },
            () = sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
    Err(first_failure.unwrap_or_else(no_address))
}

fn no_address() -> Failure {
    Failure::Unreachable(io::ErrorKind::AddrNotAvailable.into())
}
