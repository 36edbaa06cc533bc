//! Takes a request through every step at once, and says what would happen and why.

use std::net::IpAddr;

use crate::judge::{Cleared, Ruling};
use crate::permit::Machine;
use crate::policy::Policy;
use crate::request::Request;
use crate::target::{Target, is_about_blank};
use crate::verdict::{Basis, Denial, Reason, Verdict};

/// A decision with its grounds. The texts are inert.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// What to do for a more lenient verdict, unless the request is allowed.
    pub next: Option<String>,
}

impl Policy {
    /// Explains the verdict on a request, supposing that its name resolves to `addresses`.
    pub fn explain<'a>(
        &self,
        method: &str,
        url: &str,
        headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        addresses: &[IpAddr],
        machine: &Machine,
    ) -> Explanation {
        if is_about_blank(url) {
            return Explanation::new(
                Verdict::Allow,
                "The empty page reaches no site.".into(),
                None,
            );
        }
        let target = match Target::parse(url) {
            Ok(target) => target,
            Err(denial) => return denial.into(),
        };
        let host = Some(target.host().to_string());
        let explained = match Request::new(method, target, headers, false) {
            Ok(request) => self.explain_request(&request, addresses, machine),
            Err(denial) => denial.into(),
        };
        Explanation { host, ..explained }
    }

    fn explain_request(
        &self,
        request: &Request,
        addresses: &[IpAddr],
        machine: &Machine,
    ) -> Explanation {
        let site = request.target().authority();
        let addresses: Vec<_> = addresses.iter().copied().chain(site.host.address()).collect();
        match (self.judge(request), self.check_addresses(site, &addresses, machine)) {
            (Ruling::Deny(denial), Err(closed)) if denial.reason < closed.reason => denial.into(),
            (_, Err(denial)) | (Ruling::Deny(denial), Ok(())) => denial.into(),
            (Ruling::Proceed(cleared), Ok(())) => proceeding(request, &cleared),
            (Ruling::Ask(question), Ok(())) => Explanation::new(
                Verdict::Ask,
                format!(
                    "The policy does not list {}, so the first visit to {} waits for a person.",
                    site.as_entry(),
                    question.subject()
                ),
                Some(format!("To read it unasked, add \"{}\" to read_only.", site.as_entry())),
            ),
        }
    }
}

impl Explanation {
    fn new(verdict: Verdict, cause: String, next: Option<String>) -> Self {
        Self { verdict, reason: None, host: None, basis: None, cause, next }
    }
}

impl From<Denial> for Explanation {
    fn from(denial: Denial) -> Self {
        let plain = Self::new(Verdict::Deny, denial.cause, Some(denial.next));
        Self { reason: Some(denial.reason), basis: denial.basis, ..plain }
    }
}

fn proceeding(request: &Request, cleared: &Cleared) -> Explanation {
    let site = cleared.site.as_entry();
    let plain = if cleared.must_hold() {
        Explanation::new(
            Verdict::Hold,
            format!("This is a write, and {site} is read-only, so it waits for a person."),
            Some(format!("To send writes unasked, move \"{site}\" to writable.")),
        )
    } else if request.is_write() {
        Explanation::new(Verdict::Allow, format!("This is a write, and {site} is writable."), None)
    } else {
        Explanation::new(Verdict::Allow, format!("This is a read, and {site} may be read."), None)
    };
    Explanation { basis: cleared.basis().cloned(), ..plain }
}
