//! The verdict on a request, found in the slowest and plainest way.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::address::{Class, class, meant};
use crate::generate::{Entry, HOSTS, Policy, Request, UNPARSED_BODY};
use crate::servers::{glob, segments, some_reading_fits};

/// Every outcome, from the strictest. Denials stand in the order of their reasons.
const OUTCOMES: [&str; 9] = [
    "fixed-block",
    "blocked-site",
    "private-address",
    "unlisted-site",
    "rule",
    "ask, then hold",
    "ask",
    "hold",
    "allow",
];

/// 0 for `allow`, rising with strictness.
pub fn strictness(outcome: &str) -> usize {
    OUTCOMES.iter().rev().position(|known| *known == outcome).unwrap_or_else(|| panic!("{outcome}"))
}

/// The outcome under two policies at once.
pub fn both(first: &'static str, second: &'static str) -> &'static str {
    match (first, second) {
        ("ask", "hold") | ("hold", "ask") => "ask, then hold",
        _ => std::cmp::max_by_key(first, second, |outcome| strictness(outcome)),
    }
}

/// For a path that is not plain, this is the least that the engine must do.
pub fn outcome(policy: &Policy, request: &Request) -> &'static str {
    let host = HOSTS[request.host][0];
    let entries: Vec<_> = policy.entries.iter().filter(|entry| covers(entry, request)).collect();
    if host.ends_with("paypal.com") || entries.iter().any(|entry| entry.kind == "fixed") {
        return "fixed-block";
    }
    let tiers = ["writable", "read_only", "blocked"];
    let listed = entries.iter().filter(|entry| tiers.contains(&entry.kind)).max_by_key(|entry| {
        let tier = tiers.iter().position(|tier| *tier == entry.kind);
        (HOSTS[entry.host][0].split('.').count(), entry.port.is_some(), tier)
    });
    let tier = listed.map_or(policy.default, |entry| entry.kind);
    if listed.is_some() && tier == "blocked" {
        return "blocked-site";
    }
    let unopened_localhost =
        host == "localhost" && !entries.iter().any(|entry| entry.kind == "private");
    let addresses = request
        .addresses
        .iter()
        .copied()
        .chain([host])
        .chain(unopened_localhost.then_some("127.0.0.1"));
    if addresses.filter_map(|text| text.parse().ok()).any(|address| !is_open(address, &entries)) {
        return "private-address";
    }
    if tier == "blocked" {
        return "unlisted-site";
    }
    let methods = [Some(request.method), request.overridden].into_iter().flatten();
    let by_method = methods.map(|method| under(method, request, &entries, tier));
    by_method.fold(if tier == "ask" { "ask" } else { "allow" }, both)
}

fn covers(entry: &Entry, request: &Request) -> bool {
    let (theirs, ours) = (HOSTS[request.host][0], HOSTS[entry.host][0]);
    let below = theirs.ends_with(&format!(".{ours}"));
    let name = if entry.wildcard { below } else { theirs == ours || below && entry.restricts() };
    let port = match entry.port {
        Some(port) => port == request.port,
        None => entry.restricts() || request.port == 80 || request.port == 443,
    };
    name && port && entry.expires.is_none_or(|date| date > "2030-01-01")
}

fn is_open(address: IpAddr, entries: &[&Entry]) -> bool {
    let text = meant(address).to_string();
    let opens = |entry: &&Entry| match (entry.kind, HOSTS[entry.host][0]) {
        ("private", _) => entry.range.parse::<IpNet>().unwrap().contains(&meant(address)),
        ("writable" | "read_only", host) if entry.port.is_some() => {
            host == text || host == "localhost" && (text == "127.0.0.1" || text == "::1")
        }
        _ => false,
    };
    class(address) == Class::Public || class(address) == Class::Closed && entries.iter().any(opens)
}

fn is_write(method: &str, request: &Request) -> bool {
    request.body.is_some() || !["GET", "HEAD", "OPTIONS"].contains(&method)
}

fn under(method: &str, request: &Request, entries: &[&Entry], tier: &str) -> &'static str {
    if method == "TRACE" {
        return "rule";
    }
    let queries = match (request.method, request.overridden, request.body) {
        ("POST", None, Some((_, queries))) => queries,
        (method, overridden, _) => {
            !is_write(method, request) && !overridden.is_some_and(|other| is_write(other, request))
        }
    };
    let said = entries.iter().filter(|entry| entry.key() == "rule").filter_map(|rule| {
        let named = |method: &str| rule.methods.is_empty() || rule.methods.contains(&method);
        let plainly = |pattern: &String| {
            request.plain_path && glob(&segments(pattern), &segments(&request.path))
        };
        let surely = named(method) && rule.path.as_ref().is_none_or(plainly);
        let possibly = (named(&method.to_uppercase()) || method == "HEAD" && named("GET"))
            && rule.path.as_ref().is_none_or(|pattern| some_reading_fits(pattern, &request.path));
        let body = request.body.map_or("", |(body, _)| body);
        let calls = body.matches("\"call\"").count();
        let has_call = |call: &str| body.contains(&format!("\"call\":\"{call}\""));
        let surely = surely && rule.call.is_none_or(|call| calls == 1 && has_call(call));
        let possibly = possibly
            && rule.call.is_none_or(|call| has_call(call) || calls > 1 || body == UNPARSED_BODY);
        match rule.kind {
            "deny" => possibly.then_some("rule"),
            "hold" => possibly.then_some("hold"),
            "graphql" if !queries => possibly.then_some("hold"),
            _ => surely.then_some("allow"),
        }
    });
    said.reduce(both).unwrap_or(if is_write(method, request) && tier != "writable" {
        "hold"
    } else {
        "allow"
    })
}
