//! Answers that reach beyond one hold: for the run, in memory, or for good, in the state folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use hb_control::Scope;
use hb_policy::Request;
use serde::{Deserialize, Serialize};

use crate::digest::sha256_hex;
use crate::journal::Journal;
use crate::lock;

/// The version of the lines in `answers.jsonl`.
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Answer {
    pub(crate) allow: bool,
    pub(crate) scope: Option<Scope>,
}

/// What an answer is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    /// A registrable domain, with its port unless that is 80 or 443.
    Visit(String),
    /// A digest of the methods and the URL.
    Write(String),
}

#[derive(Debug)]
pub(crate) struct Answers {
    path: PathBuf,
    for_run: Mutex<HashMap<Subject, bool>>,
    kept: Mutex<Kept>,
}

/// The file's content, and the size and time at which it was read. Other runs add to it.
#[derive(Debug, Default)]
struct Kept {
    stamp: Option<(u64, SystemTime)>,
    sites: HashMap<String, bool>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    time: jiff::Timestamp,
    site: String,
    allow: bool,
}

impl Subject {
    pub(super) fn write(request: &Request) -> Self {
        let text = format!("{} {:?} {}", request.method(), request.overrides(), request.target());
        Self::Write(sha256_hex(text.as_bytes()))
    }
}

impl Answers {
    pub(crate) fn new(state: &Path) -> Self {
        Self {
            path: state.join("answers.jsonl"),
            for_run: Mutex::default(),
            kept: Mutex::default(),
        }
    }

    pub(super) fn recall(&self, subject: &Subject) -> Option<Answer> {
        if let Some(&allow) = lock(&self.for_run).get(subject) {
            return Some(Answer { allow, scope: Some(Scope::Run) });
        }
        let Subject::Visit(site) = subject else { return None };
        let stamp = self.path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
        let mut kept = lock(&self.kept);
        if kept.stamp != stamp {
            *kept = Kept { stamp, sites: self.read() };
        }
        kept.sites.get(site).map(|&allow| Answer { allow, scope: Some(Scope::Always) })
    }

    pub(super) fn remember(&self, subject: &Subject, Answer { allow, scope }: Answer) {
        match (subject, scope) {
            (Subject::Visit(site), Some(Scope::Always)) => {
                let line = Line {
                    version: VERSION,
                    time: jiff::Timestamp::now(),
                    site: site.clone(),
                    allow,
                };
                let Err(error) = Journal::open(&self.path).and_then(|file| file.append(&line))
                else {
                    return;
                };
                let path = self.path.display();
                tracing::warn!(
                    "the answer for {site} holds for this run only: cannot write {path}: {error}"
                );
            }
            (_, Some(Scope::Run)) => {}
            _ => return,
        }
        lock(&self.for_run).insert(subject.clone(), allow);
    }

    /// Takes back a yes that was given for the run.
    pub(super) fn forget(&self, subject: &Subject) {
        let mut for_run = lock(&self.for_run);
        if for_run.get(subject) == Some(&true) {
            for_run.remove(subject);
        }
    }

    /// The last answer for each site. A line that cannot be read grants nothing.
    fn read(&self) -> HashMap<String, bool> {
        let bytes = std::fs::read(&self.path).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        let read_line = |(text, number): (&str, u64)| match serde_json::from_str(text) {
            Ok(Line { version: VERSION, site, allow, .. }) => Some((site, allow)),
            _ => {
                let path = self.path.display();
                tracing::warn!(
                    "{path}:{number} is not an answer that this hb can read: remove the line"
                );
                None
            }
        };
        lines.filter(|(text, _)| !text.trim().is_empty()).filter_map(read_line).collect()
    }
}
