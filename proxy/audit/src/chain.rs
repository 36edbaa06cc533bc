//! The hash chain that ties each line of a log to the one before it.
//!
//! A line ends in `,"hash":"…"}`. That is the SHA-256 of the previous line's hash, in hex, followed
//! by this line's bytes up to that comma. Hashing raw bytes means that JSON needs no canonical form.

use std::io::Write;

use aws_lc_rs::digest::{Context, SHA256};
use encoding_rs::{Encoding, UTF_8};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The version of the format.
pub(crate) const VERSION: u32 = 2;

const HASH_KEY: &str = ",\"hash\":\"";
const HASH_DIGITS: usize = 64;

/// The most that the chain adds to a line: the version, a number of 20 digits, and the hash.
pub(crate) const MAX_ADDED_BYTES: usize =
    "\"version\":2,\"seq\":,".len() + 20 + HASH_KEY.len() + HASH_DIGITS + "\"\n".len();

/// The position of a line in its chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// The line's number, counted from 1 across all files of the log.
    pub seq: u64,
    /// The line's hash, in hex.
    pub hash: String,
}

/// A line that has a sequence number and a hash. The hash has not been checked.
pub(crate) struct ChainedLine<'a> {
    hashed_bytes: &'a [u8],
    pub(crate) link: Link,
}

/// A line that is about no request.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub(crate) enum ChainEvent {
    /// The first line of a file that continues another.
    Continued { prev: String },
    /// The writer found these lines after the last chained one, and continued behind them.
    Recovered { skipped_lines: u64, skipped_sha256: String },
    /// The log could not be written for a while, and lacks this many lines.
    Resumed { lost_lines: u64 },
    /// The proxy has started with this policy.
    Start(PolicyInForce),
    /// This policy replaces the earlier one.
    Reload(PolicyInForce),
}

/// Which policy applies, and to whom.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyInForce {
    /// The id of the run.
    pub run: String,
    /// The client that has this policy as its own. Without one, it is that of `--policy`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// Both are `None` for a client that is refused for lack of a usable policy.
    #[serde(flatten)]
    pub hashes: PolicyHashes,
}

/// Why a policy takes effect.
#[derive(Clone, Copy, Debug)]
pub enum PolicyEvent {
    /// The proxy has started.
    Start,
    /// The policy was read again.
    Reload,
}

/// The SHA-256 of each policy file that was given, in hex.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyHashes {
    /// That of `--policy`.
    pub policy_sha256: Option<String>,
    /// That of `--within`.
    pub within_sha256: Option<String>,
}

/// Consecutive lines outside the chain, such as one that a crash cut short.
pub(crate) struct SkippedLines {
    count: u64,
    hash: Context,
}

impl ChainEvent {
    /// The event as a JSON object, with the current time.
    pub(crate) fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Timed<'a> {
            time: Timestamp,
            #[serde(flatten)]
            event: &'a ChainEvent,
        }
        serde_json::to_vec(&Timed { time: Timestamp::now(), event: self })
    }
}

impl Link {
    /// The link that precedes a log's first line.
    pub(crate) fn origin() -> Self {
        Self { seq: 0, hash: "0".repeat(HASH_DIGITS) }
    }

    /// Builds the next line from the fields of the JSON `object`, at the end of `lines`. Returns its link.
    pub(crate) fn chain_next(&self, object: &[u8], lines: &mut Vec<u8>) -> Self {
        let start = lines.len();
        lines.reserve(object.len() + MAX_ADDED_BYTES);
        self.add_prefix_of_next(lines);
        lines.extend(object.get(1..object.len().saturating_sub(1)).unwrap_or_default());
        let hash = self.hash_of_next(lines.get(start..).unwrap_or_default());
        for piece in [HASH_KEY, &hash, "\"}\n"] {
            lines.extend(piece.as_bytes());
        }
        Self { seq: self.seq.saturating_add(1), hash }
    }

    /// Whether `line` could be the next line, cut short. After a power cut, zeros may replace the rest.
    pub(crate) fn is_torn_next(&self, line: &[u8]) -> bool {
        let written = line.split(|byte| *byte == 0).next().unwrap_or_default();
        let mut prefix = Vec::new();
        self.add_prefix_of_next(&mut prefix);
        written.iter().zip(&prefix).all(|(found, wanted)| found == wanted)
            && serde_json::from_slice::<serde::de::IgnoredAny>(written).is_err()
    }

    fn add_prefix_of_next(&self, line: &mut Vec<u8>) {
        let _ = write!(line, "{{\"version\":{VERSION},\"seq\":{},", self.seq.saturating_add(1));
    }

    fn hash_of_next(&self, bytes: &[u8]) -> String {
        let mut hash = Context::new(&SHA256);
        hash.update(self.hash.as_bytes());
        hash.update(bytes);
        // `hex::encode` would push the digits one at a time.
        let mut digits = vec![0; HASH_DIGITS];
        let _ = hex::encode_to_slice(hash.finish(), &mut digits);
        String::from_utf8(digits).unwrap_or_default()
    }
}

impl<'a> ChainedLine<'a> {
    pub(crate) fn parse(line: &'a [u8]) -> Option<Self> {
        let (hashed_bytes, end) =
            line.split_at(line.len().checked_sub(HASH_KEY.len() + HASH_DIGITS + 2)?);
        let hash = str::from_utf8(end).ok()?.strip_prefix(HASH_KEY)?.strip_suffix("\"}")?;
        let prefix = format!("{{\"version\":{VERSION},\"seq\":");
        let rest = hashed_bytes.strip_prefix(prefix.as_bytes())?;
        let seq = str::from_utf8(rest.split(|byte| *byte == b',').next()?).ok()?.parse().ok()?;
        let link = Link { seq, hash: hash.into() };
        hash.bytes().all(|digit| digit.is_ascii_hexdigit()).then_some(Self { hashed_bytes, link })
    }

    pub(crate) fn follows(&self, previous: &Link) -> bool {
        previous.hash_of_next(self.hashed_bytes) == self.link.hash
    }
}

impl Default for SkippedLines {
    fn default() -> Self {
        Self { count: 0, hash: Context::new(&SHA256) }
    }
}

impl SkippedLines {
    pub(crate) fn add(&mut self, line: &[u8]) {
        self.count += 1;
        self.hash.update(line);
        self.hash.update(b"\n");
    }

    /// The `recovered` line that accounts for the skipped lines, if there are any.
    pub(crate) fn into_event(self) -> Option<ChainEvent> {
        (self.count > 0).then(|| ChainEvent::Recovered {
            skipped_lines: self.count,
            skipped_sha256: hex::encode(self.hash.finish()),
        })
    }
}

/// Removes the byte-order mark and the white space that an editor or a file transfer may have added.
pub(crate) fn trim(line: &[u8]) -> &[u8] {
    let mark = Encoding::for_bom(line).filter(|(encoding, _)| *encoding == UTF_8);
    line.get(mark.map_or(0, |(_, length)| length)..).unwrap_or_default().trim_ascii()
}
