//! "Always refuse this" and "this only reads", and rules that look at fields.

use hb_tests::{Control, Project, Running};
use serde_json::{Value, json};

use crate::attribution::{attribute, attributed, by, click};
use crate::{CONTROL, Proxy, attended, run, serve, unattended};

fn always(control: &mut Control, allow: bool) -> Value {
    let outcome = if allow { "sent" } else { "denied" };
    control.settle_next(json!({ "allow": allow, "scope": "always" }), outcome)
}

/// Asserts that the next hold offers no such lasting answer and takes none, and then denies it.
#[track_caller]
fn assert_not_offered(control: &mut Control, allow: bool) -> Value {
    let hold = control.next("hold");
    assert_eq!(hold[if allow { "read_pattern" } else { "refusal_pattern" }], Value::Null);
    let answer = json!({ "id": hold["id"], "allow": allow, "scope": "always" });
    assert_eq!(control.call("answer", answer).unwrap_err()["code"], -32602);
    control.answer(&hold, false).unwrap();
    control.expect_settled(&hold, "denied");
    hold
}

#[test]
fn lasting_refusal_covers_other_ids_in_later_runs_until_it_is_revoked() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let url = |path| project.shop.https(path);
    let _first = proxy.post(&url("/pages/7/edit?t=1"), "title=a");
    let first = control.next("hold");
    assert_eq!(
        first["refusal_pattern"],
        format!("POST {} with exactly the fields title", url("/pages/*/edit?*"))
    );
    let mut pending = proxy.post(&url("/pages/8/edit?t=2"), "title=b");
    control.next("hold");
    control
        .call("answer", json!({ "id": first["id"], "allow": false, "scope": "always" }))
        .unwrap();
    pending.reply().assert_refused(403, "denied");
    drop(proxy);

    let proxy = Proxy::start(&project, &[]);
    let refused = proxy.post(&url("/pages/9/edit"), "title=c").reply();
    refused.assert_refused(403, "denied");
    proxy
        .post(&url("/pages/9/edit"), "title=c&publish=1")
        .reply()
        .assert_refused(403, "no-approver");
    let id = refused.body.split("answers revoke ").nth(1).unwrap().split('`').next().unwrap();
    run(&project, "answers --state state").assert_says(0, &[]);
    assert!(run(&project, "answers --state state").stdout.contains(&format!("title  (id {id})")));
    run(&project, &format!("answers revoke {id} --state state")).assert_says(0, &[]);
    proxy.post(&url("/pages/9/edit"), "title=c").reply().assert_refused(403, "no-approver");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn only_reads_covers_other_numbers_and_nothing_that_differs_in_kind() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let url = |path| project.shop.https(path);
    let _first = proxy.post(&url("/order?page=1"), "call=search&q=a");
    assert_eq!(
        always(&mut control, true)["read_pattern"],
        format!(
            "POST {} with call=search and exactly the fields call, q; other values may vary",
            url("/order?page={n}")
        )
    );
    drop(proxy);
    let proxy = Proxy::start(&project, &[]);
    assert_eq!(proxy.post(&url("/order?page=2"), "q=b&call=search").reply().status, 200);
    for (path, body) in [
        ("/order?page=2", "call=save&q=a"),
        ("/order?page=2", "call=search&call=save&q=a"),
        ("/order?page=2", "call=search&q=a&text=new"),
        ("/order?page=2", "call=search&q=a&_method=DELETE"),
        ("/order?page=2&call=save", "call=search&q=a"),
        ("/order?page=all", "call=search&q=a"),
    ] {
        proxy.post(&url(path), body).reply().assert_refused(403, "no-approver");
    }
    drop(proxy);
    project.write("outer.toml", &std::fs::read_to_string(project.path("hb-policy.toml")).unwrap());
    let proxy = Proxy::start(&project, &["--within", "outer.toml", CONTROL[0], "within.sock"]);
    let mut control = Control::connect(&project.path("within.sock"));
    let _narrowed = proxy.post(&url("/order?page=2"), "call=search&q=a");
    assert_not_offered(&mut control, true);
    assert_eq!(project.shop.requests().len(), 2);
}

#[test]
fn only_reads_covers_every_cause_and_a_refusal_wins_over_it() {
    let (project, proxy, mut control) = attributed(Project::READ_ONLY);
    let post = |path| proxy.post(&project.shop.https(path), "q=a");
    let _first = post("/order?1");
    attribute(&mut control, json!({ "cause": "page", "is_expected": true }));
    always(&mut control, true);
    for attribution in [click("a1"), by("page"), by("user"), by("unknown")] {
        let mut wire = post("/order?2");
        attribute(&mut control, attribution);
        assert_eq!(wire.reply().status, 200);
    }
    let _other = post("/order?other");
    attribute(&mut control, click("a2"));
    always(&mut control, false);
    post("/order?3").reply().assert_refused(403, "denied");
    assert_eq!(project.shop.requests().len(), 5);
}

