//! Judges a request by its name, method and path, before any name is looked up.

use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;

use crate::entry::{Basis, Effect, Entry};
use crate::fixed::built_in_block;
use crate::host::{Authority, Host, with_port};
use crate::layer::{Layer, greatest};
use crate::method::reflects_request;
use crate::policy::{Policy, timestamp};
use crate::request::Request;
use crate::rule::Action;
use crate::scheme::Scheme;
use crate::target::Target;
use crate::tcp::tcp_entry_for;
use crate::tier::Tier;
use crate::verdict::{Denial, Reason, Verdict};

const WITHIN_TOO: &str = ", and have the --within policy allow it";

/// The policy's decision on a request's host, method and path.
#[derive(Debug)]
#[must_use]
pub enum Ruling {
    /// The name may be resolved.
    Proceed(Cleared),
    /// The user must first approve the site.
    Ask(Question),
    /// The request is refused.
    Deny(Denial),
}

/// Proof that a request's name was judged. [`Policy::permit`] judges its addresses.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cleared {
    pub(crate) scheme: Scheme,
    pub(crate) site: Authority,
    pub(crate) now: Timestamp,
    pub(crate) hold: bool,
    pub(crate) held_within: bool,
    pub(crate) wants_body: bool,
    pub(crate) basis: Option<Basis>,
}

/// A first visit to a site that the policy does not list.
#[derive(Debug)]
#[must_use]
pub struct Question {
    asked_within: bool,
    if_agreed: Cleared,
}

/// One layer's decision, when that is not a denial.
pub(crate) struct LayerVerdict {
    pub(crate) unlisted: bool,
    pub(crate) hold: bool,
    pub(crate) wants_body: bool,
    pub(crate) basis: Option<Basis>,
}

impl Policy {
    /// Judges all that can be judged without DNS. `now` decides what has expired.
    pub fn judge(&self, request: &Request, now: SystemTime) -> Ruling {
        self.rule_on(request, timestamp(now)).unwrap_or_else(Ruling::Deny)
    }

    /// Clears a raw tunnel to `site`, if it is writable and every policy marks it `inspect = false`.
    pub fn judge_tunnel(&self, site: &Authority, now: SystemTime) -> Option<Cleared> {
        let marked =
            |layer: &Layer| layer.covering(site, timestamp(now)).any(|entry| !entry.inspect);
        if !self.layers().all(marked) {
            return None;
        }
        // The parser allows no rule for such a site, so one POST represents all that the tunnel may
        // carry.
        let target = Target::new(Scheme::Https, site.clone(), "/").ok()?;
        match self.judge(&Request::new("POST", target, [], true).ok()?, now) {
            Ruling::Proceed(cleared) if !cleared.hold => Some(cleared),
            _ => None,
        }
    }

    /// Judges a connection to `site`, as far as that can be done without DNS.
    pub fn judge_tcp(&self, site: &Authority, now: SystemTime) -> Result<Cleared, Denial> {
        let now = timestamp(now);
        check_built_in_blocks(&site.host)?;
        let mut verdict = self.own.judge_tcp(site, now);
        if verdict.is_ok() && (self.is_for_browser || self.own.tcp_entry(site, now).is_none()) {
            let cause = format!("The policy lists no plain TCP to {site}.");
            let next = format!("Ask the policy's owner to add: {}", tcp_entry_for(site));
            return Err(Denial::new(Reason::UnlistedSite, cause, next));
        }
        let mut held_within = false;
        for layer in &self.within {
            let theirs = layer.judge_tcp(site, now);
            held_within |= theirs.as_ref().is_ok_and(|theirs| theirs.hold);
            verdict = stricter(verdict, theirs);
        }
        for layer in &self.blocking {
            if let Err(denial) = layer.judge_tcp(site, now) {
                verdict = stricter(verdict, Err(denial));
            }
        }
        let LayerVerdict { hold, basis, .. } = verdict?;
        self.layers().try_for_each(|layer| layer.check_literal_address(site, now))?;
        // A connection has no scheme, and the proxy starts no TLS on it.
        let scheme = Scheme::Http;
        Ok(Cleared { scheme, site: site.clone(), now, hold, held_within, wants_body: false, basis })
    }

