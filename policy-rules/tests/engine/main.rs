//! The engine's behaviour, through its public interface.
#![cfg(test)]

mod addresses;
mod advice;
mod apps;
mod builder;
mod fields;
mod files;
mod fixed;
mod gateway;
mod git;
mod graphql;
mod lint;
mod masks;
mod names;
mod patterns;
mod presets;
mod rules;
mod schema;
mod shapes;
mod tcp;
mod tiers;
mod within;
mod writes;

use std::time::{Duration, SystemTime};

use hb_policy::{Explanation, Machine, Policy, Probe};

/// 2030-01-01, at midnight in UTC.
fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000)
}

fn policy(text: &str) -> Policy {
    Policy::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn assert_refused(cases: &[(&str, &str)]) {
    for (text, words) in cases {
        let error = Policy::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(words), "{text}: {error}");
    }
}

/// The outcome of a `POST` with this content type and body.
fn post(policy: &Policy, url: &str, content_type: &str, body: &str) -> &'static str {
    let (line, headers) = (format!("POST {url}"), [("content-type", content_type)]);
    Case { line: &line, headers: &headers, body: Some(body), ..Case::default() }.outcome(policy)
}

/// A request to put to a policy: `"METHOD URL"`, then optional parts.
#[derive(Default)]
struct Case<'a> {
    line: &'a str,
    headers: &'a [(&'a str, &'a str)],
    addresses: &'a [&'a str],
    body: Option<&'a str>,
    machine: Machine,
}

impl Case<'_> {
    fn probe(&self) -> Probe {
        let (method, url) = self.line.split_once(' ').unwrap();
        let mut probe = Probe::new(method, url);
        probe.headers = self
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        probe.addresses = self.addresses.iter().map(|text| text.parse().unwrap()).collect();
        probe.body = self.body.map(Vec::from);
        probe
    }

    fn explain(&self, policy: &Policy) -> Explanation {
        policy.explain(&self.probe(), &self.machine, now())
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
