//! Finds entries that have expired, never decide or grant too much, and runs a policy's own tests.

use std::sync::Arc;
use std::time::SystemTime;

use ipnet::IpNet;
use jiff::Timestamp;

use crate::entry::{Effect, Entry};
use crate::fixed::built_in_block;
use crate::host::{Authority, Host};
use crate::inert::quoted;
use crate::layer::{Layer, greatest};
use crate::method::is_read;
use crate::permit::Machine;
use crate::policy::{Policy, timestamp};
use crate::probe::PolicyTest;
use crate::rule::{Action, Rule};
use crate::tier::Tier;
use crate::verdict::Reason;

/// How many other entries each one is compared with. This bounds the time for a policy with very
/// many entries for one site.
const MAX_COMPARED: usize = 500;

/// Something in a policy that is likely a mistake. The texts are inert.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// `expired`, `shadowed`, `over-wide` or `test-failed`.
    pub kind: &'static str,
    /// The line of the entry or test.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
    /// What to do.
    pub help: String,
}

impl Policy {
    /// All findings, in the order of their lines.
    pub fn lint(&self, now: SystemTime) -> Vec<Finding> {
        let own = self.own.entries().iter().filter(|entry| entry.preset.is_none());
        let entries = own.filter_map(|entry| inspect(&self.own, entry, timestamp(now)));
        let mut findings: Vec<_> =
            entries.chain(self.tests.iter().filter_map(|test| self.run(test, now))).collect();
        findings.sort_by_key(|finding| finding.line);
        findings
    }

    /// How many `[[test]]` cases [`lint`](Self::lint) runs.
    pub fn test_count(&self) -> usize {
        self.tests.len()
    }

    /// Tests use no local addresses, so that they give the same result on every machine.
    fn run(&self, test: &PolicyTest, now: SystemTime) -> Option<Finding> {
        let got = self.explain(&test.probe, &Machine::default(), now);
        if got.verdict == test.verdict
            && test.reason.is_none_or(|reason| got.reason == Some(reason))
        {
            return None;
        }
        let request = quoted(&format!("{} {}", test.probe.method, test.probe.url));
        let expected = test.reason.map_or(test.verdict.code(), Reason::code);
        let line = got
            .basis
            .as_ref()
            .and_then(|basis| basis.line())
            .map(|line| format!(" See line {line}."));
        Some(Finding {
            kind: "test-failed",
            line: Some(test.line),
            message: format!("{request} should be {expected}, but is {}", got.outcome()),
            help: got.cause + &line.unwrap_or_default(),
        })
    }
}

fn inspect(layer: &Layer, entry: &Arc<Entry>, now: Timestamp) -> Option<Finding> {
    let (kind, what, help) = if let Some(end) = entry.expires.filter(|_| !entry.is_live(now)) {
        ("expired", format!("expired at {end}"), "remove it, or set a later `expires`")
    } else if let Some(why) = shadow(layer, entry) {
        (
            "shadowed",
            format!("has no effect: {why}"),
            "remove it, or change the entry that overrides it",
        )
    } else {
        let (what, help) = overreach(entry)?;
        ("over-wide", what.into(), help)
    };
    Some(Finding { kind, line: entry.line, message: format!("{entry} {what}"), help: help.into() })
}

/// Why the entry changes no verdict at any site that it covers.
fn shadow(layer: &Layer, entry: &Arc<Entry>) -> Option<String> {
    let mut reasons = samples(entry)?.into_iter().map(|site| shadow_at(layer, entry, &site));
    let first = reasons.next()??;
    reasons.all(|reason| reason.is_some()).then_some(first)
}

/// Representative sites for all that the entry covers. No real entry names the label `_` or port 0.
fn samples(entry: &Entry) -> Option<Vec<Authority>> {
    let own = entry.covers_name(false).then(|| entry.site.host.clone());
    let below = match entry.site.host.name().filter(|_| entry.covers_name(true)) {
        Some(name) => Some(Host::read(&format!("_.{name}")).ok()?),
        None => None,
    };
    let ports = entry.site.port.map_or_else(|| vec![443, 80, 0], |port| vec![port]);
    let ports: Vec<_> = ports.into_iter().filter(|port| entry.covers_port(*port)).collect();
    let sites = own
        .into_iter()
        .chain(below)
        .flat_map(|host| ports.iter().map(move |port| Authority::new(host.clone(), *port)));
    Some(sites.collect())
}

