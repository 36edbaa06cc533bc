//! Runs every step of a decision at once, and reports the verdict and its cause.

use std::net::IpAddr;
use std::time::SystemTime;

use crate::entry::{Basis, Entry};
use crate::host::Authority;
use crate::judge::{Cleared, Question, Ruling};
use crate::permit::Machine;
use crate::policy::{Policy, timestamp};
use crate::probe::Probe;
use crate::request::Request;
use crate::rule::{Action, Rule};
use crate::target::{Target, is_about_blank};
use crate::verdict::{Denial, Reason, Verdict};

/// A decision and its cause. The texts are safe to print.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Explanation {
    /// What would happen.
    pub verdict: Verdict,
    /// Why, if the verdict is to deny.
    pub reason: Option<Reason>,
    /// The canonical host, if the URL has one that can be read.
    pub host: Option<String>,
    /// The entry that decided, if one did.
    pub basis: Option<Basis>,
    /// The cause, in a sentence.
    pub cause: String,
    /// What a refused client would be told to do.
    pub next: Option<String>,
}

impl Policy {
    /// Explains the verdict on a request.
    pub fn explain(&self, probe: &Probe, machine: &Machine, now: SystemTime) -> Explanation {
        if is_about_blank(&probe.url) {
            return Explanation::new(Verdict::Allow, "The empty page reaches no site.".into());
        }
        if let Some(site) = probe.url.trim().strip_prefix("tcp://") {
            return match Authority::parse(site.trim_end_matches('/'), None) {
                Ok(site) => self.explain_tcp(&site, &probe.addresses, machine, now),
                Err(denial) => denial.into(),
            };
        }
        let target = match Target::parse(&probe.url) {
            Ok(target) => target,
            Err(denial) => return denial.into(),
        };
        let host = Some(target.host().to_string());
        let explained = match probe.request(target) {
            Ok(request) => {
                self.explain_request(&request, &probe.all_addresses(&request), machine, now)
            }
            Err(denial) => denial.into(),
        };
        Explanation { host, ..explained }
    }

    fn explain_tcp(
        &self,
        site: &Authority,
        addresses: &[IpAddr],
        machine: &Machine,
        now: SystemTime,
    ) -> Explanation {
        let addresses: Vec<_> = addresses.iter().copied().chain(site.host.address()).collect();
        let cleared = self.judge_tcp(site, now).and_then(|cleared| {
            self.check_addresses(site, &addresses, machine, timestamp(now)).map(|()| cleared)
        });
        let explained = cleared.map_or_else(Explanation::from, |cleared| {
            let (verdict, fate) = match cleared.must_hold() {
                true => (Verdict::Hold, "is held for approval"),
                false => (Verdict::Allow, "passes"),
            };
            let cause = format!("This is plain TCP, and each connection to {site} {fate}.");
            Explanation { basis: cleared.basis().cloned(), ..Explanation::new(verdict, cause) }
        });
        Explanation { host: Some(site.host.to_string()), ..explained }
    }

    pub(crate) fn explain_request(
        &self,
        request: &Request,
        addresses: &[IpAddr],
        machine: &Machine,
        now: SystemTime,
    ) -> Explanation {
        let site = request.target().authority();
        match (
            self.judge(request, now),
            self.check_addresses(site, addresses, machine, timestamp(now)),
        ) {
            (Ruling::Deny(denial), Err(closed)) if denial.reason < closed.reason => denial.into(),
            (_, Err(denial)) | (Ruling::Deny(denial), Ok(())) => denial.into(),
            (Ruling::Proceed(cleared), Ok(())) => {
                proceeding(request, &cleared, self.is_more_than_inference(request, now))
            }
            (Ruling::Ask(question), Ok(())) => asking(question),
        }
    }
}

impl Explanation {
    fn new(verdict: Verdict, cause: String) -> Self {
        Self { verdict, reason: None, host: None, basis: None, cause, next: None }
    }

    /// The verdict, with its reason if there is one: `hold`, or `deny (blocked-site)`.
    pub fn outcome(&self) -> String {
        let reason = self.reason.map(|reason| format!(" ({})", reason.code()));
        format!("{}{}", self.verdict.code(), reason.unwrap_or_default())
    }
}

impl From<Denial> for Explanation {
    fn from(denial: Denial) -> Self {
        let plain = Self::new(Verdict::Deny, denial.cause);
        Self { reason: Some(denial.reason), basis: denial.basis, next: Some(denial.next), ..plain }
    }
}

fn asking(question: Question) -> Explanation {
    let policy = if question.may_recall() { "The policy" } else { "The --within policy" };
    let subject = question.subject();
    let cleared = question.agreed();
    let site = cleared.site.as_entry();
    let then = if cleared.must_hold() { " After that, the request itself is held." } else { "" };
    Explanation::new(
        Verdict::Ask,
        format!(
            "{policy} does not list {site}, so the first visit to {subject} waits for approval.{then}"
        ),
    )
}

fn proceeding(request: &Request, cleared: &Cleared, is_more_than_inference: bool) -> Explanation {
    let site = cleared.site.as_entry();
    let rule = cleared.basis().and_then(Basis::entry).and_then(|entry| Entry::rule(entry));
    let mut cause: String = match (rule.map(|rule| rule.action), cleared.must_hold()) {
        (Some(Action::AllowQueries), false) => "It contains only GraphQL queries.".into(),
        (Some(Action::AllowQueries), true) if cleared.wants_body() => {
            "It passes only if its body is nothing but GraphQL queries, and no body was given."
                .into()
        }
        (Some(Action::AllowQueries), true) => {
            "It is held for approval. Only plain GraphQL queries pass, and a POST needs the Content-Type application/json or application/graphql.".into()
        }
        (_, true) if request.may_hide_method() && rule.is_none_or(|rule| rule.action == Action::Allow) => {
            "Its body cannot be read and might claim another method, so it is held for approval.".into()
        }
        (Some(_), true) if cleared.wants_body() && rule.is_some_and(Rule::reads_body) => {
            "A rule looks at its fields, and no body was given.".into()
        }
        (Some(_), true) => "A rule holds it for approval.".into(),
        (Some(_), false) => "A rule lets it pass.".into(),
        (None, true) => {
            format!("This is a write, and {site} is read-only, so it is held for approval.")
        }
        (None, false) if request.is_write() => format!("This is a write, and {site} is writable."),
        (None, false) => format!("This is a read, and {site} may be read."),
    };
    if cleared.must_hold() && rule.is_none() && cleared.wants_body() {
        cause += " A rule may let it pass once its body is known, and no body was given.";
    } else if cleared.must_hold() && rule.is_none() && is_more_than_inference {
        cause += " It is more than plain inference: it names a server-side tool or a URL to fetch, or is not plain JSON.";
    }
    if cleared.must_hold() && request.method().contains(char::is_lowercase) {
        cause += " Methods are case-sensitive, and this one is not in upper case.";
    }
    if cleared.must_hold() && !request.paths().is_plain() {
        cause += " Servers disagree on how to read its path, so no rule for a path can allow it.";
    }
    let has_unparsed_body =
        request.has_body && !request.has_unshown_body() && request.parsed_body().is_none();
    if has_unparsed_body && rule.is_some_and(|rule| !rule.fields.is_empty()) {
        cause += " Its body cannot be parsed, so it might have the rule's fields.";
    }
    let verdict = if cleared.must_hold() { Verdict::Hold } else { Verdict::Allow };
    Explanation { basis: cleared.basis().cloned(), ..Explanation::new(verdict, cause) }
}
