//! Rules that look at a field.

use hb_policy::{Policy, PolicyBuilder, Tier, Unlisted};

use crate::{Case, case, now, policy};

/// The outcomes under a rule that allows `call=search`, and under one that denies it on a writable site.
fn outcomes(query: &str, kind: &str, body: &str) -> [&'static str; 2] {
    let line = format!("POST https://a.test/ajax{query}");
    let headers = [("content-type", kind)];
    let case = Case { headers: &headers, body: Some(body), ..case(&line) };
    [("read_only", "allow"), ("writable", "deny")].map(|(tier, action)| {
        let rule =
            format!("{{ site = 'a.test', fields = {{ call = 'search' }}, action = '{action}' }}");
        case.outcome(&policy(&format!("{tier} = ['a.test']\nrule = [{rule}]")))
    })
}

#[test]
fn field_allows_only_if_it_is_certain_and_denies_if_it_is_possible() {
    const FORM: &str = "application/x-www-form-urlencoded";
    const JSON: &str = "application/json";
    const PARTS: &str = "multipart/form-data; boundary=b";
    let (certain, possible, absent) = (["allow", "rule"], ["hold", "rule"], ["hold", "allow"]);
    let part = |value: &str| {
        format!("--b\r\nContent-Disposition: form-data; name=\"call\"\r\n\r\n{value}\r\n--b--\r\n")
    };
    for (query, kind, body, expected) in [
        ("", FORM, "call=search&q=1", certain),
        ("", JSON, r#"{"call":"search","q":{"call":"save"}}"#, certain),
        ("", PARTS, &part("search"), certain),
        ("?call=search", FORM, "q=1", certain),
        ("?call=search", FORM, "", certain),
        ("", FORM, "call=save", absent),
        ("", FORM, "q=1&recall=search", absent),
        ("", FORM, "call=search&call=save", possible),
        ("", FORM, "call=search&call=search", possible),
        ("?call=save", FORM, "call=search", possible),
        ("?q=1;call=save", FORM, "call=search", possible),
        ("", FORM, "call=search&Call=save", possible),
        ("", FORM, "call=search&call[]=save", possible),
        ("", FORM, "call=SEARCH", possible),
        ("", PARTS, &part("search "), possible),
        ("", JSON, r#"{"call":"save","call":"search"}"#, possible),
        ("", "application/json; charset=UTF-8", r#"{"call":"search"}"#, certain),
        ("", "application/json; charset=utf-7", r#"{"+AGM-all":"search"}"#, possible),
        (
            "",
            PARTS,
            &part("x").replace("\r\n\r\n", "\r\nContent-Type: text/plain; charset=utf-7\r\n\r\n"),
            possible,
        ),
        ("", FORM, r#"{"a":";call=search;"}"#, possible),
        ("", JSON, r#"{"call":["search"]}"#, possible),
        ("", JSON, r#"[{"call":"search"}]"#, possible),
        ("?call=search", "text/xml", "<call>save</call>", possible),
        ("", JSON, r#"{"call":"search""#, possible),
    ] {
        assert_eq!(outcomes(query, kind, body), expected, "{query} {body}");
    }
}

#[test]
fn path_names_a_nested_field_and_a_key_cannot_pose_as_one() {
    let mut builder = PolicyBuilder::new(Unlisted::Blocked);
    builder.list(Tier::ReadOnly, "a.test").unwrap();
    builder.allow_with_fields("POST", "a.test", "/mcp", &[("params.name", "find")]).unwrap();
    let policy = policy(&builder.to_toml());
    for (body, expected) in [
        (r#"{"params":{"name":"find"}}"#, "allow"),
        (r#"{"params.name":"find"}"#, "hold"),
        (r#"{"params":{"name":"find"},"params":{}}"#, "hold"),
    ] {
        let headers = [("content-type", "application/json")];
        let case = Case { headers: &headers, body: Some(body), ..case("POST https://a.test/mcp") };
        assert_eq!(case.outcome(&policy), expected, "{body}");
    }
}

#[test]
fn rule_with_fields_shadows_only_one_with_the_same_fields() {
    let findings = |fields: &str| {
        let rules = format!(
            "read_only = ['a.test']\nrule = [{{ site = 'a.test', path = '/a', fields = {{ call = 'save' }}, action = 'deny' }},\n\
             {{ site = 'a.test', path = '/a', fields = {{ {fields} }}, action = 'allow' }}]"
        );
        Policy::parse(rules.as_bytes()).unwrap().lint(now()).len()
    };
    assert_eq!([findings("call = 'search'"), findings("call = 'save', q = '1'")], [0, 1]);
}

#[test]
fn json_in_a_field_that_hb_cannot_parse_might_have_any_nested_value() {
    let policy = policy(
        "writable = ['a.test']\nrule = [{ site = 'a.test', fields = { 'data.call' = 'delete' }, action = 'deny' }]",
    );
    let headers = [("content-type", "application/x-www-form-urlencoded")];
    for (body, expected) in [(r#"data={"call":"delete","x":NaN}"#, "rule"), ("note={oops", "allow")]
    {
        let case = Case { headers: &headers, body: Some(body), ..case("POST https://a.test/") };
        assert_eq!(case.outcome(&policy), expected, "{body}");
    }
}
