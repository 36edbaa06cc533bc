//! A policy, loaded.

use std::time::SystemTime;

use jiff::Timestamp;

use crate::entry::{Effect, Entry, LOOPBACK};
use crate::file::{self, PolicyError};
use crate::layer::Layer;
use crate::limits::{Limits, Stated};
use crate::lint::Test;
use crate::parent::Parent;
use crate::secret::Secret;
use crate::site::Site;
use crate::tools::Tools;

/// Which sites may be read or written. The default policy asks about every site.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub(crate) own: Layer,
    /// Each judges a request by itself, and the strictest verdict stands.
    pub(crate) within: Vec<Layer>,
    /// Policies that only refuse: what they allow, hold or ask about makes no difference.
    pub(crate) blocking: Vec<Layer>,
    pub(crate) limits: Stated,
    pub(crate) tests: Vec<Test>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) parent: Option<Parent>,
    pub(crate) tools: Tools,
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
    ///
    /// The secrets and the parent of `other` are not taken over.
    pub fn narrow(&mut self, other: Self) {
        self.limits.narrow(&other.limits);
        self.tools.narrow(other.tools);
        for mut layer in std::iter::once(other.own).chain(other.within) {
            layer.within = true;
            self.within.push(layer);
        }
    }

    /// Also refuses what `other` refuses by site or by rule. Nothing else of it is taken over.
    pub fn add_blocks_of(&mut self, other: Self) {
        self.blocking.push(other.own);
    }

    /// The limits, with the default for each that the policy does not set.
    pub fn limits(&self) -> Limits {
        self.limits.in_force()
    }

    /// The browser's tools that are turned on.
    pub fn tools(&self) -> Tools {
        self.tools
    }

    /// The headers to add.
    pub fn secrets(&self) -> &[Secret] {
        &self.secrets
    }

    /// The proxy to go through, if there is one.
    pub fn parent(&self) -> Option<&Parent> {
        self.parent.as_ref()
    }

    /// The next moment at which something expires, and verdicts may change.
    pub fn next_expiry(&self, now: SystemTime) -> Option<SystemTime> {
        let entries = self.layers().chain(&self.blocking).flat_map(Layer::entries);
        let ends = entries.filter_map(|entry| entry.expires);
        let wait = ends.filter(|end| *end > instant(now)).min()?.duration_since(instant(now));
        now.checked_add(wait.unsigned_abs())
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

    /// Whether any entry is marked `inspect = false`.
    #[doc(hidden)]
    pub fn has_uninspected_sites(&self) -> bool {
        self.own.entries().iter().any(|entry| !entry.inspect)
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
