//! Reads a run's audit log, which a crash does not lose.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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
    let mut reader = Reader::new(folder, most);
    reader.catch_up(is_wanted)?;
    Ok((reader.kept.into_values().collect(), reader.count))
}

/// Follows a log as it grows, and parses each line once.
pub(crate) struct Reader {
    folder: PathBuf,
    most: usize,
    /// How far each file has been read, by its inode, since a full file gets another name.
    offsets: HashMap<u64, u64>,
    kept: BTreeMap<u64, Request>,
    count: usize,
}

impl Reader {
    /// It keeps the latest `most` requests.
    pub(crate) fn new(folder: &Path, most: usize) -> Self {
        Self {
            folder: folder.into(),
            most,
            offsets: HashMap::new(),
            kept: BTreeMap::new(),
            count: 0,
        }
    }

    /// Those that it has kept, in order.
    pub(crate) fn requests(&self) -> impl Iterator<Item = &Request> {
        self.kept.values()
    }

    /// Reads what has been added, and keeps the requests that are wanted.
    pub(crate) fn catch_up(&mut self, is_wanted: impl Fn(&Request) -> bool) -> io::Result<()> {
        let mut offsets = HashMap::new();
        for mut file in open_all(&self.folder)? {
            let inode = file.metadata()?.ino();
            let mut offset = self.offsets.get(&inode).copied().unwrap_or_default();
            file.seek(SeekFrom::Start(offset))?;
            let (mut file, mut bytes) = (BufReader::new(file), Vec::new());
            while file.read_until(b'\n', &mut bytes)? > 0 {
                match serde_json::from_slice(&bytes) {
                    Ok(line) => self.take_in(line, &is_wanted),
                    // The rest of it may be on its way.
                    Err(_) if !bytes.ends_with(b"\n") => break,
                    // A torn line is a receipt whose write never left.
                    Err(_) => {}
                }
                offset += bytes.len() as u64;
                bytes.clear();
            }
            offsets.insert(inode, offset);
        }
        self.offsets = offsets;
        Ok(())
    }

    fn take_in(&mut self, mut line: Request, is_wanted: impl Fn(&Request) -> bool) {
        if let Some(earlier) = self.kept.get_mut(&line.request) {
            if line.event == "outcome" {
                (earlier.outcome, earlier.status, earlier.reason) =
                    (line.outcome, line.status, line.reason);
            }
        } else if line.event == "request" {
            let has_left = line.writes && line.was_forwarded();
            line.outcome = has_left.then(|| "unknown".into());
            if is_wanted(&line) {
                self.count += 1;
                self.kept.insert(line.request, line);
            }
            if self.kept.len() > self.most {
                self.kept.pop_first();
            }
        }
    }
}

/// The log's files, oldest first. If the proxy starts a new one meanwhile, one could be missed, so they are opened anew.
fn open_all(folder: &Path) -> io::Result<Vec<File>> {
    loop {
        let names = files(folder);
        let opened = names.iter().map(|name| File::open(folder.join(name))).collect();
        if files(folder) == names {
            return opened;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_line_is_parsed_once_however_the_log_grows() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join(AUDIT_LOG);
        let append = |text: &str| {
            let mut file = File::options().create(true).append(true).open(&log).unwrap();
            file.write_all(text.as_bytes()).unwrap();
        };
        let (mut reader, judged) = (Reader::new(folder.path(), 10), std::cell::Cell::new(0));
        let mut outcomes = || {
            let is_wanted = |request: &Request| {
                judged.set(judged.get() + 1);
                request.writes
            };
            reader.catch_up(is_wanted).unwrap();
            reader.requests().map(|request| request.outcome.clone().unwrap()).collect::<Vec<_>>()
        };
        append("{\"event\":\"request\",\"request\":1}\n{\"event\":\"request\",\"request\":2,");
        assert!(outcomes().is_empty());
        append("\"writes\":true,\"action\":\"forwarded\"}\n{\"torn\n");
        assert_eq!(outcomes(), ["unknown"]);
        fs::rename(&log, folder.path().join("audit.jsonl.1")).unwrap();
        append("{\"event\":\"outcome\",\"request\":2,\"outcome\":\"sent\"}\n");
        assert_eq!([outcomes(), outcomes()], [["sent"]; 2]);
        assert_eq!(judged.get(), 2);
    }
}
