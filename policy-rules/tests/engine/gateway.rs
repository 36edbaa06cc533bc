//! WebSocket messages, browser reports, raw tunnels, secrets and the parent.

use hb_policy::{Authority, Policy, Request, Ruling, SecretSource, Target, Tier};

use crate::{Case, case, now, policy};

fn site(text: &str) -> Authority {
    Authority::parse(text, Some(443)).unwrap()
}

#[test]
fn websocket_message_is_a_write_that_no_rule_for_another_method_allows() {
    let handshake = Request::new("GET", Target::parse("https://a.test/ws").unwrap(), [], false);
    let message = handshake.unwrap().websocket_message();
    for (tier, rule, expected) in [
        ("read_only", "path = '/other', action = 'allow'", "hold"),
        ("read_only", "methods = ['GET', 'POST'], action = 'allow'", "hold"),
        ("read_only", "graphql = 'query'", "hold"),
        ("read_only", "methods = ['websocket'], path = '/ws', action = 'allow'", "allow"),
        ("read_only", "path = '/ws', action = 'allow'", "allow"),
        ("writable", "methods = ['DELETE'], action = 'deny'", "allow"),
        ("writable", "methods = ['POST'], action = 'hold'", "hold"),
        ("writable", "methods = ['POST'], action = 'deny'", "deny"),
    ] {
        let policy =
            policy(&format!("{tier} = ['a.test']\nrule = [{{ site = 'a.test', {rule} }}]"));
        let verdict = match policy.judge(&message, now()) {
            Ruling::Proceed(cleared) if cleared.must_hold() => "hold",
            Ruling::Proceed(_) => "allow",
            _ => "deny",
        };
        assert_eq!(verdict, expected, "{tier} {rule}");
        let checked = case("WEBSOCKET https://a.test/ws").explain(&policy);
        assert_eq!(checked.verdict.code(), expected);
    }
}

#[test]
fn ping_or_report_is_refused_where_it_would_be_a_question() {
    let policy = policy("writable = ['w.test']\nread_only = ['r.test']");
    for header in [
        ("Content-Type", "text/ping"),
        ("content-type", "Application/CSP-Report; charset=utf-8"),
        ("Content-Type", "application/reports+json"),
        ("Sec-Fetch-Dest", "report"),
    ] {
        for (line, expected) in [
            ("POST https://w.test/", "allow"),
            ("POST https://r.test/", "rule"),
            ("POST https://new.test/", "rule"),
            ("OPTIONS https://new.test/", "rule"),
        ] {
            assert_eq!(Case { headers: &[header], ..case(line) }.outcome(&policy), expected);
        }
    }
    let ping = Case { headers: &[("Content-Type", "text/ping")], ..case("POST https://r.test/p") };
    let advice = policy.advise(&ping.probe(), &ping.machine, now()).unwrap();
    assert!(advice.edits[0].to_string().contains("action = \"allow\""), "{advice:?}");
}

#[test]
fn raw_tunnel_needs_a_live_mark_in_every_policy_and_a_writable_site() {
    const MARKED: &str = "writable = [{ site = 'a.test', inspect = false }]";
    let opens = |policy: &Policy, name: &str| policy.judge_tunnel(&site(name), now()).is_some();
    let marked = policy(MARKED);
    assert!(opens(&marked, "a.test"));
    assert!(!opens(&marked, "a.test:8443") && !opens(&marked, "x.a.test"));
    assert!(!opens(&policy("writable = ['a.test']"), "a.test"));
    let expired =
        "writable = ['a.test', { site = 'a.test', inspect = false, expires = 2020-01-01 }]";
    assert!(!opens(&policy(expired), "a.test"));
    for tier in [Tier::ReadOnly, Tier::Blocked] {
        let mut stricter = marked.clone();
        stricter.add(tier, "a.test").unwrap();
        assert!(!opens(&stricter, "a.test"));
    }
    for (within, expected) in [(MARKED, true), ("writable = ['a.test']", false)] {
        let mut narrowed = marked.clone();
        narrowed.narrow(policy(within));
        assert_eq!(opens(&narrowed, "a.test"), expected);
    }
}

