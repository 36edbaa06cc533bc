//! Builds a policy in code, to judge with or to write out as a file.

use crate::entry::{Effect, Entry};
use crate::error::PolicyError;
use crate::file::{VERSION, parse_method};
use crate::layer::Layer;
use crate::path::Pattern;
use crate::policy::Policy;
use crate::rule::{Action, Rule};
use crate::site::Site;
use crate::tier::{Tier, Unlisted};

/// A policy under construction.
///
/// Each entry is checked as the parser would check it. One that is refused changes nothing, so
/// the result is always a valid policy.
///
/// ```
/// use hb_policy::{Policy, PolicyBuilder, Tier, Unlisted};
///
/// let mut builder = PolicyBuilder::new(Unlisted::Blocked);
/// builder.list(Tier::ReadOnly, "shop.example")?;
/// builder.allow("POST", "shop.example", "/search")?;
/// assert!(builder.list(Tier::Writable, "*.com").is_err());
/// Policy::parse(builder.to_toml().as_bytes())?;
/// # Ok::<(), hb_policy::PolicyError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct PolicyBuilder {
    unlisted: Unlisted,
    entries: Vec<Entry>,
}

impl PolicyBuilder {
    /// A policy with no entries.
    pub fn new(unlisted: Unlisted) -> Self {
        Self { unlisted, entries: Vec::new() }
    }

    /// Lists `site` under `tier`.
    pub fn list(&mut self, tier: Tier, site: &str) -> Result<(), PolicyError> {
        self.entries.push(Entry::new(Site::parse(site)?, Effect::Tier(tier))?);
        Ok(())
    }

    /// Adds a rule that lets `method` pass on the path pattern `path`. It does not list `site`.
    pub fn allow(&mut self, method: &str, site: &str, path: &str) -> Result<(), PolicyError> {
        self.allow_with_fields(method, site, path, &[])
    }

    /// The same, only for requests in which each of `fields` has the one value that is given with its name.
    pub fn allow_with_fields(
        &mut self,
        method: &str,
        site: &str,
        path: &str,
        fields: &[(&str, &str)],
    ) -> Result<(), PolicyError> {
        let methods = vec![parse_method(method, Action::Allow)?];
        let mut rule = Rule::new(methods, Some(Pattern::parse(path)?), Action::Allow);
        for (name, value) in fields {
            rule.fields.insert(name, value)?;
        }
        self.entries.push(Entry::new(Site::parse(site)?, Effect::Rule(Box::new(rule)))?);
        Ok(())
    }

    /// Opens each closed address that `other` opens, for the same site.
    ///
    /// Both policies must open an address, so a policy that [narrows](Policy::narrow) `other` needs this.
    pub fn open_addresses_of(&mut self, other: &Policy) {
        for entry in other.own.entries() {
            let ranges = entry.opened_ranges().into_iter().map(Effect::Open);
            let openings = ranges.filter_map(|effect| Entry::new(entry.site.clone(), effect).ok());
            self.entries.extend(openings);
        }
    }

    /// The policy.
    pub fn build(&self) -> Policy {
        let mut own = Layer::default();
        own.default = self.unlisted.tier().map(|tier| (tier, None));
        self.entries.iter().for_each(|entry| own.insert(entry.clone()));
        Policy { own, ..Policy::default() }
    }

    /// The same policy as the text of a file.
    pub fn to_toml(&self) -> String {
        // Sites, methods and patterns display in a canonical form that has nothing to escape.
        let mut text = format!("version = {VERSION}\ndefault = \"{}\"\n", self.unlisted.code());
        for tier in [Tier::Writable, Tier::ReadOnly, Tier::Blocked] {
            let listed = self.entries.iter().filter(|entry| entry.tier() == Some(tier));
            let sites: Vec<_> = listed.map(|entry| format!("\"{}\"", entry.site)).collect();
            text += &format!("{} = [{}]\n", tier.key(), sites.join(", "));
        }
        for Entry { site, effect, .. } in &self.entries {
            let (table, keys) = match effect {
                Effect::Rule(rule) => ("rule", rule.keys().join("\n")),
                Effect::Open(range) => ("private", format!("addresses = [\"{range}\"]")),
                Effect::Tier(_) | Effect::Fixed | Effect::Tcp(_) => continue,
            };
            text += &format!("\n[[{table}]]\nsite = \"{site}\"\n{keys}\n");
        }
        text
    }
}
