//! Finds the addresses of a name that the policy has cleared, or of the parent. No other name is ever looked up.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use hb_policy::{Cleared, Host, Parent};
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, TokioResolver};
use tokio::time::timeout;

use crate::lock;
use crate::refusal::{Code, Refusal};
use crate::stamps::Stamps;

const FAMILIES: [RecordType; 2] = [RecordType::A, RecordType::AAAA];

/// They change when the machine joins a VPN, or another network.
const SYSTEM_FILES: [&str; 2] = ["/etc/hosts", "/etc/resolv.conf"];

/// How long a name's IPv4 addresses wait for its IPv6 ones. Some servers never answer that query.
const IPV6_WAIT: Wait = Wait { usual: Duration::from_secs(1), after_silence: Duration::ZERO };

/// For how long a name that got no answer is then hardly waited for.
const SILENCE_TIME: Duration = Duration::from_secs(60);

/// How long a name waits for DNS when the parent can resolve it too. Behind a gateway, there may be no DNS.
const OPTIONAL_WAIT: Wait =
    Wait { usual: Duration::from_secs(2), after_silence: Duration::from_millis(100) };

struct Wait {
    usual: Duration,
    after_silence: Duration,
}

pub(crate) struct Resolver {
    given: HashMap<Host, Vec<IpAddr>>,
    server: Option<SocketAddr>,
    /// Set up at the first name, so that a run that needs none starts sooner.
    dns: Mutex<Option<Arc<Dns>>>,
    /// The names that were left to the parent for lack of an answer.
    silent: SilentNames,
}

/// The names whose query got no answer, and when.
#[derive(Default)]
struct SilentNames(Mutex<HashMap<Host, Instant>>);

struct Dns {
    hosts: Hosts,
    resolver: TokioResolver,
    /// Of the system's files, as they were before they were read.
    versions: Stamps,
    silent_on_ipv6: SilentNames,
}

type Found = Result<Vec<IpAddr>, NetError>;

impl Resolver {
    pub(crate) fn new(fixed: &[(Host, IpAddr)], server: Option<SocketAddr>) -> Self {
        let mut given = HashMap::<_, Vec<_>>::new();
        for (host, address) in fixed {
            given.entry(host.clone()).or_default().push(*address);
        }
        Self { given, server, dns: Mutex::default(), silent: SilentNames::default() }
    }

    /// At least one address, none of them judged yet.
    pub(crate) async fn resolve(&self, cleared: &Cleared) -> Result<Vec<IpAddr>, Refusal> {
        self.addresses_of(cleared.site().host()).await
    }

    /// The same for a name that the parent will resolve. There are none if DNS has none, or does not answer.
    pub(crate) async fn resolve_if_possible(&self, cleared: &Cleared) -> Vec<IpAddr> {
        let answer = self.silent.wait(cleared.site().host(), OPTIONAL_WAIT, self.resolve(cleared));
        answer.await.and_then(Result::ok).unwrap_or_default()
    }

    /// Where the parent proxy is. The user named it, so its addresses are not judged.
    pub(crate) async fn resolve_parent(&self, parent: &Parent) -> Result<Vec<IpAddr>, Refusal> {
        self.addresses_of(parent.site.host()).await
    }

