//! Finds the smallest edit that changes a verdict, by trying edits on the engine, narrowest first.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::SystemTime;

use crate::address::canonical_address;
use crate::entry::{Basis, Effect, Entry, LOOPBACK};
use crate::explain::Explanation;
use crate::layer::Layer;
use crate::method::is_http_token;
use crate::path::Pattern;
use crate::permit::Machine;
use crate::policy::{Policy, timestamp};
use crate::probe::Probe;
use crate::request::Request;
use crate::rule::{Action, Rule};
use crate::site::Site;
use crate::target::Target;
use crate::tier::Tier;
use crate::verdict::{Reason, Verdict};

/// Advice that would need more edits than this is not given.
const MAX_EDITS: usize = 8;

/// Edits that together change a verdict: to a stricter one for `allow`, else to a more lenient one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Advice {
    /// What to change. Mostly one edit is enough.
    pub edits: Vec<Edit>,
    /// The verdict afterwards.
    pub verdict: Verdict,
}

/// One change to a policy. It displays as an instruction, with any TOML on lines of its own.
#[derive(Clone, Debug)]
pub struct Edit {
    change: Change,
    entry: Arc<Entry>,
    within: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Add,
    Remove,
    Renew,
}

/// The request that advice is wanted for.
struct Scenario<'a> {
    request: Request,
    addresses: Vec<IpAddr>,
    machine: &'a Machine,
    now: SystemTime,
}

impl Policy {
    /// The smallest edit that changes the verdict on `probe`, or `None` if no small edit can.
    pub fn advise(&self, probe: &Probe, machine: &Machine, now: SystemTime) -> Option<Advice> {
        let request = probe.request(Target::parse(&probe.url).ok()?).ok()?;
        let scenario = Scenario { addresses: probe.all_addresses(&request), request, machine, now };
        if self
            .blocking
            .iter()
            .any(|layer| layer.blocks(&scenario.request, timestamp(now)).is_err())
        {
            return None;
        }
        // Only the entries for this host matter, so trying an edit is cheap however large the
        // policy is.
        let mut layers: Vec<_> = self
            .layers()
            .map(|layer| layer.with(layer.entries_for(scenario.request.target().host())))
            .collect();
        let before = scenario.explain(&layers).verdict;
        let mut edits = Vec::new();
        if before == Verdict::Allow {
            let own = layers.first_mut()?;
            let edit = scenario.stricter_edit(own)?;
            *own = edit.applied_to(own);
            edits.push(edit);
        }
        for layer in layers.iter_mut().filter(|_| before != Verdict::Allow) {
            while scenario.explain_one(layer).verdict >= before {
                let edit = scenario.lenient_edit(layer).filter(|_| edits.len() < MAX_EDITS)?;
                *layer = edit.applied_to(layer);
                edits.push(edit);
            }
        }
        let verdict = scenario.explain(&layers).verdict;
        (verdict != before).then_some(Advice { edits, verdict })
    }
}