    fn rule_on(&self, request: &Request, now: Timestamp) -> Result<Ruling, Denial> {
        request.check_overrides()?;
        let site = request.target().authority();
        check_built_in_blocks(&site.host)?;
        let mut own = self.own.judge(request, now);
        let (mut asked_within, mut held_within) = (false, false);
        for layer in &self.within {
            let theirs = layer.judge(request, now);
            asked_within |= theirs.as_ref().is_ok_and(|layer_verdict| layer_verdict.unlisted);
            held_within |= theirs.as_ref().is_ok_and(|layer_verdict| layer_verdict.hold);
            own = stricter(own, theirs);
        }
        for layer in &self.blocking {
            own = stricter(own, layer.blocks(request, now));
        }
        let LayerVerdict { unlisted, hold, wants_body, basis } = own?;
        let scheme = request.target().scheme();
        let site = site.clone();
        let cleared = Cleared { scheme, site, now, hold, held_within, wants_body, basis };
        Ok(if unlisted {
            Ruling::Ask(Question { asked_within, if_agreed: cleared })
        } else {
            Ruling::Proceed(cleared)
        })
    }
}

impl Layer {
    /// Applies only the denials of entries and of the default. Closed addresses are left to the
    /// other layers.
    pub(crate) fn blocks(&self, request: &Request, now: Timestamp) -> Result<LayerVerdict, Denial> {
        let wants_body = match self.judge_entries(request, now) {
            Err(denial) if denial.basis.is_some() => return Err(denial),
            layer_verdict => layer_verdict.is_ok_and(|layer_verdict| layer_verdict.wants_body),
        };
        Ok(LayerVerdict { unlisted: false, hold: false, wants_body, basis: None })
    }

    fn judge(&self, request: &Request, now: Timestamp) -> Result<LayerVerdict, Denial> {
        let layer_verdict = self.judge_entries(request, now);
        match self.check_literal_address(request.target().authority(), now) {
            Ok(()) => layer_verdict,
            Err(closed) => stricter(layer_verdict, Err(closed)),
        }
    }

    /// The tier that `entries` give to `site`, unless they block it.
    pub(crate) fn listing(
        &self,
        entries: &[&Arc<Entry>],
        site: &Authority,
    ) -> Result<Option<(Tier, Basis)>, Denial> {
        let highest_ranked = |wanted: fn(&Entry) -> bool| {
            greatest(
                entries.iter().filter(|entry| wanted(entry)).map(|entry| (entry.rank(), *entry)),
            )
        };
        if let Some((_, entry)) = highest_ranked(|entry| entry.effect == Effect::Fixed) {
            return Err(fixed(
                format!("{} is blocked by the entry {entry}.", site.as_entry()),
                self.basis(entry),
            ));
        }
        let listed = highest_ranked(|entry| entry.tier().is_some())
            .and_then(|(_, entry)| Some((entry.tier()?, self.basis(entry))));
        if let Some((Tier::Blocked, basis)) = listed {
            let cause = format!("{} is blocked by the entry {basis}.", site.as_entry());
            let edit = match basis.entry().filter(|entry| entry.site.host == site.host) {
                // A second entry for the same host would lose the tie.
                Some(_) => "move that entry to read_only",
                None => "list it under read_only",
            };
            let next = format!("Do without this site, or ask {} to {edit}.", self.owner());
            return Err(Denial::new(Reason::BlockedSite, cause, next).by(basis));
        }
        Ok(listed)
    }

    /// The `listed` tier, or else the default one, unless that blocks the site.
    pub(crate) fn or_default_tier(
        &self,
        listed: Option<(Tier, Basis)>,
        site: &Authority,
    ) -> Result<Option<(Tier, Basis)>, Denial> {
        let tier = listed.or_else(|| self.default_tier());
        if let Some((Tier::Blocked, basis)) = &tier {
            let cause = format!(
                "The policy does not list {}, and it blocks unlisted sites.",
                site.as_entry()
            );
            let next = format!("Ask {} to add \"{}\" to read_only.", self.owner(), site.as_entry());
            return Err(Denial::new(Reason::UnlistedSite, cause, next).by(basis.clone()));
        }
        Ok(tier)
    }

