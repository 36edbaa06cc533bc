//! `[[tcp]]`.

use super::{Case, assert_outcomes, assert_refused, case, policy};

const ALLOWED: &str = "[[tcp]]\nsite = 'db.a.test:5432'\naction = 'allow'\n";
const CONNECTION: &str = "CONNECT tcp://db.a.test:5432";

#[test]
fn entry_lists_one_host_and_port_for_tcp_alone() {
    assert_outcomes(
        &format!(
            "default = 'read-only'\n{ALLOWED}[[tcp]]\nsite = 'git.a.test:22'\n[[tcp]]\nsite = 'localhost:6379'"
        ),
        &[
            (CONNECTION, "allow"),
            ("CONNECT tcp://git.a.test:22", "hold"),
            ("CONNECT tcp://localhost:6379", "hold"),
            ("CONNECT tcp://db.a.test:5433", "unlisted-site"),
            ("CONNECT tcp://x.db.a.test:5432", "unlisted-site"),
            ("GET http://localhost:6379/", "unlisted-site"),
        ],
    );
    assert_outcomes(&format!("default = 'blocked'\n{ALLOWED}"), &[(CONNECTION, "allow")]);
    assert_outcomes(&format!("{ALLOWED}expires = 2029-01-01"), &[(CONNECTION, "unlisted-site")]);
    assert_outcomes(&format!("{ALLOWED}[[tcp]]\nsite = 'db.a.test:5432'"), &[(CONNECTION, "hold")]);
}

#[test]
fn entry_lifts_no_block_and_opens_no_address_of_a_name() {
    for (more, expected) in [
        ("blocked = ['a.test']", "blocked-site"),
        ("fixed = ['a.test']", "fixed-block"),
        ("rule = [{ site = 'a.test', action = 'deny' }]", "rule"),
        ("rule = [{ site = 'db.a.test:5432', methods = ['DELETE'], action = 'deny' }]", "rule"),
        ("rule = [{ site = 'a.test', methods = ['DELETE'], action = 'deny' }]", "hold"),
        ("rule = [{ site = 'a.test', action = 'hold' }]", "hold"),
    ] {
        assert_outcomes(&format!("{more}\n{ALLOWED}"), &[(CONNECTION, expected)]);
    }
    assert_outcomes(
        "[[tcp]]\nsite = 'paypal.com:22'",
        &[("CONNECT tcp://paypal.com:22", "fixed-block")],
    );
    assert_outcomes(
        "[[tcp]]\nsite = '169.254.169.254:22'",
        &[("CONNECT tcp://169.254.169.254:22", "private-address")],
    );
    let private = Case { addresses: &["10.0.0.5"], ..case(CONNECTION) };
    assert_eq!(private.outcome(&policy(ALLOWED)), "private-address");
    let opened = format!("{ALLOWED}[[private]]\nsite = 'db.a.test:5432'\naddresses = ['10.0.0.5']");
    assert_eq!(private.outcome(&policy(&opened)), "allow");
}

#[test]
fn narrowing_policy_takes_a_connection_for_a_write() {
    for (within, expected) in [
        ("", "hold"),
        ("default = 'blocked'", "unlisted-site"),
        ("read_only = ['db.a.test:5432']", "hold"),
        ("writable = ['db.a.test:5432']", "allow"),
        (
            "writable = ['db.a.test:5432']\nrule = [{ site = 'a.test', path = '/admin', action = 'deny' }]",
            "rule",
        ),
        ("default = 'blocked'\n[[tcp]]\nsite = 'db.a.test:5432'", "hold"),
        (ALLOWED, "allow"),
    ] {
        let mut own = policy(ALLOWED);
        own.narrow(policy(within));
        assert_eq!(case(CONNECTION).outcome(&own), expected, "{within}");
    }
    let mut unlisted = policy("writable = ['db.a.test:5432']");
    unlisted.narrow(policy(ALLOWED));
    assert_eq!(case(CONNECTION).outcome(&unlisted), "unlisted-site");
}

#[test]
fn entry_needs_one_host_and_a_port_that_is_not_the_webs() {
    assert_refused(&[
        ("tcp = [{ site = '*.a.test:22' }]", "no wildcard"),
        ("tcp = [{ site = 'a.test' }]", "needs a port"),
        ("tcp = [{ site = 'a.test:80' }]", "cannot take port 80"),
        ("tcp = [{ site = 'a.test:443' }]", "cannot take port 443"),
        ("tcp = [{ site = 'postgres://me@a.test:5432' }]", "no URL"),
        ("tcp = [{ site = 'a.test:22', action = 'deny' }]", "hold, allow"),
        (
            "tcp = [{ site = 'a.test:22' }]\nsecret = [{ site = 'a.test:22', header = 'a', env = 'A' }]",
            "[[tcp]]",
        ),
    ]);
}

#[test]
fn browser_gets_neither_tcp_nor_http_to_a_listed_port() {
    let mut policy =
        super::policy("default = 'read-only'\ntcp = [{ site = 'db.test:6379', action = 'allow' }]");
    policy.restrict_for_browser();
    assert_eq!(super::case("GET http://db.test:6379/").outcome(&policy), "unlisted-site");
    assert_eq!(super::case("CONNECT tcp://db.test:6379").outcome(&policy), "unlisted-site");
}
