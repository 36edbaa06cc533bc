//! Finds the addresses of a name that the policy has cleared, or of the parent. No other name is ever looked up.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hb_policy::{Cleared, Host, Parent};
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, TokioResolver};
use tokio::sync::OnceCell;

use crate::refusal::{Code, Refusal};

const FAMILIES: [RecordType; 2] = [RecordType::A, RecordType::AAAA];

pub(crate) struct Resolver {
    given: HashMap<Host, Vec<IpAddr>>,
    server: Option<SocketAddr>,
    /// Set up at the first name, so that a run that needs none starts sooner.
    dns: OnceCell<Dns>,
}

struct Dns {
    hosts: Hosts,
    resolver: TokioResolver,
}

impl Resolver {
    pub(crate) fn new(fixed: &[(Host, IpAddr)], server: Option<SocketAddr>) -> Self {
        let mut given = HashMap::<_, Vec<_>>::new();
        for (host, address) in fixed {
            given.entry(host.clone()).or_default().push(*address);
        }
        Self { given, server, dns: OnceCell::new() }
    }

    /// At least one address, none of them judged yet.
    pub(crate) async fn resolve(&self, cleared: &Cleared) -> Result<Vec<IpAddr>, Refusal> {
        self.addresses_of(cleared.site().host()).await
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
        let dns = self.dns.get_or_try_init(async || Dns::new(self.server)).await?;
        // The final dot keeps search domains out, which would send names that were never judged.
        let name = Name::from_ascii(format!("{host}."))?;
        let listed =
            FAMILIES.map(|kind| dns.hosts.lookup_static_host(&Query::query(name.clone(), kind)));
        if listed.iter().any(Option::is_some) {
            return Ok(listed.iter().flatten().flat_map(addresses_in).collect());
        }
        // `lookup_ip` would hide a failure in one family, and with it addresses that may be closed.
        let [v4, v6] =
            FAMILIES.map(async |kind| match dns.resolver.lookup(name.clone(), kind).await {
                Ok(lookup) => Ok(addresses_in(&lookup).collect()),
                Err(error) if error.is_no_records_found() => Ok(Vec::new()),
                Err(error) => Err(error),
            });
        let (v4, v6) = tokio::try_join!(v4, v6)?;
        Ok([v4, v6].concat())
    }
}

impl Dns {
    fn new(server: Option<SocketAddr>) -> Result<Self, NetError> {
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
        Ok(Self { hosts, resolver: builder.build()? })
    }
}

fn addresses_in(lookup: &Lookup) -> impl Iterator<Item = IpAddr> {
    lookup.answers().iter().filter_map(|record| record.data.ip_addr())
}
