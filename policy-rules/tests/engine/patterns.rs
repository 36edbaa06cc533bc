//! The patterns of lasting answers.

use hb_policy::{Request, Target, WritePattern};

use crate::policy;

const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";

fn request(method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Request {
    let target = Target::parse(&format!("https://a.test{path}")).unwrap();
    let headers = headers.iter().map(|(name, value)| (*name, value.as_bytes()));
    let mut request = Request::new(method, target, headers, false).unwrap();
    request.show_body(body.as_bytes());
    request
}

fn post(path: &str, body: &str) -> Request {
    let kind = if body.starts_with(['{', '[']) { JSON } else { FORM };
    request("POST", path, &[("content-type", kind)], body)
}

fn refusal(path: &str, body: &str) -> WritePattern {
    WritePattern::to_refuse(&post(path, body), &|_| false)
}

fn read(path: &str, body: &str) -> Option<WritePattern> {
    WritePattern::to_read(&post(path, body), &|_| false)
}

#[test]
fn refusal_leaves_ids_and_times_open_and_keeps_words() {
    for (path, open) in [
        ("/api/v1/pages/17/edit/", "/api/v1/pages/*/edit/"),
        ("/s/3f2b8c1e-9d4a-4c6b-8e2f-1a2b3c4d5e6f/ping", "/s/*/ping"),
        ("/at/2031-01-02T03:04:05Z", "/at/*"),
        ("/state/aB3-xQ9_kLm", "/state/*"),
        ("/c/9f86d081", "/c/*"),
        ("/row-17.json", "/row-*.json"),
        ("/getUserV2/filter_state/Untitled.ipynb", "/getUserV2/filter_state/Untitled.ipynb"),
    ] {
        assert_eq!(refusal(path, "a=1").rule_path(), open.replace("row-*.json", "*"), "{path}");
        assert!(refusal(path, "a=1").to_string().contains(&format!("{open}?*")), "{path}");
    }
}

#[test]
fn refusal_pins_selectors_and_the_names_of_top_level_fields() {
    let autosave = refusal("/edit/1?action=auto&t=1", "title=a&do=draft");
    assert_eq!(autosave, refusal("/edit/2?t=2&action=auto&x", "do=draft&title=b"));
    for (path, body) in [
        ("/edit/1?action=save", "title=a&do=draft"),
        ("/edit/1?action=auto", "title=a&do=publish"),
        ("/edit/1?action=auto", "title=a&do=draft&publish=1"),
        ("/edit/1?action=auto", "do=draft"),
    ] {
        assert_ne!(autosave, refusal(path, body), "{path} {body}");
    }
}

#[test]
fn one_read_pattern_covers_charts_of_different_kinds() {
    let chart = |id: u32, query: &str| {
        let path =
            format!("/api/v1/chart/data?form_data=%7B%22slice_id%22%3A{id}%7D&dashboard_id=1");
        read(&path, &format!(r#"{{"datasource":{{"id":{id}}},"queries":[{query}]}}"#)).unwrap()
    };
    let first = chart(7, r#"{"metrics":["count"]}"#);
    assert_eq!(
        first.to_string(),
        r#"POST https://a.test/api/v1/chart/data?form_data={"slice_id":{n}}&dashboard_id={n} with exactly the fields datasource, queries; other values may vary"#
    );
    assert_eq!(first, chart(1234, r#"{"filters":[{"col":"day","op":"TEMPORAL_RANGE"}]}"#));
    assert_eq!(first, chart(9, r#"{"post_processing":[{"operation":"pivot"}]}"#));
    assert_ne!(first, chart(7, r#"{"action":"delete"}"#));
    assert_ne!(first, chart(7, r#"{"op":"remove"}"#));
    let redirect = |to: &str| read("/-/fetch-redirect", &format!("redirect={to}")).unwrap();
    assert_eq!(redirect("/x/issues/26"), redirect("/x/issues/27"));
}

#[test]
fn read_pattern_leaves_only_numbers_open_and_pins_every_operation() {
    let tool = |name: &str| format!(r#"{{"method":"tools/call","params":{{"name":"{name}"}}}}"#);
    for [(path, body), (other_path, other_body)] in [
        [("/a/1", "q=1"), ("/a/delete", "q=1")],
        [("/a/1", "q=1"), ("/a/1a", "q=1")],
        [("/a?x=1", "q=1"), ("/a?x={n}", "q=1")],
        [("/a?op=1", "q=1"), ("/a?op=2", "q=1")],
        [("/a?x={\"op\":1}", "q=1"), ("/a?x={\"op\":2}", "q=1")],
        [("/a", r#"{"r":[{"search":{}}]}"#), ("/a", r#"{"r":[{"deleteItem":{}}]}"#)],
        [("/a", r#"{"dryRun":true}"#), ("/a", r#"{"dryRun":false}"#)],
        [("/a", r#"{"t":[{"s":[{"op":"get"}]}]}"#), ("/a", r#"{"t":[{"s":[{"op":"remove"}]}]}"#)],
        [("/a", r#"{"t":[{"ops":[{"op":"get"}]}]}"#), ("/a", r#"{"t":[{"ops":[{"op":"x"}]}]}"#)],
        [("/a", "data={}"), ("/a", r#"data={"call":"delete","x":NaN}"#)],
        [("/a", "call=1"), ("/a", "call=2")],
        [("/a", "q=1&dry_run=1"), ("/a", "q=1")],
        [("/a", "q=1"), ("/a", r#"{"q":1}"#)],
        [("/a", r#"{"p":{}}"#), ("/a", r#"{"p":{"action":"drop"}}"#)],
        [("/a", r#"{"command":{"find":1}}"#), ("/a", r#"{"command":{"drop":1}}"#)],
        [("/a", &tool("search")), ("/a", &tool("delete"))],
        [("/a", r#"{"query":"{ me }"}"#), ("/a", r#"{"query":"{ all }"}"#)],
        [("/a", r#"{"query":"shoes"}"#), ("/a", r#"{"query":"mutation { buy }"}"#)],
        [("/a", r#"{"id":"7","variables":{}}"#), ("/a", r#"{"id":"8","variables":{}}"#)],
    ] {
        let pattern = read(path, body);
        assert!(pattern.is_some() && pattern != read(other_path, other_body), "{path} {body}");
    }
}

#[test]
fn no_read_pattern_exists_for_what_may_write_or_would_store_a_secret() {
    let form = ("content-type", FORM);
    for request in [
        request("PUT", "/a", &[form], "q=1"),
        request("POST", "/a", &[form], ""),
        request("POST", "/a", &[("content-type", "text/xml")], "<q/>"),
        request("POST", "/a", &[form, ("content-encoding", "gzip")], "q=1"),
        request("POST", "/a", &[form, ("x-http-method", "DELETE")], "q=1"),
        request("POST", "/a", &[form, ("x-original-url", "/b")], "q=1"),
        post("/a", "q=1").websocket_message(),
        post("/a", "q=1&_method=put"),
        post("/a", "call=a&call=b"),
        request("POST", "/a", &[("content-type", "application/json; charset=utf-7")], "{}"),
        post("/a;b", "q=1"),
        post("/a", r#"{"query":"mutation { buy }"}"#),
        post("/a", r#"{"query":"subscription { news }"}"#),
        post("/a?query=mutation{buy}", "q=1"),
        post("/a?api_key=abc", "q=1"),
        post("/a?x={\"token\":\"abc\"}", "q=1"),
        post("/a/Zk3v9QxT7bLm2WpA8cYd", "q=1"),
    ] {
        assert_eq!(WritePattern::to_read(&request, &|_| false), None, "{request:?}");
    }
}

#[test]
fn rule_for_a_pattern_loads_and_allows_only_if_it_can_pin_the_operation() {
    let is_active = |pattern: Option<WritePattern>| {
        let rule = pattern.unwrap().to_rule();
        policy(&rule);
        rule.contains("\n[[rule]]")
    };
    let rule = read("/a/1?view=list&page=2", "call=a%22b").unwrap().to_rule();
    assert!(
        rule.contains("path = \"/a/*\"\nfields = { call = \"a\\\"b\", view = \"list\" }"),
        "{rule}"
    );
    assert!(is_active(read("/a", "call=a%22b")));
    assert!(!is_active(read("/a", "call=a%0A[[rule]]")));
    assert!(!is_active(read("/a", r#"{"query":"{ me }"}"#)));
    assert!(!is_active(read("/a", "q=1")));
    assert!(!is_active(read("/a", r#"[{"method":"get"}]"#)));
}
