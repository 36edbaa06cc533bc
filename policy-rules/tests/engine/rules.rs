//! `[[rule]]`, and expiry.

use hb_policy::{Authority, Request, Ruling, Scheme, Target};

use crate::{Case, assert_outcomes, case, now, policy};

/// The verdict on a POST whose path is just as given, as it is on the wire.
fn on_the_wire(text: &str, path: &str, headers: &[(&str, &[u8])]) -> &'static str {
    let target =
        Target::new(Scheme::Https, Authority::parse("a.test:443", None).unwrap(), path).unwrap();
    match policy(text)
        .judge(&Request::new("POST", target, headers.iter().copied(), true).unwrap(), now())
    {
        Ruling::Proceed(cleared) if cleared.must_hold() => "hold",
        Ruling::Proceed(_) => "allow",
        Ruling::Ask(_) => "ask",
        Ruling::Deny(_) => "deny",
    }
}

fn with_rule(tier: &str, path: &str, action: &str) -> String {
    format!("{tier} = ['a.test']\n[[rule]]\nsite = 'a.test'\npath = '{path}'\naction = '{action}'")
}

#[test]
fn strictest_matching_rule_wins_over_the_tier() {
    let text = "read_only = ['r.test']\nwritable = ['w.test']\nrule = [
        { site = 'r.test', methods = ['post', 'PUT'], path = '/api/**', action = 'allow' },
        { site = 'r.test', path = '/api/pay', action = 'hold' },
        { site = 'r.test', methods = ['PUT'], action = 'deny' },
        { site = 'w.test', methods = ['DELETE'], action = 'hold' },
    ]";
    assert_outcomes(
        text,
        &[
            ("POST https://r.test/api/search?q=1", "allow"),
            ("POST https://r.test/other", "hold"),
            ("PATCH https://r.test/api/search", "hold"),
            ("POST https://r.test/api/pay", "hold"),
            ("GET https://r.test/api/pay", "hold"),
            ("PUT https://r.test/api/search", "rule"),
            ("put https://r.test/api/search", "rule"),
            ("post https://r.test/api/search", "hold"),
            ("POST https://r.test/api/search?_method=PUT", "rule"),
            ("POST https://r.test/api/search?_method=DELETE", "hold"),
            ("POST https://w.test/", "allow"),
            ("DELETE https://w.test/", "hold"),
        ],
    );
}

#[test]
fn allow_rule_lists_no_site_and_reaches_one_host_while_deny_reaches_below() {
    let rules = "rule = [
        { site = 'a.test', action = 'allow' },
        { site = 'a.test', path = '/admin', action = 'deny' },
    ]";
    assert_outcomes(
        &format!("default = 'read-only'\n{rules}"),
        &[
            ("POST https://a.test/", "allow"),
            ("TRACE https://a.test/", "rule"),
            ("POST https://x.a.test/", "hold"),
            ("POST https://a.test:8443/", "hold"),
            ("GET https://x.a.test:8443/admin", "rule"),
        ],
    );
    assert_outcomes(
        rules,
        &[("POST https://a.test/", "ask"), ("GET https://a.test/admin", "rule")],
    );
    assert_outcomes(
        &format!("default = 'blocked'\n{rules}"),
        &[("GET https://a.test/", "unlisted-site")],
    );
    assert_outcomes(
        &format!("blocked = ['a.test']\n{rules}"),
        &[("GET https://a.test/", "blocked-site")],
    );
}

#[test]
fn one_star_is_one_segment_and_two_are_any_number() {
    for (pattern, fitting, others) in [
        (
            "/*/*/pack",
            "/a/b/pack /a%20b/c.git/pack?x=/y",
            "/a/pack /a/b/c/pack /a/b/pack/ /a/b/Pack",
        ),
        ("/api/**", "/api /api/ /api/a/b", "/apix /x/api"),
        ("/**/pack", "/pack /pack/a/pack", "/pack/a"),
        ("/a/*", "/a/b /a/100%25", "/a /a/"),
        ("/", "/", "/a"),
        ("/注文", "/%E6%B3%A8%E6%96%87 /%e6%b3%a8%e6%96%87", "/%E6%B3%A8"),
    ] {
        for (paths, expected) in [(fitting, "allow"), (others, "hold")] {
            for path in paths.split(' ') {
                assert_eq!(
                    on_the_wire(&with_rule("read_only", pattern, "allow"), path, &[]),
                    expected,
                    "{pattern} {path}"
                );
            }
        }
    }
}

