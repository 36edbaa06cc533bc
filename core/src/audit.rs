//! Reads a run's audit log, which a crash does not lose.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) const AUDIT_LOG: &str = "audit.jsonl";

/// A request, with the outcome of its later line.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Request {
    #[serde(skip_serializing)]
    event: String,
    #[serde(skip_serializing)]
    request: u64,
    time: String,
    method: Option<String>,
    url: Option<String>,
    verdict: Option<String>,
    action: Option<String>,
    pub(crate) reason: Option<String>,
    pub(crate) status: Option<u16>,
    pub(crate) writes: bool,
    /// The person's answer, if the write needed one.
    pub(crate) write: Option<Answer>,
    /// Of a write that was forwarded: `sent`, `not-sent` or `unknown`.
    pub(crate) outcome: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Answer {
    /// Absent if an earlier answer covered it.
    pub(crate) hold: Option<String>,
    allow: Option<bool>,
    scope: Option<String>,
    size: Option<u64>,
}

impl Request {
    pub(crate) fn time(&self) -> Option<jiff::Timestamp> {
        self.time.parse().ok()
    }

    pub(crate) fn method(&self) -> &str {
        self.method.as_deref().unwrap_or_default()
    }

    pub(crate) fn url(&self) -> &str {
        self.url.as_deref().unwrap_or_default()
    }

    /// Its site and its path.
    pub(crate) fn place(&self) -> &str {
        place_of(self.url())
    }

    pub(crate) fn site(&self) -> &str {
        self.place().split('/').next().unwrap_or_default()
    }

    pub(crate) fn was_forwarded(&self) -> bool {
        self.action.as_deref() == Some("forwarded")
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.reason.is_some()
    }

    /// Whether the site has answered with an error.
    pub(crate) fn was_rejected(&self) -> bool {
        self.status.is_some_and(|status| status >= 400)
    }
}

pub(crate) fn place_of(url: &str) -> &str {
    url.split_once("://").unwrap_or_default().1.split('?').next().unwrap_or_default()
}

/// The names of the log's files, oldest first.
pub(crate) fn files(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<_> = names.filter(|name| name.starts_with(AUDIT_LOG)).collect();
    names.sort_by_key(|name| (name == AUDIT_LOG, name.clone()));
    names
}

/// The latest `most` of the requests that are wanted, in order, and how many there are in all.
pub(crate) fn requests(
    folder: &Path,
    most: usize,
    is_wanted: impl Fn(&Request) -> bool,
) -> io::Result<(Vec<Request>, usize)> {
    let (mut kept, mut count) = (BTreeMap::<u64, Request>::new(), 0);
    for name in files(folder) {
        for line in BufReader::new(File::open(folder.join(name))?).split(b'\n') {
            // A torn line is a receipt whose write never left.
            let Ok(mut line) = serde_json::from_slice::<Request>(&line?) else { continue };
            if let Some(earlier) = kept.get_mut(&line.request) {
                if line.event == "outcome" {
                    (earlier.outcome, earlier.status, earlier.reason) =
                        (line.outcome, line.status, line.reason);
                }
            } else if line.event == "request" {
                let has_left = line.writes && line.was_forwarded();
                line.outcome = has_left.then(|| "unknown".into());
                if is_wanted(&line) {
                    count += 1;
                    kept.insert(line.request, line);
                }
                if kept.len() > most {
                    kept.pop_first();
                }
            }
        }
    }
    Ok((kept.into_values().collect(), count))
}
