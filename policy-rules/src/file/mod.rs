//! Reads a policy file. Anything that is not understood is an error, never skipped.

mod apps;
mod credentials;
mod decode;
mod entries;
mod error;
mod value;

pub(crate) use self::error::Fault;
pub use self::error::PolicyError;
use self::error::Source;
use self::value::{Table, Value};
use crate::explain::Probe;
use crate::limits;
use crate::lint::Test;
use crate::policy::{Policy, Tier};
use crate::tools::Tools;
use crate::verdict::{Reason, Verdict};

/// The largest policy file that is read.
pub const MAX_POLICY_BYTES: usize = 32 << 20;

/// The version of the format.
const VERSION: u64 = 1;

const KEYS: &[&str] = &[
    "version",
    "default",
    "writable",
    "read_only",
    "blocked",
    "fixed",
    "rule",
    "private",
    "secret",
    "parent",
    "tools",
    "apps",
    "limits",
    "test",
];

pub(crate) fn parse(bytes: &[u8]) -> Result<Policy, PolicyError> {
    if bytes.len() > MAX_POLICY_BYTES {
        let message = format!("the policy is larger than {} MiB", MAX_POLICY_BYTES >> 20);
        return Err(Fault::new(message, "replace lists of names with wildcards").into());
    }
    let text = decode::text(bytes)?;
    let source = Source::new(&text);
    read(&source).map_err(|fault| source.locate(fault))
}

/// The text of a file, whichever way an editor saved it. `None` if it is not text.
pub fn saved_text(bytes: &[u8]) -> Option<String> {
    decode::text(bytes).ok()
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
        policy.own.default = value.choice(&choices)?.map(|tier| (tier, source.line(value.start())));
    }
    entries::read(&root, source, &mut policy)?;
    credentials::read(&root, &mut policy).map_err(Fault::discreet)?;
    for test in root
        .tables("test", &["method", "url", "headers", "body", "addresses", "verdict", "reason"])?
    {
        policy.tests.push(read_test(&test, source)?);
    }
    if let Some(table) = root.get("tools") {
        let table = table.table(&Tools::KEYS)?;
        for (key, is_on) in policy.tools.switches() {
            *is_on = table.get(key).map(Value::boolean).transpose()?.unwrap_or(false);
        }
    }
    policy.own.apps = root.get("apps").map(apps::read).transpose()?.unwrap_or_default();
    if let Some(table) = root.get("limits") {
        let table = table.table(&limits::KEYS.map(|key| key.name))?;
        for key in limits::KEYS {
            if let Some(value) = table.get(key.name) {
                policy.limits.0.insert(key.name, value.integer(key.range)?);
            }
        }
    }
    Ok(policy)
}

fn read_test(table: &Table<'_>, source: &Source<'_>) -> Result<Test, Fault> {
    let text = |key| table.get(key).map(Value::string).transpose();
    let mut probe =
        Probe::new(text("method")?.unwrap_or("GET").trim(), table.require("url")?.string()?);
    probe.body = text("body")?.map(Vec::from);
    for (name, value) in table.get("headers").map(Value::pairs).transpose()?.unwrap_or_default() {
        probe.headers.push((name.into(), value.string()?.into()));
    }
    for address in table.list("addresses")? {
        let parsed = address.string()?.trim().parse();
        probe.addresses.push(parsed.map_err(|_| {
            address.fault("this is not an IP address", "write it like \"10.0.0.1\"")
        })?);
    }
    let reason = table
        .get("reason")
        .map(|reason| reason.choice(&Reason::ALL.map(|reason| (reason.code(), reason))));
    Ok(Test {
        probe,
        verdict: table
            .require("verdict")?
            .choice(&Verdict::ALL.map(|verdict| (verdict.code(), verdict)))?,
        reason: reason.transpose()?,
        line: source.line(table.start()),
    })
}
