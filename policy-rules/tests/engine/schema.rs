//! The JSON Schema agrees with the parser.

use hb_policy::{Policy, SCHEMA, STARTER};
use serde_json::{Value, json};

/// Whether the schema accepts the file. Editors give it TOML's dates as text.
fn is_valid(text: &str) -> bool {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:policy", serde_json::from_str(SCHEMA).unwrap()).unwrap();
    let schema = compiler.compile("urn:policy", &mut schemas).unwrap();
    schemas.validate(&json!(toml::from_str::<toml::Table>(text).unwrap()), schema).is_ok()
}

#[test]
fn both_accept_and_refuse_the_same_files() {
    for (text, valid) in [
        (STARTER, true),
        (
            "fixed = [{ site = 'a.test', expires = '2031-01-01' }]\nrule = [{ site = 'a.test', graphql = 'query' }]",
            true,
        ),
        ("limits = { hold_seconds = 604800, hold_body_bytes = 1073741824 }", true),
        ("limits.hold_seconds = 604801", false),
        (
            "apps = { default = 'view-only', unlock = ['legal'], production = [{ title = 'a' }] }",
            true,
        ),
        ("apps.unlock = ['terminals']", false),
        ("apps.full = [{}]", false),
        ("version = 2", false),
        ("default = 'writable'", false),
        ("writeable = []", false),
        ("blocked = [{ expires = '2031-01-01' }]", false),
        ("rule = [{ site = 'a.test' }]", false),
        ("rule = [{ site = 'a.test', action = 'deny', methods = [] }]", false),
        ("rule = [{ site = 'a.test', action = 'deny', path = 'a' }]", false),
        ("rule = [{ site = 'a.test', action = 'deny', fields = { call = 'save' } }]", true),
        ("rule = [{ site = 'a.test', action = 'deny', fields = {} }]", false),
        ("rule = [{ site = 'a.test', action = 'deny', fields = { id = 7 } }]", false),
        ("rule = [{ site = 'a.test', action = 'deny', fields = { a.b = 'c' } }]", false),
        ("use = ['github', { preset = 'git', site = 'a.test' }]", true),
        ("use = ['git']", false),
        ("tcp = [{ site = 'a.test:22' }]", true),
        ("tcp = [{ site = 'a.test:443' }]", false),
        ("tcp = [{ site = '*.a.test:22' }]", false),
        ("rule = [{ site = 'a.test', action = 'allow', refs = ['main'] }]", false),
        ("secret = [{ site = 'a.test', user = 'me', env = 'A', paths = ['/a/**'] }]", true),
        ("private = [{ site = 'a.test' }]", false),
        ("test = [{ url = 'https://a.test/' }]", false),
    ] {
        assert_eq!(
            (is_valid(text), Policy::parse(text.as_bytes()).is_ok()),
            (valid, valid),
            "{text}"
        );
    }
}

#[test]
fn both_know_the_same_keys_in_every_table() {
    let schema: Value = serde_json::from_str(SCHEMA).unwrap();
    for (place, pointer) in [
        ("", ""),
        ("[[rule]]", "/properties/rule/items"),
        ("[[tcp]]", "/properties/tcp/items"),
        ("[[use]]", "/properties/use/items/oneOf/1"),
        ("[[private]]", "/properties/private/items"),
        ("[[test]]", "/properties/test/items"),
        ("[[secret]]", "/properties/secret/items"),
        ("[parent]", "/properties/parent"),
        ("[tools]", "/properties/tools"),
        ("[apps]", "/properties/apps"),
        ("[[apps.full]]", "/definitions/apps/items/oneOf/1"),
        ("[limits]", "/properties/limits"),
        ("[[writable]]", "/definitions/entry/oneOf/1"),
    ] {
        // The parser lists its keys when it meets one that is like none of them.
        let error = Policy::parse(format!("{place}\nzzz = 1").as_bytes()).unwrap_err().to_string();
        let mut parsers: Vec<_> = error.split_once("use one of: ").unwrap().1.split(", ").collect();
        parsers.sort_unstable();
        let mut schemas: Vec<_> =
            schema.pointer(pointer).unwrap()["properties"].as_object().unwrap().keys().collect();
        schemas.sort_unstable();
        assert_eq!(parsers, schemas);
    }
}

#[test]
fn both_give_each_limit_the_same_default_and_range() {
    let schema: Value = serde_json::from_str(SCHEMA).unwrap();
    let defaults = Policy::default().limits();
    for (key, limit) in schema["properties"]["limits"]["properties"].as_object().unwrap() {
        let [default, least, most] =
            ["default", "minimum", "maximum"].map(|field| limit[field].as_i64().unwrap());
        let with = |value: i64| {
            Policy::parse(format!("limits.{key} = {value}").as_bytes())
                .ok()
                .map(|policy| policy.limits())
        };
        let mut expected = defaults;
        if key == "hold_body_bytes" {
            expected.hold_push_bytes = defaults.hold_body_bytes;
        }
        assert_eq!(with(default), Some(expected), "{key}");
        assert!(
            with(least).is_some_and(|limits| limits != defaults) && with(most).is_some(),
            "{key}"
        );
        assert_eq!((with(least - 1), with(most + 1)), (None, None), "{key}");
    }
}
