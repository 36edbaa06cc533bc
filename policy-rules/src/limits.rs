//! The `[limits]` of a policy: their keys, defaults and ranges.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

/// The effective limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// How long a hold waits for its answer.
    pub hold_time: Duration,
    /// The largest body or WebSocket message that can be held.
    pub hold_body_bytes: u64,
    /// The largest git push, or upload of Git LFS, that can be held.
    pub hold_push_bytes: u64,
    /// The total size of all held bodies.
    pub hold_total_bytes: u64,
    /// The holds that may wait at once.
    pub pending_holds: usize,
    /// The client connections that may be open at once.
    pub connections: usize,
    /// The client connections that may be open at once from one address.
    pub client_connections: usize,
    /// The requests that may be open at once on one HTTP/2 connection.
    pub streams: usize,
    /// The size of a request's head.
    pub header_bytes: usize,
    /// How long a client may take over a request's head.
    pub header_time: Duration,
    /// How long a TLS handshake may take, on either side.
    pub handshake_time: Duration,
    /// How long connecting to an origin may take.
    pub connect_time: Duration,
    /// How long an origin may take to begin its reply, once it has the whole request.
    pub reply_time: Duration,
    /// How long a connection, stream or socket may carry nothing.
    pub idle_time: Duration,
    /// How long replies may go on once the proxy is told to stop.
    pub stop_time: Duration,
    /// The certificates that are kept for reuse.
    pub certificates: usize,
}

pub(crate) struct Key {
    pub(crate) name: &'static str,
    default: u64,
    pub(crate) range: RangeInclusive<u64>,
}

const fn key(name: &'static str, default: u64, range: RangeInclusive<u64>) -> Key {
    Key { name, default, range }
}

const WEEK: u64 = 7 * 86_400;
const MANY: u64 = 1_000_000;

/// The order must match the pattern in [`ConfiguredLimits::effective`].
pub(crate) const KEYS: [Key; 16] = [
    key("hold_seconds", 900, 1..=WEEK),
    key("hold_body_bytes", 64 << 20, 0..=1 << 30),
    key("hold_push_bytes", 1 << 30, 0..=1 << 40),
    key("hold_total_bytes", 2 << 30, 0..=1 << 40),
    key("pending_holds", 2048, 1..=16_384),
    key("connections", 32_768, 1..=MANY),
    key("client_connections", 24_576, 1..=MANY),
    key("streams", 1024, 1..=16_384),
    key("header_bytes", 128 << 10, 1024..=256 << 10),
    key("header_seconds", 30, 1..=WEEK),
    key("handshake_seconds", 15, 1..=WEEK),
    key("connect_seconds", 15, 1..=WEEK),
    key("reply_seconds", 600, 1..=WEEK),
    key("idle_seconds", 3600, 1..=WEEK),
    key("stop_seconds", 5, 0..=WEEK),
    key("certificates", 4096, 1..=MANY),
];

/// The limits that a file sets, by key.
#[derive(Clone, Debug, Default)]
pub(crate) struct ConfiguredLimits(pub(crate) BTreeMap<&'static str, u64>);

impl ConfiguredLimits {
    pub(crate) fn effective(&self) -> Limits {
        let [
            hold,
            hold_body_bytes,
            hold_push_bytes,
            hold_total_bytes,
            pending_holds,
            connections,
            client_connections,
            streams,
            header_bytes,
            header,
            handshake,
            connect,
            reply,
            idle,
            stop,
            certificates,
        ] = KEYS.map(|key| self.value(&key));
        let count = |value| usize::try_from(value).unwrap_or(usize::MAX);
        Limits {
            hold_time: Duration::from_secs(hold),
            hold_body_bytes,
            hold_push_bytes,
            hold_total_bytes,
            pending_holds: count(pending_holds),
            connections: count(connections),
            client_connections: count(client_connections),
            streams: count(streams),
            header_bytes: count(header_bytes),
            header_time: Duration::from_secs(header),
            handshake_time: Duration::from_secs(handshake),
            connect_time: Duration::from_secs(connect),
            reply_time: Duration::from_secs(reply),
            idle_time: Duration::from_secs(idle),
            stop_time: Duration::from_secs(stop),
            certificates: count(certificates),
        }
    }

    /// A file that sets only the limit on bodies means it for pushes too.
    pub(crate) fn apply_body_limit_to_pushes(&mut self) {
        if let Some(&bytes) = self.0.get("hold_body_bytes") {
            self.0.entry("hold_push_bytes").or_insert(bytes);
        }
    }

    /// Adopts each limit that `other` sets lower.
    pub(crate) fn narrow(&mut self, other: &Self) {
        for key in &KEYS {
            if let Some(&theirs) = other.0.get(key.name) {
                self.0.insert(key.name, self.value(key).min(theirs));
            }
        }
    }

    fn value(&self, key: &Key) -> u64 {
        self.0.get(key.name).copied().unwrap_or(key.default)
    }
}