    async fn addresses_of(&self, host: &Host) -> Result<Vec<IpAddr>, Refusal> {
        if let Some(address) = host.address() {
            return Ok(vec![address]);
        }
        if let Some(addresses) = self.given.get(host) {
            return Ok(addresses.clone());
        }
        if host.is_localhost() {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        let fault = match Box::pin(self.look_up(host)).await {
            Ok(addresses) if !addresses.is_empty() => return Ok(addresses),
            Ok(_) => "DNS knows no address for it".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(Refusal::new(
            Code::DnsFailed,
            format!("{host} cannot be resolved: {fault}."),
            format!(
                "Check the spelling. For a name that DNS does not know, start hb with --resolve {host}=IP."
            ),
        ))
    }

    async fn look_up(&self, host: &Host) -> Result<Vec<IpAddr>, NetError> {
        let dns = self.current_dns()?;
        // The final dot keeps search domains out, which would send names that were never judged.
        let name = Name::from_ascii(format!("{host}."))?;
        let listed =
            FAMILIES.map(|kind| dns.hosts.lookup_static_host(&Query::query(name.clone(), kind)));
        if listed.iter().any(Option::is_some) {
            return Ok(listed.iter().flatten().flat_map(addresses_in).collect());
        }
        dns.ask(host, name).await
    }

    fn current_dns(&self) -> Result<Arc<Dns>, NetError> {
        let versions = Stamps::of(SYSTEM_FILES.into_iter().filter(|_| self.server.is_none()));
        let mut dns = lock(&self.dns);
        match dns.as_ref().filter(|dns| dns.versions == versions) {
            Some(current) => Ok(current.clone()),
            None => Ok(dns.insert(Dns::new(self.server, versions)?.into()).clone()),
        }
    }
}

impl Dns {
    /// The addresses of each family that answers. Those of a family that does not are never dialled.
    async fn ask(&self, host: &Host, name: Name) -> Found {
        let [v4, v6] =
            FAMILIES.map(async |kind| match self.resolver.lookup(name.clone(), kind).await {
                Ok(lookup) => Ok(addresses_in(&lookup).collect::<Vec<_>>()),
                Err(error) if error.is_no_records_found() => Ok(Vec::new()),
                Err(error) => Err(error),
            });
        let (v4, v6) = (pin!(v4), pin!(v6));
        let (v4, v6) = match select(v4, v6).await {
            Either::Left((Ok(v4), v6)) if !v4.is_empty() => {
                let v6 = self.silent_on_ipv6.wait(host, IPV6_WAIT, v6).await;
                (Ok(v4), v6.unwrap_or(Ok(Vec::new())))
            }
            Either::Left((v4, v6)) => (v4, v6.await),
            Either::Right((v6, v4)) => (v4.await, v6),
        };
        let found: Vec<_> = [&v4, &v6].into_iter().flatten().flatten().copied().collect();
        if found.is_empty() { v4.and(v6) } else { Ok(found) }
    }

    fn new(server: Option<SocketAddr>, versions: Stamps) -> Result<Self, NetError> {
        let (hosts, mut builder) = match server {
            None => (Hosts::from_system().unwrap_or_default(), TokioResolver::builder_tokio()?),
            Some(server) => {
                let mut config = NameServerConfig::udp_and_tcp(server.ip());
                config
                    .connections
                    .iter_mut()
                    .for_each(|connection| connection.port = server.port());
                let config = ResolverConfig::from_name_servers(vec![config]);
                let provider = TokioRuntimeProvider::default();
                (Hosts::default(), TokioResolver::builder_with_config(config, provider))
            }
        };
        let options = builder.options_mut();
        options.use_hosts_file = ResolveHosts::Never;
        options.negative_max_ttl = Some(Duration::from_secs(5));
        options.max_active_requests = 1024;
        Ok(Self {
            hosts,
            resolver: builder.build()?,
            versions,
            silent_on_ipv6: SilentNames::default(),
        })
    }
}

impl SilentNames {
    /// Waits for `query`, but less if `host` has lately kept it waiting in vain.
    async fn wait<T>(&self, host: &Host, wait: Wait, query: impl Future<Output = T>) -> Option<T> {
        let is_recent = |since: &Instant| since.elapsed() < SILENCE_TIME;
        let was_silent = lock(&self.0).get(host).is_some_and(is_recent);
        let answer =
            timeout(if was_silent { wait.after_silence } else { wait.usual }, query).await.ok();
        if answer.is_some() && was_silent {
            lock(&self.0).remove(host);
        } else if answer.is_none() && !was_silent {
            let mut silent = lock(&self.0);
            silent.retain(|_, since| is_recent(since));
            silent.insert(host.clone(), Instant::now());
        }
        answer
    }
}

fn addresses_in(lookup: &Lookup) -> impl Iterator<Item = IpAddr> {
    lookup.answers().iter().filter_map(|record| record.data.ip_addr())
}
