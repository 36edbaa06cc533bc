//! Reads a policy file. Anything that is not understood is an error, never skipped.

mod decode;
mod error;
mod value;

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

pub(crate) use self::error::Fault;
pub use self::error::PolicyError;
use self::error::Source;
use self::value::{Table, Value};
use crate::address::{sealing_range, unwrapped_net};
use crate::inert::quoted;
use crate::policy::{Policy, Tier};
use crate::site::Site;
use crate::verdict::Basis;

/// The largest policy file that is read.
pub const MAX_POLICY_BYTES: usize = 32 << 20;

/// The version of the format.
const VERSION: u64 = 1;

const KEYS: &[&str] =
    &["version", "default", "writable", "read_only", "blocked", "private", "limits"];

pub(crate) fn parse(bytes: &[u8]) -> Result<Policy, PolicyError> {
    if bytes.len() > MAX_POLICY_BYTES {
        let message = format!("the policy is larger than {} MiB", MAX_POLICY_BYTES >> 20);
        return Err(Fault::new(message, "replace lists of names with wildcards").into());
    }
    let text = decode::text(bytes)?;
    let source = Source::new(&text);
    read(&source).map_err(|fault| source.locate(fault))
}

fn read(source: &Source<'_>) -> Result<Policy, Fault> {
    let document = value::document(source.text)?;
    let root = Table::root(&document);
    // A newer file's new keys would only confuse, so the version comes first.
    if let Some(version) = root.get("version")
        && version.integer(1..=u64::MAX)? != VERSION
    {
        let message = format!("this hb reads only version {VERSION} of the policy format");
        return Err(version.fault(message, "upgrade hb"));
    }
    root.allow_only(KEYS)?;

    let mut policy = Policy::default();
    if let Some(value) = root.get("default") {
        let choices =
            [("ask", None), ("read-only", Some(Tier::ReadOnly)), ("blocked", Some(Tier::Blocked))];
        let (word, tier) = value.choice(&choices)?;
        let basis = Basis::new(format!("default = \"{word}\""), Some(source.line(value.start())));
        policy.default = tier.map(|tier| (tier, basis));
    }
    for tier in [Tier::Writable, Tier::ReadOnly, Tier::Blocked] {
        for entry in root.list(tier.key())? {
            let site =
                if entry.is_table() { entry.table(&["site"])?.require("site")? } else { entry };
            let line = source.line(entry.start());
            policy
                .insert(tier, &read_site(site)?, Some(line))
                .map_err(|fault| site.blame(fault))?;
        }
    }
    for private in root.tables("private", &["site", "addresses"])? {
        read_private(&private, &mut policy)?;
    }
    if let Some(limits) = root.get("limits") {
        let limits = limits.table(&["hold_seconds", "hold_body_bytes"])?;
        if let Some(seconds) = limits.get("hold_seconds") {
            policy.limits.hold_time = Duration::from_secs(seconds.integer(1..=7 * 86_400)?);
        }
        if let Some(bytes) = limits.get("hold_body_bytes") {
            policy.limits.hold_body_bytes = bytes.integer(0..=1 << 30)?;
        }
    }
    Ok(policy)
}

fn read_site(value: Value<'_>) -> Result<Site, Fault> {
    Site::parse(value.string()?).map_err(|fault| value.blame(fault))
}

fn read_private(table: &Table<'_>, policy: &mut Policy) -> Result<(), Fault> {
    let value = table.require("site")?;
    let site = read_site(value)?;
    site.require_one_owner().map_err(|fault| value.blame(fault))?;
    table.require("addresses")?;
    for addresses in table.list("addresses")? {
        policy.open(&site, read_range(addresses)?);
    }
    Ok(())
}

fn read_range(value: Value<'_>) -> Result<IpNet, Fault> {
    let text = value.string()?.trim();
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    // `ipnet` reads `010.0.0.0/8` as decimal and browsers as octal, so the standard parser decides.
    let address = bare.split('/').next().and_then(|address| address.parse::<IpAddr>().ok());
    let net =
        if bare.contains('/') { address.and(bare.parse().ok()) } else { address.map(IpNet::from) };
    let Some(net) = net else {
        let message = format!("{} is not an address or a range", quoted(text));
        return Err(value.fault(message, "write it like \"10.20.0.5\" or \"10.20.0.0/16\""));
    };
    if net != net.trunc() {
        let help = format!("write \"{}\" for the range, or \"{}\" alone", net.trunc(), net.addr());
        return Err(value.fault(format!("\"{net}\" could mean one address or a range"), help));
    }
    let net = unwrapped_net(net);
    match sealing_range(net) {
        Some(range) => Err(value.fault(format!("nothing can open {range}"), "remove this address")),
        None => Ok(net),
    }
}