    /// The checks are in the order of [`Reason`], so the earliest reason that applies is reported.
    fn judge_entries(&self, request: &Request, now: Timestamp) -> Result<LayerVerdict, Denial> {
        let site = request.target().authority();
        let entries: Vec<_> = self.covering(site, now).collect();
        let listed = self.listing(&entries, site)?;
        // A `GET` needs no approval, and a database might take its lines for commands.
        if let Some(entry) = entries.iter().find(|entry| listed.is_none() && entry.is_tcp()) {
            let cause = format!("{site} is listed for plain TCP, and not for HTTP.");
            let next =
                format!("Use CONNECT, or ask {} to add \"{site}\" to read_only.", self.owner());
            return Err(Denial::new(Reason::UnlistedSite, cause, next).by(self.basis(entry)));
        }
        let (tier, basis) = self.or_default_tier(listed, site)?.unzip();
        if request.methods().any(reflects_request) {
            let cause = "TRACE is always refused, because it echoes a request's credentials.";
            return Err(Denial::new(Reason::Rule, cause, "Use GET or OPTIONS."));
        }
        let (verdict, by_rule) = apply_rules(&entries, request, tier == Some(Tier::Writable));
        if let (Verdict::Deny, Some(entry)) = (verdict, by_rule) {
            let basis = self.basis(entry);
            let next =
                format!("Do without this request, or ask {} to change that rule.", self.owner());
            return Err(Denial::new(
                Reason::Rule,
                format!("The request is forbidden by {basis}."),
                next,
            )
            .by(basis));
        }
        if request.is_report && (verdict == Verdict::Hold || tier.is_none()) {
            let cause = format!(
                "A browser's ping or report to {} is refused without a question.",
                site.as_entry()
            );
            let next = "Nothing needs doing: pages work without it. An `allow` rule lets it pass.";
            return Err(Denial::new(Reason::Rule, cause, next));
        }
        let reads_graphql = |entry: &&Arc<Entry>| {
            entry.rule().is_some_and(|rule| rule.action == Action::AllowQueries)
        };
        let body_may_allow = verdict == Verdict::Hold
            && request.may_be_only_queries()
            && entries.iter().any(reads_graphql);
        let method_matters = || {
            let paths = request.paths();
            let writable = tier == Some(Tier::Writable);
            let mut rules = entries.iter().filter_map(|entry| entry.rule());
            rules.any(|rule| rule.depends_on_method(&paths, writable))
        };
        let fields_matter = verdict == Verdict::Hold
            && entries
                .iter()
                .filter_map(|entry| entry.rule())
                .any(|rule| rule.awaits_body(request));
        Ok(LayerVerdict {
            unlisted: tier.is_none(),
            hold: verdict == Verdict::Hold || request.may_hide_method() && method_matters(),
            wants_body: body_may_allow
                || fields_matter
                || request.may_claim_method_in_body() && method_matters(),
            basis: by_rule.map(|entry| self.basis(entry)).or(basis),
        })
    }
}

/// The strictest verdict under any method that the request may be taken for, and the rule behind it.
fn apply_rules<'a>(
    entries: &[&'a Arc<Entry>],
    request: &Request,
    writable: bool,
) -> (Verdict, Option<&'a Arc<Entry>>) {
    let paths = request.paths();
    let under = |method: &str| {
        let said = entries
            .iter()
            .filter_map(|entry| Some((entry.rule()?.verdict(request, method, &paths)?, *entry)));
        match greatest(said) {
            Some((verdict, entry)) => (verdict, Some(entry)),
            None if request.writes_as(method) && !writable => (Verdict::Hold, None),
            None => (Verdict::Allow, None),
        }
    };
    let strictest =
        request.methods().map(under).max_by_key(|(verdict, rule)| (*verdict, rule.is_some()));
    strictest.unwrap_or((Verdict::Hold, None))
}