impl Scenario<'_> {
    fn explain(&self, layers: &[Layer]) -> Explanation {
        let mut layers = layers.iter().cloned();
        let policy = Policy {
            own: layers.next().unwrap_or_default(),
            within: layers.map(Into::into).collect(),
            ..Policy::default()
        };
        policy.explain_request(&self.request, &self.addresses, self.machine, self.now)
    }

    fn explain_one(&self, layer: &Layer) -> Explanation {
        self.explain(std::slice::from_ref(layer))
    }

    fn stricter_edit(&self, layer: &Layer) -> Option<Edit> {
        let action = if self.request.is_write() { Action::Hold } else { Action::Deny };
        let whole_site = || Effect::Rule(Box::new(Rule::new(Vec::new(), None, action)));
        self.addition(layer, false, self.rule(action).unwrap_or_else(whole_site))
    }

    /// The narrowest edit that removes the layer's current reason to hold or deny.
    fn lenient_edit(&self, layer: &Layer) -> Option<Edit> {
        let before = self.explain_one(layer);
        if before.reason == Some(Reason::PrivateAddress) {
            return self.opening_edit(layer);
        }
        let as_report = before.reason == Some(Reason::Rule) && self.request.is_report;
        let held = before.verdict == Verdict::Hold || as_report;
        let rules = [Action::AllowQueries, Action::Allow].into_iter().filter(|_| held);
        let rules = rules.filter_map(|action| Some((false, self.rule(action)?)));
        let tier = Effect::Tier(if held { Tier::Writable } else { Tier::ReadOnly });
        // Naming the port outranks an entry for the same host.
        let additions = rules.chain([(false, tier.clone()), (true, tier)]);
        let additions =
            additions.filter_map(|(name_port, effect)| self.addition(layer, name_port, effect));
        let helpful = self.renewals(layer).chain(additions).find(|edit| {
            let after = self.explain_one(&edit.applied_to(layer));
            after.verdict < before.verdict
                || after.verdict == Verdict::Deny && after.reason > before.reason
        });
        // If no addition outranks the deciding entry, that entry has to be removed, even if another
        // one then decides. A GraphQL rule is never removed, because that would allow every
        // mutation.
        let is_graphql = |entry: &Arc<Entry>| {
            entry.rule().is_some_and(|rule| rule.action == Action::AllowQueries)
        };
        let deciding = before
            .basis
            .as_ref()
            .and_then(Basis::entry)
            .cloned()
            .filter(|entry| !is_graphql(entry) && entry.preset.is_none());
        helpful.or(deciding.map(|entry| Edit {
            change: Change::Remove,
            entry,
            within: layer.within,
        }))
    }

    /// The edit that opens the first closed address.
    fn opening_edit(&self, layer: &Layer) -> Option<Edit> {
        let site = self.request.target().authority();
        let now = timestamp(self.now);
        let is_closed =
            |layer: &Layer, address| layer.check_address(site, address, self.machine, now).is_err();
        let local = site.host.is_localhost();
        let mut addresses = self
            .addresses
            .iter()
            .copied()
            .map(canonical_address)
            .chain(LOOPBACK.into_iter().filter(|_| local));
        let closed = addresses.find(|address| is_closed(layer, *address))?;
        // Listing `localhost:PORT` opens both of its addresses at once.
        let effects = local
            .then_some(Effect::Tier(Tier::ReadOnly))
            .into_iter()
            .chain([Effect::Open(closed.into())]);
        let additions = effects.filter_map(|effect| self.addition(layer, true, effect));
        self.renewals(layer)
            .chain(additions)
            .find(|edit| !is_closed(&edit.applied_to(layer), closed))
    }

    fn addition(&self, layer: &Layer, name_port: bool, effect: Effect) -> Option<Edit> {
        let authority = self.request.target().authority();
        let mut site = Site::from(authority);
        site.port = site.port.or(name_port.then_some(authority.port));
        Some(Edit {
            change: Change::Add,
            entry: Entry::new(site, effect).ok()?.into(),
            within: layer.within,
        })
    }

    fn renewals<'a>(&self, layer: &'a Layer) -> impl Iterator<Item = Edit> + use<'a> {
        let now = timestamp(self.now);
        let expired =
            layer.entries().iter().filter(move |entry| !entry.is_live(now) && !entry.restricts());
        expired.map(|entry| Edit {
            change: Change::Renew,
            entry: entry.clone(),
            within: layer.within,
        })
    }

    /// A rule for exactly this request's methods and path, if a rule can express them.
    fn rule(&self, action: Action) -> Option<Effect> {
        let mut methods: Vec<_> = self.request.methods().map(str::to_ascii_uppercase).collect();
        methods.sort_unstable();
        methods.dedup();
        let path = Pattern::exactly(self.request.target().path())
            .filter(|_| methods.iter().all(|method| is_http_token(method)))?;
        Some(Effect::Rule(Box::new(Rule::new(methods, Some(path), action))))
    }
}

impl Edit {
    /// Whether it is the narrowing policy that must change.
    pub fn is_within(&self) -> bool {
        self.within
    }

    /// The line of the entry to remove or renew.
    pub fn line(&self) -> Option<usize> {
        self.entry.line
    }

    fn applied_to(&self, layer: &Layer) -> Layer {
        let mut edited =
            layer.with(layer.entries().iter().filter(|entry| !Arc::ptr_eq(entry, &self.entry)));
        match self.change {
            Change::Add => edited.insert(self.entry.clone()),
            Change::Renew => edited.insert(Entry { expires: None, ..Entry::clone(&self.entry) }),
            Change::Remove => {}
        }
        edited
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Entry { site, effect, expires, .. } = &*self.entry;
        match (self.change, effect) {
            (Change::Remove, _) => write!(f, "remove {}", self.entry),
            (Change::Renew, _) => {
                write!(f, "renew {}, which expired at {}", self.entry, expires.unwrap_or_default())
            }
            (Change::Add, Effect::Tier(tier)) => write!(f, "add \"{site}\" to {}", tier.key()),
            (Change::Add, Effect::Fixed | Effect::Tcp(_)) => write!(f, "add {}", self.entry),
            (Change::Add, Effect::Rule(rule)) => {
                write!(
                    f,
                    "add at the end:\n[[rule]]\nsite = \"{site}\"\n{}",
                    rule.keys().join("\n")
                )
            }
            (Change::Add, Effect::Open(net)) => {
                write!(
                    f,
                    "add at the end:\n[[private]]\nsite = \"{site}\"\naddresses = [\"{}\"]",
                    net.addr()
                )
            }
        }
    }
}
