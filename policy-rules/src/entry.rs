//! One statement of a policy about a site, and the ground that a decision gives.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::Timestamp;

use crate::address::unwrapped;
use crate::file::Fault;
use crate::host::is_web_port;
use crate::policy::Tier;
use crate::rule::{Action, Rule};
use crate::site::Site;

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) site: Site,
    pub(crate) effect: Effect,
    pub(crate) expires: Option<Timestamp>,
    pub(crate) line: Option<usize>,
    /// False for a writable site whose TLS is passed on unopened.
    pub(crate) inspect: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Tier(Tier),
    Fixed,
    Rule(Box<Rule>),
    /// `[[private]]`: the site may be at these closed addresses.
    Open(IpNet),
}

/// The part of a policy that made a decision. It displays much as it is written in the file.
#[derive(Clone, Debug)]
pub struct Basis {
    pub(crate) ground: Ground,
    pub(crate) within: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Ground {
    Entry(Arc<Entry>),
    Default { tier: Tier, line: usize },
    BuiltIn { list: &'static str, domain: &'static str },
}

impl Entry {
    /// Refuses to grant writes or addresses to names that anyone can register.
    pub(crate) fn new(site: Site, effect: Effect) -> Result<Self, Fault> {
        let entry = Self { site, effect, expires: None, line: None, inspect: true };
        if !entry.restricts() && entry.tier() != Some(Tier::ReadOnly) {
            entry.site.require_one_owner()?;
        }
        Ok(entry)
    }

    /// An entry that restricts reaches further than one that grants.
    pub(crate) fn restricts(&self) -> bool {
        match &self.effect {
            Effect::Tier(tier) => *tier == Tier::Blocked,
            Effect::Fixed => true,
            Effect::Rule(rule) => matches!(rule.action, Action::Hold | Action::Deny),
            Effect::Open(_) => false,
        }
    }

    /// Whether it covers its own host or, if `below`, the names below that.
    pub(crate) fn covers_name(&self, below: bool) -> bool {
        if below { self.site.wildcard || self.restricts() } else { !self.site.wildcard }
    }

    pub(crate) fn covers_port(&self, port: u16) -> bool {
        self.site.port.map_or_else(|| is_web_port(port) || self.restricts(), |named| named == port)
    }

    pub(crate) fn is_live(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|end| now < end)
    }

    pub(crate) fn tier(&self) -> Option<Tier> {
        if let Effect::Tier(tier) = self.effect { Some(tier) } else { None }
    }

    pub(crate) fn rule(&self) -> Option<&Rule> {
        if let Effect::Rule(rule) = &self.effect { Some(rule) } else { None }
    }

    /// Of two entries that cover a site, the greater decides its tier.
    pub(crate) fn rank(&self) -> (usize, bool, Option<Tier>) {
        let labels = self.site.host.name().map_or(0, |name| name.split('.').count());
        (labels, self.site.port.is_some(), self.tier())
    }

    pub(crate) fn opens(&self, address: IpAddr) -> bool {
        match self.effect {
            Effect::Open(net) => net.contains(&address),
            // `localhost:PORT` and `ADDRESS:PORT` can mean nothing else, so listing them opens them.
            Effect::Tier(Tier::Writable | Tier::ReadOnly) if self.site.port.is_some() => {
                let localhost = self.site.host.name() == Some("localhost") && !self.site.wildcard;
                localhost && LOOPBACK.contains(&address)
                    || self.site.host.address().map(unwrapped) == Some(address)
            }
            _ => false,
        }
    }
}

pub(crate) const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), IpAddr::V6(std::net::Ipv6Addr::LOCALHOST)];

impl Basis {
    /// Its line in the policy file. A built-in block or an added entry has none.
    pub fn line(&self) -> Option<usize> {
        match &self.ground {
            Ground::Entry(entry) => entry.line,
            Ground::Default { line, .. } => Some(*line),
            Ground::BuiltIn { .. } => None,
        }
    }

    /// Whether it belongs to the policy that was given to [`Policy::narrow`](crate::Policy::narrow).
    pub fn is_within(&self) -> bool {
        self.within
    }

    /// Whether it is one of hb's own fixed blocks.
    pub fn is_built_in(&self) -> bool {
        matches!(self.ground, Ground::BuiltIn { .. })
    }

    /// Whether it is a `[[rule]]`.
    #[doc(hidden)]
    pub fn is_rule(&self) -> bool {
        self.entry().is_some_and(|entry| entry.rule().is_some())
    }

    pub(crate) fn entry(&self) -> Option<&Arc<Entry>> {
        if let Ground::Entry(entry) = &self.ground { Some(entry) } else { None }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let site = &self.site;
        match &self.effect {
            Effect::Tier(tier) => write!(f, "{} = \"{site}\"", tier.key()),
            Effect::Fixed => write!(f, "fixed = \"{site}\""),
            Effect::Rule(rule) => {
                write!(f, "[[rule]] site = \"{site}\", {}", rule.keys().join(", "))
            }
            Effect::Open(net) => {
                write!(f, "[[private]] site = \"{site}\", addresses = [\"{net}\"]")
            }
        }
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.within { "within: " } else { "" })?;
        match &self.ground {
            Ground::Entry(entry) => entry.fmt(f),
            Ground::Default { tier, .. } => {
                write!(f, "default = \"{}\"", tier.key().replace('_', "-"))
            }
            Ground::BuiltIn { list, domain } => write!(f, "{list} = \"{domain}\""),
        }
    }
}