#[test]
fn secret_is_for_https_to_one_host_and_port() {
    let policy = policy(
        "secret = [{ site = 'API.test.', header = 'Authorization:', prefix = 'Bearer', env = '${TOKEN}' }]",
    );
    let secret = &policy.secrets()[0];
    assert_eq!((secret.header.as_str(), secret.prefix.as_str()), ("authorization", "Bearer "));
    assert_eq!(secret.source, SecretSource::Env("TOKEN".into()));
    let applies = |url| secret.applies_to(&Target::parse(url).unwrap());
    assert!(applies("https://api.test/x"));
    for url in
        ["http://api.test/", "http://api.test:443/", "https://api.test:80/", "https://x.api.test/"]
    {
        assert!(!applies(url), "{url}");
    }
}

#[test]
fn bad_secret_or_parent_is_refused_and_no_token_is_echoed() {
    let secret = |keys: &str| format!("secret = [{{ {keys} }}]");
    let good = "site = 'a.test', header = 'x-key', env = 'A'";
    for (text, said) in [
        (secret("site = '*.a.test', header = 'x', env = 'A'"), "not a wildcard"),
        (secret("site = 'http://a.test', header = 'x', env = 'A'"), "HTTPS only"),
        (secret("site = 'a.test', header = 'Host', env = 'A'"), "no secret may set it"),
        (secret("site = 'a.test', header = 'X-HTTP-Method', env = 'A'"), "no secret may set it"),
        (secret("site = 'a.test', header = 'x: Bearer', env = 'A'"), "name alone"),
        (secret("site = 'a.test', header = 'x'"), "where its value is"),
        (secret(&format!("{good}, file = 'b'")), "keep one"),
        (secret("site = 'a.test', header = 'x', env = 'sk-hunter2'"), "not its value"),
        (secret(&format!("{good} }}, {{ {good}")), "earlier secret"),
        (secret(good) + "\nwritable = [{ site = 'a.test', inspect = false }]", "inspect = false"),
        ("parent.url = 'http://me:hunter2@p.test'".into(), "password_env"),
        (secret(&format!("{good}, value = 'hunter2'")), "unknown key"),
        ("parent = { url = 'p.test', password = 'hunter2' }".into(), "`password_env`"),
        ("parent.url = 'socks5://p.test'".into(), "HTTP or HTTPS proxy"),
        ("parent = { url = 'p.test:3128', user = 'me' }".into(), "no password"),
        ("parent = { url = 'p.test:3128', password_env = 'P' }".into(), "no `user`"),
    ] {
        let error = Policy::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(said) && !error.contains("hunter2"), "{text}: {error}");
    }
}

#[test]
fn parent_carries_all_but_direct_sites_and_this_machines_loopback() {
    let carries = |url: &str, name: &str, address: &str| {
        let policy = policy(&format!(
            "parent = {{ url = '{url}', direct = ['corp.test', '*.lab.test:81'] }}"
        ));
        policy.parent().unwrap().carries(&site(name), address.parse::<std::net::IpAddr>().unwrap())
    };
    for (name, address, expected) in [
        ("a.test", "1.2.3.4", true),
        ("notcorp.test", "1.2.3.4", true),
        ("x.corp.test:8443", "10.0.0.1", false),
        ("corp.test", "10.0.0.1", false),
        ("lab.test:81", "10.0.0.1", true),
        ("x.lab.test:81", "10.0.0.1", false),
        ("a.test", "127.0.0.1", false),
        ("localhost:3000", "::1", false),
    ] {
        assert_eq!(carries("p.test:3128", name, address), expected, "{name}");
    }
    assert!(carries("127.0.0.1:3128", "a.test", "127.0.0.1"));
    assert!(!carries("127.0.0.1:3128", "localhost:3000", "127.0.0.1"));
}
