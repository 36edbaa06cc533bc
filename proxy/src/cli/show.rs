//! `hb-proxy audit show`.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use hb_audit::{Consent, Listing, Row};
use hb_policy::{Host, Target, inert};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::audit::{Logs, unreadable, warn_of_unreadable_lines};
use super::print;
use crate::error::Error;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(super) struct Show {
    #[command(flatten)]
    logs: Logs,
    /// Only this host and the names below it
    #[arg(long, value_name = "HOST", value_parser = parse_host)]
    site: Option<Host>,
    /// Only this run
    #[arg(long, value_name = "RUN")]
    run: Option<String>,
    /// Only this client of a gateway
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Only this verdict
    #[arg(long, value_parser = ["allow", "hold", "ask", "deny"])]
    verdict: Option<String>,
    /// Only requests that ended this way
    #[arg(long, value_parser = ["forwarded", "failed", "refused", "withdrawn", "sent", "not-sent", "unknown"])]
    outcome: Option<String>,
    /// Only writes
    #[arg(long)]
    writes: bool,
    /// Only from this time on: 2027-01-31, 2027-01-31T18:00:00Z, or 90m before now
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Keep showing new lines of the last log
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object for each request
    #[arg(long)]
    json: bool,
}

impl Show {
    pub(super) fn run(self) -> Result<ExitCode, Error> {
        let logs = self.logs.find()?;
        for (log, number) in logs.iter().zip(1..) {
            let mut listing = Listing::new(log);
            self.print_new_rows(&mut listing, log)?;
            listing.finish_in_flight();
            self.print_new_rows(&mut listing, log)?;
            if self.follow && number == logs.len() {
                loop {
                    std::thread::sleep(POLL_INTERVAL);
                    self.print_new_rows(&mut listing, log)?;
                }
            }
            warn_of_unreadable_lines(log, listing.unreadable_lines());
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print_new_rows(&self, listing: &mut Listing, log: &Path) -> Result<(), Error> {
        while let Some(row) = listing.next_row().map_err(|error| unreadable(log, &error))? {
            if !self.matches(&row) {
                continue;
            }
            if self.json {
                print(Value::Object(
                    row.to_json().map_err(|error| unreadable(log, &error.into()))?,
                ))?;
            } else {
                print(inert(&describe(&row)))?;
            }
        }
        Ok(())
    }

    fn matches(&self, row: &Row) -> bool {
        let Row { header, decision, completion, .. } = row;
        let is = |wanted: &Option<String>, found: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        };
        let is_on_site = |site: &Host| {
            let target = Target::parse(header.url.as_deref().unwrap_or_default());
            target.is_ok_and(|target| format!(".{}", target.host()).ends_with(&format!(".{site}")))
        };
        let is_write = decision.as_ref().is_some_and(|decision| decision.writes)
            || completion.as_ref().is_some_and(|completion| completion.outcome.is_some());
        is(&self.run, &header.run)
            && (self.client.is_none() || self.client == header.client)
            && is(&self.verdict, decision.as_ref().map_or("", |decision| &decision.verdict))
            && is(&self.outcome, row.ending())
            && (is_write || !self.writes)
            && self.site.as_ref().is_none_or(is_on_site)
            && self.since.is_none_or(|since| header.time >= since)
    }
}

fn describe(row: &Row) -> String {
    let Row { header, decision, completion, .. } = row;
    let mut notes = Vec::new();
    if let Some(completion) = completion {
        notes.extend(completion.status.map(|status| status.to_string()));
        notes.extend(completion.reason.as_deref().map(String::from));
    }
    if let Some(decision) = decision {
        notes.extend(decision.reason.as_deref().map(String::from));
        notes.extend(decision.write.as_deref().and_then(describe_approval));
    }
    let notes = if notes.is_empty() { String::new() } else { format!("  ({})", notes.join(", ")) };
    let method = header.method.as_deref().unwrap_or("-");
    let url = header.url.as_deref().unwrap_or("-");
    let client = header.client.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    format!("{:.0}  {:<9} {client}{method:.20} {url:.300}{notes}", header.time, row.ending())
}

fn describe_approval(consent: &Consent) -> Option<String> {
    let by = consent.by.clone().unwrap_or_default();
    let uid = by.uid.map(|uid| format!(" by uid {uid}")).unwrap_or_default();
    let name = by.name.map(|name| format!(" as {}", Value::from(name))).unwrap_or_default();
    consent.allow?.then(|| format!("approved{uid}{name}"))
}

fn parse_host(text: &str) -> Result<Host, String> {
    let text = text.trim();
    let url = if text.contains("://") { text.into() } else { format!("https://{text}") };
    let target = Target::parse(&url).map_err(|_| "write a host, such as example.com")?;
    Ok(target.host().clone())
}

fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let days = || {
        Some(SignedDuration::from_hours(
            i64::from(text.strip_suffix('d')?.parse::<u16>().ok()?) * 24,
        ))
    };
    let ago = || Timestamp::now().checked_sub(text.parse().ok().or_else(days)?).ok();
    let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse());
    time.ok()
        .or_else(ago)
        .ok_or("write a date, a time with its offset, or a span such as 90m, 2h or 7d")
}