fn shadow_at(layer: &Layer, entry: &Arc<Entry>, site: &Authority) -> Option<String> {
    if let Some((_, basis)) =
        built_in_block(&site.host).filter(|_| !entry.restricts() && !entry.site.wildcard)
    {
        return Some(format!("the built-in block {basis} cannot be lifted"));
    }
    let nearby: Vec<_> = layer.entries_for(&site.host).take(MAX_COMPARED).collect();
    let complete = nearby.len() < MAX_COMPARED;
    let position = |wanted: &Arc<Entry>| nearby.iter().position(|other| Arc::ptr_eq(other, wanted));
    // Of two equivalent entries, only the later is reported. An entry that expires sooner does not
    // shadow this one.
    let competitors = nearby.iter().copied().filter(|other| {
        let outlasts =
            other.expires.is_none_or(|theirs| entry.expires.is_some_and(|ours| ours <= theirs));
        let is_equivalent = are_equivalent(entry, other);
        let earlier = || position(entry).is_none_or(|ours| position(other) < Some(ours));
        other.covers_port(site.port) && outlasts && (!is_equivalent || earlier())
    });
    let by = |competitor: &Arc<Entry>, verb: &str| {
        let place = competitor.line.map(|line| format!(" on line {line}")).unwrap_or_default();
        format!("{competitor}{place} {verb}")
    };
    if let Some(fixed) = competitors.clone().find(|other| other.effect == Effect::Fixed) {
        return Some(by(fixed, "cannot be lifted"));
    }
    let listing = greatest(
        competitors
            .clone()
            .filter(|other| other.tier().is_some())
            .map(|other| (other.rank(), other)),
    );
    let mut tiers = nearby.iter().filter_map(|other| other.tier());
    // An entry that covers subdomains may matter to one that is listed separately, so only single
    // hosts count.
    let never_readable = complete
        && !entry.covers_name(true)
        && entry.tier().is_none()
        && entry.effect != Effect::Fixed;
    match (&entry.effect, listing) {
        (Effect::Tier(_), Some((rank, competitor))) if rank >= entry.rank() => Some(by(
            competitor,
            if competitor.effect == entry.effect { "says the same" } else { "wins over it" },
        )),
        (Effect::Tier(tier), Some((_, competitor))) => {
            let opens = entry.site.port.is_some() && !entry.restricts();
            (complete && !opens && tiers.all(|other| other == *tier))
                .then(|| by(competitor, "covers it already"))
        }
        (_, Some((_, competitor)))
            if never_readable && is_always_blocked(&nearby, competitor, site) =>
        {
            Some(by(competitor, "blocks the site"))
        }
        (_, None)
            if never_readable
                && !nearby.iter().any(|other| other.is_tcp())
                && tiers.next().is_none()
                && matches!(layer.default, Some((Tier::Blocked, _))) =>
        {
            Some("no entry lists the site, and the default blocks it".into())
        }
        (Effect::Rule(rule), _) => {
            let overrules = |other: &&Arc<Entry>| {
                other.rule().is_some_and(|theirs| {
                    theirs.action >= rule.action
                        && theirs.action != Action::AllowQueries
                        && theirs.includes(rule)
                })
            };
            { competitors }
                .find(overrules)
                .map(|competitor| by(competitor, "is as strict or stricter, and covers it"))
        }
        (Effect::Open(net), _) => {
            let holds = |other: &&Arc<Entry>| matches!(other.effect, Effect::Open(theirs) if theirs.contains(net));
            { competitors }.find(holds).map(|competitor| by(competitor, "covers it already"))
        }
        _ => None,
    }
}

/// Whether each of two entries for one host would make the other needless.
fn are_equivalent(a: &Entry, b: &Entry) -> bool {
    let reach = |entry: &Entry| (entry.rank(), entry.site.wildcard, entry.site.port, entry.expires);
    let same_rule = a
        .rule()
        .zip(b.rule())
        .is_some_and(|(a, b)| a.action == b.action && a.includes(b) && b.includes(a));
    reach(a) == reach(b) && (a.effect == b.effect || same_rule)
}

/// Whether `block` blocks `site` and no entry outranks it, not even one that will expire.
fn is_always_blocked(nearby: &[&Arc<Entry>], block: &Entry, site: &Authority) -> bool {
    let outranks = |other: &&Arc<Entry>| {
        other.tier().is_some() && other.covers_port(site.port) && other.rank() > block.rank()
    };
    block.tier() == Some(Tier::Blocked) && !nearby.iter().any(outranks)
}

/// How the entry grants more than is likely meant, and what to do.
fn overreach(entry: &Entry) -> Option<(&'static str, &'static str)> {
    const NAME_HOSTS: &str = "name the hosts that are needed";
    let site = &entry.site;
    let whole_domain =
        site.wildcard && site.host.name().is_some_and(|name| name == site.host.registrable());
    match &entry.effect {
        _ if entry.restricts() => None,
        _ if site.require_one_owner().is_err() => {
            Some(("covers sites that anyone can register", NAME_HOSTS))
        }
        Effect::Tier(Tier::Writable) if whole_domain => {
            Some(("lets writes pass on every host of a domain", NAME_HOSTS))
        }
        Effect::Rule(rule) if passes_writes_everywhere(rule) => Some((
            "lets writes pass on every path",
            "give it a `path`, or make the site writable if that is meant",
        )),
        Effect::Open(net) if is_large(*net) => {
            Some(("opens a whole network", "list just the site's addresses or subnet"))
        }
        _ => None,
    }
}

fn passes_writes_everywhere(rule: &Rule) -> bool {
    rule.action == Action::Allow
        && rule.condition.is_none()
        && rule.path.as_ref().is_none_or(|pattern| pattern.is_any_depth_of_anything())
        && (rule.methods.is_empty() || !rule.methods.iter().all(|method| is_read(method)))
}

/// Loopback is one machine, and VPNs hand out addresses from all of 198.18.0.0/15.
fn is_large(net: IpNet) -> bool {
    match net {
        IpNet::V4(net) => {
            net.prefix_len() < 16
                && !matches!(
                    (net.addr().octets(), net.prefix_len()),
                    ([127, ..], _) | ([198, 18, ..], 15)
                )
        }
        IpNet::V6(net) => net.prefix_len() < 48,
    }
}
