//! The engine's behaviour, through its public interface.
#![cfg(test)]

mod addresses;
mod files;
mod names;
mod tiers;
mod writes;

use hb_policy::{Explanation, Machine, Policy};

fn policy(text: &str) -> Policy {
    Policy::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
}

/// A request to put to a policy: `"METHOD URL"`, then optional parts.
#[derive(Default)]
struct Case<'a> {
    line: &'a str,
    headers: &'a [(&'a str, &'a str)],
    addresses: &'a [&'a str],
    machine: Machine,
}

impl Case<'_> {
    fn explain(&self, policy: &Policy) -> Explanation {
        let (method, url) = self.line.split_once(' ').unwrap();
        let headers = self.headers.iter().map(|(name, value)| (*name, value.as_bytes()));
        let addresses: Vec<_> = self.addresses.iter().map(|text| text.parse().unwrap()).collect();
        policy.explain(method, url, headers, &addresses, &self.machine)
    }

    /// The reason of a denial, or else the verdict.
    fn outcome(&self, policy: &Policy) -> &'static str {
        let explained = self.explain(policy);
        explained.reason.map_or(explained.verdict.code(), |reason| reason.code())
    }
}

fn case(line: &str) -> Case<'_> {
    Case { line, ..Case::default() }
}

#[track_caller]
fn assert_outcomes(policy_text: &str, cases: &[(&str, &str)]) {
    let policy = policy(policy_text);
    for (line, expected) in cases {
        assert_eq!(case(line).outcome(&policy), *expected, "{line:?}");
    }
}
