//! Reads what a policy says about sites: listings, `[[rule]]`, `[[tcp]]` and `[[private]]`.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use super::value::{Table, Value};
use crate::address::{always_closed_range, canonical_net};
use crate::condition::Condition;
use crate::entry::{Effect, Entry};
use crate::error::{Diagnostic, Source};
use crate::git::RefPattern;
use crate::host::{Authority, is_web_port};
use crate::inert::quoted;
use crate::method::{is_http_token, reflects_request};
use crate::path::Pattern;
use crate::policy::Policy;
use crate::rule::{Action, Rule};
use crate::site::Site;
use crate::tier::Tier;

pub(super) fn read(
    root: &Table<'_>,
    source: &Source<'_>,
    policy: &mut Policy,
) -> Result<(), Diagnostic> {
    let mut add = |site: Value<'_>, start: usize, expires: Option<Value<'_>>, effect, inspect| {
        let entry = Site::parse(site.string()?).and_then(|site| Entry::new(site, effect));
        let entry = entry.map_err(|error| site.attach(error))?;
        let expires = expires.map(read_time).transpose()?;
        policy.own.insert(Entry { expires, inspect, line: Some(source.line(start)), ..entry });
        Ok::<_, Diagnostic>(())
    };
    let mut uninspected = Vec::new();
    let tiers = [Tier::Writable, Tier::ReadOnly, Tier::Blocked]
        .map(|tier| (tier.key(), Effect::Tier(tier)));
    for (key, effect) in tiers.into_iter().chain([("fixed", Effect::Fixed)]) {
        for item in root.list(key)? {
            if !item.is_table() {
                add(item, item.start(), None, effect.clone(), true)?;
                continue;
            }
            let table = item.table(&["site", "expires", "inspect"])?;
            let site = table.require("site")?;
            let inspects = table.get("inspect").map_or(Ok(true), Value::boolean)?;
            add(site, item.start(), table.get("expires"), effect.clone(), inspects)?;
            if let Some(inspect) = table.get("inspect").filter(|_| !inspects) {
                uninspected.push((
                    Site::parse(site.string()?)?,
                    inspect,
                    effect == Effect::Tier(Tier::Writable),
                ));
            }
        }
    }
    for table in root.tables("tcp", &["site", "action", "expires"])? {
        let site = table.require("site")?;
        check_tcp_site(site.string()?).map_err(|error| site.attach(error))?;
        let actions = [("hold", Action::Hold), ("allow", Action::Allow)];
        let action =
            table.get("action").map_or(Ok(Action::Hold), |action| action.choice(&actions))?;
        add(site, table.start(), table.get("expires"), Effect::Tcp(action), true)?;
    }
    let keys =
        ["site", "methods", "path", "fields", "refs", "only", "action", "graphql", "expires"];
    for table in root.tables("rule", &keys)? {
        add(
            table.require("site")?,
            table.start(),
            table.get("expires"),
            Effect::Rule(Box::new(read_rule(&table)?)),
            true,
        )?;
    }
    for table in root.tables("private", &["site", "addresses", "expires"])? {
        for addresses in
            table.non_empty_list("addresses", "list the addresses that the site is at")?
        {
            add(
                table.require("site")?,
                table.start(),
                table.get("expires"),
                Effect::Open(read_range(addresses)?),
                true,
            )?;
        }
    }
    for (site, inspect, writable) in uninspected {
        check_uninspected(policy, &site, writable).map_err(|why| {
            inspect.error(
                format!("`inspect = false` {why}"),
                "remove `inspect`, or what conflicts with it",
            )
        })?;
    }
    Ok(())
}

fn check_tcp_site(typed: &str) -> Result<(), Diagnostic> {
    const FORM: &str = "name one host and its port, like \"db.example.org:5432\"";
    if typed.contains("://") || typed.contains('@') {
        return Err(
            Diagnostic::new("[[tcp]] takes no URL and no user's name", FORM).without_excerpt()
        );
    }
    match Site::parse(typed)? {
        Site { wildcard: true, .. } => Err(Diagnostic::new("[[tcp]] takes no wildcard", FORM)),
        Site { port: None, .. } => Err(Diagnostic::new("[[tcp]] needs a port", FORM)),
        Site { port: Some(port), .. } if is_web_port(port) => Err(Diagnostic::new(
            format!("[[tcp]] cannot take port {port}, where hb reads each request"),
            "list the site under read_only or writable. For a client that pins certificates, add inspect = false",
        )),
        Site { .. } => Ok(()),
    }
}

/// Uninspected requests cannot be held or matched against rules, so the site must need neither.
fn check_uninspected(policy: &Policy, site: &Site, writable: bool) -> Result<(), String> {
    let ports = site.port.map_or_else(|| vec![80, 443], |port| vec![port]);
    let sites = ports.into_iter().map(|port| Authority::new(site.host.clone(), port));
    let rule = { sites }.find_map(|site| {
        policy.own.covering(&site, Timestamp::MIN).find(|entry| entry.rule().is_some()).cloned()
    });
    match rule {
        _ if !writable => Err("is only for a writable site".into()),
        _ if site.wildcard => Err("is only for one host, not a wildcard".into()),
        Some(rule) => Err(format!(
            "would hide requests from the rule on line {}",
            rule.line.unwrap_or_default()
        )),
        None => Ok(()),
    }
}

