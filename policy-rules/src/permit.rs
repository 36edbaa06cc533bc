//! Judges the addresses that a name resolved to, and issues the permit to dial them.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use jiff::Timestamp;

use crate::address::{canonical_address, closed_range};
use crate::entry::{Effect, LOOPBACK};
use crate::host::Authority;
use crate::judge::Cleared;
use crate::layer::Layer;
use crate::policy::Policy;
use crate::ranges::Access;
use crate::scheme::Scheme;
use crate::verdict::{Denial, Reason};

/// What the caller knows of the machine that will dial.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Machine {
    /// Its own addresses. They are closed even if they are public.
    pub addresses: Vec<IpAddr>,
    /// The networks that it is attached to. They are closed too, since a home's or an office's may be public.
    pub networks: Vec<IpNet>,
    /// The ports that the proxy listens on. Nothing opens them.
    pub proxy_ports: Vec<u16>,
}

/// Proof that a name and every one of its addresses were judged.
#[derive(Debug)]
#[must_use]
pub struct Permit {
    scheme: Scheme,
    site: Authority,
    addresses: Vec<SocketAddr>,
}

impl Policy {
    /// Judges every address. If any one is closed, the request is denied.
    pub fn permit(
        &self,
        cleared: &Cleared,
        addresses: &[IpAddr],
        machine: &Machine,
    ) -> Result<Permit, Denial> {
        let site = &cleared.site;
        self.check_addresses(site, addresses, machine, cleared.now)?;
        let addresses = addresses
            .iter()
            .map(|found| SocketAddr::new(found.to_canonical(), site.port))
            .collect();
        Ok(Permit { scheme: cleared.scheme, site: site.clone(), addresses })
    }

    pub(crate) fn check_addresses(
        &self,
        site: &Authority,
        addresses: &[IpAddr],
        machine: &Machine,
        now: Timestamp,
    ) -> Result<(), Denial> {
        let check = |layer: &Layer| {
            addresses.iter().try_for_each(|found| {
                layer.check_address(site, canonical_address(*found), machine, now)
            })
        };
        self.layers().try_for_each(check)?;
        self.gateway_openings.iter().try_for_each(check).map_err(|denial| Denial {
            next: how_to_open(site, "the owner of the gateway's --policy"),
            ..denial
        })
    }
}

impl Layer {
    /// Denies a closed IP literal or `localhost` name before DNS, so that the user is not asked
    /// about a request that cannot pass.
    pub(crate) fn check_literal_address(
        &self,
        site: &Authority,
        now: Timestamp,
    ) -> Result<(), Denial> {
        let [loopback, _] = LOOPBACK;
        // `--resolve` may lead a `localhost` name to any address that `[[private]]` opens for it.
        let is_closed_localhost = site.host.is_localhost()
            && !self.covering(site, now).any(|entry| matches!(entry.effect, Effect::Open(_)));
        let evident = site.host.address().or(is_closed_localhost.then_some(loopback));
        evident.map_or(Ok(()), |address| {
            self.check_address(site, canonical_address(address), &Machine::default(), now)
        })
    }

    pub(crate) fn check_address(
        &self,
        site: &Authority,
        address: IpAddr,
        machine: &Machine,
        now: Timestamp,
    ) -> Result<(), Denial> {
        let range = closed_range(address);
        let own = machine.addresses.iter().any(|own| canonical_address(*own) == address);
        let refuse = |place: String, next: String| {
            let cause = format!("{} leads to {place}.", site.as_entry());
            Err(Denial::new(Reason::PrivateAddress, cause, next))
        };
        let never = || "No policy can open it: use another site.".to_owned();
        if let Some(range) = range.filter(|range| range.access == Access::AlwaysClosed) {
            return refuse(format!("a closed address, in {range}"), never());
        }
        if (own || address.is_loopback()) && machine.proxy_ports.contains(&site.port) {
            return refuse("a port of hb's own".into(), never());
        }
        let is_neighbour = machine.networks.iter().any(|network| network.contains(&address));
        let place = match range {
            None if !own && !is_neighbour => return Ok(()),
            _ if self.covering(site, now).any(|entry| entry.opens(address)) => return Ok(()),
            Some(range) => format!("a closed address, in {range}"),
            None if own => "this machine's own address".into(),
            None => "a network that this machine is attached to".into(),
        };
        refuse(place, how_to_open(site, self.owner()))
    }
}

impl Permit {
    /// Whether to speak TLS.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The host and port that the addresses belong to.
    pub fn site(&self) -> &Authority {
        &self.site
    }

    /// The only addresses that may be dialled.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }
}

fn how_to_open(site: &Authority, owner: &str) -> String {
    let owner = format!("If it should be reachable, {owner} can");
    if site.host.address().is_some() || site.host.name() == Some("localhost") {
        format!("{owner} add \"{site}\" to read_only, or open it under [[private]].")
    } else {
        format!("{owner} list its addresses under [[private]] with site = \"{site}\".")
    }
}
