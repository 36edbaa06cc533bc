//! A second policy that can only narrow.

use hb_policy::{Policy, Request, Ruling, Target};

use crate::{Case, case, now, policy};

fn narrowed(outer: &str, inner: &str) -> Policy {
    let mut outer = policy(outer);
    outer.narrow(policy(inner));
    outer
}

#[test]
fn stricter_verdict_wins_whichever_policy_gives_it() {
    let ranked = [
        ("writable = ['a.test']", "allow"),
        ("read_only = ['a.test']", "hold"),
        ("", "ask"),
        ("default = 'blocked'", "unlisted-site"),
        ("fixed = ['a.test']", "fixed-block"),
    ];
    for (rank, (strict, expected)) in ranked.iter().enumerate() {
        for (lenient, _) in &ranked[..=rank] {
            for policy in [narrowed(strict, lenient), narrowed(lenient, strict)] {
                assert_eq!(case("POST https://a.test/").outcome(&policy), *expected);
            }
        }
    }
}

#[test]
fn closed_address_must_be_opened_by_both() {
    let (shut, open) = (
        "default = 'read-only'",
        "default = 'read-only'\nprivate = [{ site = 'a.test', addresses = ['10.0.0.1'] }]",
    );
    let case = Case { addresses: &["10.0.0.1"], ..case("GET https://a.test/") };
    assert_eq!(case.outcome(&narrowed(open, open)), "allow");
    assert_eq!(case.outcome(&narrowed(shut, open)), "private-address");
    assert!(case.explain(&narrowed(open, shut)).next.unwrap().contains("--within"));
}

#[test]
fn earlier_answers_count_only_where_the_outer_policy_alone_objects() {
    let request =
        Request::new("POST", Target::parse("https://a.test/").unwrap(), [], true).unwrap();
    for (inner, visit, write) in [
        ("writable = ['a.test']", true, true),
        ("read_only = ['a.test']", true, false),
        ("", false, false),
    ] {
        let Ruling::Ask(question) = narrowed("", inner).judge(&request, now()) else { panic!() };
        assert_eq!(
            (question.may_recall(), question.agreed().may_recall()),
            (visit, write),
            "{inner}"
        );
    }
}

#[test]
fn limits_can_only_shrink() {
    let limits =
        narrowed("limits.hold_seconds = 5000", "limits.hold_body_bytes = 1_000_000_000").limits();
    assert_eq!((limits.hold_time.as_secs(), limits.hold_body_bytes), (5000, 64 << 20));
    assert_eq!(narrowed("", "limits.hold_seconds = 5").limits().hold_time.as_secs(), 5);
}

#[test]
fn tool_is_on_only_if_both_turn_it_on() {
    let parse = |text: &str| hb_policy::Policy::parse(text.as_bytes()).unwrap();
    let mut policy = parse("tools = { javascript = true, console = true }");
    assert!(policy.tools().javascript && !policy.tools().upload);
    policy.narrow(parse("tools = { console = true, upload = true }"));
    assert_eq!(policy.tools(), parse("tools.console = true").tools());
}
