//! Drafts a policy from a log. It lists what was read, and leaves rules for approved and refused writes as comments.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::SystemTime;

use hb_audit::{Action, Consent, Event, Line};
use hb_policy::{MASK, Machine, Policy, Probe, Reason, Request, Target, WritePattern, inert};
use serde_json::Value;

/// More paths than this on one site are better served by a pattern, which the user must write.
const RULES_PER_SITE: usize = 20;

#[derive(Default)]
pub(crate) struct PolicyDraft {
    sites: BTreeMap<String, SiteActivity>,
}

#[derive(Default)]
struct SiteActivity {
    passed: u64,
    /// Requests that were refused only because nobody approved them.
    unanswered: u64,
    denied: u64,
    writable: bool,
    closed_addresses: BTreeSet<IpAddr>,
    /// The rules that decided something, as their keys.
    rules: BTreeSet<Vec<String>>,
    /// How often each method and path was approved.
    approved: BTreeMap<(String, String), u64>,
    /// How often writes with each method and path pattern were denied or withheld.
    refused: BTreeMap<(String, String), u64>,
}

impl PolicyDraft {
    pub(crate) fn add(&mut self, Line { header, event }: &Line) {
        let Event::Request(decision) = event else { return };
        let Some(Ok(target)) = header.url.as_deref().map(Target::parse) else { return };
        let port = target.authority().port();
        let site = match port {
            80 | 443 => target.host().to_string(),
            _ => target.authority().to_string(),
        };
        let seen = self.sites.entry(site).or_default();
        let answer = |consent: &Option<Box<Consent>>| consent.as_ref()?.allow;
        let rule = decision.rule.as_deref().unwrap_or_default();
        if let Some(keys) = rule.strip_prefix("[[rule]] ") {
            seen.rules.insert(split_keys(keys));
        }
        // A write from a takeover has no size, and no path either.
        let has_path = decision.write.as_ref().is_some_and(|write| write.size.is_some());
        let is_refused = answer(&decision.write) == Some(false)
            || decision.reason.as_deref() == Some("withheld");
        if has_path && is_refused {
            seen.add_refused(header.method.as_deref().unwrap_or_default(), &target);
        }
        match (decision.action, decision.reason.as_deref()) {
            (Action::Forwarded, _) => {
                seen.passed += 1;
                seen.writable |= decision.writes && rule.starts_with("writable");
                seen.closed_addresses.extend(decision.addresses.iter().copied().filter(is_closed));
                if answer(&decision.write) == Some(true) && seen.approved.len() <= RULES_PER_SITE {
                    let method = header.method.clone().unwrap_or_default();
                    let path = target.path_and_query().split('?').next().unwrap_or_default();
                    *seen.approved.entry((method, path.into())).or_default() += 1;
                }
            }
            (_, Some("blocked-site")) => seen.denied += 1,
            _ if answer(&decision.first_visit) == Some(false) => seen.denied += 1,
            (_, Some("unlisted-site" | "no-approver" | "hold-expired"))
            | (Action::Withdrawn, _) => seen.unanswered += 1,
            _ => {}
        }
    }

    pub(crate) fn to_toml(&self) -> String {
        let mut text = String::from(
            "# Drafted from an audit log. Read it before you use it: the workload chose these sites.\n\
             # A log does not show expiry dates, secrets, limits, or rules that never matched.\n\
             version = 1\ndefault = \"ask\"\n",
        );
        text += &self.list("writable", |seen| {
            seen.writable.then(|| (true, format!("{} passed", seen.passed)))
        });
        text += &self.list("read_only", |seen| match (seen.passed, seen.denied, seen.unanswered) {
            _ if seen.writable => None,
            (1.., ..) => Some((true, format!("{} passed", seen.passed))),
            (0, 0, 1..) => Some((false, format!("{} wanted, and nobody agreed", seen.unanswered))),
            _ => None,
        });
        text += &self.list("blocked", |seen| {
            (seen.passed == 0 && seen.denied > 0).then(|| (true, format!("{} denied", seen.denied)))
        });
        for rule in self.sites.values().flat_map(|seen| &seen.rules).collect::<BTreeSet<_>>() {
            text += &table("rule", rule, None);
        }
        for (site, seen) in &self.sites {
            let site = format!("site = {}", Value::from(site.as_str()));
            if !seen.closed_addresses.is_empty() {
                let addresses = serde_json::json!(seen.closed_addresses);
                text +=
                    &table("private", &[site.clone(), format!("addresses = {addresses}")], None);
            }
            for ((method, path), times) in seen.approved.iter().take(RULES_PER_SITE) {
                let keys = rule_keys(&site, method, path, "allow");
                // A `*` in a path that the workload chose would turn into a wildcard. One that is masked
                // or cut would match nothing.
                if !path.contains('*') && !path.contains(MASK) && !path.ends_with("%E2%80%A6") {
                    let why = format!(
                        "Approved {times}x. This rule would let it pass without approval, with any body."
                    );
                    text += &table("rule", &keys, Some(&why));
                }
            }
            text += &seen.refusal_rules(&site);
        }
        text
    }

