//! Lists a policy's content, for the user who is asked to trust it.

use jiff::Timestamp;

use crate::address::canonical_address;
use crate::apps::AppTier;
use crate::entry::{Effect, Entry, LOOPBACK};
use crate::policy::Policy;
use crate::rule::Action;
use crate::secret::SecretSource;
use crate::tier::Tier;

/// In the order in which they are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Heading {
    Secret,
    Opened,
    Tool,
    App,
    Write,
    Read,
    Restriction,
}

impl Policy {
    /// Each statement of the policy with its heading, the riskiest first.
    #[doc(hidden)]
    pub fn statements(&self) -> Vec<(&'static str, String)> {
        let mut all = Vec::new();
        for secret in &self.secrets {
            let (source, header, site) =
                (describe_source(&secret.source), &secret.header, &secret.site);
            let paths: Vec<_> = secret.paths.iter().map(ToString::to_string).collect();
            let only =
                if paths.is_empty() { String::new() } else { format!(", on {}", paths.join(", ")) };
            all.push((Heading::Secret, format!("{source} goes to {site}, as {header}{only}")));
        }
        if let Some(parent) = &self.parent {
            let login = parent.login.iter().map(|(_, source)| {
                (
                    Heading::Secret,
                    format!("{} goes to the proxy {}", describe_source(source), parent.site),
                )
            });
            all.extend(login.chain([(
                Heading::Opened,
                format!("requests go through the proxy {}", parent.site),
            )]));
        }
        let mut tools = self.tools;
        all.extend(
            tools
                .switches()
                .filter(|(_, is_on)| **is_on)
                .map(|(key, _)| (Heading::Tool, key.into())),
        );
        let apps = &self.own.apps;
        let of_app = |tier| {
            if tier == AppTier::Full || tier < apps.default {
                Heading::App
            } else {
                Heading::Restriction
            }
        };
        all.extend(apps.unlocked.iter().map(|key| (Heading::App, format!("{key} apps"))));
        all.extend(apps.entries.iter().map(|app| (of_app(app.tier), app.to_string())));
        if apps.default != AppTier::Full {
            all.push((Heading::Restriction, format!("unlisted apps are {}", apps.default.code())));
        }
        if let Some((tier, basis)) = self.own.default_tier() {
            let kind = if tier == Tier::Blocked { Heading::Restriction } else { Heading::Read };
            all.push((kind, basis.to_string()));
        }
        for entry in self.own.entries() {
            let uninspected = if entry.inspect { "" } else { ", not inspected" };
            let until = entry.expires.map(|end| format!(", until {end}")).unwrap_or_default();
            all.push((kind_of(entry), format!("{entry}{uninspected}{until}")));
        }
        all.sort_by_key(|(kind, _)| *kind);
        all.into_iter().map(|(kind, text)| (kind.text(), text)).collect()
    }

    /// The sites that the policy lists, or lets some writes pass to, expired or not.
    #[doc(hidden)]
    pub fn listings(&self) -> Vec<Listing> {
        let listing = |entry: &Entry| {
            let kind = match entry.effect {
                Effect::Tier(tier) => ListingKind::Tier(tier),
                Effect::Rule(_) if !entry.restricts() => ListingKind::AllowRule,
                Effect::Rule(_) | Effect::Fixed | Effect::Open(_) | Effect::Tcp(_) => return None,
            };
            Some(Listing { site: entry.site.to_string(), kind, expires: entry.expires })
        };
        self.own.entries().iter().filter_map(|entry| listing(entry)).collect()
    }
}

/// A site that a policy names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// The site, in its canonical spelling.
    pub site: String,
    /// What the policy says about it.
    pub kind: ListingKind,
    /// When the entry stops applying.
    pub expires: Option<Timestamp>,
}

/// What a policy says about a site that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListingKind {
    /// It is listed under this tier.
    Tier(Tier),
    /// A rule lets some of its requests pass.
    AllowRule,
}

impl Listing {
    /// Whether the entry has not expired.
    pub fn is_live(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|end| now < end)
    }
}

impl ListingKind {
    /// `writable`, `read_only`, `blocked` or `allow`.
    pub fn code(self) -> &'static str {
        match self {
            Self::Tier(tier) => tier.key(),
            Self::AllowRule => "allow",
        }
    }
}

impl Heading {
    fn text(self) -> &'static str {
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

fn kind_of(entry: &Entry) -> Heading {
    let address = entry.site.host.address().map(canonical_address);
    let opens = address.into_iter().chain(LOOPBACK).any(|address| entry.opens(address));
    match entry.effect {
        _ if entry.restricts() => Heading::Restriction,
        Effect::Open(_) | Effect::Tcp(Action::Hold) => Heading::Opened,
        _ if opens => Heading::Opened,
        Effect::Tier(Tier::ReadOnly) => Heading::Read,
        _ => Heading::Write,
    }
}

fn describe_source(source: &SecretSource) -> String {
    match source {
        SecretSource::Env(name) => format!("${name}"),
        SecretSource::File(path) => format!("the file {path}"),
    }
}