pub(crate) fn stricter(
    first: Result<LayerVerdict, Denial>,
    second: Result<LayerVerdict, Denial>,
) -> Result<LayerVerdict, Denial> {
    match (first, second) {
        (Err(first), Err(second)) => Err(if second.reason < first.reason { second } else { first }),
        (Err(denial), Ok(_)) | (Ok(_), Err(denial)) => Err(denial),
        (Ok(first), Ok(second)) => Ok(LayerVerdict {
            unlisted: first.unlisted || second.unlisted,
            hold: first.hold || second.hold,
            wants_body: first.wants_body || second.wants_body,
            basis: if second.hold && !first.hold { second.basis } else { first.basis },
        }),
    }
}

impl Cleared {
    /// The host and port that were cleared.
    pub fn site(&self) -> &Authority {
        &self.site
    }

    /// Whether the request must be approved before it is sent.
    pub fn must_hold(&self) -> bool {
        self.hold
    }

    /// Whether [showing the body](Request::show_body) and judging again might change the verdict: by
    /// GraphQL queries that a rule allows, by a rule's `fields`, `refs` or `only`, or by a `_method` that a rule restricts.
    pub fn wants_body(&self) -> bool {
        self.wants_body
    }

    /// The edit after which the entry that holds this request no longer does, as in `add "a.example" to writable`.
    pub fn edit_to_allow(&self) -> String {
        let edit = match self.basis.as_ref().and_then(Basis::entry) {
            Some(entry) if entry.rule().is_some() => format!("change or remove {entry}"),
            Some(entry) if entry.is_tcp() => format!("give {entry} the action \"allow\""),
            // A second entry for the same host would lose the tie.
            Some(entry) if entry.site.host == self.site.host && entry.preset.is_none() => {
                format!("move \"{}\" from read_only to writable", entry.site)
            }
            _ => format!("add \"{}\" to writable", self.site.as_entry()),
        };
        edit + if self.held_within { WITHIN_TOO } else { "" }
    }

    /// Whether a rule decided it, and not the site's tier.
    #[doc(hidden)]
    pub fn is_by_rule(&self) -> bool {
        self.basis().and_then(Basis::entry).is_some_and(|entry| entry.rule().is_some())
    }

    /// Whether a remembered approval may answer the hold. It may not if a narrowing policy holds
    /// the request.
    pub fn may_recall(&self) -> bool {
        !self.held_within
    }

    /// The entry that decided, if one did.
    pub fn basis(&self) -> Option<&Basis> {
        self.basis.as_ref()
    }
}

impl Question {
    /// What an answer covers: the registrable domain, with the port unless that is 80 or 443.
    pub fn subject(&self) -> String {
        let site = &self.if_agreed.site;
        with_port(site.host.registrable(), site.port)
    }

    /// The edit after which the site is no longer asked about.
    pub fn edit_to_allow(&self) -> String {
        let place = if self.asked_within { WITHIN_TOO } else { "" };
        format!("add \"{}\" to read_only{place}", self.if_agreed.site.as_entry())
    }

    /// Whether a remembered approval may answer the question. It may not if a narrowing policy
    /// asks.
    pub fn may_recall(&self) -> bool {
        !self.asked_within
    }

    /// Whether the request would still be held after the user has approved the site.
    pub fn must_hold(&self) -> bool {
        self.if_agreed.hold
    }

    /// Continues as for a read-only site. Call it only after the user has approved the subject.
    pub fn agreed(self) -> Cleared {
        self.if_agreed
    }
}

pub(crate) fn check_built_in_blocks(host: &Host) -> Result<(), Denial> {
    built_in_block(host).map_or(Ok(()), |(list, basis)| {
        Err(fixed(format!("{host} is {}, and hb always blocks those.", list.kind), basis))
    })
}

fn fixed(cause: String, basis: Basis) -> Denial {
    let next =
        "No flag, entry or answer lifts a fixed block. Ask the user to do this part themselves.";
    Denial::new(Reason::FixedBlock, cause, next).by(basis)
}
