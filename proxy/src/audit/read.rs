//! Reads a log back as requests, each write together with its outcome.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use serde_json::{Map, Value};

use super::chain::{Sealed, VERSION_1_START, bare};
use super::files::read_line;

/// A request's line. That of a write has the `outcome`, `status` and `reason` of its second line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry(pub(crate) Map<String, Value>);

#[derive(Default)]
pub(crate) struct Reader {
    /// The start of a line whose end has not been written yet.
    line: Vec<u8>,
    /// The writes whose outcome has not come, by run and number.
    open: BTreeMap<(String, u64), Entry>,
    /// Set at the first link, after which hb writes nothing but links.
    chained: bool,
    /// The lines that are not a log's.
    pub(crate) unreadable: u64,
}

impl Entry {
    /// The field, or nothing if it is not text.
    pub(crate) fn text(&self, key: &str) -> &str {
        self.0.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    /// Whether it was a write, or was held like one.
    pub(crate) fn writes(&self) -> bool {
        // Version 1 had no such field.
        let by_method =
            || !matches!(self.text("method"), "" | "GET" | "HEAD" | "OPTIONS" | "CONNECT");
        let said = self.0.get("writes").and_then(Value::as_bool);
        self.0.contains_key("write") || said.unwrap_or_else(by_method)
    }

    fn key(&self) -> Option<(String, u64)> {
        Some((self.text("run").into(), self.0.get("request")?.as_u64()?))
    }
}

impl Reader {
    /// The next entry that is complete, or `None` at the present end of `file`.
    pub(crate) fn next(&mut self, file: &mut impl BufRead) -> io::Result<Option<Entry>> {
        while read_line(file, &mut self.line)? {
            if let Some(entry) = self.end_line() {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Takes what was read as a whole line, as at the end of a file that no longer grows.
    pub(crate) fn end_line(&mut self) -> Option<Entry> {
        let line = std::mem::take(&mut self.line);
        let line = Some(bare(&line)).filter(|line| !line.is_empty())?;
        let is_link = Sealed::parse(line).is_some();
        self.chained |= is_link;
        let is_hbs = is_link || !self.chained && line.starts_with(VERSION_1_START);
        let parsed = serde_json::from_slice(line).ok().filter(|_| is_hbs).map(Entry);
        let Some(entry) = parsed.filter(|entry| !entry.text("event").is_empty()) else {
            self.unreadable += 1;
            return None;
        };
        match entry.text("event") {
            "request" if entry.writes() && entry.text("action") == "forwarded" => {
                self.open.insert(entry.key()?, entry).map(unknown)
            }
            "request" => Some(entry),
            "outcome" => {
                let Some(mut write) = self.open.remove(&entry.key()?) else { return Some(entry) };
                for field in ["outcome", "status", "reason"] {
                    write.0.insert(field.into(), entry.0.get(field).cloned().unwrap_or_default());
                }
                Some(write)
            }
            _ => None,
        }
    }

    /// Gives up on the writes that have no outcome, but for those of the run `still_running`.
    pub(crate) fn unsettled(&mut self, still_running: Option<&str>) -> Vec<Entry> {
        let over = self.open.extract_if(.., |(run, _), _| Some(run.as_str()) != still_running);
        over.map(|(_, write)| unknown(write)).collect()
    }
}

fn unknown(mut write: Entry) -> Entry {
    write.0.insert("outcome".into(), "unknown".into());
    write
}