    /// A list of sites. `place` returns whether a site is an entry or only a comment, and why. `None` leaves it out.
    fn list(&self, key: &str, place: impl Fn(&SiteActivity) -> Option<(bool, String)>) -> String {
        let items = self.sites.iter().filter_map(|(site, seen)| {
            let (active, why) = place(seen)?;
            let mark = if active { "" } else { "# " };
            Some(format!("  {mark}{}, # {why}\n", Value::from(site.as_str())))
        });
        format!("\n{key} = [\n{}]\n", items.collect::<String>())
    }
}

impl SiteActivity {
    fn add_refused(&mut self, method: &str, target: &Target) {
        // A rule that denies a message would close its socket.
        let Some(key) = refusal_key(method, target.clone()).filter(|_| method != "WEBSOCKET")
        else {
            return;
        };
        if self.refused.len() < RULES_PER_SITE || self.refused.contains_key(&key) {
            *self.refused.entry(key).or_default() += 1;
        }
    }

    /// A log has no bodies, so it cannot tell an autosave from a wanted write to the same path.
    fn refusal_rules(&self, site_key: &str) -> String {
        let approved = self.approved.keys().filter_map(|(method, path)| {
            refusal_key(method, Target::parse(&format!("https://any.test{path}")).ok()?)
        });
        let approved: BTreeSet<_> = approved.collect();
        let tables = self.refused.iter().map(|(key @ (method, path), times)| {
            let also = if approved.contains(key) { ", even like those that were approved" } else { "" };
            let why = format!(
                "Denied or withheld {times}x. This rule would refuse it without a question, with any body{also}."
            );
            table("rule", &rule_keys(site_key, method, path, "deny"), Some(&why))
        });
        tables.collect()
    }
}

/// The method, and the path with its ids and times left open.
fn refusal_key(method: &str, target: Target) -> Option<(String, String)> {
    let request = Request::new(method, target, [], false).ok()?;
    Some((method.into(), WritePattern::to_refuse(&request, &|_| false).rule_path()))
}

fn rule_keys(site_key: &str, method: &str, path: &str, action: &str) -> [String; 4] {
    [
        site_key.into(),
        format!("methods = [{}]", Value::from(method)),
        format!("path = {}", Value::from(path)),
        format!("action = \"{action}\""),
    ]
}

/// A table, as a comment if it has a `remark`. One that would not load is left out.
fn table(name: &str, keys: &[String], remark: Option<&str>) -> String {
    let lines: Vec<_> =
        std::iter::once(format!("[[{name}]]")).chain(keys.iter().cloned()).collect();
    let is_plain = lines.iter().all(|line| inert(line) == *line);
    if !is_plain || Policy::parse(lines.join("\n").as_bytes()).is_err() {
        return String::new();
    }
    match remark {
        Some(remark) => format!("\n# {remark}\n# {}\n", lines.join("\n# ")),
        None => format!("\n{}\n", lines.join("\n")),
    }
}

/// Splits `a = "x", b = ["y", "z"]` at the commas that a key follows, except inside `fields`.
fn split_keys(keys: &str) -> Vec<String> {
    let mut pairs: Vec<String> = Vec::new();
    for piece in keys.split(", ") {
        let is_open = |pair: &str| pair.starts_with("fields = {") && !pair.ends_with("\" }");
        match pairs.last_mut() {
            Some(last) if !piece.contains(" = ") || is_open(last) => last.extend([", ", piece]),
            _ => pairs.push(piece.into()),
        }
    }
    pairs
}

/// Whether a policy has to open `address` before it may be dialled.
fn is_closed(address: &IpAddr) -> bool {
    let mut probe = Probe::new("GET", "https://any.test/");
    probe.addresses.push(*address);
    let explained = Policy::default().explain(&probe, &Machine::default(), SystemTime::now());
    explained.reason == Some(Reason::PrivateAddress)
}
