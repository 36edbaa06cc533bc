//! Judges a request by its name and method, before any name is looked up.

use crate::host::{Authority, with_port};
use crate::policy::{Policy, Tier};
use crate::request::Request;
use crate::target::Scheme;
use crate::verdict::{Basis, Denial, Reason};

/// What the policy says to a request's name and method.
#[derive(Debug)]
#[must_use]
pub enum Ruling {
    /// The name may be resolved.
    Proceed(Cleared),
    /// The person must first agree to the site.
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
    hold: bool,
    basis: Option<Basis>,
}

/// A first visit to a site that the policy does not list.
#[derive(Debug)]
#[must_use]
pub struct Question {
    if_agreed: Cleared,
}

impl Policy {
    /// Judges all that can be judged without DNS.
    pub fn judge(&self, request: &Request) -> Ruling {
        let site = request.target().authority();
        let entry = self.entry_for(site);
        if let Some((Tier::Blocked, basis)) = entry {
            return Ruling::Deny(blocked(site, basis));
        }
        if let Err(denial) = self.check_evident_address(site) {
            return Ruling::Deny(denial);
        }
        let tier = entry.or(self.default.as_ref());
        if let Some((Tier::Blocked, basis)) = tier {
            return Ruling::Deny(unlisted(site, basis));
        }
        if request.methods().any(reflects_request) {
            return Ruling::Deny(Denial::new(
                Reason::Rule,
                "TRACE is always refused, because it echoes a request's credentials.",
                "Use GET or OPTIONS.",
            ));
        }
        let cleared = Cleared {
            scheme: request.target().scheme(),
            site: site.clone(),
            hold: request.is_write() && !matches!(tier, Some((Tier::Writable, _))),
            basis: tier.map(|(_, basis)| basis.clone()),
        };
        match tier {
            Some(_) => Ruling::Proceed(cleared),
            None => Ruling::Ask(Question { if_agreed: cleared }),
        }
    }

    /// The most specific entry; of equals the stricter, and then by text, so order never matters.
    fn entry_for(&self, site: &Authority) -> Option<&(Tier, Basis)> {
        self.tiers.covering(site).max().map(|(_, entry)| entry)
    }
}

impl Cleared {
    /// The host and port that were cleared.
    pub fn site(&self) -> &Authority {
        &self.site
    }

    /// Whether the request must wait for a person's answer before it is sent.
    pub fn must_hold(&self) -> bool {
        self.hold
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

    /// Goes on as for a read-only site. Call it only once the person has agreed to the subject.
    pub fn agreed(self) -> Cleared {
        self.if_agreed
    }
}

/// TRACK is Microsoft's name for TRACE.
fn reflects_request(method: &str) -> bool {
    method.eq_ignore_ascii_case("TRACE") || method.eq_ignore_ascii_case("TRACK")
}

fn blocked(site: &Authority, basis: &Basis) -> Denial {
    Denial::new(
        Reason::BlockedSite,
        format!("{} is blocked by the policy entry {basis}.", site.as_entry()),
        "Do without this site, or ask the policy's owner to remove that entry.",
    )
    .by(basis)
}

fn unlisted(site: &Authority, basis: &Basis) -> Denial {
    let entry = site.as_entry();
    Denial::new(
        Reason::UnlistedSite,
        format!("The policy does not list {entry}, and it blocks unlisted sites."),
        format!("Ask the policy's owner to add \"{entry}\" to read_only."),
    )
    .by(basis)
}
