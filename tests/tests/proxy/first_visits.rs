//! The question about a site that the policy does not list.

use hb_tests::Project;
use serde_json::json;

use crate::{CONTROL, Proxy, UNLISTED, attended};

#[test]
fn approval_makes_the_site_read_only_for_later_runs_too() {
    let (project, proxy, mut control) = attended(UNLISTED);
    let mut write = proxy.post(&project.shop.https("/order"), "item=42");
    let visit = control.settle_next(json!({ "allow": true }), "allowed");
    assert_eq!(visit["kind"], "first-visit");
    assert_eq!(visit["site"], format!("shop.test:{}", project.shop.tls_port));
    assert_eq!(control.settle_next(json!({ "allow": false }), "denied")["kind"], "write");
    write.reply().assert_refused(403, "denied");
    drop(proxy);

    let later = Proxy::start(&project, &[]);
    assert_eq!(later.get(&project.shop.https("/items")).status, 200);
    later.get(&project.shop.http("/items")).assert_refused(403, "no-approver");
    later.post(&project.shop.https("/order"), "item=42").reply().assert_refused(403, "no-approver");
    assert_eq!(project.shop.log(), ["GET /items"]);
}

#[test]
fn approval_for_the_run_ends_with_the_run() {
    let (project, proxy, mut control) = attended(UNLISTED);
    let url = project.shop.https("/items");
    let mut first = proxy.send("GET", &url, "", "");
    control.settle_next(json!({ "allow": true, "scope": "run" }), "allowed");
    assert_eq!((first.reply().status, proxy.get(&url).status), (200, 200));
    drop(proxy);
    Proxy::start(&project, &[]).get(&url).assert_refused(403, "no-approver");
}

