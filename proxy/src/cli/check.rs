//! `hb-proxy check`.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};
use std::net::IpAddr;
use std::process::ExitCode;

use hb_policy::{Explanation, Machine, Policy, Reason, Verdict, inert};
use serde::{Deserialize, Serialize};

use super::print;
use crate::error::Error;
use crate::machine::ThisMachine;
use crate::options::{PolicyOptions, parse_address};

const MAX_LINE: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Check {
    #[command(flatten)]
    policy: PolicyOptions,
    /// Print the decision as JSON
    #[arg(long)]
    json: bool,
    /// Read one request on each line of stdin, as JSON, and print one decision for each
    #[arg(long, conflicts_with_all = ["method", "url", "headers", "addresses"])]
    batch: bool,
    /// A header of the request
    #[arg(short = 'H', long = "header", value_name = "'NAME: VALUE'", value_parser = parse_header)]
    headers: Vec<(String, String)>,
    /// An address that the name would resolve to. No name is looked up
    #[arg(long = "address", value_name = "IP", value_parser = parse_address)]
    addresses: Vec<IpAddr>,
    /// The method, such as GET or POST
    #[arg(required_unless_present = "batch")]
    method: Option<String>,
    /// The URL, with its scheme
    #[arg(required_unless_present = "batch")]
    url: Option<String>,
}

/// A line of `--batch` input.
#[derive(Deserialize)]
struct Case {
    method: String,
    url: String,
    headers: Option<BTreeMap<String, String>>,
    addresses: Option<Vec<String>>,
}

/// A line of `--batch` output.
#[derive(Serialize)]
struct Decision {
    verdict: &'static str,
    reason: Option<&'static str>,
    host: Option<String>,
    rule: Option<String>,
}

/// The output of `--json`.
#[derive(Serialize)]
struct Explained<'a> {
    #[serde(flatten)]
    decision: Decision,
    line: Option<usize>,
    cause: &'a str,
    next: Option<&'a str>,
}

impl Check {
    pub(super) fn run(self) -> Result<ExitCode, Error> {
        let policy = self.policy.load()?;
        let machine = ThisMachine::default().now().map_err(|error| {
            Error::system(format!("cannot list this machine's addresses: {error}"), "try again")
        })?;
        let (Some(method), Some(url)) = (&self.method, &self.url) else {
            return batch(&policy, &machine).map(|()| ExitCode::SUCCESS);
        };
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let explained = policy.explain(method, url, headers, &self.addresses, &machine);
        let line = explained.basis.as_ref().and_then(|basis| basis.line());
        if self.json {
            let (cause, next) = (explained.cause.as_str(), explained.next.as_deref());
            print(serde_json::json!(Explained {
                decision: (&explained).into(),
                line,
                cause,
                next
            }))?;
        } else {
            print(self.in_words(&explained, line))?;
        }
        Ok(ExitCode::from(u8::from(explained.verdict != Verdict::Allow)))
    }

    fn in_words(&self, explained: &Explanation, line: Option<usize>) -> String {
        let reason = explained.reason.map(|reason| format!(" ({})", reason.code()));
        let mut text = format!(
            "{}{}\n  {}",
            explained.verdict.code(),
            reason.unwrap_or_default(),
            explained.cause
        );
        if let Some(basis) = &explained.basis {
            let place = match (&self.policy.file, line) {
                (Some(file), Some(line)) => format!("{}:{line}", inert(&file.to_string_lossy())),
                _ => "the command line".into(),
            };
            text += &format!("\n  Decided by {basis}, from {place}.");
        }
        if let Some(next) = &explained.next {
            text += &format!("\n  {next}");
        }
        text
    }
}

/// Prints one decision for each line. A line that cannot be read is denied, so the two stay in step.
fn batch(policy: &Policy, machine: &Machine) -> Result<(), Error> {
    let mut input = std::io::stdin().lock();
    let unreadable =
        |error| Error::system(format!("cannot read stdin: {error}"), "pipe JSON lines in");
    for number in 1_u64.. {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
            break;
        }
        if number == 1
            && matches!(
                line.as_slice(),
                [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..]
            )
        {
            return Err(Error::usage("the input is in UTF-16", "save it as UTF-8"));
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let decision = if line.len() as u64 == MAX_LINE && !line.ends_with(b"\n") {
            input.skip_until(b'\n').map_err(unreadable)?;
            Err("it is over 1 MiB".into())
        } else if text.is_empty() {
            continue;
        } else {
            decide(policy, machine, text)
        };
        let decision = decision.unwrap_or_else(|fault| {
            let form = r#"{"method": "GET", "url": "https://example.com/"}"#;
            tracing::warn!(
                "line {number} is denied, because {}. A line looks like {form}",
                inert(&fault)
            );
            Decision {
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

fn decide(policy: &Policy, machine: &Machine, line: &[u8]) -> Result<Decision, String> {
    let case: Case =
        serde_json::from_slice(line).map_err(|error| format!("it cannot be read: {error}"))?;
    let addresses = case.addresses.iter().flatten().map(|text| parse_address(text));
    let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
    let headers =
        case.headers.iter().flatten().map(|(name, value)| (name.as_str(), value.as_bytes()));
    Ok((&policy.explain(&case.method, &case.url, headers, &addresses, machine)).into())
}

impl From<&Explanation> for Decision {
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