fn read_rule(table: &Table<'_>) -> Result<Rule, Diagnostic> {
    let actions = [("allow", Action::Allow), ("hold", Action::Hold), ("deny", Action::Deny)];
    let action = match (table.get("graphql"), table.get("action")) {
        (None, _) => table.require("action")?.choice(&actions)?,
        (Some(_), Some(action)) if action.choice(&actions)? != Action::Allow => {
            return Err(action.error(
                "`graphql` lets queries pass, so it goes only with \"allow\"",
                "remove one of the two",
            ));
        }
        (Some(graphql), _) => graphql.choice(&[("query", Action::AllowQueries)])?,
    };
    let mut methods = Vec::new();
    if table.get("methods").is_some() {
        for method in table.non_empty_list("methods", "list some, or leave the key out for all")? {
            let parsed = parse_method(method.string()?, action);
            methods.push(parsed.map_err(|error| method.attach(error))?);
        }
    }
    methods.sort_unstable();
    methods.dedup();
    let path = table
        .get("path")
        .map(|path| Pattern::parse(path.string()?).map_err(|error| path.attach(error)));
    let mut rule = Rule::new(methods, path.transpose()?, action);
    if let Some(fields) = table.get("fields") {
        for (name, value) in fields.pairs()? {
            if value.is_table() {
                let help = "put a path in quotes: { \"params.name\" = \"search\" }";
                return Err(value.error("a field's value is text, not a table", help));
            }
            rule.fields.insert(name, value.string()?).map_err(|error| value.attach(error))?;
        }
        if rule.fields.is_empty() {
            return Err(fields.error("`fields` is empty", "name some, or leave the key out"));
        }
    }
    rule.condition = read_condition(table, action)?;
    Ok(rule)
}

fn read_condition(table: &Table<'_>, action: Action) -> Result<Option<Condition>, Diagnostic> {
    let mut on_body =
        ["fields", "graphql", "refs", "only"].into_iter().filter_map(|key| table.get(key));
    let has_condition = table.get("refs").or(table.get("only")).is_some();
    if let Some(second) = on_body.nth(1).filter(|_| has_condition) {
        let message = "`refs` and `only` go with none of `fields`, `graphql` and each other";
        return Err(second.error(message, "give each its own [[rule]]"));
    }
    if let Some(only) = table.get("only") {
        if action != Action::Allow {
            return Err(
                only.error("`only` goes with the action \"allow\"", "remove one of the two")
            );
        }
        return Ok(Condition::named(only.choice(&Condition::NAMES.map(|name| (name, name)))?));
    }
    if !has_condition {
        return Ok(None);
    }
    let refs = table.non_empty_list("refs", "list some, like \"refs/heads/agent/*\"")?;
    let parse =
        |name: Value<'_>| RefPattern::parse(name.string()?).map_err(|error| name.attach(error));
    Ok(Some(Condition::Refs(refs.into_iter().map(parse).collect::<Result<_, _>>()?)))
}

pub(crate) fn parse_method(text: &str, action: Action) -> Result<String, Diagnostic> {
    const USUAL: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];
    let method = text.trim().to_ascii_uppercase();
    let error = |help: &str| {
        Err(Diagnostic::new(
            format!("{} is not a method that a rule can name", quoted(&method)),
            help,
        ))
    };
    // A misspelt method in a `deny` rule would silently forbid nothing.
    let near =
        USUAL.iter().find(|usual| method.len() < 10 && strsim::osa_distance(usual, &method) == 1);
    match near {
        _ if matches!(method.as_str(), "*" | "ALL" | "ANY") => {
            error("leave `methods` out to mean all")
        }
        _ if matches!(method.as_str(), "READ" | "WRITE") => {
            error("name HTTP methods, such as GET or POST")
        }
        _ if !is_http_token(&method) => error("give each its own quotes: [\"POST\", \"PUT\"]"),
        _ if reflects_request(&method) && action != Action::Deny => {
            error("it is always refused: remove it")
        }
        Some(usual) if !USUAL.contains(&method.as_str()) => {
            error(&format!("did you mean `{usual}`?"))
        }
        _ => Ok(method),
    }
}

/// A bare date means midnight UTC at its start. A time of day needs an offset.
fn read_time(value: Value<'_>) -> Result<Timestamp, Diagnostic> {
    let text = value.date_text()?;
    let text = text.trim();
    let midnight = || {
        text.parse::<Date>()
            .ok()?
            .to_zoned_datetime(TimeZone::UTC)
            .ok()
            .map(|time| time.timestamp())
    };
    match text.parse::<Timestamp>().ok().or_else(|| midnight().filter(|_| text.len() == 10)) {
        Some(time) => Ok(time),
        None if text.len() > 10 && text.parse::<DateTime>().is_ok() => Err(value.error(
            "this time has no time zone",
            "end it with Z for UTC, or with an offset such as +09:00",
        )),
        None => {
            let help = "write year, month and day as in 2027-01-31, or 2027-01-31T18:00:00+09:00";
            Err(value.error(format!("{} is not a date", quoted(text)), help))
        }
    }
}

fn read_range(value: Value<'_>) -> Result<IpNet, Diagnostic> {
    let text = value.string()?.trim();
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    // `ipnet` reads `010.0.0.0/8` as decimal and browsers as octal, so the standard parser decides.
    let address = bare.split('/').next().and_then(|address| address.parse::<IpAddr>().ok());
    let net =
        if bare.contains('/') { address.and(bare.parse().ok()) } else { address.map(IpNet::from) };
    let Some(net) = net else {
        let message = format!("{} is not an address or a range", quoted(text));
        return Err(value.error(message, "write it like \"10.20.0.5\" or \"10.20.0.0/16\""));
    };
    if net != net.trunc() {
        let help = format!("write \"{}\" for the range, or \"{}\" alone", net.trunc(), net.addr());
        return Err(value.error(format!("\"{net}\" could mean one address or a range"), help));
    }
    let net = canonical_net(net);
    match always_closed_range(net) {
        Some(range) => Err(value.error(format!("nothing can open {range}"), "remove this address")),
        None => Ok(net),
    }
}
