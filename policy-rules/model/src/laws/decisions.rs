//! Laws over a policy and a request.

use std::net::IpAddr;

use hb_policy::{Machine, Probe, Request};

use super::{enforce, load, now, on_the_wire};
use crate::generate::{Case, Entry, HOSTS, spell};
use crate::judge::{both, outcome, strictness};

/// Every law of this kind.
pub const DECISION_LAWS: [fn(&Case); 7] = [
    engine_agrees_with_the_model,
    order_and_duplicates_do_not_matter,
    adding_a_block_never_grants,
    all_spellings_get_one_verdict,
    no_rule_or_answer_opens_a_closed_address_or_a_fixed_block,
    advice_gives_the_verdict_that_it_promises,
    shadowed_and_expired_entries_can_be_removed,
];

pub fn engine_agrees_with_the_model(case: &Case) {
    let (engine, model) = (case.outcome(), case.modelled());
    if case.request.plain_path {
        let explained = case.load(0).explain(&case.probe(), &Machine::default(), now());
        let explained = explained.reason.map_or(explained.verdict.code(), |reason| reason.code());
        assert_eq!(explained, model.trim_end_matches(", then hold"), "{case:#?}");
        // The proxy looks up no name that it denies, so it may give a later reason than `explain`.
        assert!(
            engine == model || model == "private-address" && is_denial(engine),
            "{engine}, not {model}: {case:#?}"
        );
    } else {
        assert!(at_least(engine, model), "{engine} is more lenient than {model}: {case:#?}");
    }
}

pub fn order_and_duplicates_do_not_matter(case: &Case) {
    let mut changed = case.clone();
    for policy in [Some(&mut changed.policy), changed.within.as_mut()].into_iter().flatten() {
        let turn = usize::from(case.shuffle) % (policy.entries.len() + 1);
        policy.entries.reverse();
        policy.entries.rotate_left(turn);
        policy.entries.extend_from_within(turn..);
    }
    assert_eq!(changed.enforce(0), case.enforce(0), "{case:#?}");
}

pub fn adding_a_block_never_grants(case: &Case) {
    let before = case.outcome();
    for kind in ["blocked", "fixed", "deny"] {
        let after = case.with(Entry { kind, ..case.extra.clone() }).outcome();
        assert!(
            after == before || is_denial(after),
            "{kind} made {before} into {after}: {case:#?}"
        );
    }
    let held = case.with(Entry { kind: "hold", ..case.extra.clone() }).outcome();
    assert!(at_least(held, before), "a hold made {before} into {held}: {case:#?}");
    let alone = Case { within: None, ..case.clone() }.outcome();
    assert!(at_least(before, alone), "--within made {alone} into {before}: {case:#?}");
}

pub fn all_spellings_get_one_verdict(case: &Case) {
    assert_eq!(case.enforce(usize::from(case.shuffle)).0, case.outcome(), "{case:#?}");
}

pub fn no_rule_or_answer_opens_a_closed_address_or_a_fixed_block(case: &Case) {
    let before = case.outcome();
    let just_here = Entry {
        host: case.request.host,
        port: Some(case.request.port),
        wildcard: false,
        ..case.extra.clone()
    };
    let kinds = match before {
        "fixed-block" => ["allow", "graphql", "writable", "read_only", "private"].as_slice(),
        "private-address" => &["allow", "graphql"],
        _ => &[],
    };
    for &kind in kinds {
        let all =
            Entry { kind, methods: Vec::new(), path: None, expires: None, ..just_here.clone() };
        for added in [all, Entry { kind, ..case.extra.clone() }] {
            assert_eq!(case.with(added).outcome(), before, "{kind}: {case:#?}");
        }
    }
}

