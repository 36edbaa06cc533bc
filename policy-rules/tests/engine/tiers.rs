//! Which entry decides, and what each tier does.

use hb_policy::{Policy, Request, Ruling, Target, Tier};

use crate::{assert_outcomes, case, policy};

#[test]
fn each_tier_treats_reads_and_writes_as_documented() {
    let text = "writable = ['w.test']\nread_only = ['r.test']\nblocked = ['b.test']";
    assert_outcomes(
        text,
        &[
            ("GET https://w.test/", "allow"),
            ("POST https://w.test/", "allow"),
            ("GET https://r.test/", "allow"),
            ("POST https://r.test/", "hold"),
            ("GET https://b.test/", "blocked-site"),
            ("POST https://b.test/", "blocked-site"),
            ("GET https://other.test/", "ask"),
            ("POST https://other.test/", "ask"),
        ],
    );
}

#[test]
fn the_default_covers_unlisted_sites() {
    let (read, write) = ("GET https://a.test:8443/", "PUT https://a.test/");
    assert_outcomes("default = 'read-only'", &[(read, "allow"), (write, "hold")]);
    assert_outcomes("default = 'ask'", &[(read, "ask"), (write, "ask")]);
    assert_outcomes(
        "default = 'blocked'\nwritable = []\nread_only = []\nblocked = []",
        &[(read, "unlisted-site"), (write, "unlisted-site")],
    );
}

#[test]
fn a_granting_entry_is_one_host_on_the_web_ports() {
    assert_outcomes(
        "read_only = ['example.com', 'port.test:8443', '*.wild.test']",
        &[
            ("GET http://example.com/", "allow"),
            ("GET https://example.com:80/", "allow"),
            ("GET https://example.com:8443/", "ask"),
            ("GET https://www.example.com/", "ask"),
            ("GET https://notexample.com/", "ask"),
            ("GET https://example.com.other.test/", "ask"),
            ("GET https://port.test:8443/", "allow"),
            ("GET https://port.test/", "ask"),
            ("GET https://a.b.wild.test/", "allow"),
            ("GET https://wild.test/", "ask"),
        ],
    );
}

#[test]
fn a_blocked_entry_covers_the_names_below_it_on_every_port() {
    assert_outcomes(
        "blocked = ['example.com', 'port.test:8443', '*.wild.test']",
        &[
            ("GET https://a.b.example.com:9/", "blocked-site"),
            ("GET https://notexample.com/", "ask"),
            ("GET https://example.com.other.test/", "ask"),
            ("GET https://www.port.test:8443/", "blocked-site"),
            ("GET https://port.test/", "ask"),
            ("GET https://a.wild.test:9/", "blocked-site"),
            ("GET https://wild.test/", "ask"),
        ],
    );
}

#[test]
fn more_labels_win_then_a_named_port_then_the_stricter() {
    let text = "writable = ['staging.example.com', '*.example.com', 'a.test:443', 'tie.test']
        read_only = ['tie.test']
        blocked = ['example.com', 'a.test', 'example.com:80']";
    assert_outcomes(
        text,
        &[
            ("POST http://staging.example.com/", "allow"),
            ("POST https://www.example.com/", "blocked-site"),
            ("POST https://a.test/", "allow"),
            ("POST http://a.test/", "blocked-site"),
            ("POST https://tie.test/", "hold"),
        ],
    );
}

#[test]
fn the_decision_names_its_entry_and_line() {
    let policy = policy("# sites\nblocked = [\n  'a.test',\n  'B.test',\n]");
    let basis = case("GET https://www.b.test/").explain(&policy).basis.unwrap();
    assert_eq!((basis.to_string().as_str(), basis.line()), (r#"blocked = "b.test""#, Some(4)));
}

#[test]
fn added_entries_act_like_those_of_the_file() {
    let mut policy = policy("blocked = ['b.test']");
    policy.add(Tier::Writable, "https://A.test/").unwrap();
    policy.add(Tier::Writable, "b.test").unwrap();
    assert_eq!(case("POST https://a.test/").outcome(&policy), "allow");
    assert_eq!(case("POST https://b.test/").outcome(&policy), "blocked-site");
    assert!(policy.add(Tier::Writable, "*.com").is_err());
}

#[test]
fn a_first_visit_is_about_the_registrable_domain_and_port() {
    for (url, subject, method, held) in [
        ("https://www.shop.example.co.uk/", "example.co.uk", "GET", false),
        ("http://example.co.uk/", "example.co.uk", "POST", true),
        ("https://a.someone.github.io/", "someone.github.io", "GET", false),
        ("https://www.example.com:8443/", "example.com:8443", "GET", false),
        ("https://8.8.8.8/", "8.8.8.8", "GET", false),
    ] {
        let request = Request::new(method, Target::parse(url).unwrap(), [], false).unwrap();
        let Ruling::Ask(question) = Policy::default().judge(&request, crate::now()) else {
            panic!("{url}")
        };
        assert_eq!(question.subject(), subject);
        assert_eq!(question.agreed().must_hold(), held);
    }
}
