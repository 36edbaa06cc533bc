//! A policy's entry for a site, and the basis that a decision cites.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::Timestamp;

use crate::address::{always_closed_range, canonical_address};
use crate::error::Diagnostic;
use crate::host::is_web_port;
use crate::rule::{Action, Rule};
use crate::site::Site;
use crate::tier::Tier;

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) site: Site,
    pub(crate) effect: Effect,
    pub(crate) expires: Option<Timestamp>,
    pub(crate) line: Option<usize>,
    /// False for a writable site whose TLS connections are tunnelled without being decrypted.
    pub(crate) inspect: bool,
    /// The preset that it comes from. Its line is then that of the `use`.
    pub(crate) preset: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Tier(Tier),
    Fixed,
    Rule(Box<Rule>),
    /// `[[private]]`: the site may be at these closed addresses.
    Open(IpNet),
    /// `[[tcp]]`: plain connections are allowed or held.
    Tcp(Action),
}

/// The part of a policy that made a decision. It displays much as it is written in the file.
#[derive(Clone, Debug)]
pub struct Basis {
    pub(crate) kind: BasisKind,
    pub(crate) within: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum BasisKind {
    Entry(Arc<Entry>),
    Default { tier: Tier, line: Option<usize> },
    BuiltIn { list: &'static str, domain: &'static str },
}

impl Entry {
    /// Refuses to grant writes or addresses to names that anyone can register.
    pub(crate) fn new(site: Site, effect: Effect) -> Result<Self, Diagnostic> {
        let entry = Self { site, effect, expires: None, line: None, inspect: true, preset: None };
        if !entry.restricts() && entry.tier() != Some(Tier::ReadOnly) {
            entry.site.require_one_owner()?;
        }
        Ok(entry)
    }

    /// Whether the entry only restricts. Such an entry also covers subdomains and all ports.
    pub(crate) fn restricts(&self) -> bool {
        match &self.effect {
            Effect::Tier(tier) => *tier == Tier::Blocked,
            Effect::Fixed => true,
            Effect::Rule(rule) => matches!(rule.action, Action::Hold | Action::Deny),
            Effect::Open(_) | Effect::Tcp(_) => false,
        }
    }

    /// Whether the entry covers its own host or, if `below`, that host's subdomains.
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

    pub(crate) fn is_tcp(&self) -> bool {
        matches!(self.effect, Effect::Tcp(_))
    }

    /// When two entries cover a site, the one with the higher rank decides its tier. A preset's
    /// yields to any of the user's own.
    pub(crate) fn rank(&self) -> (bool, usize, bool, Option<Tier>) {
        let labels = self.site.host.name().map_or(0, |name| name.split('.').count());
        (self.preset.is_none(), labels, self.site.port.is_some(), self.tier())
    }

    /// The closed ranges that this entry opens, as `[[private]]` would list them.
    pub(crate) fn opened_ranges(&self) -> Vec<IpNet> {
        if let Effect::Open(range) = self.effect {
            return vec![range];
        }
        let literal = self.site.host.address().map(canonical_address);
        let literal = literal.filter(|address| !LOOPBACK.contains(address));
        let opened = literal.into_iter().chain(LOOPBACK).filter(|address| self.opens(*address));
        opened.map(IpNet::from).filter(|range| always_closed_range(*range).is_none()).collect()
    }

    pub(crate) fn opens(&self, address: IpAddr) -> bool {
        match self.effect {
            Effect::Open(net) => net.contains(&address),
            // `localhost:PORT` and `ADDRESS:PORT` can mean nothing else, so listing them opens them.
            Effect::Tier(Tier::Writable | Tier::ReadOnly) | Effect::Tcp(_)
                if self.site.port.is_some() =>
            {
                let localhost = self.site.host.name() == Some("localhost") && !self.site.wildcard;
                localhost && LOOPBACK.contains(&address)
                    || self.site.host.address().map(canonical_address) == Some(address)
            }
            _ => false,
        }
    }

    /// Whether it [opens](Self::opens) any address.
    pub(crate) fn may_open(&self) -> bool {
        let mut own = LOOPBACK.into_iter().chain(self.site.host.address().map(canonical_address));
        matches!(self.effect, Effect::Open(_)) || own.any(|address| self.opens(address))
    }
}

pub(crate) const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), IpAddr::V6(std::net::Ipv6Addr::LOCALHOST)];

impl Basis {
    /// Its line in the policy file. A built-in block or an added entry has none.
    pub fn line(&self) -> Option<usize> {
        match &self.kind {
            BasisKind::Entry(entry) => entry.line,
            BasisKind::Default { line, .. } => *line,
            BasisKind::BuiltIn { .. } => None,
        }
    }

    /// Whether it belongs to the policy that was given to [`Policy::narrow`](crate::Policy::narrow).
    pub fn is_within(&self) -> bool {
        self.within
    }

    /// Whether it is one of hb's own fixed blocks.
    pub fn is_built_in(&self) -> bool {
        matches!(self.kind, BasisKind::BuiltIn { .. })
    }

    /// Whether it is a `[[rule]]`.
    #[doc(hidden)]
    pub fn is_rule(&self) -> bool {
        self.entry().is_some_and(|entry| entry.rule().is_some())
    }

    pub(crate) fn entry(&self) -> Option<&Arc<Entry>> {
        if let BasisKind::Entry(entry) = &self.kind { Some(entry) } else { None }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let site = &self.site;
        self.preset.iter().try_for_each(|preset| write!(f, "preset {preset}: "))?;
        match &self.effect {
            Effect::Tier(tier) => write!(f, "{} = \"{site}\"", tier.key()),
            Effect::Fixed => write!(f, "fixed = \"{site}\""),
            Effect::Rule(rule) => {
                write!(f, "[[rule]] site = \"{site}\", {}", rule.keys().join(", "))
            }
            Effect::Tcp(action) => {
                let action = if *action == Action::Allow { "allow" } else { "hold" };
                write!(f, "[[tcp]] site = \"{site}\", action = \"{action}\"")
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
        match &self.kind {
            BasisKind::Entry(entry) => entry.fmt(f),
            BasisKind::Default { tier, .. } => {
                write!(f, "default = \"{}\"", tier.key().replace('_', "-"))
            }
            BasisKind::BuiltIn { list, domain } => write!(f, "{list} = \"{domain}\""),
        }
    }
}
