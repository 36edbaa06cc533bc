//! The hash chain that ties each line of a log to the one before it.
//!
//! A line ends in `,"hash":"…"}`. That is the SHA-256 of the previous line's hash, in hex, followed
//! by this line's bytes up to that comma. So no JSON has to be put in a canonical form.

use serde::{Deserialize, Serialize};

use crate::digest::Hasher;

/// The version of the format. Version 1 had no chain.
pub(super) const VERSION: u32 = 2;

pub(super) const VERSION_1_START: &[u8] = b"{\"version\":1,";

const HASH_KEY: &str = ",\"hash\":\"";
const HASH_DIGITS: usize = 64;

/// The place of a line in its chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Link {
    pub(crate) seq: u64,
    pub(crate) hash: String,
}

/// A line that has the form of a link. Whether its hash is right is not known yet.
pub(super) struct Sealed<'a> {
    content: &'a [u8],
    pub(super) link: Link,
}

/// A line about the chain itself.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub(super) enum Joint {
    /// The first line of a file that goes on from another.
    Continued { prev: String },
    /// The writer found these lines after the last link, and went on behind them.
    Recovered { skipped_lines: u64, skipped_sha256: String },
    /// The log could not be written for a while, and lacks this many lines.
    Resumed { lost_lines: u64 },
}

/// Lines that are no links, such as one that a crash cut short.
#[derive(Default)]
pub(super) struct Skipped {
    lines: u64,
    hasher: Hasher,
}

impl Link {
    /// What comes before a log's first line.
    pub(super) fn origin() -> Self {
        Self { seq: 0, hash: "0".repeat(HASH_DIGITS) }
    }

    /// The line after this one, with the fields of the JSON `object`, and its link.
    pub(super) fn seal_next(&self, object: &[u8]) -> (Vec<u8>, Self) {
        let fields = object.get(1..object.len().saturating_sub(1)).unwrap_or_default();
        let mut line = self.start_of_next().into_bytes();
        line.reserve(fields.len() + 2 * HASH_DIGITS);
        line.extend(fields);
        let next = Self { seq: self.seq.saturating_add(1), hash: self.hash_of_next(&line) };
        for piece in [HASH_KEY, &next.hash, "\"}\n"] {
            line.extend(piece.as_bytes());
        }
        (line, next)
    }

    /// Whether `line` is just the start of the next. A power cut can also leave zeros for the rest.
    pub(super) fn is_torn_next(&self, line: &[u8]) -> bool {
        let written = line.split(|byte| *byte == 0).next().unwrap_or_default();
        written.iter().zip(self.start_of_next().as_bytes()).all(|(ours, theirs)| ours == theirs)
            && serde_json::from_slice::<serde::de::IgnoredAny>(written).is_err()
    }

    fn start_of_next(&self) -> String {
        format!("{{\"version\":{VERSION},\"seq\":{},", self.seq.saturating_add(1))
    }

    fn hash_of_next(&self, content: &[u8]) -> String {
        Hasher::default().with(self.hash.as_bytes()).with(content).hex()
    }
}

impl<'a> Sealed<'a> {
    pub(super) fn parse(line: &'a [u8]) -> Option<Self> {
        let (content, end) =
            line.split_at(line.len().checked_sub(HASH_KEY.len() + HASH_DIGITS + 2)?);
        let hash = str::from_utf8(end).ok()?.strip_prefix(HASH_KEY)?.strip_suffix("\"}")?;
        let rest = content.strip_prefix(format!("{{\"version\":{VERSION},\"seq\":").as_bytes())?;
        let seq = str::from_utf8(rest.split(|byte| *byte == b',').next()?).ok()?.parse().ok()?;
        let link = Link { seq, hash: hash.into() };
        hash.bytes().all(|digit| digit.is_ascii_hexdigit()).then_some(Self { content, link })
    }

    pub(super) fn follows(&self, previous: &Link) -> bool {
        previous.hash_of_next(self.content) == self.link.hash
    }
}

impl Skipped {
    pub(super) fn add(&mut self, line: &[u8]) {
        self.lines += 1;
        self.hasher.add(line);
        self.hasher.add(b"\n");
    }

    /// The line that accounts for them, if there are any.
    pub(super) fn joint(self) -> Option<Joint> {
        let skipped_sha256 = self.hasher.hex();
        (self.lines > 0).then_some(Joint::Recovered { skipped_lines: self.lines, skipped_sha256 })
    }
}

/// A line without what an editor or a transfer may have put round it.
pub(super) fn bare(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}
