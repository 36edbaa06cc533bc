//! The content of one policy file, indexed so that the number of sites does not slow a decision.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::address::canonical_address;
use crate::apps::Apps;
use crate::entry::{Basis, BasisKind, Entry};
use crate::host::{Authority, Host};
use crate::tier::Tier;

#[derive(Clone, Debug, Default)]
pub(crate) struct Layer {
    /// The tier of unlisted sites, and its line. With none, the person is asked.
    pub(crate) default: Option<(Tier, Option<usize>)>,
    /// Whether this is a policy that narrows another.
    pub(crate) within: bool,
    pub(crate) apps: Apps,
    entries: Vec<Arc<Entry>>,
    by_name: HashMap<Box<str>, Vec<Arc<Entry>>>,
    by_address: HashMap<IpAddr, Vec<Arc<Entry>>>,
}

impl Layer {
    pub(crate) fn insert(&mut self, entry: impl Into<Arc<Entry>>) {
        let entry = entry.into();
        let one = || Vec::with_capacity(1);
        let slot = match (entry.site.host.address(), entry.site.host.name()) {
            (Some(address), _) => {
                self.by_address.entry(canonical_address(address)).or_insert_with(one)
            }
            (None, name) => self.by_name.entry(name.unwrap_or_default().into()).or_insert_with(one),
        };
        slot.push(entry.clone());
        self.entries.push(entry);
    }

    pub(crate) fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }

    /// The entries that cover `host` on some port, expired or not.
    pub(crate) fn entries_for<'a>(&'a self, host: &Host) -> impl Iterator<Item = &'a Arc<Entry>> {
        let by_address =
            host.address().and_then(|address| self.by_address.get(&canonical_address(address)));
        let by_name = host
            .domains()
            .enumerate()
            .filter_map(|(up, name)| Some((self.by_name.get(name)?, up > 0)));
        let slots = by_address.map(|slot| (slot, false)).into_iter().chain(by_name);
        slots.flat_map(|(slot, below)| slot.iter().filter(move |entry| entry.covers_name(below)))
    }

    /// The entries that are in force for `site`.
    pub(crate) fn covering<'a>(
        &'a self,
        site: &Authority,
        now: Timestamp,
    ) -> impl Iterator<Item = &'a Arc<Entry>> {
        let port = site.port;
        self.entries_for(&site.host)
            .filter(move |entry| entry.covers_port(port) && entry.is_live(now))
    }

    /// A layer like this one, with other entries.
    pub(crate) fn with<'a>(&self, entries: impl IntoIterator<Item = &'a Arc<Entry>>) -> Self {
        let mut layer = Self { default: self.default, within: self.within, ..Self::default() };
        entries.into_iter().for_each(|entry| layer.insert(entry.clone()));
        layer
    }

    pub(crate) fn basis(&self, entry: &Arc<Entry>) -> Basis {
        Basis { kind: BasisKind::Entry(entry.clone()), within: self.within }
    }

    pub(crate) fn default_tier(&self) -> Option<(Tier, Basis)> {
        self.default.map(|(tier, line)| {
            (tier, Basis { kind: BasisKind::Default { tier, line }, within: self.within })
        })
    }

    /// Who can change this layer, for the advice in a denial.
    pub(crate) fn owner(&self) -> &'static str {
        if self.within { "the owner of the --within policy" } else { "the policy's owner" }
    }
}

/// The entry with the greatest key. Ties are broken by the entries' text, so that the order in the
/// file never matters.
pub(crate) fn greatest<'a, K: Ord>(
    entries: impl Iterator<Item = (K, &'a Arc<Entry>)>,
) -> Option<(K, &'a Arc<Entry>)> {
    entries.max_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.to_string().cmp(&b.1.to_string())))
}