/// Follows the advice in the file's text, as a person would.
pub fn advice_gives_the_verdict_that_it_promises(case: &Case) {
    let (policy, probe, machine) = (load(&case.policy.toml(0)), case.probe(), Machine::default());
    let Some(advice) = policy.advise(&probe, &machine, now()) else { return };
    let mut lines: Vec<_> = case.policy.toml(0).lines().map(String::from).collect();
    for edit in &advice.edits {
        let text = edit.to_string();
        let (key, item) = match (text.split(' ').next().unwrap(), edit.line()) {
            ("remove", Some(line)) => {
                lines[line - 1].clear();
                continue;
            }
            ("renew", Some(line)) => {
                lines[line - 1] = lines[line - 1].replace("expires = 20", "expires = 21");
                continue;
            }
            _ => match text.split_once("\n[[") {
                Some((_, table)) => {
                    let (key, keys) = table.split_once("]]\n").unwrap();
                    (key, format!("{{ {} }}", keys.replace('\n', ", ")))
                }
                None => text["add ".len()..]
                    .split_once(" to ")
                    .map(|(site, key)| (key, site.into()))
                    .unwrap(),
            },
        };
        *lines.iter_mut().find(|line| line.starts_with(&format!("{key} = ["))).unwrap() +=
            &format!("{item},");
    }
    let after = load(&lines.join("\n")).explain(&probe, &machine, now()).verdict;
    assert_eq!(after, advice.verdict, "{advice:?}: {case:#?}");
    assert_ne!(after, policy.explain(&probe, &machine, now()).verdict, "{advice:?}: {case:#?}");
}

pub fn shadowed_and_expired_entries_can_be_removed(case: &Case) {
    let text = case.policy.toml(0);
    let verdict =
        |text: &str| load(text).explain(&case.probe(), &Machine::default(), now()).verdict;
    let findings = load(&text).lint(now());
    let lines: Vec<_> =
        findings.iter().filter(|found| found.kind != "over-wide").map(|found| found.line).collect();
    // Each alone, and then all together.
    for gone in lines.chunks(1).chain([lines.as_slice()]) {
        let kept = text.lines().zip(1..).filter(|(_, line)| !gone.contains(&Some(*line)));
        let without: String = kept.flat_map(|(line, _)| [line, "\n"]).collect();
        assert_eq!(verdict(&without), verdict(&text), "{gone:?}\n{text}\n{:?}", case.request);
    }
}

fn is_denial(outcome: &str) -> bool {
    strictness(outcome) >= strictness("rule")
}

fn at_least(outcome: &'static str, floor: &'static str) -> bool {
    is_denial(outcome) || both(outcome, floor) == outcome
}

impl Case {
    /// What the model says.
    pub fn modelled(&self) -> &'static str {
        let within = self.within.iter().map(|policy| outcome(policy, &self.request));
        within.fold(outcome(&self.policy, &self.request), both)
    }

    fn outcome(&self) -> &'static str {
        self.enforce(0).0
    }

    fn with(&self, entry: Entry) -> Self {
        let mut changed = self.clone();
        changed.policy.entries.push(entry);
        changed
    }

    fn load(&self, spelling: usize) -> hb_policy::Policy {
        let mut policy = load(&self.policy.toml(spelling));
        self.within.iter().for_each(|within| policy.narrow(load(&within.toml(spelling))));
        policy
    }

    fn probe(&self) -> Probe {
        let request = &self.request;
        let url = format!("https://{}:{}{}", HOSTS[request.host][0], request.port, request.path);
        let mut probe = Probe::new(request.method, &url);
        probe.headers.push(("Content-Type".into(), "application/json".into()));
        probe
            .headers
            .extend(request.overridden.map(|method| ("X-HTTP-Method".into(), method.into())));
        probe.body = request.body.map(|(body, _)| body.into());
        probe.addresses =
            request.addresses.iter().map(|address| address.parse().unwrap()).collect();
        probe
    }

    fn enforce(&self, spelling: usize) -> (&'static str, Option<String>) {
        let probe = self.probe();
        let site = format!("{}:{}", spell(self.request.host, spelling / 2), self.request.port);
        let target = on_the_wire(&site, &self.request.path).unwrap();
        let addresses: Vec<IpAddr> =
            probe.addresses.iter().copied().chain(target.host().address()).collect();
        let headers = probe.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let mut request = Request::new(&probe.method, target, headers, false).unwrap();
        probe.body.iter().for_each(|body| request.show_body(body));
        enforce(&self.load(spelling), &request, &addresses)
    }
}
