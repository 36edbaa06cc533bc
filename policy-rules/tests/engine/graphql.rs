//! `graphql = "query"`, and mutations in a URL.

use serde_json::json;

use crate::{Case, assert_outcomes, case, policy};

const RULE: &str = "[[rule]]\nsite = 'a.test'\npath = '/graphql'\ngraphql = 'query'";
const JSON: (&str, &str) = ("Content-Type", "application/json");
const QUERY: &str = r#"{"query":"{ me }"}"#;

/// The outcome, which must not depend on whether the site is writable.
#[track_caller]
fn outcome(line: &str, headers: &[(&str, &str)], body: Option<&str>) -> &'static str {
    let under = |tier| {
        Case { headers, body, ..case(line) }
            .outcome(&policy(&format!("{tier} = ['a.test']\n{RULE}")))
    };
    assert_eq!(under("read_only"), under("writable"), "{line} {body:?}");
    under("read_only")
}

fn post(body: &str) -> &'static str {
    outcome("POST https://a.test/graphql", &[JSON], Some(body))
}

#[test]
fn queries_pass_whatever_words_they_hold() {
    for query in [
        "{ me }",
        "query Q($a: Int = 1) { mutation(b: \"mutation { x }\") { ...F } } fragment F on T { c }",
        "# mutation { x }\r\nquery A { a } query mutation { b(c: \"\"\"\n} mutation { x\"\"\") }",
    ] {
        assert_eq!(post(&json!({ "query": query }).to_string()), "allow", "{query}");
    }
    let full = json!({ "query": "query A { a }", "operationName": "A", "variables": { "id": 1 }, "extensions": {} });
    assert_eq!(post(&full.to_string()), "allow");
    let line = "POST https://a.test/graphql?operationName=A";
    assert_eq!(
        outcome(line, &[("content-type", "Application/JSON; charset=UTF-8")], Some(QUERY)),
        "allow"
    );
    assert_eq!(outcome(line, &[("Content-Type", "application/graphql")], Some("{ me }")), "allow");
}

#[test]
fn documents_with_anything_but_queries_are_held() {
    let deep = "{ a ".repeat(5000) + &"}".repeat(5000);
    let large = format!("{{ {} }}", "a ".repeat(600_000));
    for query in [
        "mutation { buy }",
        "query A { a } mutation B { buy }",
        "subscription { news }",
        "type T { a: Int }",
        "fragment F on T { a }",
        "",
        "{ a",
        "{ a } }",
        "{ a } #\u{2028}mutation { buy }",
        "{ a } #\rmutation { buy }",
        &deep,
        &large,
    ] {
        assert_eq!(post(&json!({ "query": query }).to_string()), "hold", "{query:.60}");
    }
}

#[test]
fn batches_persisted_queries_and_unclear_envelopes_are_held() {
    for body in [
        r#"[{"query":"{ me }"}]"#,
        r#"["{ me }",null,null,null]"#,
        r#"{"extensions":{"persistedQuery":{"version":1,"sha256Hash":"0"}}}"#,
        r#"{"query":"{ me }","extensions":{"persistedQuery":{"version":1,"sha256Hash":"0"}}}"#,
        r#"{"query":"{ me }","documentId":"1"}"#,
        r#"{"query":"{ me }","operationName":"Stored"}"#,
        r#"{"query":"mutation { buy }","query":"{ me }"}"#,
        r#"{"query":"{ me }","Query":"mutation { buy }"}"#,
        r#"{"query":"\u006dutation { buy }"}"#,
        r#"{"query":"{ me }"} {"query":"mutation { buy }"}"#,
        r#"{"query":["{ me }"]}"#,
        "",
    ] {
        assert_eq!(post(body), "hold", "{body}");
    }
}

#[test]
fn query_is_held_if_the_rest_of_the_request_could_change_its_meaning() {
    for (line, headers) in [
        ("POST https://a.test/graphql", &[][..]),
        ("POST https://a.test/graphql", &[("Content-Type", "application/x-www-form-urlencoded")]),
        ("POST https://a.test/graphql", &[("Content-Type", "application/json; charset=utf-7")]),
        ("POST https://a.test/graphql", &[("Content-Type", "text/plain"), JSON]),
        ("POST https://a.test/graphql", &[JSON, ("Content-Encoding", "br")]),
        ("POST https://a.test/graphql", &[JSON, ("X-HTTP-Method", "DELETE")]),
        ("POST https://a.test/graphql?query=mutation{buy}", &[JSON]),
        ("POST https://a.test/graphql?op=a;doc_id=1", &[JSON]),
        ("PUT https://a.test/graphql", &[JSON]),
    ] {
        assert_eq!(outcome(line, headers, Some(QUERY)), "hold", "{line} {headers:?}");
    }
    assert_eq!(outcome("POST https://a.test/graphql", &[JSON], None), "hold");
}

#[test]
fn get_under_the_rule_passes_only_with_plain_queries() {
    for (query, expected) in [
        ("", "allow"),
        ("?query={me}&variables={}", "allow"),
        ("?query=mutation{buy}", "hold"),
        ("?query={me}&query={you}", "hold"),
        ("?extensions={}&operationName=Stored", "hold"),
    ] {
        assert_eq!(
            outcome(&format!("GET https://a.test/graphql{query}"), &[], None),
            expected,
            "{query}"
        );
    }
}

#[test]
fn mutation_by_get_is_a_write_anywhere_and_a_search_for_the_word_is_not() {
    assert_outcomes(
        "read_only = ['a.test']\nwritable = ['w.test']",
        &[
            ("GET https://a.test/api?query=mutation+B%7Bbuy%7D", "hold"),
            ("HEAD https://a.test/?a=1&%71uery={a}%6dutation{buy(a:\";\")}", "hold"),
            ("GET https://a.test/?query=mutation{buy", "hold"),
            ("GET https://w.test/?query=mutation{buy}", "allow"),
            ("GET https://a.test/?query=gene+mutation", "allow"),
            ("GET https://a.test/?query={mutation{id}}", "allow"),
        ],
    );
}

#[test]
fn rule_for_post_also_holds_a_persisted_query_by_get() {
    let text = format!("read_only = ['a.test']\n{RULE}\nmethods = ['POST']");
    assert_outcomes(
        &text,
        &[
            ("GET https://a.test/graphql?extensions={}", "hold"),
            ("GET https://a.test/graphql?query={me}", "allow"),
        ],
    );
}
