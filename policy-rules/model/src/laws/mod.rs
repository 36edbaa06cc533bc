//! What must hold for all input. Each law panics if it is broken.

mod decisions;
mod inputs;

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

pub use decisions::*;
use hb_policy::{Authority, Machine, Policy, Request, Ruling, Scheme, Target};
pub use inputs::*;

use crate::generate::NOW;

fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(NOW)
}

fn load(text: &str) -> Policy {
    Policy::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// A target as the proxy makes it, with the path just as it came.
fn on_the_wire(site: &str, path: &str) -> Option<Target> {
    Target::new(Scheme::Https, Authority::parse(site, Some(443)).unwrap(), path).ok()
}

/// Takes a request through the engine as the proxy does, with a person who says yes to all.
///
/// Gives the outcome, and the entry that decided.
fn enforce(
    policy: &Policy,
    request: &Request,
    addresses: &[IpAddr],
) -> (&'static str, Option<String>) {
    let (asked, cleared) = match policy.judge(request, now()) {
        Ruling::Deny(denial) => {
            return (denial.reason.code(), denial.basis.map(|basis| basis.to_string()));
        }
        Ruling::Ask(question) => (true, question.agreed()),
        Ruling::Proceed(cleared) => (false, cleared),
    };
    if let Err(denial) = policy.permit(&cleared, addresses, &Machine::default()) {
        return (denial.reason.code(), None);
    }
    let outcome = match (asked, cleared.must_hold()) {
        (true, true) => "ask, then hold",
        (true, false) => "ask",
        (false, true) => "hold",
        (false, false) => "allow",
    };
    (outcome, cleared.basis().map(ToString::to_string))
}
