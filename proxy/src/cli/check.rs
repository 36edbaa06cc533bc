//! `hb-proxy check`.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};
use std::net::IpAddr;
use std::path::Path;
use std::process::ExitCode;
use std::time::SystemTime;

use encoding_rs::{Encoding, UTF_8};
use hb_policy::{Advice, Basis, Edit, Explanation, Machine, Policy, Probe, Reason, Verdict, inert};
use serde::{Deserialize, Serialize};

use super::{location, print};
use crate::error::Error;
use crate::machine::ThisMachine;
use crate::options::{POLICY_FILE, PolicyOptions, parse_address};

const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Check {
    #[command(flatten)]
    policy: PolicyOptions,
    /// Print the decision as JSON
    #[arg(long)]
    json: bool,
    /// Read one request on each line of stdin, as JSON, and print one decision for each
    #[arg(long, conflicts_with_all = ["method", "url", "headers", "addresses", "body"])]
    batch: bool,
    /// A header of the request
    #[arg(short = 'H', long = "header", value_name = "'NAME: VALUE'", value_parser = parse_header)]
    headers: Vec<(String, String)>,
    /// An address that the name would resolve to. No name is looked up
    #[arg(long = "address", value_name = "IP", value_parser = parse_address)]
    addresses: Vec<IpAddr>,
    /// The body of the request
    #[arg(long, value_name = "TEXT")]
    body: Option<String>,
    /// The method, such as GET or POST
    #[arg(required_unless_present = "batch")]
    method: Option<String>,
    /// The URL, with its scheme. For plain TCP, write CONNECT tcp://HOST:PORT
    #[arg(required_unless_present = "batch")]
    url: Option<String>,
}

/// A line of `--batch` input.
#[derive(Deserialize)]
struct BatchRequest {
    method: String,
    url: String,
    headers: Option<BTreeMap<String, String>>,
    addresses: Option<Vec<String>>,
    body: Option<String>,
}

/// A line of `--batch` output.
#[derive(Serialize)]
struct CheckResult {
    verdict: &'static str,
    reason: Option<&'static str>,
    host: Option<String>,
    rule: Option<String>,
}

/// The output of `--json`.
#[derive(Serialize)]
struct Explained<'a> {
    #[serde(flatten)]
    decision: CheckResult,
    line: Option<usize>,
    cause: &'a str,
    next: Option<&'a str>,
    edit: Option<serde_json::Value>,
}

impl Check {
    pub(super) fn run(mut self) -> Result<ExitCode, Error> {
        self.policy.heed_nearby(&[Path::new(".")]);
        let (policy, _) = self.policy.load()?;
        let machine = ThisMachine::default().current().map_err(|error| {
            Error::system(format!("cannot list this machine's addresses: {error}"), "try again")
        })?;
        let (Some(method), Some(url)) = (&self.method, &self.url) else {
            return batch(&policy, &machine).map(|()| ExitCode::SUCCESS);
        };
        let mut probe = Probe::new(method, url);
        probe.headers.clone_from(&self.headers);
        probe.addresses.clone_from(&self.addresses);
        probe.body = self.body.clone().map(Vec::from);
        let now = SystemTime::now();
        let explained = policy.explain(&probe, &machine, now);
        let advice = policy.advise(&probe, &machine, now);
        if self.json {
            let edit = |advice: &Advice| serde_json::json!({ "steps": self.steps(advice), "verdict": advice.verdict.code() });
            print(serde_json::json!(Explained {
                decision: (&explained).into(),
                line: explained.basis.as_ref().and_then(Basis::line),
                cause: &explained.cause,
                next: explained.next.as_deref(),
                edit: advice.as_ref().map(edit),
            }))?;
        } else {
            print(self.in_words(&explained, advice.as_ref()))?;
        }
        Ok(ExitCode::from(u8::from(explained.verdict != Verdict::Allow)))
    }

