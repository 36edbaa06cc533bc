//! The smallest edit that would change a verdict.

use crate::{Case, case, now, policy};

fn advice(text: &str, case: Case<'_>) -> Option<String> {
    let advice = policy(text).advise(&case.probe(), &case.machine, now())?;
    let edits: Vec<_> =
        advice.edits.iter().map(|edit| edit.to_string().replace('\n', " ")).collect();
    Some(format!("{}: {}", advice.verdict.code(), edits.join("; ")))
}

#[test]
fn narrowest_edit_is_named_with_the_verdict_that_it_gives() {
    let rule = |keys| format!(r#"add at the end: [[rule]] site = "a.test" {keys}"#);
    for (text, line, expected) in [
        ("", "GET https://a.test:8443/", r#"allow: add "a.test:8443" to read_only"#.to_owned()),
        (
            "default = 'blocked'",
            "POST https://a.test/",
            r#"hold: add "a.test" to read_only"#.into(),
        ),
        (
            "blocked = ['a.test']",
            "GET https://x.a.test/",
            r#"allow: add "x.a.test" to read_only"#.into(),
        ),
        (
            "blocked = ['a.test']",
            "GET https://a.test/",
            r#"allow: add "a.test:443" to read_only"#.into(),
        ),
        ("fixed = ['a.test']", "GET https://a.test/", r#"ask: remove fixed = "a.test""#.into()),
        ("", "GET http://localhost:3000/", r#"allow: add "localhost:3000" to read_only"#.into()),
        (
            "read_only = ['a.test']",
            "POST https://a.test/a*?q",
            format!("allow: {}", rule(r#"methods = ["POST"] path = "/a%2A" action = "allow""#)),
        ),
        (
            "read_only = ['a.test']",
            "POST https://a.test//a",
            r#"allow: add "a.test:443" to writable"#.into(),
        ),
        (
            "writable = ['a.test']",
            "PUT https://a.test/a",
            format!("hold: {}", rule(r#"methods = ["PUT"] path = "/a" action = "hold""#)),
        ),
        (
            "writable = [{ site = 'a.test', expires = 2029-01-01 }]",
            "POST https://a.test/",
            r#"allow: renew writable = "a.test", which expired at 2029-01-01T00:00:00Z"#.into(),
        ),
        (
            "read_only = ['a.test']\nrule = [{ site = 'a.test', action = 'deny' }]",
            "GET https://a.test/",
            r#"allow: remove [[rule]] site = "a.test", action = "deny""#.into(),
        ),
    ] {
        assert_eq!(advice(text, case(line)), Some(expected), "{text}");
    }
}

#[test]
fn several_obstacles_take_several_edits() {
    let got = advice(
        "default = 'blocked'",
        Case { addresses: &["10.0.0.1"], ..case("GET https://a.test/") },
    );
    let opened = r#"add at the end: [[private]] site = "a.test:443" addresses = ["10.0.0.1"]"#;
    assert_eq!(got.unwrap(), format!(r#"allow: {opened}; add "a.test" to read_only"#));
}

#[test]
fn no_edit_is_offered_for_what_no_policy_can_change() {
    for line in [
        "GET https://paypal.com/",
        "GET http://169.254.169.254/",
        "TRACE https://a.test/",
        "GET file:///a",
    ] {
        assert_eq!(advice("", case(line)), None, "{line}");
    }
}

#[test]
fn graphql_query_gets_a_graphql_rule_and_no_advice_takes_one_away() {
    let post = |headers| Case {
        headers,
        body: Some(r#"{"query":"{ me }"}"#),
        ..case("POST https://a.test/gql")
    };
    let typed = advice("read_only = ['a.test']", post(&[("Content-Type", "application/json")]));
    assert!(typed.unwrap().ends_with(r#"graphql = "query""#));
    assert_eq!(
        advice(
            "read_only = ['a.test']\nrule = [{ site = 'a.test', graphql = 'query' }]",
            post(&[])
        ),
        None
    );
}
