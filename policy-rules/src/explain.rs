//! Takes a request through every step at once, and says what would happen and why.

use std::net::IpAddr;
use std::time::SystemTime;

use crate::entry::{Basis, Entry};
use crate::judge::{Cleared, Question, Ruling};
use crate::permit::Machine;
use crate::policy::{Policy, instant};
use crate::request::Request;
use crate::rule::Action;
use crate::target::{Target, is_about_blank};
use crate::verdict::{Denial, Reason, Verdict};

/// A request that is only supposed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Probe {
    /// The method.
    pub method: String,
    /// The URL, which is read as a browser reads it.
    pub url: String,
    /// The names and values of the headers.
    pub headers: Vec<(String, String)>,
    /// The body, if it is known.
    pub body: Option<Vec<u8>>,
    /// What the name would resolve to.
    pub addresses: Vec<IpAddr>,
}

/// A decision with its grounds. The texts are inert.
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
    /// The grounds, in a sentence.
    pub cause: String,
    /// What a refused client would be told to do.
    pub next: Option<String>,
}

impl Probe {
    /// A request with no headers and no body.
    pub fn new(method: &str, url: &str) -> Self {
        Self { method: method.into(), url: url.into(), ..Self::default() }
    }

    pub(crate) fn request(&self, target: Target) -> Result<Request, Denial> {
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let mut request = Request::new(&self.method, target, headers, false)?;
        self.body.iter().for_each(|body| request.show_body(body));
        Ok(request)
    }

    /// The given addresses, and the one that the URL spells.
    pub(crate) fn all_addresses(&self, request: &Request) -> Vec<IpAddr> {
        self.addresses.iter().copied().chain(request.target().host().address()).collect()
    }
}

impl Policy {
    /// Explains the verdict on a request.
    pub fn explain(&self, probe: &Probe, machine: &Machine, now: SystemTime) -> Explanation {
        if is_about_blank(&probe.url) {
            return Explanation::new(Verdict::Allow, "The empty page reaches no site.".into());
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
            self.check_addresses(site, addresses, machine, instant(now)),
        ) {
            (Ruling::Deny(denial), Err(closed)) if denial.reason < closed.reason => denial.into(),
            (_, Err(denial)) | (Ruling::Deny(denial), Ok(())) => denial.into(),
            (Ruling::Proceed(cleared), Ok(())) => proceeding(request, &cleared),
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
    let then = if cleared.must_hold() { " After a yes, the request itself is held." } else { "" };
    Explanation::new(
        Verdict::Ask,
        format!(
            "{policy} does not list {site}, so the first visit to {subject} waits for a person.{then}"
        ),
    )
}

fn proceeding(request: &Request, cleared: &Cleared) -> Explanation {
    let site = cleared.site.as_entry();
    let rule = cleared.basis().and_then(Basis::entry).and_then(|entry| Entry::rule(entry));
    let mut cause: String = match (rule.map(|rule| rule.action), cleared.must_hold()) {
        (Some(Action::AllowQueries), false) => "It holds nothing but GraphQL queries.".into(),
        (Some(Action::AllowQueries), true) if cleared.wants_body() => {
            "It passes only if its body is nothing but GraphQL queries, and no body was given."
                .into()
        }
        (Some(Action::AllowQueries), true) => {
            "It waits for a person. Only plain GraphQL queries pass, and a POST needs the Content-Type application/json or application/graphql.".into()
        }
        (_, true) if request.may_hide_method() && rule.is_none_or(|rule| rule.action == Action::Allow) => {
            "Its body cannot be read and might claim another method, so it waits for a person.".into()
        }
        (Some(_), true) => "A rule makes it wait for a person.".into(),
        (Some(_), false) => "A rule lets it pass.".into(),
        (None, true) => {
            format!("This is a write, and {site} is read-only, so it waits for a person.")
        }
        (None, false) if request.is_write() => format!("This is a write, and {site} is writable."),
        (None, false) => format!("This is a read, and {site} may be read."),
    };
    if cleared.must_hold() && request.method().contains(char::is_lowercase) {
        cause += " Methods are case-sensitive, and this one is not in upper case.";
    }
    if cleared.must_hold() && !request.paths().is_plain() {
        cause += " Servers disagree on how to read its path, so no rule for a path can allow it.";
    }
    let verdict = if cleared.must_hold() { Verdict::Hold } else { Verdict::Allow };
    Explanation { basis: cleared.basis().cloned(), ..Explanation::new(verdict, cause) }
}
