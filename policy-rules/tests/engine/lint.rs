//! What `lint` finds, and what it leaves alone.

use crate::{now, policy};

fn findings(text: &str) -> Vec<String> {
    let findings = policy(text).lint(now());
    findings
        .iter()
        .map(|found| format!("{} {}: {}", found.line.unwrap(), found.kind, found.message))
        .collect()
}

#[test]
fn each_kind_of_mistake_is_found_once_on_its_line() {
    for (text, start, words) in [
        ("\nblocked = [{ site = 'a.test', expires = 2029-01-01 }]", "2 expired", "2029-01-01"),
        ("read_only = ['a.test',\n'A.test.']", "2 shadowed", "line 1 says the same"),
        ("writable = ['a.test']\nread_only = ['a.test']", "1 shadowed", "line 2 wins over it"),
        ("read_only = ['*.a.test']\nblocked = ['a.test']", "1 shadowed", "wins over it"),
        ("blocked = ['a.test',\n'x.a.test']", "2 shadowed", "covers it already"),
        ("read_only = ['x.a.test:443']\nfixed = ['a.test']", "1 shadowed", "cannot be lifted"),
        ("writable = ['www.paypal.com']", "1 shadowed", "built-in block payments"),
        (
            "blocked = ['a.test']\nrule = [{ site = 'a.test', path = '/a', action = 'allow' }]",
            "2 shadowed",
            "blocks the site",
        ),
        (
            "default = 'blocked'\nprivate = [{ site = 'a.test', addresses = ['10.0.0.1'] }]",
            "2 shadowed",
            "no entry lists",
        ),
        (
            "rule = [{ site = 'a.test', path = '/api/**', action = 'deny' },\n{ site = 'x.a.test', path = '/api/*/a', action = 'allow' }]",
            "2 shadowed",
            "line 1 is as strict or stricter",
        ),
        (
            "private = [{ site = 'a.test', addresses = ['10.0.0.0/24', '10.0.0.1'] }]",
            "1 shadowed",
            "covers it already",
        ),
        (
            "rule = [{ site = 'a.test', action = 'deny' },\n{ site = 'a.test', path = '/**', action = 'deny' }]",
            "2 shadowed",
            "line 1",
        ),
        (
            "rule = [{ site = 'a.test', path = '/*/**', action = 'allow' }]",
            "1 over-wide",
            "every path",
        ),
        ("writable = ['*.example.com']", "1 over-wide", "every host"),
        ("read_only = ['*.github.io']", "1 over-wide", "anyone can register"),
        (
            "rule = [{ site = 'a.test', methods = ['POST'], action = 'allow' }]",
            "1 over-wide",
            "every path",
        ),
        (
            "private = [{ site = 'a.test', addresses = ['10.0.0.0/8'] }]",
            "1 over-wide",
            "whole network",
        ),
        (
            "\n[[test]]\nurl = 'https://a.test/'\nverdict = 'allow'",
            "2 test-failed",
            "should be allow, but is ask",
        ),
        (
            "[[test]]\nurl = 'file:///'\nverdict = 'deny'\nreason = 'rule'",
            "1 test-failed",
            "but is deny (scheme)",
        ),
    ] {
        let found = findings(text);
        assert!(
            matches!(&found[..], [one] if one.starts_with(start) && one.contains(words)),
            "{text}: {found:?}"
        );
    }
}

#[test]
fn entries_that_each_matter_are_left_alone() {
    for text in [
        hb_policy::STARTER,
        "writable = ['staging.example.com', '*.dev.example.com']\nblocked = ['example.com', 'x.dev.example.com']",
        "read_only = ['a.test']\nblocked = ['a.test:80']",
        "read_only = ['a.test']\nblocked = [{ site = 'a.test', expires = 2031-01-01 }]",
        "read_only = ['*.a.test:8443']\nblocked = ['a.test', 'x.a.test']",
        "private = [{ site = 'a.test', addresses = ['198.18.0.0/15', '127.0.0.0/8', '10.20.0.0/16'] }]",
        "rule = [{ site = 'a.test', path = '/api/**', action = 'allow' }, { site = 'a.test', path = '/api/pay', action = 'hold' }]",
    ] {
        assert_eq!(findings(text), [""; 0], "{text}");
    }
}