#[test]
fn ambiguous_path_gains_no_allow() {
    let text = with_rule("read_only", "/search/**", "allow");
    for path in [
        "/search/../order",
        "/search/%2e%2e/order",
        "/search/.%2E/order",
        "/search/%252e%252e/order",
        "/search/..%2forder",
        "/search/a%2Fb",
        "/search/..;/order",
        "/search/a;b",
        "/search//a",
        "//search",
        "/search/..\\order",
        "/search/a%5cb",
        "/search/./a",
        "/order/../search",
        "/search/%00",
        "/search/%zz",
        "/search/%c0%ae%c0%ae/order",
        "/search/..%20/order",
        "/%73earch",
    ] {
        assert_eq!(on_the_wire(&text, path, &[]), "hold", "{path}");
    }
    assert_eq!(on_the_wire(&text, "/search", &[("X-Original-URL", b"/order")]), "hold");
}

#[test]
fn ambiguous_path_escapes_no_deny_or_hold() {
    for action in ["deny", "hold"] {
        let text = with_rule("writable", "/admin/users", action);
        for path in [
            "/admin/users/",
            "/ADMIN/Users",
            "/admin/users.",
            "//admin///users",
            "/x/../admin/users",
            "/x/%2e%2e/admin/./users",
            "/%61dmin/users",
            "/%2561dmin/users",
            "/admin%2fusers",
            "/admin\\users",
            "/admin;a=b/users;c",
            "/x/..;/admin/users",
            "/admin/users%00.png",
            "/admin/users%3f",
            "/admin/users%20",
            "/%25252525252561dmin/users",
            "/%u0061dmin/users",
            "/%C1%A1dmin/users",
            "/adm%C4%B0n/users",
        ] {
            assert_eq!(on_the_wire(&text, path, &[]), action, "{path}");
        }
        assert_eq!(on_the_wire(&text, "/", &[("X-Rewrite-URL", b"/admin/users?a")]), action);
        for path in [
            "/admin",
            "/admin/users/1",
            "/x/admin/users",
            "/files/a%2Fb",
            "/a//b;c",
            "/?/admin/users",
        ] {
            assert_eq!(on_the_wire(&text, path, &[]), "allow", "{path}");
        }
    }
}

#[test]
fn entry_ends_at_its_expiry() {
    for (expires, expected) in [
        ("2029-12-31", "ask"),
        ("2030-01-01", "ask"),
        ("2030-01-02", "allow"),
        ("' 2030-01-02'", "allow"),
        ("2030-01-01T00:00:01Z", "allow"),
        ("2030-01-01 09:00:00+09:00", "ask"),
        ("'2029-12-31T19:00:01-05:00'", "allow"),
    ] {
        let text = format!("writable = [{{ site = 'a.test', expires = {expires} }}]");
        assert_outcomes(&text, &[("POST https://a.test/", expected)]);
    }
}

#[test]
fn what_has_expired_is_as_if_it_were_not_there() {
    let text = "default = 'read-only'
        writable = [{ site = 'x.b.test', expires = 2029-01-01 }, { site = 'localhost:3000', expires = 2029-01-01 }]
        blocked = ['b.test', { site = 'c.test', expires = 2029-01-01 }]
        rule = [{ site = 'a.test', action = 'allow', expires = 2029-01-01 }]
        private = [{ site = 'a.test', addresses = ['10.0.0.1'], expires = 2029-01-01 }]";
    assert_outcomes(
        text,
        &[
            ("GET https://x.b.test/", "blocked-site"),
            ("GET https://c.test/", "allow"),
            ("POST https://a.test/", "hold"),
            ("GET http://localhost:3000/", "private-address"),
        ],
    );
    assert_eq!(
        Case { addresses: &["10.0.0.1"], ..case("GET https://a.test/") }.outcome(&policy(text)),
        "private-address"
    );
    assert!(policy(text).loopback_ports(now()).is_empty());
}

#[test]
fn restriction_on_get_covers_head() {
    let text =
        "read_only = ['a.test']\nrule = [{ site = 'a.test', methods = ['GET'], action = 'deny' }]";
    assert_outcomes(
        text,
        &[("HEAD https://a.test/", "rule"), ("OPTIONS https://a.test/", "allow")],
    );
}
