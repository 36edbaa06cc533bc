//! What presets and their kinds of secret do on the wire.

use hb_tests::{Project, Running};
use serde_json::json;

use crate::{CONTROL, Proxy, run, serve};

const KEY: &str = "sk-ant-the-users-own-key";
const ANTHROPIC: &str = "use = [{ preset = 'anthropic', site = 'shop.test:TLS' }]\nOPEN_SHOP";
const OWN_KEYS: &str =
    "Content-Type: application/json\r\nx-api-key: mine\r\nAuthorization: Bearer mine\r\n";

/// The `x-api-key` and the `authorization` of the shop's latest request.
fn keys_at_origin(project: &Project) -> [String; 2] {
    let headers = project.shop.requests().pop().unwrap().headers;
    ["x-api-key", "authorization"]
        .map(|name| headers.get(name).map_or("", |value| value.to_str().unwrap()).into())
}

#[test]
fn models_key_replaces_the_clients_own_and_only_for_inference() {
    let project = Project::new(ANTHROPIC);
    let proxy =
        Proxy::from(Running::start(serve(&project, &CONTROL).env("ANTHROPIC_API_KEY", KEY)));
    let (shop, mut control) = (&project.shop, project.control());
    assert_eq!(proxy.send("POST", &shop.https("/v1/messages"), OWN_KEYS, "{}").reply().status, 200);
    assert_eq!(keys_at_origin(&project), [KEY, ""]);
    proxy.send("GET", &shop.https("/v1/files"), OWN_KEYS, "").reply();
    assert_eq!(keys_at_origin(&project), ["mine", "Bearer mine"]);

    let search =
        json!({ "tools": [{ "type": "web_fetch_20250910", "name": "web_fetch" }] }).to_string();
    let mut wire = proxy.send("POST", &shop.https("/v1/messages"), OWN_KEYS, &search);
    let hold = control.settle_next(json!({ "allow": false }), "denied");
    // A lasting or a wide approval would let every later server-side tool pass.
    assert_eq!((&hold["once_only"], hold.get("read_pattern")), (&json!(true), None));
    assert!(wire.reply().body.contains("server-side tool"));
    assert_eq!(shop.requests().len(), 2);

    let as_page = format!("{OWN_KEYS}Origin: https://a.test\r\n");
    proxy.send("POST", &shop.https("/v1/messages"), &as_page, "{}").reply();
    assert_eq!((shop.requests().len(), keys_at_origin(&project)), (3, [""; 2].map(String::from)));
}

#[test]
fn browser_gets_no_key_and_a_missing_key_is_said() {
    let project = Project::new(ANTHROPIC);
    for (flags, key) in [(["--for-browser"].as_slice(), KEY), (&[], "")] {
        let proxy =
            Proxy::from(Running::start(serve(&project, flags).env("ANTHROPIC_API_KEY", key)));
        proxy.send("POST", &project.shop.https("/v1/messages"), OWN_KEYS, "{}").reply();
        assert_eq!(keys_at_origin(&project), ["mine", "Bearer mine"]);
        if key.is_empty() {
            proxy.process.stderr.wait_for("$ANTHROPIC_API_KEY is not set");
        }
    }
}

#[test]
fn basic_login_goes_only_to_its_paths_and_is_masked_on_all() {
    let secret = "[[secret]]\nsite = 'shop.test:TLS'\nuser = 'git'\nfile = 'token'\npaths = ['/git/mine.git/**']";
    let project = Project::new(&format!("{}{secret}", Project::READ_ONLY));
    project.write("token", "token-of-mine\n");
    let proxy = Proxy::start(&project, &[]);
    for (path, expected) in [
        ("/git/mine.git/info/refs", "Basic Z2l0OnRva2VuLW9mLW1pbmU="),
        ("/git/other.git/info/refs", ""),
        ("/git/mine.git/../other.git/info/refs", ""),
    ] {
        proxy.get(&project.shop.https(path));
        assert_eq!(keys_at_origin(&project)[1], expected, "{path}");
    }
    project.shop.set_page("token-of-mine");
    assert!(proxy.get(&project.shop.https("/page")).body.ends_with(">*************"));
}

#[test]
fn check_explains_a_preset_and_presets_prints_it() {
    let project = Project::new("");
    let body = r#"{"tools":[{"type":"web_search"}]}"#;
    let check = |body| {
        run(
            &project,
            &format!(
                "check --use openai -H content-type:application/json --body {body} POST https://api.openai.com/v1/responses"
            ),
        )
    };
    assert!(check("{}").stdout.contains("Decided by preset openai: [[rule]]"));
    assert!(check(body).stdout.contains("server-side tool"));
    assert!(run(&project, "presets").stdout.contains("gitlab "));
    assert!(run(&project, "presets github").stdout.contains("only   = \"git-reads\""));
}

#[test]
fn streaming_grpc_call_is_refused_promptly_with_its_true_cause_and_a_unary_one_is_held() {
    let (project, proxy, mut control) = crate::attended(Project::READ_ONLY);
    let client = proxy.http2(&project.shop);
    let grpc = [("content-type", "application/grpc")];
    let mut stream = client.open("POST", "/chat.Chat/Talk", &grpc, false);
    stream.body.send_data("\0\0\0\0\0".into(), false).unwrap();
    let (reply, _) = stream.head().unwrap();
    assert_eq!(
        (reply.header("hb-reason"), reply.header("grpc-status")),
        (Some("streaming"), Some("7"))
    );
    let _unary = client.send("POST", "/chat.Chat/Send", &grpc, "\0\0\0\0\0");
    control.settle_next(json!({ "allow": false }), "denied");
    assert_eq!(project.shop.connections(), 0);
}