#[test]
fn no_pattern_is_offered_that_would_store_a_secret() {
    let secret = "[[secret]]\nsite = 'shop.test:TLS'\nheader = 'X-Key'\nenv = 'HB_TOKEN'";
    let project = Project::new(&format!("{}{secret}", Project::READ_ONLY));
    let proxy: Proxy =
        Running::start(serve(&project, &CONTROL).env("HB_TOKEN", "opensesame")).into();
    let mut control = project.control();
    for (path, body) in [
        ("/a/Zk3v9QxT7bLm2WpA8cYd", "q=1"),
        ("/b?token=hunter2", "q=1"),
        ("/c/opensesame", "q=1"),
        ("/d", "action=opensesame"),
    ] {
        let _wire = proxy.post(&project.shop.https(path), body);
        assert_not_offered(&mut control, true);
        let _again = proxy.post(&project.shop.https(path), body);
        always(&mut control, false);
    }
    let stored = std::fs::read_to_string(project.path("state/answers.jsonl")).unwrap();
    assert!(
        ["Zk3v", "hunter2", "sesame"].iter().all(|secret| !stored.contains(secret)),
        "{stored}"
    );
    control.call("handover", json!({ "on": true })).unwrap();
    for allow in [true, false] {
        let _login = proxy.post(&project.shop.https("/login/alice"), "user=alice");
        assert_not_offered(&mut control, allow);
    }
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn only_reads_ends_after_answer_days_and_a_refusal_cannot_be_edited_into_it() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let post = |proxy: &Proxy, body| proxy.post(&project.shop.https("/order"), body);
    let _read = post(&proxy, "q=1");
    always(&mut control, true);
    let _refused = post(&proxy, "item=1");
    always(&mut control, false);
    drop(proxy);
    let mut lines = project.audit("state/answers.jsonl");
    lines[0]["time"] = "2020-01-01T00:00:00Z".into();
    lines[1]["allow"] = true.into();
    project.write("state/answers.jsonl", &format!("{}\n{}\n", lines[0], lines[1]));
    let proxy = Proxy::start(&project, &["--answer-days", "30"]);
    for body in ["q=2", "item=2"] {
        post(&proxy, body).reply().assert_refused(403, "no-approver");
    }
    assert_eq!(project.shop.log(), ["POST /order q=1"]);
}

#[test]
fn answers_become_rules_that_load_and_suggest_drafts_refusals() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let url = |path| project.shop.https(path);
    let _read = proxy.post(&url("/order"), "call=search&q=a");
    always(&mut control, true);
    let mut ping = proxy.post(&url("/ping/17"), "seen=1");
    always(&mut control, false);
    ping.reply().assert_refused(403, "denied");
    drop(proxy);
    let draft = run(&project, "audit suggest --state state").stdout;
    assert!(draft.contains("# path = \"/ping/*\"\n# action = \"deny\""), "{draft}");
    let rules = run(&project, "answers rules --state state").stdout;
    assert_eq!(rules.matches("# This rule is wider than the answer.").count(), 2, "{rules}");
    run(&project, "answers revoke --all --state state").assert_says(0, &[]);
    project.set_policy(&format!("{}{rules}", Project::READ_ONLY));
    let proxy = Proxy::start(&project, &[]);
    assert_eq!(proxy.post(&url("/order"), "call=search&q=b").reply().status, 200);
    proxy.post(&url("/order"), "call=save&q=b").reply().assert_refused(403, "no-approver");
    proxy.post(&url("/ping/18"), "seen=1").reply().assert_refused(403, "rule");
    assert_eq!(project.shop.requests().len(), 2);
}

#[test]
fn rule_that_denies_a_field_reads_the_body_before_anything_is_sent() {
    let rule = "[[rule]]\nsite = 'shop.test'\nfields = { call = 'delete' }\naction = 'deny'";
    let (project, proxy) = unattended(&format!("{}{rule}", crate::WRITABLE));
    let url = project.shop.https("/order");
    for body in ["call=delete", "call=search&call=delete", "CALL=delete"] {
        proxy.post(&url, body).reply().assert_refused(403, "rule");
    }
    proxy
        .send("POST", &url, "Content-Type: text/xml\r\n", "<a/>")
        .reply()
        .assert_refused(403, "rule");
    assert_eq!(project.shop.connections(), 0);
    assert_eq!(proxy.post(&url, "call=search").reply().status, 200);
    assert_eq!(project.shop.log(), ["POST /order call=search"]);
}
