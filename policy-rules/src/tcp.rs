//! One layer's verdict on a plain TCP connection. hb cannot see inside one, so each counts as a write.

use std::sync::Arc;

use jiff::Timestamp;

use crate::entry::{Effect, Entry};
use crate::host::Authority;
use crate::judge::LayerVerdict;
use crate::layer::Layer;
use crate::rule::Action;
use crate::tier::Tier;
use crate::verdict::{Denial, Reason};

/// The entry that lets connections to `site` be asked about, on one line.
pub fn tcp_entry_for(site: &dyn std::fmt::Display) -> String {
    format!("[[tcp]] site = \"{site}\"")
}

impl Layer {
    pub(crate) fn tcp_entry(&self, site: &Authority, now: Timestamp) -> Option<&Arc<Entry>> {
        let entries = self.covering(site, now).filter(|entry| entry.is_tcp());
        entries.max_by_key(|entry| entry.effect == Effect::Tcp(Action::Hold))
    }

    /// Without an entry of its own, a layer judges a connection as a write that might break any of its rules.
    pub(crate) fn judge_tcp(
        &self,
        site: &Authority,
        now: Timestamp,
    ) -> Result<LayerVerdict, Denial> {
        let entries: Vec<_> = self.covering(site, now).collect();
        let own_entry = self.tcp_entry(site, now);
        let listed = self.listing(&entries, site)?;
        let (mut hold, mut basis) = match own_entry {
            Some(entry) => (entry.effect != Effect::Tcp(Action::Allow), Some(self.basis(entry))),
            None => {
                let (tier, basis) = self.or_default_tier(listed, site)?.unzip();
                (tier != Some(Tier::Writable), basis)
            }
        };
        let mut rules: Vec<_> =
            entries.iter().filter_map(|entry| Some((entry.rule()?, *entry))).collect();
        rules.sort_by_key(|(_, entry)| entry.to_string());
        for (rule, entry) in rules.into_iter().filter(|(rule, _)| rule.action != Action::Allow) {
            // A rule that names no port, and only some requests, was most likely written for the web site.
            let is_about_the_web = entry.site.port.is_none() && !rule.is_unconditional();
            if rule.action == Action::Deny && !(own_entry.is_some() && is_about_the_web) {
                let basis = self.basis(entry);
                let cause = format!("hb cannot see inside plain TCP, so {basis} forbids it.");
                let next = format!("Do without it, or ask {} to change that rule.", self.owner());
                return Err(Denial::new(Reason::Rule, cause, next).by(basis));
            }
            (hold, basis) = (true, Some(self.basis(entry)));
        }
        Ok(LayerVerdict { unlisted: false, hold, wants_body: false, basis })
    }
}
