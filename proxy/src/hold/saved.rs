//! `answers.jsonl`, which has the answers of scope `always`. Any number of runs may share it.

use std::collections::HashMap;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use hb_audit::Approver;
use hb_control::Scope;
use hb_policy::WritePattern;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::answers::Answer;
use super::topic::Subject;
use crate::lock;

/// The version of a line about a site.
const SITE_VERSION: u32 = 1;

/// The version of a line about a pattern of writes. A release that knows only sites skips such a line, and keeps it.
const PATTERN_VERSION: u32 = 2;

/// Answers, by the id of their subject.
type ById = HashMap<String, (Subject, Answer)>;

#[derive(Debug)]
pub(super) struct SavedAnswers {
    path: PathBuf,
    cache: Mutex<Cache>,
}

/// The last answer for each subject. `stamp` is the file's inode, size and modification time when it was read.
#[derive(Debug, Default)]
struct Cache {
    stamp: Option<(u64, u64, SystemTime)>,
    answers: ById,
}

#[derive(Serialize, Deserialize)]
struct SavedLine {
    version: u32,
    time: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    site: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pattern: Option<WritePattern>,
    allow: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by: Option<Approver>,
}

impl SavedLine {
    fn new(subject: &Subject, answer: &Answer) -> Self {
        let Answer { at: time, allow, by, .. } = answer.clone();
        let pattern = subject.pattern.as_deref().cloned();
        let (version, site) = match pattern {
            Some(_) => (PATTERN_VERSION, None),
            None => (SITE_VERSION, Some(subject.id.clone())),
        };
        Self { version, time, site, pattern, allow, by }
    }

    fn parse(text: &str) -> Option<(Subject, Answer)> {
        let Self { version, time, site, pattern, allow, by } = serde_json::from_str(text).ok()?;
        let subject = match (version, site, pattern) {
            (SITE_VERSION, Some(site), None) => Subject::site(site),
            // The pattern of a refusal is too wide to approve.
            (PATTERN_VERSION, None, Some(pattern)) if pattern.is_for_reading() || !allow => {
                Subject::pattern(pattern)
            }
            _ => return None,
        };
        let scope = Some(Scope::Always);
        Some((subject, Answer { allow, scope, by, at: time, digest_key: None, cause: None }))
    }
}

impl SavedAnswers {
    pub(super) fn new(state: &Path) -> Self {
        Self { path: state.join("answers.jsonl"), cache: Mutex::default() }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Calls `look` with the current answers. The file is parsed again only if it has changed.
    pub(super) fn read<T>(&self, look: impl FnOnce(&ById) -> T) -> T {
        let stamp = self
            .path
            .metadata()
            .and_then(|file| Ok((file.ino(), file.len(), file.modified()?)))
            .ok();
        let mut cache = lock(&self.cache);
        if cache.stamp != stamp {
            // A failure to read is not cached, because it may be temporary.
            *cache = self
                .text()
                .map(|text| Cache { stamp, answers: self.parse(&text) })
                .unwrap_or_default();
        }
        look(&cache.answers)
    }

    pub(super) fn set(&self, subject: &Subject, answer: &Answer) -> io::Result<()> {
        self.replace(subject, Some(&SavedLine::new(subject, answer))).map(drop)
    }

    /// Returns whether there was an answer about `subject`.
    pub(super) fn remove(&self, subject: &Subject) -> io::Result<bool> {
        if self.path.exists() { self.replace(subject, None) } else { Ok(false) }
    }

    /// Writers hold a file lock and rename a whole new file into place, so readers need no lock.
    fn replace(&self, subject: &Subject, new: Option<&SavedLine>) -> io::Result<bool> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let lock_file = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.path.with_extension("lock"))?;
        lock_file.lock()?;
        let text = self.text()?;
        let is_about =
            |line: &&str| SavedLine::parse(line).is_some_and(|(about, _)| about == *subject);
        let (old, others): (Vec<_>, Vec<_>) = text.lines().partition(is_about);
        let is_denial =
            |line: &&str| SavedLine::parse(line).is_some_and(|(_, answer)| !answer.allow);
        if new.is_some_and(|line| line.allow) && old.last().is_some_and(is_denial) {
            tracing::warn!(
                "{} stays denied, because it was denied in another run meanwhile: `hb-proxy answers revoke` undoes that",
                subject.label
            );
            return Ok(true);
        }
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        let new = new.map(serde_json::to_string).transpose()?;
        let lines: String =
            others.into_iter().chain(new.as_deref()).flat_map(|line| [line, "\n"]).collect();
        draft.write_all(lines.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        lock(&self.cache).stamp = None;
        Ok(!old.is_empty())
    }

    fn text(&self) -> io::Result<String> {
        match std::fs::read(&self.path) {
            Ok(bytes) => Ok(hb_policy::decode_text(&bytes)
                .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            Err(error) => Err(error),
        }
    }

    /// A line that cannot be read grants nothing.
    fn parse(&self, text: &str) -> ById {
        let read_line = |(text, number): (&str, u64)| match SavedLine::parse(text) {
            Some((subject, answer)) => Some((subject.id.clone(), (subject, answer))),
            None => {
                let path = self.path.display();
                tracing::warn!(
                    "{path}:{number} is not an answer that this hb can read: remove the line"
                );
                None
            }
        };
        text.lines()
            .zip(1..)
            .filter(|(text, _)| !text.trim().is_empty())
            .filter_map(read_line)
            .collect()
    }
}
