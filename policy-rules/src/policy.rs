//! A policy, loaded and indexed.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use ipnet::IpNet;

use crate::address::{sealing_range, unwrapped};
use crate::file::{self, Fault, PolicyError};
use crate::index::{Reach, SiteIndex};
use crate::site::Site;
use crate::verdict::Basis;

/// Which sites may be read or written. The default policy asks about every site.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The tier of unlisted sites. With none, the person is asked.
    pub(crate) default: Option<(Tier, Basis)>,
    pub(crate) tiers: SiteIndex<(Tier, Basis)>,
    /// The closed addresses that a site may be at.
    pub(crate) opened: SiteIndex<IpNet>,
    pub(crate) limits: Limits,
    loopback_ports: BTreeSet<u16>,
}

/// How far a site is trusted, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Reads and writes pass.
    Writable,
    /// Reads pass, and writes wait for a person.
    ReadOnly,
    /// Nothing passes.
    Blocked,
}

/// The `[limits]` of a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// How long a hold waits for its answer.
    pub hold_time: Duration,
    /// The largest body that can be held.
    pub hold_body_bytes: u64,
}

impl Policy {
    /// Reads the bytes of a policy file: TOML, in UTF-8 or UTF-16.
    pub fn parse(bytes: &[u8]) -> Result<Self, PolicyError> {
        file::parse(bytes)
    }

    /// Adds an entry, as if the file had listed `site` under `tier`.
    pub fn add(&mut self, tier: Tier, site: &str) -> Result<(), PolicyError> {
        Ok(self.insert(tier, &Site::parse(site)?, None)?)
    }

    /// The limits on holds.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The ports that the policy opens for `localhost`, 127.0.0.1 or ::1, in rising order.
    pub fn loopback_ports(&self) -> Vec<u16> {
        self.loopback_ports.iter().copied().collect()
    }

    pub(crate) fn insert(
        &mut self,
        tier: Tier,
        site: &Site,
        line: Option<usize>,
    ) -> Result<(), Fault> {
        if tier == Tier::Writable {
            site.require_one_owner()?;
        }
        if tier != Tier::Blocked {
            for address in opened_by_listing(site) {
                // A sealed address stays shut, and the refusal at the request names its range.
                if sealing_range(address.into()).is_none() {
                    self.open(site, address.into());
                }
            }
        }
        let reach = if tier == Tier::Blocked { Reach::Wide } else { Reach::Narrow };
        let basis = Basis::new(format!("{} = \"{site}\"", tier.key()), line);
        self.tiers.insert(site, reach, (tier, basis));
        Ok(())
    }

    pub(crate) fn open(&mut self, site: &Site, addresses: IpNet) {
        let loopback = site.host.address().is_some_and(|address| LOOPBACK.contains(&address));
        if loopback || site.host.is_localhost() {
            self.loopback_ports.extend(site.port);
        }
        self.opened.insert(site, Reach::Narrow, addresses);
    }
}

impl Tier {
    /// The tier's key in a policy file.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Writable => "writable",
            Self::ReadOnly => "read_only",
            Self::Blocked => "blocked",
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { hold_time: Duration::from_secs(900), hold_body_bytes: 64 << 20 }
    }
}

pub(crate) const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// `localhost:PORT` and `ADDRESS:PORT` can only mean those addresses, so listing them opens them.
fn opened_by_listing(site: &Site) -> Vec<IpAddr> {
    if site.port.is_none() || site.wildcard {
        Vec::new()
    } else if site.host.name() == Some("localhost") {
        LOOPBACK.to_vec()
    } else {
        site.host.address().map(unwrapped).into_iter().collect()
    }
}
