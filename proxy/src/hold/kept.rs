//! `answers.jsonl`, the answers that last. Any number of runs may share it.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use hb_control::Scope;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::answers::{Answer, Approver};
use crate::lock;

/// The version of the lines.
const VERSION: u32 = 1;

#[derive(Debug)]
pub(super) struct Kept {
    path: PathBuf,
    read: Mutex<Reading>,
}

/// The last answer for each site, and the file's inode, size and time when that was read.
#[derive(Debug, Default)]
struct Reading {
    stamp: Option<(u64, u64, SystemTime)>,
    sites: HashMap<String, Answer>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    time: Timestamp,
    site: String,
    allow: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by: Option<Approver>,
}

impl Kept {
    pub(super) fn new(state: &Path) -> Self {
        Self { path: state.join("answers.jsonl"), read: Mutex::default() }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Looks at the answers as they are now.
    pub(super) fn with<T>(&self, look: impl FnOnce(&HashMap<String, Answer>) -> T) -> T {
        let stamp = self
            .path
            .metadata()
            .and_then(|file| Ok((file.ino(), file.len(), file.modified()?)))
            .ok();
        let mut reading = lock(&self.read);
        if reading.stamp != stamp {
            // A failure to read is not remembered, since it may pass.
            *reading = self
                .text()
                .map(|text| Reading { stamp, sites: self.parse(&text) })
                .unwrap_or_default();
        }
        look(&reading.sites)
    }

    pub(super) fn set(&self, site: &str, answer: &Answer) -> io::Result<()> {
        let (time, allow, by) = (answer.at, answer.allow, answer.by.clone());
        let line =
            serde_json::to_string(&Line { version: VERSION, time, site: site.into(), allow, by })?;
        self.replace(site, Some((&line, allow))).map(drop)
    }

    /// Says whether there was an answer for `site`.
    pub(super) fn remove(&self, site: &str) -> io::Result<bool> {
        if self.path.exists() { self.replace(site, None) } else { Ok(false) }
    }

    /// Writers take turns under a lock, and swap in a whole new file, so that readers need none.
    fn replace(&self, site: &str, new: Option<(&str, bool)>) -> io::Result<bool> {
        let turn = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.path.with_extension("lock"))?;
        turn.lock()?;
        let text = self.text()?;
        let is_about =
            |line: &&str| serde_json::from_str::<Line>(line).is_ok_and(|line| line.site == site);
        let (old, others): (Vec<_>, Vec<_>) = text.lines().partition(is_about);
        let is_no = |line: &&str| serde_json::from_str::<Line>(line).is_ok_and(|line| !line.allow);
        if new.is_some_and(|(_, allow)| allow) && old.last().is_some_and(is_no) {
            tracing::warn!(
                "{site} stays denied, as another run was told meanwhile: `hb-proxy answers revoke` undoes that"
            );
            return Ok(true);
        }
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        let lines: String = others
            .into_iter()
            .chain(new.map(|(line, _)| line))
            .flat_map(|line| [line, "\n"])
            .collect();
        draft.write_all(lines.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        lock(&self.read).stamp = None;
        Ok(!old.is_empty())
    }

    fn text(&self) -> io::Result<String> {
        match std::fs::read(&self.path) {
            Ok(bytes) => Ok(hb_policy::saved_text(&bytes)
                .unwrap_or_else(|| String::from_utf8_lossy(&bytes).into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            Err(error) => Err(error),
        }
    }

    /// A line that cannot be read grants nothing.
    fn parse(&self, text: &str) -> HashMap<String, Answer> {
        let read_line = |(text, number): (&str, u64)| match serde_json::from_str(text) {
            Ok(Line { version: VERSION, time, site, allow, by }) => Some((
                site,
                Answer { allow, scope: Some(Scope::Always), by, at: time, digest_key: None },
            )),
            _ => {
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
