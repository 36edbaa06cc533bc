//! Drafts a policy from a log. It lists what was read, and leaves what a person approved as comments.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::SystemTime;

use hb_policy::{MASK, Machine, Policy, Probe, Reason, Target, inert};
use serde_json::Value;

use super::read::Entry;

/// More paths than this on one site are better served by a pattern, which a person must write.
const RULES_PER_SITE: usize = 20;

#[derive(Default)]
pub(crate) struct Draft {
    sites: BTreeMap<String, Seen>,
}

#[derive(Default)]
struct Seen {
    passed: u64,
    /// Requests that were refused only because nobody said yes.
    unanswered: u64,
    denied: u64,
    writable: bool,
    closed_addresses: BTreeSet<IpAddr>,
    /// The rules that decided something, as their keys.
    rules: BTreeSet<Vec<String>>,
    /// How often each method and path was approved.
    approved: BTreeMap<(String, String), u64>,
}

impl Draft {
    pub(crate) fn add(&mut self, entry: &Entry) {
        let Ok(target) = Target::parse(entry.text("url")) else { return };
        let port = target.authority().port();
        let site = match port {
            80 | 443 => target.host().to_string(),
            _ => target.authority().to_string(),
        };
        let seen = self.sites.entry(site).or_default();
        let answer = |question: &str| entry.0.get(question)?.get("allow")?.as_bool();
        if let Some(keys) = entry.text("rule").strip_prefix("[[rule]] ") {
            seen.rules.insert(split_keys(keys));
        }
        match (entry.text("action"), entry.text("reason")) {
            ("forwarded", _) => {
                seen.passed += 1;
                seen.writable |= entry.writes() && entry.text("rule").starts_with("writable");
                seen.closed_addresses.extend(closed_addresses(entry));
                if answer("write") == Some(true) && seen.approved.len() <= RULES_PER_SITE {
                    let path = target.path_and_query().split('?').next().unwrap_or_default();
                    *seen
                        .approved
                        .entry((entry.text("method").into(), path.into()))
                        .or_default() += 1;
                }
            }
            (_, "blocked-site") => seen.denied += 1,
            _ if answer("first_visit") == Some(false) => seen.denied += 1,
            (_, "unlisted-site" | "no-approver" | "hold-expired") | ("withdrawn", _) => {
                seen.unanswered += 1
            }
            _ => {}
        }
    }

    pub(crate) fn policy(&self) -> String {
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
                let keys = [
                    site.clone(),
                    format!("methods = [{}]", Value::from(method.as_str())),
                    format!("path = {}", Value::from(path.as_str())),
                    "action = \"allow\"".into(),
                ];
                // A `*` in a path that the workload chose would turn into a wildcard. One that is masked
                // or cut would match nothing.
                if !path.contains('*') && !path.contains(MASK) && !path.ends_with("%E2%80%A6") {
                    let why = format!(
                        "Approved {times}x. This rule would let it pass unasked, with any body."
                    );
                    text += &table("rule", &keys, Some(&why));
                }
            }
        }
        text
    }

    /// `place` says whether a site belongs in the list or in a comment there, and why.
    fn list(&self, key: &str, place: impl Fn(&Seen) -> Option<(bool, String)>) -> String {
        let items = self.sites.iter().filter_map(|(site, seen)| {
            let (active, why) = place(seen)?;
            let mark = if active { "" } else { "# " };
            Some(format!("  {mark}{}, # {why}\n", Value::from(site.as_str())))
        });
        format!("\n{key} = [\n{}]\n", items.collect::<String>())
    }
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

/// Splits `a = "x", b = ["y", "z"]` at the commas that a key follows.
fn split_keys(keys: &str) -> Vec<String> {
    let mut pairs: Vec<String> = Vec::new();
    for piece in keys.split(", ") {
        match pairs.last_mut() {
            Some(last) if !piece.contains(" = ") => last.extend([", ", piece]),
            _ => pairs.push(piece.into()),
        }
    }
    pairs
}

fn closed_addresses(entry: &Entry) -> impl Iterator<Item = IpAddr> {
    let addresses = entry.0.get("addresses").and_then(Value::as_array).into_iter().flatten();
    addresses.filter_map(|address| address.as_str()?.parse().ok()).filter(|address| {
        let mut probe = Probe::new("GET", "https://any.test/");
        probe.addresses.push(*address);
        let explained = Policy::default().explain(&probe, &Machine::default(), SystemTime::now());
        explained.reason == Some(Reason::PrivateAddress)
    })
}
