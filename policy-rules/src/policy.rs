//! A loaded policy.

use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;

use crate::apps::{App, AppRuling};
use crate::condition::Condition;
use crate::entry::{Effect, Entry, LOOPBACK};
use crate::error::{Diagnostic, PolicyError};
use crate::host::Authority;
use crate::layer::Layer;
use crate::limits::{ConfiguredLimits, Limits};
use crate::parent::Parent;
use crate::preset;
use crate::probe::PolicyTest;
use crate::request::Request;
use crate::secret::Secret;
use crate::site::Site;
use crate::tier::Tier;
use crate::tools::Tools;

/// Which sites may be read or written. The default policy asks about every site.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub(crate) own: Layer,
    /// The narrowing policies. Each judges a request separately, and the strictest verdict applies.
    pub(crate) within: Vec<Arc<Layer>>,
    /// Policies that only refuse: what they allow, hold or ask about makes no difference.
    pub(crate) blocking: Vec<Layer>,
    /// For a gateway's client, the entries that must open a closed address too.
    pub(crate) gateway_openings: Option<Layer>,
    pub(crate) limits: ConfiguredLimits,
    pub(crate) tests: Vec<PolicyTest>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) parent: Option<Parent>,
    pub(crate) tools: Tools,
    /// If so, a `[[tcp]]` entry carries nothing, though it still keeps HTTP off its port.
    pub(crate) is_for_browser: bool,
}

impl Policy {
    /// Adds an entry, as if the file had listed `site` under `tier`.
    pub fn add(&mut self, tier: Tier, site: &str) -> Result<(), PolicyError> {
        self.own.insert(Entry::new(Site::parse(site)?, Effect::Tier(tier))?);
        Ok(())
    }

    /// Adds a preset, as if the file had named it under `use`. `typed` is `NAME` or `NAME=SITE`.
    pub fn add_preset(&mut self, typed: &str) -> Result<(), PolicyError> {
        let (name, site) = typed.split_once('=').unzip();
        Ok(self.use_preset(name.unwrap_or(typed), site, None)?)
    }

    pub(crate) fn use_preset(
        &mut self,
        name: &str,
        site: Option<&str>,
        line: Option<usize>,
    ) -> Result<(), Diagnostic> {
        let (name, preset) = preset::load(name, site)?;
        for entry in preset.own.entries() {
            self.own.insert(Entry { line, preset: Some(name), ..Entry::clone(entry) });
        }
        for secret in preset.secrets {
            let replaces = |own: &Secret| {
                own.sets_header_of(&secret) && (own.paths.is_empty() || own.preset.is_some())
            };
            if !self.secrets.iter().any(replaces) {
                self.secrets.push(Secret { preset: Some(name), ..secret });
            }
        }
        Ok(())
    }

    /// Narrows this policy by `other`. From now on, the stricter of their verdicts applies.
    ///
    /// The secrets and the parent proxy of `other` are ignored.
    pub fn narrow(&mut self, other: Self) {
        self.limits.narrow(&other.limits);
        self.tools.narrow(other.tools);
        let mut layer = other.own;
        layer.within = true;
        self.within.extend(std::iter::once(layer.into()).chain(other.within));
    }

    /// Makes this the policy of one client of `gateway`.
    ///
    /// It gets the gateway's parent proxy, and all that narrows the gateway's policy, but none of that policy's own
    /// sites, rules and secrets. Its limits can only be lower than the gateway's. It reaches a closed address only if
    /// what narrows the gateway's policy opens that too, or with nothing of the kind, that policy itself.
    pub fn place_under(&mut self, gateway: &Self) {
        let own_limits = std::mem::replace(&mut self.limits, gateway.limits.clone());
        self.limits.narrow(&own_limits);
        self.within.extend_from_slice(&gateway.within);
        self.blocking.extend_from_slice(&gateway.blocking);
        let openings = gateway.own.entries().iter().filter(|entry| entry.may_open());
        self.gateway_openings = gateway.within.is_empty().then(|| gateway.own.with(openings));
        self.parent.clone_from(&gateway.parent);
        if gateway.is_for_browser {
            self.restrict_for_browser();
        }
    }

    /// Also denies what `other` denies by site or by rule. The rest of `other` is ignored.
    pub fn add_blocks_of(&mut self, other: Self) {
        self.blocking.push(other.own);
    }

    /// Drops what no page may get: plain TCP, and the keys of presets.
    #[doc(hidden)]
    pub fn restrict_for_browser(&mut self) {
        self.secrets.retain(|secret| secret.preset.is_none());
        self.is_for_browser = true;
    }

    /// The strictest tier that this policy, or one that it is within, gives to `app`.
    pub fn judge_app(&self, app: &App) -> AppRuling {
        let within = self.within.iter().map(|layer| layer.apps.judge(app));
        within.fold(self.own.apps.judge(app), AppRuling::or_stricter)
    }

    /// The limits, with the default for each that the policy does not set.
    pub fn limits(&self) -> Limits {
        self.limits.effective()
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
        let layers = self.layers().chain(&self.blocking).chain(&self.gateway_openings);
        let entries = layers.flat_map(Layer::entries);
        let ends = entries.filter_map(|entry| entry.expires);
        let wait = ends.filter(|end| *end > timestamp(now)).min()?.duration_since(timestamp(now));
        now.checked_add(wait.unsigned_abs())
    }

    /// The ports that the policy opens for `localhost`, 127.0.0.1 or ::1, in rising order.
    pub fn loopback_ports(&self, now: SystemTime) -> Vec<u16> {
        let opens_loopback = |entry: &Entry| {
            let host = &entry.site.host;
            let local = host.is_localhost()
                || host.address().is_some_and(|address| LOOPBACK.contains(&address));
            local
                && !entry.is_tcp()
                && entry.is_live(timestamp(now))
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

    /// Whether a `[[tcp]]` entry names `site`, so that a connection to it is not read as HTTP.
    pub fn lists_tcp(&self, site: &Authority, now: SystemTime) -> bool {
        !self.is_for_browser && self.own.tcp_entry(site, timestamp(now)).is_some()
    }

    /// The sites of the `[[tcp]]` entries that are in force.
    pub fn tcp_sites(&self, now: SystemTime) -> Vec<Authority> {
        let entries = self.own.entries().iter().filter(|_| !self.is_for_browser);
        let listed = entries.filter(|entry| entry.is_tcp() && entry.is_live(timestamp(now)));
        listed
            .filter_map(|entry| Some(Authority::new(entry.site.host.clone(), entry.site.port?)))
            .collect()
    }

    /// Whether a rule would let `request` pass if it were plain inference, which it is not.
    #[doc(hidden)]
    pub fn is_more_than_inference(&self, request: &Request, now: SystemTime) -> bool {
        let entries = self.own.covering(request.target().authority(), timestamp(now));
        let mut rules = entries.filter_map(|entry| entry.rule());
        !request.is_plain_inference()
            && rules.any(|rule| {
                rule.condition == Some(Condition::Inference)
                    && rule.path.as_ref().is_none_or(|path| path.surely_matches(&request.paths()))
            })
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&self.own).chain(self.within.iter().map(Arc::as_ref))
    }
}

pub(crate) fn timestamp(now: SystemTime) -> Timestamp {
    Timestamp::try_from(now).unwrap_or(Timestamp::MAX)
}
