//! A policy as a list, for a person who is asked to accept it.

use ipnet::IpNet;

use crate::address::{sealing_range, unwrapped};
use crate::apps::AppTier;
use crate::entry::{Effect, Entry, LOOPBACK};
use crate::policy::{Policy, Tier};
use crate::secret::SecretSource;

/// In the order in which they are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Secret,
    Opened,
    Tool,
    App,
    Write,
    Read,
    Restriction,
}

impl Policy {
    /// Each thing that the policy says, under a heading, with what risks the most first.
    #[doc(hidden)]
    pub fn statements(&self) -> Vec<(&'static str, String)> {
        let mut all = Vec::new();
        for secret in &self.secrets {
            let (source, header, site) = (place(&secret.source), &secret.header, &secret.site);
            all.push((Kind::Secret, format!("{source} goes to {site}, as {header}")));
        }
        if let Some(parent) = &self.parent {
            let login = parent.login.iter().map(|(_, source)| {
                (Kind::Secret, format!("{} goes to the proxy {}", place(source), parent.site))
            });
            all.extend(
                login.chain([(
                    Kind::Opened,
                    format!("requests go through the proxy {}", parent.site),
                )]),
            );
        }
        let mut tools = self.tools;
        all.extend(tools.switches().filter(|it| *it.1).map(|(key, _)| (Kind::Tool, key.into())));
        let apps = &self.own.apps;
        let of_app = |tier| {
            if tier == AppTier::Full || tier < apps.default { Kind::App } else { Kind::Restriction }
        };
        all.extend(apps.unlocked.iter().map(|key| (Kind::App, format!("{key} apps"))));
        all.extend(apps.entries.iter().map(|it| (of_app(it.tier), it.to_string())));
        if apps.default != AppTier::Full {
            all.push((Kind::Restriction, format!("unlisted apps are {}", apps.default.code())));
        }
        if let Some((tier, basis)) = self.own.default_tier() {
            let kind = if tier == Tier::Blocked { Kind::Restriction } else { Kind::Read };
            all.push((kind, basis.to_string()));
        }
        for entry in self.own.entries() {
            let uninspected = if entry.inspect { "" } else { ", not inspected" };
            let until = entry.expires.map(|end| format!(", until {end}")).unwrap_or_default();
            all.push((kind_of(entry), format!("{entry}{uninspected}{until}")));
        }
        all.sort_by_key(|(kind, _)| *kind);
        all.into_iter().map(|(kind, text)| (kind.heading(), text)).collect()
    }
}

impl Policy {
    /// Each site with closed addresses that are opened for it. A narrowing policy must repeat them to keep them open.
    #[doc(hidden)]
    pub fn openings(&self) -> Vec<(String, String)> {
        let of_entry = |entry: &Entry| {
            let own = entry.site.host.address().map(unwrapped).filter(|it| !LOOPBACK.contains(it));
            let evident = own.into_iter().chain(LOOPBACK).filter(|it| entry.opens(*it));
            let ranges = match entry.effect {
                Effect::Open(range) => vec![range],
                _ => evident.map(IpNet::from).filter(|it| sealing_range(*it).is_none()).collect(),
            };
            let site = entry.site.to_string();
            ranges.into_iter().map(move |range| (site.clone(), range.to_string()))
        };
        self.own.entries().iter().flat_map(|entry| of_entry(entry)).collect()
    }

    /// Each listed site with its tier's key, or `allow` for a rule that lets writes pass, and its expiry.
    #[doc(hidden)]
    pub fn listed_sites(&self) -> Vec<(String, &'static str, Option<jiff::Timestamp>)> {
        let listed = |entry: &Entry| {
            let key = match entry.effect {
                Effect::Tier(Tier::Writable) => "writable",
                Effect::Tier(Tier::ReadOnly) => "read_only",
                Effect::Tier(_) => "blocked",
                Effect::Open(_) => return None,
                _ => (!entry.restricts()).then_some("allow")?,
            };
            Some((entry.site.to_string(), key, entry.expires))
        };
        self.own.entries().iter().filter_map(|entry| listed(entry)).collect()
    }
}

impl Kind {
    fn heading(self) -> &'static str {
        match self {
            Self::Secret => "secrets that are sent",
            Self::Opened => "addresses that are opened",
            Self::Tool => "tools that are on",
            Self::App => "apps that may be used",
            Self::Write => "writes that pass unasked",
            Self::Read => "reads that pass unasked",
            Self::Restriction => "restrictions",
        }
    }
}

fn kind_of(entry: &Entry) -> Kind {
    let address = entry.site.host.address().map(unwrapped);
    let opens = address.into_iter().chain(LOOPBACK).any(|it| entry.opens(it));
    match entry.effect {
        _ if entry.restricts() => Kind::Restriction,
        Effect::Open(_) => Kind::Opened,
        _ if opens => Kind::Opened,
        Effect::Tier(Tier::ReadOnly) => Kind::Read,
        _ => Kind::Write,
    }
}

fn place(source: &SecretSource) -> String {
    match source {
        SecretSource::Env(name) => format!("${name}"),
        SecretSource::File(path) => format!("the file {path}"),
    }
}
