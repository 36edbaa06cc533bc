//! Schemes, and the spellings of a host.

use crate::{Case, assert_outcomes, case, policy};

const OPEN: &str = r#"default = "read-only""#;

#[test]
fn only_http_https_and_the_empty_page_are_allowed() {
    for url in ["http://a.test/", "HTTPS://a.test/", "about:blank", "about:blank#top"] {
        assert_outcomes(OPEN, &[(&format!("GET {url}"), "allow")]);
    }
    for url in [
        "file:///etc/passwd",
        "ftp://a.test/",
        "ws://a.test/",
        "data:text/html,hi",
        "javascript:alert(1)",
        "chrome://settings",
        "view-source:https://a.test/",
        "blob:https://a.test/1",
        "about:config",
        "about:blankx",
        "mailto:someone@a.test",
    ] {
        assert_outcomes(OPEN, &[(&format!("GET {url}"), "scheme")]);
    }
}

#[test]
fn every_spelling_of_a_name_gets_one_verdict() {
    let spellings = [
        "bücher.test",
        "BÜCHER.Test.",
        "xn--bcher-kva.test",
        "XN--BCHER-KVA.TEST.",
        "bücher。test",
    ];
    for entry in spellings {
        let policy = policy(&format!("blocked = [\"{entry}\"]"));
        for host in spellings.into_iter().chain(["b%C3%BCcher.test"]) {
            let line = format!("GET https://{host}/");
            assert_eq!(case(&line).outcome(&policy), "blocked-site", "{entry} against {host}");
            assert_eq!(case(&line).explain(&policy).host.unwrap(), "xn--bcher-kva.test");
        }
    }
}

#[test]
fn a_blocked_address_is_blocked_in_every_spelling() {
    for host in ["8.8.8.8", "134744072", "0x8.8.2056", "[::ffff:8.8.8.8]", "[64:ff9b::808:808]"] {
        let line = format!("GET http://{host}/");
        assert_outcomes(r#"blocked = ["8.8.8.8"]"#, &[(&line, "blocked-site")]);
    }
}

#[test]
fn ambiguous_hosts_are_malformed() {
    let long = format!("{}.test", "a".repeat(64));
    for host in [
        "[a.test]",
        "[fe80::1%25eth0]",
        "user@a.test",
        "user:pass@a.test",
        "@a.test",
        "a\0.test",
        "a\r.test",
        "a\t.test",
        "a%00.test",
        "a%0d.test",
        "a.test:99999",
        "a.test:0",
        "a.test..",
        "a..test",
        ".a.test",
        "*.a.test",
        "a b.test",
        "1.2.3.4.5",
        "256.1.1.1",
        &long,
    ] {
        assert_outcomes(OPEN, &[(&format!("GET https://{host}/"), "malformed")]);
    }
    assert_outcomes(OPEN, &[("GET a.test/path", "malformed"), ("G(T http://a.test", "malformed")]);
}

#[test]
fn a_password_in_the_url_is_not_repeated_in_the_refusal() {
    let explained = case("GET https://me:hunter2@a.test/").explain(&policy(OPEN));
    assert!(explained.cause.contains("@a.test") && !explained.cause.contains("hunter2"));
}

#[test]
fn the_host_header_must_agree_with_the_url() {
    let policy = policy(OPEN);
    let outcome = |headers| Case { headers, ..case("GET https://a.test/") }.outcome(&policy);
    assert_eq!(outcome(&[("Host", "A.test.:443")]), "allow");
    assert_eq!(outcome(&[("Host", "b.test")]), "host-mismatch");
    assert_eq!(outcome(&[("Host", "a.test:80")]), "host-mismatch");
    assert_eq!(outcome(&[("Host", "a.test"), ("host", "a.test")]), "malformed");
    assert_eq!(outcome(&[("Host", "a.test:+443")]), "malformed");
}