    fn in_words(&self, explained: &Explanation, advice: Option<&Advice>) -> String {
        let mut lines = vec![explained.outcome(), explained.cause.clone()];
        if let Some(basis) = &explained.basis {
            let source = match (self.file(basis.is_within()), basis.line()) {
                (Some(file), line @ Some(_)) => location(file, line),
                _ if basis.is_built_in() => "hb's built-in lists".into(),
                (None, Some(line)) => format!("line {line} of {POLICY_FILE}"),
                _ => "the command line".into(),
            };
            lines.push(format!("Decided by {basis}, from {source}."));
        }
        match advice {
            Some(advice) => {
                lines.push(format!("The smallest edit that makes it `{}`:", advice.verdict.code()));
                lines.extend(
                    self.steps(advice)
                        .iter()
                        .map(|step| format!("  {}", step.replace('\n', "\n      "))),
                );
            }
            None => lines.extend(
                ["No small edit to the policy changes this.".into()]
                    .into_iter()
                    .chain(explained.next.clone()),
            ),
        }
        lines.join("\n  ")
    }

    fn steps(&self, advice: &Advice) -> Vec<String> {
        let step = |edit: &Edit| match self.file(edit.is_within()) {
            Some(file) => format!("{}: {edit}", location(file, edit.line())),
            None => edit.to_string(),
        };
        advice.edits.iter().map(step).collect()
    }

    fn file(&self, within: bool) -> Option<&Path> {
        if within { &self.policy.within } else { &self.policy.file }.as_deref()
    }
}

/// Prints one decision for each line. A line that cannot be read is denied, so that input and output stay aligned.
fn batch(policy: &Policy, machine: &Machine) -> Result<(), Error> {
    let mut input = std::io::stdin().lock();
    let unreadable =
        |error| Error::system(format!("cannot read stdin: {error}"), "pipe JSON lines in");
    for number in 1_u64.. {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(unreadable)?
            == 0
        {
            break;
        }
        if number == 1 && is_utf16(&line) {
            return Err(Error::usage("the input is in UTF-16", "save it as UTF-8"));
        }
        let text = hb_policy::strip_bom(&line).trim_ascii();
        let decision = if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n').map_err(unreadable)?;
            Err("it is over 1 MiB".into())
        } else if text.is_empty() {
            continue;
        } else {
            decide(policy, machine, text)
        };
        let decision = decision.unwrap_or_else(|problem| {
            let form = r#"{"method": "GET", "url": "https://example.com/"}"#;
            tracing::warn!(
                "line {number} is denied, because {}. A line looks like {form}",
                inert(&problem)
            );
            CheckResult {
                verdict: Verdict::Deny.code(),
                reason: Some(Reason::Malformed.code()),
                host: None,
                rule: None,
            }
        });
        print(serde_json::json!(decision))?;
    }
    Ok(())
}

fn is_utf16(start: &[u8]) -> bool {
    Encoding::for_bom(start).is_some_and(|(encoding, _)| encoding != UTF_8)
        || matches!(start, [b'{', 0, ..] | [0, b'{', ..])
}

fn decide(policy: &Policy, machine: &Machine, line: &[u8]) -> Result<CheckResult, String> {
    let case: BatchRequest =
        serde_json::from_slice(line).map_err(|error| format!("it cannot be read: {error}"))?;
    let mut probe = Probe::new(case.method.trim(), &case.url);
    probe.addresses = case
        .addresses
        .iter()
        .flatten()
        .map(|text| parse_address(text))
        .collect::<Result<_, _>>()?;
    probe.headers.extend(case.headers.into_iter().flatten());
    probe.body = case.body.map(Vec::from);
    Ok((&policy.explain(&probe, machine, SystemTime::now())).into())
}

impl From<&Explanation> for CheckResult {
    fn from(explained: &Explanation) -> Self {
        Self {
            verdict: explained.verdict.code(),
            reason: explained.reason.map(Reason::code),
            host: explained.host.clone(),
            rule: explained.basis.as_ref().map(ToString::to_string),
        }
    }
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it as 'Name: value'")?;
    Ok((name.trim().into(), value.trim().into()))
}
