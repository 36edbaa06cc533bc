//! Policies that are built in code.

use hb_policy::{Policy, PolicyBuilder, Tier, Unlisted};

use crate::{case, policy};

/// The built policy, and the one that its text parses to.
fn both_forms(builder: &PolicyBuilder) -> [Policy; 2] {
    [builder.build(), policy(&builder.to_toml())]
}

#[test]
fn built_policy_and_its_text_give_the_same_verdicts() {
    let mut builder = PolicyBuilder::new(Unlisted::ReadOnly);
    builder.list(Tier::Writable, "https://Bücher.test/").unwrap();
    builder.list(Tier::Blocked, "*.ads.test").unwrap();
    builder.allow("post", "a.test", "/say \"hi\"/*").unwrap();
    for policy in both_forms(&builder) {
        for (line, outcome) in [
            ("POST https://bücher.test/", "allow"),
            ("GET https://x.ads.test/", "blocked-site"),
            ("POST https://a.test/say%20%22hi%22/1", "allow"),
            ("PUT https://a.test/say%20%22hi%22/1", "hold"),
            ("GET https://other.test/", "allow"),
        ] {
            assert_eq!(case(line).outcome(&policy), outcome, "{line}");
        }
    }
}

#[test]
fn entry_that_a_file_could_not_have_is_refused_and_changes_nothing() {
    let mut builder = PolicyBuilder::default();
    let empty = builder.to_toml();
    assert!(builder.list(Tier::Writable, "*.com").is_err());
    assert!(builder.list(Tier::ReadOnly, "a.test\"]\nwritable = [\"b.test").is_err());
    assert!(builder.allow("TRACE", "a.test", "/").is_err());
    assert!(builder.allow("POST\"", "a.test", "/").is_err());
    assert!(builder.allow("POST", "a.test", "/a/../b").is_err());
    assert_eq!(builder.to_toml(), empty);
}

#[test]
fn narrowing_keeps_addresses_open_only_if_it_repeats_them() {
    let project = policy(
        "read_only = ['localhost:3000', '169.254.0.1:80']\n\
         [[private]]\nsite = '10.0.0.7'\naddresses = ['10.0.0.0/24']",
    );
    let outcomes = |narrowing: Policy| {
        let mut narrowed = project.clone();
        narrowed.narrow(narrowing);
        ["GET http://localhost:3000/", "GET http://10.0.0.7/", "GET http://169.254.0.1/"]
            .map(|line| case(line).outcome(&narrowed))
    };
    let mut builder = PolicyBuilder::new(Unlisted::ReadOnly);
    assert_eq!(outcomes(builder.build()), ["private-address"; 3]);
    builder.open_addresses_of(&project);
    for narrowing in both_forms(&builder) {
        assert_eq!(outcomes(narrowing), ["allow", "ask", "private-address"]);
    }
}
