//! `hb-proxy audit show`.

use std::fs::{File, Metadata};
use std::io::BufReader;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use hb_policy::{Host, Target, inert};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::audit::{Logs, open, read_on, read_whole};
use super::print;
use crate::audit::files;
use crate::audit::read::{Entry, Reader};
use crate::error::Error;

const POLL: Duration = Duration::from_millis(200);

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
    /// Only this verdict
    #[arg(long, value_parser = ["allow", "hold", "ask", "deny"])]
    verdict: Option<String>,
    /// Only what ended so
    #[arg(long, value_parser = ["forwarded", "failed", "refused", "withdrawn", "sent", "not-sent", "unknown"])]
    outcome: Option<String>,
    /// Only writes
    #[arg(long)]
    writes: bool,
    /// Only from this time on: 2027-01-31, 2027-01-31T18:00:00Z, or 90m before now
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Go on showing new lines of the last log
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object for each request
    #[arg(long)]
    json: bool,
}

impl Show {
    pub(super) fn run(self) -> Result<ExitCode, Error> {
        let mut logs = self.logs.find()?;
        let followed = if self.follow { logs.pop() } else { None };
        for log in logs {
            read_whole(&log, |entry| self.show(entry))?;
        }
        followed.map_or(Ok(ExitCode::SUCCESS), |log| self.follow(&log))
    }

    fn follow(&self, log: &Path) -> Result<ExitCode, Error> {
        let (mut reader, mut take) = (Reader::default(), |entry| self.show(entry));
        let mut file = open(files::all(log).first().map_or(log, |oldest| oldest))?;
        let mut caught_up = false;
        loop {
            // Looked for first, since lines may be added right up to a rotation.
            let next = successor(log, &file);
            read_on(&mut reader, &mut file, log, &mut take)?;
            if let Some(next) = next {
                reader.end_line().map_or(Ok(()), &mut take)?;
                file = next;
                continue;
            }
            if !std::mem::replace(&mut caught_up, true) {
                reader.unsettled(None).into_iter().try_for_each(&mut take)?;
            }
            std::thread::sleep(POLL);
        }
    }

    fn show(&self, entry: Entry) -> Result<(), Error> {
        if !self.wants(&entry) {
            return Ok(());
        }
        if self.json { print(Value::Object(entry.0)) } else { print(inert(&row(&entry))) }
    }

    fn wants(&self, entry: &Entry) -> bool {
        let is = |wanted: &Option<String>, found: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        };
        let on_site = |site: &Host| {
            let host = Target::parse(entry.text("url")).map(|target| format!(".{}", target.host()));
            host.is_ok_and(|host| host.ends_with(&format!(".{site}")))
        };
        is(&self.run, entry.text("run"))
            && is(&self.verdict, entry.text("verdict"))
            && is(&self.outcome, ending(entry))
            && (!self.writes || entry.writes())
            && self.site.as_ref().is_none_or(on_site)
            && self.since.is_none_or(|since| {
                entry.text("time").parse().is_ok_and(|time: Timestamp| time >= since)
            })
    }
}

/// The file that comes after `file` in `log`, once `file` is no longer the current one.
fn successor(log: &Path, file: &BufReader<File>) -> Option<BufReader<File>> {
    let identity = |file: Metadata| (file.dev(), file.ino());
    let ours = file.get_ref().metadata().map(identity).ok();
    let is_ours = |path: &Path| path.metadata().map(identity).ok() == ours;
    if is_ours(log) {
        return None;
    }
    let all = files::all(log);
    // A file that is no longer among them was older than all that are.
    let at = all.iter().position(|path| is_ours(path)).map_or(0, |at| at + 1);
    let next = open(all.get(at)?).ok()?;
    // A rotation in between would have put another file under that name.
    (files::all(log) == all).then_some(next)
}

/// How a request ended, in the words of `--outcome`.
fn ending(entry: &Entry) -> &str {
    match (entry.text("outcome"), entry.text("action")) {
        ("", "") => "failed",
        ("", action) => action,
        (outcome, _) => outcome,
    }
}

fn row(entry: &Entry) -> String {
    let or_dash = |key| Some(entry.text(key)).filter(|text| !text.is_empty()).unwrap_or("-");
    let mut notes = Vec::new();
    notes.extend(entry.0.get("status").and_then(Value::as_u64).map(|status| status.to_string()));
    notes.extend(Some(entry.text("reason").to_owned()).filter(|reason| !reason.is_empty()));
    if let Some(answer) =
        entry.0.get("write").filter(|asked| asked.get("allow") == Some(&true.into()))
    {
        let by = |key: &str| answer.get("by")?.get(key);
        let uid = by("uid").map(|uid| format!(" by uid {uid}")).unwrap_or_default();
        let name = by("name").map(|name| format!(" as {name}")).unwrap_or_default();
        notes.push(format!("approved{uid}{name}"));
    }
    let notes = if notes.is_empty() { String::new() } else { format!("  ({})", notes.join(", ")) };
    let time = entry
        .text("time")
        .parse()
        .map_or_else(|_| "-".into(), |time: Timestamp| format!("{time:.0}"));
    let ending = ending(entry);
    format!("{time}  {ending:<9} {:.20} {:.300}{notes}", or_dash("method"), or_dash("url"))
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
