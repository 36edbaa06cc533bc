//! Promise 9: an approval covers what was shown, and a rule sees what a request claims to be.

use std::io::Write;

use hb_tests::Project;
use serde_json::json;

use crate::{Proxy, attended, unattended};

const FORM: &str = "Content-Type: application/x-www-form-urlencoded\r\n";
const JSON: &str = "Content-Type: application/json\r\n";
const DENIES_DELETE: &str = "writable = [SHOP]\nOPEN_SHOP[[rule]]\nsite = 'shop.test'\nmethods = ['DELETE']\naction = 'deny'";

#[test]
fn approval_for_the_run_covers_the_same_shape_and_no_other() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let url = project.shop.https("/order");
    let action = |name: &str| format!("{JSON}X-Amz-Target: {name}\r\n");
    let mut sent = Vec::new();
    for [(head, first), (_, same), (other_head, other)] in [
        [(FORM, "title=a"), (FORM, "title=b"), (FORM, "title=b&action-publish=1")],
        [(FORM, "id=1"), (FORM, "id=2"), (FORM, "id=2&_method=DELETE")],
        [
            (JSON, r#"{"query":"{ a(n: 1) }"}"#),
            (JSON, r#"{"query":"{ a(n: 2) }"}"#),
            (JSON, r#"{"query":"mutation { a(n: 2) }"}"#),
        ],
        [
            (JSON, r#"{"n":1}"#),
            (JSON, r#"{"n":2}"#),
            ("Content-Type: text/plain\r\n", r#"{"n":3}"#),
        ],
        [(&action("Get"), r#"{"m":1}"#), (JSON, r#"{"m":2}"#), (&action("Delete"), r#"{"m":3}"#)],
    ] {
        let _first = proxy.send("POST", &url, head, first);
        control.settle_next(json!({ "allow": true, "scope": "run" }), "sent");
        assert_eq!(proxy.send("POST", &url, head, same).reply().status, 200);
        let _other = proxy.send("POST", &url, other_head, other);
        control.settle_next(json!({ "allow": false }), "denied");
        sent.extend([first, same].map(|body| format!("POST /order {body}")));
    }
    assert_eq!(project.shop.log(), sent);
}

#[test]
fn approval_for_the_run_releases_only_the_waiting_writes_of_its_shape() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let hold = |body| (proxy.post(&project.shop.http("/order"), body), control.next("hold"));
    let [mut first, mut same, other] = ["a=1", "a=2", "a=2&b=1"].map(hold);
    control.call("answer", json!({ "id": first.1["id"], "allow": true, "scope": "run" })).unwrap();
    assert_eq!((first.0.reply().status, same.0.reply().status), (200, 200));
    assert_eq!(control.call("holds", json!({})).unwrap(), json!({ "holds": [other.1] }));
}

#[test]
fn body_that_cannot_be_parsed_is_approved_once_at_a_time_and_a_denial_covers_any_body() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let send = |head, body| proxy.send("POST", &project.shop.http("/order"), head, body);
    let _first = send("Content-Type: application/x-protobuf\r\n", "\x08\x01");
    let hold = control.settle_next(json!({ "allow": true, "scope": "run" }), "sent");
    assert_eq!((&hold["once_only"], hold.get("shape")), (&json!(true), None));
    let _second = send("Content-Type: application/x-protobuf\r\n", "\x08\x01");
    control.settle_next(json!({ "allow": false, "scope": "run" }), "denied");
    send(FORM, "a=1").reply().assert_refused(403, "denied");
    assert_eq!(project.shop.requests().len(), 1);
}

#[test]
fn hold_shows_the_override_and_the_operation_in_its_body() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let _form = proxy.post(&project.shop.http("/order"), "id=1&_method=delete");
    assert_eq!(control.next("hold")["overrides"], json!(["DELETE"]));
    let body = r#"{"query":"mutation Leave { me: deleteUser }"}"#;
    let _graphql = proxy.send("POST", &project.shop.http("/order"), JSON, body);
    assert_eq!(control.next("hold")["operation"], "mutation Leave { deleteUser }");
}

#[test]
fn rule_against_delete_refuses_a_form_that_claims_it() {
    let (project, proxy) = unattended(DENIES_DELETE);
    let url = project.shop.https("/order");
    project.write("large", &"x".repeat(3 << 20));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(b"_method=DELETE").unwrap();
    std::fs::write(project.path("form.gz"), gzip.finish().unwrap()).unwrap();
    let curl = |words: &[&str]| proxy.curl(&project, &[words, &[&url]].concat()).finish().stdout;
    for words in [
        ["-d", "id=1&_method=DELETE"].as_slice(),
        &["-F", "file=@large", "-F", "_method=delete"],
        &["--json", r#"{"_method":"DELETE"}"#],
        &["--data-binary", "@form.gz", "-H", "Content-Encoding: gzip"],
    ] {
        assert!(curl(words).contains(r#""reason":"rule""#), "{words:?}");
    }
    assert!(curl(&["-d", "a=1", "-H", "Content-Encoding: gzip, gzip"]).contains("no-approver"));
    assert_eq!(project.shop.connections(), 0);
    assert_eq!(curl(&["-F", "file=@large", "-F", "_method=put"]), "order placed\n");
}

#[test]
fn advice_in_a_refusal_works_where_a_second_entry_would_lose_the_tie() {
    let project = Project::new(Project::READ_ONLY);
    let site = format!("shop.test:{}", project.shop.plain_port);
    let proxy = Proxy::start(&project, &["--writable", &site]);
    let post = || proxy.post(&project.shop.http("/order"), "item=42").reply();
    let refusal = post();
    assert!(
        refusal.body.contains(&format!(r#"move \"{site}\" from read_only to writable"#)),
        "{refusal:?}"
    );
    project.set_policy("blocked = [SHOP]");
    proxy.process.signal(rustix::process::Signal::HUP);
    proxy.process.stderr.wait_for("reloaded");
    assert!(post().body.contains("move that entry to read_only"));
    project.set_policy("writable = [SHOP]\nOPEN_SHOP");
    proxy.process.signal(rustix::process::Signal::HUP);
    proxy.process.stderr.wait_for_nth("reloaded", 2);
    assert_eq!(post().status, 200);
}
