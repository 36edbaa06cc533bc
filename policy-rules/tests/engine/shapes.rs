//! Which writes have one shape, and a `_method` in a body.

use hb_policy::{Request, Target};

use crate::{Case, case, policy};

const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
const PARTS: &str = "multipart/form-data; boundary=b";

fn post(content_type: &str, body: &str) -> Request {
    let headers = (!content_type.is_empty()).then_some(("content-type", content_type.as_bytes()));
    let target = Target::parse("https://a.test/").unwrap();
    let mut request = Request::new("POST", target, headers, true).unwrap();
    request.show_body(body.as_bytes());
    request
}

fn parts(fields: &[(&str, &str)]) -> String {
    let part = |(name, value): &(&str, &str)| {
        format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    };
    fields.iter().map(part).collect::<String>() + "--b--\r\n"
}

fn graphql(document: &str) -> String {
    serde_json::json!({ "query": document }).to_string()
}

#[test]
fn values_and_order_do_not_change_a_shape_but_names_and_operations_do() {
    for (content_type, first, same, other) in [
        (FORM, "a=1&b=2", "b=3&%61=4", "a=1&b=2&publish="),
        (FORM, "action=save&a=1", "action=save&a=2", "action=publish&a=1"),
        (FORM, "commit=Preview&a=1", "commit=Preview&a=2", "commit=Publish&a=1"),
        (FORM, "x[action][]=save&a=1", "x[action][]=save&a=2", "x[action][]=delete&a=1"),
        (FORM, "do=a&do=b&c=1", "c=2&do=a&do=b", "do=b&do=a&c=1"),
        (FORM, r#"data={"a":1}"#, r#"data={"a":2}"#, r#"data={"a":1,"publish":true}"#),
        (
            JSON,
            r#"{"params":{"name":"get","n":1}}"#,
            r#"{"params":{"name":"get","n":2}}"#,
            r#"{"params":{"name":"drop","n":1}}"#,
        ),
        (
            JSON,
            r#"{"a":{"query":"{b}"}}"#,
            r#"{"a":{"query":"{ b }"}}"#,
            r#"{"a":{"query":"mutation{b}"}}"#,
        ),
        (FORM, "query=tea", "query=pots", "query=mutation%7Ba%7D"),
        (FORM, r#"{"x":"=","a":1}"#, r#"{"x":"=","a":2}"#, r#"{"x":"=","b":1}"#),
        (
            JSON,
            r#"{"a":{"b":[{"c":1}]}}"#,
            r#"{"a":{"b":[{"c":2},{"c":3}]}}"#,
            r#"{"a":{"b":[{"d":1}]}}"#,
        ),
        (
            JSON,
            r#"[{"method":"get","id":1}]"#,
            r#"[{"method":"get","id":2}]"#,
            r#"[{"method":"drop","id":1}]"#,
        ),
        (
            JSON,
            r#"{"id":"a","variables":{}}"#,
            r#"{"variables":{},"id":"a"}"#,
            r#"{"id":"b","variables":{}}"#,
        ),
        (
            JSON,
            &graphql("query A { a(n: 1) }"),
            &graphql("query A{a(n:2)}"),
            &graphql("mutation A { a(n: 1) }"),
        ),
        (
            JSON,
            &graphql("mutation A { x: star }"),
            &graphql("mutation A {x:star}"),
            &graphql("mutation A { x: drop }"),
        ),
        (
            JSON,
            r#"{"query":"{a}"}"#,
            r#"{"query":"{ a }"}"#,
            r#"{"query":"{a}","query":"mutation{a}"}"#,
        ),
        ("text/plain", r#"{"a":1}"#, r#"{"a":2}"#, r#"{"b":1}"#),
        (
            PARTS,
            &parts(&[("a", "1")]),
            &parts(&[("a", "2\r\n3")]),
            &parts(&[("a", "1"), ("b", "")]),
        ),
        (
            PARTS,
            &parts(&[("operations", &graphql("mutation { a }"))]),
            &parts(&[("operations", &graphql("mutation{a}"))]),
            &parts(&[("operations", &graphql("mutation { b }"))]),
        ),
    ] {
        let [first_shape, same_shape, other_shape] =
            [first, same, other].map(|body| post(content_type, body).shape());
        assert!(first_shape.is_some() && first_shape == same_shape, "{first} and {same}");
        assert!(other_shape.is_some() && first_shape != other_shape, "{first} and {other}");
    }
    assert_ne!(post(JSON, "{}").shape(), post("text/plain", "{}").shape());
}

#[test]
fn body_that_cannot_be_parsed_or_could_be_read_in_two_ways_has_no_shape() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
    for (content_type, body) in [
        ("application/octet-stream", "a=1"),
        ("text/plain", "hello"),
        ("", "a=1"),
        (FORM, "<?xml version=\"1.0\"?><drop/>"),
        (FORM, r#"{"a":"&publish=1&"}"#),
        (FORM, "a=1;publish=1"),
        (JSON, r#"{"a":1} {"b":1}"#),
        (JSON, r#"["DEL","key"]"#),
        (JSON, &deep),
        (JSON, &graphql("mutation { a ")),
        (PARTS, &parts(&[("a", "1")]).replace("\"a\"", "\"a\"; name=\"b\"")),
        (PARTS, &(parts(&[("a", "1")]) + &parts(&[("b", "1")]))),
        ("multipart/form-data; boundary=b; boundary=c", &parts(&[("a", "1")])),
    ] {
        assert_eq!(post(content_type, body).shape(), None, "{content_type}: {body}");
    }
}

#[test]
fn operations_are_named_with_queries_last() {
    let batch = format!("[{},{}]", graphql("{ me }"), graphql("subscription S { x: feed }"));
    assert_eq!(post(JSON, &batch).operations(), ["subscription S { feed }", "query { me }"]);
    assert_eq!(
        post(JSON, r#"{"extensions":{"persistedQuery":{"sha256Hash":"a"}}}"#).operations(),
        ["stored operation"]
    );
}

#[test]
fn rules_see_a_method_in_a_body() {
    let denies = policy(
        "writable = ['a.test']\n[[rule]]\nsite = 'a.test'\nmethods = ['DELETE']\naction = 'deny'",
    );
    let allows = policy(
        "read_only = ['a.test']\n[[rule]]\nsite = 'a.test'\nmethods = ['POST']\naction = 'allow'",
    );
    let outcomes = |content_type, body| {
        let headers = [("content-type", content_type)];
        let case = Case { headers: &headers, body: Some(body), ..case("POST https://a.test/") };
        [case.outcome(&denies), case.outcome(&allows)]
    };
    let padded = format!("a={}&_method=DELETE", "x".repeat(5 << 20));
    let in_parts = parts(&[("a", "1"), ("_method", "delete")]);
    let (unquoted, other_boundary) = (in_parts.replace('"', ""), in_parts.replace("--b", "--c"));
    for (content_type, body) in [
        (FORM, "a=1&_method=delete"),
        (FORM, "%5Fmethod=%44ELETE"),
        (FORM, "a=1;.method=DELETE"),
        (FORM, r#"{"a":"&_method=DELETE&"}"#),
        (FORM, &padded),
        ("", "_method=DELETE"),
        (JSON, r#"{"\u005fmethod":"DELETE"}"#),
        ("text/plain; x=/json", r#"{"_method":"DELETE"}"#),
        ("application/grpc+json", r#"{"_method":"DELETE"}"#),
        ("application/graphql; x=/json", r#"{"_method":"DELETE"}"#),
        (PARTS, &in_parts),
        (PARTS, &unquoted),
        (PARTS, &other_boundary),
    ] {
        assert_eq!(outcomes(content_type, body), ["rule", "hold"], "{body:.100}");
    }
    // Other parsers read these.
    let utf16: String =
        r#"{"_method":"DELETE"}"#.chars().flat_map(|letter| [letter, '\0']).collect();
    for body in
        [r#"{"a":1e999,"_method":"DELETE"}"#, "\u{feff}{\"_\\u006dethod\":\"DELETE\"}", &utf16]
    {
        assert_eq!(outcomes(JSON, body), ["hold", "hold"], "{body}");
    }
    let page = parts(&[("page", r#"<input name="_method" value="DELETE">"#), ("a", "DELETE")]);
    for (content_type, body) in [
        (FORM, "_method=post&payment_method=delete&a=_method%3DDELETE"),
        (JSON, r#"{"a":{"_method":"DELETE"},"method":"DELETE"}"#),
        (JSON, r#"[{"method":"DELETE"}]"#),
        (JSON, r#"{"a":NaN,"b":"\ud83d"}"#),
        ("application/grpc+json", "\0\0\0\0\x07{\"a\":1}"),
        ("application/jsonl", "{}\n{}\n"),
        ("text/plain", "_method=DELETE"),
        (PARTS, &page),
    ] {
        assert_eq!(outcomes(content_type, body), ["allow", "allow"], "{body}");
    }
}