#[test]
fn denial_is_remembered_only_with_a_scope() {
    let (project, proxy, mut control) = attended(UNLISTED);
    let url = project.shop.https("/items");
    for answer in [json!({ "allow": false }), json!({ "allow": false, "scope": "always" })] {
        let mut wire = proxy.send("GET", &url, "", "");
        control.settle_next(answer, "denied");
        wire.reply().assert_refused(403, "denied");
    }
    drop(proxy);
    Proxy::start(&project, &CONTROL).get(&url).assert_refused(403, "denied");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn requests_to_one_domain_share_one_question() {
    let (project, proxy, mut control) = attended(UNLISTED);
    let mut wires: Vec<_> =
        (0..20).map(|_| proxy.send("GET", &project.shop.http("/items"), "", "")).collect();
    control.settle_next(json!({ "allow": true }), "allowed");
    assert!(wires.iter_mut().all(|wire| wire.reply().status == 200));
    assert_eq!(control.call("holds", json!({})).unwrap(), json!({ "holds": [] }));
}

#[test]
fn answer_opens_no_address_and_lifts_no_block() {
    let project = Project::new("blocked = ['admin.shop.test']");
    let proxy = Proxy::start(&project, &CONTROL);
    let mut wire = proxy.send("GET", &project.shop.http("/"), "", "");
    project.control().settle_next(json!({ "allow": true }), "allowed");
    wire.reply().assert_refused(403, "private-address");
    proxy
        .get(&project.shop.http("/").replace("shop", "admin.shop"))
        .assert_refused(403, "blocked-site");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn stored_answers_of_version_1_are_read_and_damaged_lines_grant_nothing() {
    let project = Project::new(UNLISTED);
    let (tls, plain) = (project.shop.tls_port, project.shop.plain_port);
    std::fs::create_dir(project.path("state")).unwrap();
    let line = |port| {
        format!(
            r#"{{"version":1,"time":"2026-12-25T00:00:00Z","site":"shop.test:{port}","allow":true}}"#
        )
    };
    project.write("state/answers.jsonl", &format!("{}\r\n{:.70}", line(tls), line(plain)));
    let proxy = Proxy::start(&project, &[]);
    assert_eq!(proxy.get(&project.shop.https("/")).status, 200);
    proxy.get(&project.shop.http("/")).assert_refused(403, "no-approver");
    proxy.process.stderr.wait_for("answers.jsonl:2");
}

#[test]
fn approval_under_within_does_not_release_a_sibling_host() {
    let project = Project::new(&format!("read_only = [SHOP]\n{UNLISTED}"));
    std::fs::copy(project.path("hb-policy.toml"), project.path("within.toml")).unwrap();
    project.set_policy(UNLISTED);
    let proxy = Proxy::start(&project, &[&CONTROL[..], &["--within", "within.toml"]].concat());
    let (mut control, url) = (project.control(), project.shop.https("/items"));
    let mut listed = proxy.send("GET", &url, "", "");
    let first = control.next("hold");
    let mut sibling = proxy.send("GET", &url.replace("shop", "www.shop"), "", "");
    let second = control.next("hold");
    let mut third = proxy.send("GET", &url.replace("shop", "api.shop"), "", "");
    let last = control.next("hold");
    assert_eq!(last["site"], format!("api.shop.test:{}", project.shop.tls_port));
    control.call("answer", json!({ "id": first["id"], "allow": true, "scope": "run" })).unwrap();
    assert_eq!(listed.reply().status, 200);
    control.answer(&second, true).unwrap();
    sibling.reply();
    control.answer(&last, false).unwrap();
    third.reply().assert_refused(403, "denied");
}

#[test]
fn guarded_login_has_each_page_of_another_known_site_asked_about_with_its_whole_url() {
    let open = "[[private]]\nsite = 'intranet.test:PORT'\naddresses = ['127.0.0.1']";
    let (project, proxy, mut control) = attended(&format!("OPEN_SHOP{open}"));
    let (own, other) =
        (project.shop.http("/items"), project.shop.http("/items").replace("shop", "intranet"));
    let page = |url: &str, more: &str| {
        proxy.send("GET", url, &format!("Sec-Fetch-Dest: document\r\n{more}"), "")
    };
    for url in [&own, &other] {
        let mut first = page(url, "");
        control.settle_next(json!({ "allow": true }), "allowed");
        first.reply();
    }
    control.call("guard_login", json!({})).unwrap();
    control.call("handover", json!({ "on": true })).unwrap();
    page(&own, "").reply();
    control.call("handover", json!({ "on": false })).unwrap();
    for mut passing in [
        page(&own, ""),
        page(&other, &format!("Referer: {other}\r\n")),
        proxy.send("GET", &other, "", ""),
    ] {
        assert_eq!(passing.reply().status, 200);
    }
    let leave = |query: &str| {
        (page(&format!("{other}?{query}"), &format!("Referer: {own}\r\n")), control.next("hold"))
    };
    let [(mut allowed, first), (mut denied, second)] = ["token=fine", "token=stolen"].map(leave);
    assert_eq!(
        json!([second["once_only"], second["preview"]]),
        json!([true, format!("{other}?token=stolen")])
    );
    control.answer(&first, true).and(control.answer(&second, false)).unwrap();
    assert_eq!(allowed.reply().status, 200);
    denied.reply().assert_refused(403, "denied");
    page(&format!("{other}?{}stolen", "x".repeat(10_000)), "")
        .reply()
        .assert_refused(431, "too-large");
    // With no earlier approval, the question about the site comes first.
    control.call("revoke", json!({ "id": first["site"] })).unwrap();
    let mut control = project.control();
    let mut unknown = page(&format!("{other}?token=stolen"), "");
    control.settle_next(json!({ "allow": true }), "allowed");
    assert_eq!(
        control.settle_next(json!({ "allow": false }), "denied")["preview"],
        second["preview"]
    );
    unknown.reply().assert_refused(403, "denied");
    assert!(!project.shop.log().concat().contains("stolen"));
    assert_eq!(proxy.get(&other).status, 200);
}
