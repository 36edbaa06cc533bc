//! Reads a policy file. Anything that is not understood is an error, never skipped.

mod apps;
mod credentials;
mod entries;
mod value;

pub(crate) use self::entries::parse_method;
use self::value::{Table, Value};
use crate::error::{Diagnostic, PolicyError, Source};
use crate::limits;
use crate::policy::Policy;
use crate::probe::{PolicyTest, Probe};
use crate::text::{DecodeError, decode_text};
use crate::tier::Unlisted;
use crate::tools::Tools;
use crate::verdict::{Reason, Verdict};

/// The largest policy file that is read.
pub const MAX_POLICY_BYTES: usize = 32 << 20;

/// The version of the format.
pub(crate) const VERSION: u64 = 1;

const KEYS: &[&str] = &[
    "version",
    "default",
    "use",
    "writable",
    "read_only",
    "blocked",
    "fixed",
    "rule",
    "tcp",
    "private",
    "secret",
    "parent",
    "tools",
    "apps",
    "limits",
    "test",
];

impl Policy {
    /// Parses a policy file: TOML, in UTF-8 or in UTF-16 with a byte-order mark.
    pub fn parse(bytes: &[u8]) -> Result<Self, PolicyError> {
        if bytes.len() > MAX_POLICY_BYTES {
            let message = format!("the policy is larger than {} MiB", MAX_POLICY_BYTES >> 20);
            return Err(Diagnostic::new(message, "replace lists of names with wildcards").into());
        }
        let text = decode_text(bytes).map_err(|error| undecodable(bytes, error))?;
        let source = Source::new(&text);
        read(&source).map_err(|error| source.locate(error))
    }
}

/// Invalid UTF-8 is reported at its first bad byte.
fn undecodable(bytes: &[u8], cause: DecodeError) -> PolicyError {
    let error = Diagnostic::new(cause.to_string(), "save it as UTF-8");
    match str::from_utf8(bytes) {
        Err(invalid) if cause == DecodeError::InvalidUtf8 => {
            let start = invalid.valid_up_to();
            let span = start..start + char::REPLACEMENT_CHARACTER.len_utf8();
            Source::new(&String::from_utf8_lossy(bytes)).locate(error.at(span))
        }
        _ => error.into(),
    }
}

fn read(source: &Source<'_>) -> Result<Policy, Diagnostic> {
    let document = value::document(source.text)?;
    let root = Table::root(&document);
    // The version is checked first, or a newer format would be reported as unknown keys.
    if let Some(version) = root.get("version")
        && version.integer(1..=u64::MAX)? != VERSION
    {
        let message = format!("this hb reads only version {VERSION} of the policy format");
        return Err(version.error(message, "upgrade hb"));
    }
    root.allow_only(KEYS)?;

    let mut policy = Policy::default();
    if let Some(value) = root.get("default") {
        let unlisted = value.choice(&Unlisted::ALL.map(|choice| (choice.code(), choice)))?;
        policy.own.default = unlisted.tier().map(|tier| (tier, Some(source.line(value.start()))));
    }
    entries::read(&root, source, &mut policy)?;
    credentials::read(&root, &mut policy).map_err(Diagnostic::without_excerpt)?;
    for item in root.list("use")? {
        read_preset(item, source, &mut policy)?;
    }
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
        policy.limits.apply_body_limit_to_pushes();
    }
    Ok(policy)
}

fn read_preset(
    item: Value<'_>,
    source: &Source<'_>,
    policy: &mut Policy,
) -> Result<(), Diagnostic> {
    let (name, site) = if item.is_table() {
        let table = item.table(&["preset", "site"])?;
        (table.require("preset")?.string()?, table.get("site").map(Value::string).transpose()?)
    } else {
        (item.string()?, None)
    };
    policy
        .use_preset(name, site, Some(source.line(item.start())))
        .map_err(|error| item.attach(error))
}

fn read_test(table: &Table<'_>, source: &Source<'_>) -> Result<PolicyTest, Diagnostic> {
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
            address.error("this is not an IP address", "write it like \"10.0.0.1\"")
        })?);
    }
    let reason = table
        .get("reason")
        .map(|reason| reason.choice(&Reason::ALL.map(|reason| (reason.code(), reason))));
    Ok(PolicyTest {
        probe,
        verdict: table
            .require("verdict")?
            .choice(&Verdict::ALL.map(|verdict| (verdict.code(), verdict)))?,
        reason: reason.transpose()?,
        line: source.line(table.start()),
    })
}
