//! A policy, loaded.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use crate::entry::{Effect, Entry, LOOPBACK};
use crate::file::{self, PolicyError};
use crate::layer::Layer;
use crate::lint::Test;
use crate::site::Site;

/// Which sites may be read or written. The default policy asks about every site.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub(crate) own: Layer,
    /// Each judges a request by itself, and the strictest verdict stands.
    pub(crate) within: Vec<Layer>,
    pub(crate) hold_time: Option<Duration>,
    pub(crate) hold_body_bytes: Option<u64>,
    pub(crate) tests: Vec<Test>,
    /// The sites that are marked `inspect = false`.
    pub(crate) uninspected: Vec<Site>,
}

/// How far a site is trusted, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Reads and writes pass.
    Writable,
    /// Reads pass, and writes wait for a person.
    ReadOnly,
    /// Nothing passes.
    Blocked,
}

/// The `[limits]` of a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// How long a hold waits for its answer.
    pub hold_time: Duration,
    /// The largest body that can be held.
    pub hold_body_bytes: u64,
}

impl Policy {
    /// Reads the bytes of a policy file: TOML, in UTF-8 or UTF-16.
    pub fn parse(bytes: &[u8]) -> Result<Self, PolicyError> {
        file::parse(bytes)
    }

    /// Adds an entry, as if the file had listed `site` under `tier`.
    pub fn add(&mut self, tier: Tier, site: &str) -> Result<(), PolicyError> {
        self.own.insert(Entry::new(Site::parse(site)?, Effect::Tier(tier))?);
        Ok(())
    }

    /// Puts this policy within `other`. From now on, the stricter of their verdicts stands.
    pub fn narrow(&mut self, other: Self) {
        let limits = self.limits();
        self.hold_time = Some(limits.hold_time.min(other.hold_time.unwrap_or(Duration::MAX)));
        self.hold_body_bytes =
            Some(limits.hold_body_bytes.min(other.hold_body_bytes.unwrap_or(u64::MAX)));
        for mut layer in std::iter::once(other.own).chain(other.within) {
            layer.within = true;
            self.within.push(layer);
        }
    }

    /// The limits on holds.
    pub fn limits(&self) -> Limits {
        Limits {
            hold_time: self.hold_time.unwrap_or(Duration::from_secs(900)),
            hold_body_bytes: self.hold_body_bytes.unwrap_or(64 << 20),
        }
    }

    /// The ports that the policy opens for `localhost`, 127.0.0.1 or ::1, in rising order.
    pub fn loopback_ports(&self, now: SystemTime) -> Vec<u16> {
        let opens_loopback = |entry: &Entry| {
            let host = &entry.site.host;
            let local = host.is_localhost()
                || host.address().is_some_and(|address| LOOPBACK.contains(&address));
            local
                && entry.is_live(instant(now))
                && LOOPBACK.iter().any(|address| entry.opens(*address))
        };
        let opening = self.own.entries().iter().filter(|entry| opens_loopback(entry));
        let mut ports: Vec<_> = opening.filter_map(|entry| entry.site.port).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// The sites that the policy marks `inspect = false`.
    pub fn uninspected_sites(&self) -> Vec<String> {
        self.uninspected.iter().map(Site::to_string).collect()
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&self.own).chain(&self.within)
    }
}

impl Tier {
    /// The tier's key in a policy file.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Writable => "writable",
            Self::ReadOnly => "read_only",
            Self::Blocked => "blocked",
        }
    }
}

pub(crate) fn instant(now: SystemTime) -> Timestamp {
    Timestamp::try_from(now).unwrap_or(Timestamp::MAX)
}
