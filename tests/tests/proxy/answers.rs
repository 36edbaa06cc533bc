//! Remembered answers: listed, revoked, and shared between runs.

use hb_tests::Project;
use serde_json::{Value, json};

use crate::{Proxy, UNLISTED, attended, run};

fn listed(project: &Project, flags: &str) -> Vec<Value> {
    let all: Value =
        serde_json::from_str(&run(project, &format!("answers --json {flags}")).stdout).unwrap();
    let brief = |answer: &Value| json!([answer["subject"], answer["allow"], answer["scope"]]);
    all["answers"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn revoked_site_is_asked_about_again_by_a_proxy_that_runs() {
    let (project, proxy, mut control) = attended(UNLISTED);
    let url = project.shop.https("/items");
    let _visit = proxy.send("GET", &url, "", "");
    let site = control.settle_next(json!({ "allow": true }), "allowed")["site"].clone();
    let _other = proxy.send("GET", "http://www.ads.test/", "", "");
    control.settle_next(json!({ "allow": false, "scope": "always" }), "denied");
    assert_eq!(
        listed(&project, "--state state"),
        [json!([site, true, "always"]), json!(["ads.test", false, "always"])]
    );
    assert!(run(&project, "answers --state state").stdout.contains("  no   always  ads.test\n"));

    run(&project, "answers revoke nowhere.test --state state")
        .assert_says(1, &["no answer is remembered", "help:"]);
    run(&project, "answers --state nowhere").assert_says(2, &["does not exist"]);
    assert!(
        run(&project, &format!("answers --state state revoke {}", url.replace("shop", "WWW.Shop")))
            .stdout
            .starts_with("Revoked: ")
    );
    assert_eq!(listed(&project, "--state state"), [json!(["ads.test", false, "always"])]);
    let mut again = proxy.send("GET", &url, "", "");
    control.settle_next(json!({ "allow": false }), "denied");
    again.reply().assert_refused(403, "denied");
    run(&project, "answers revoke --all --state state").assert_says(0, &[]);
    assert_eq!(run(&project, "answers list --state state").stdout, "No answer is remembered.\n");
}

#[test]
fn approval_for_the_run_is_listed_and_revoked_on_the_control_socket() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let url = project.shop.https("/order?token=hunter2");
    let _first = proxy.post(&url, "item=1");
    control.settle_next(json!({ "allow": true, "scope": "run" }), "sent");
    let subject = format!("POST {}", url.replace("hunter2", "[masked]"));
    assert_eq!(listed(&project, "--control control.sock"), [json!([subject, true, "run"])]);
    let id = control.call("answers", Value::Null).unwrap()["answers"][0]["id"].clone();
    run(&project, &format!("answers revoke {} --control control.sock", id.as_str().unwrap()))
        .assert_says(0, &[]);
    assert_eq!(control.call("revoke", json!({ "id": id })).unwrap_err()["code"], -32001);
    let _second = proxy.post(&url, "item=2");
    control.settle_next(json!({ "allow": false }), "denied");
    assert_eq!(project.shop.requests().len(), 1);
}

#[test]
fn runs_that_share_a_state_folder_lose_no_answer_and_a_denial_wins() {
    let project = Project::new("");
    let start = |n: usize| {
        let proxy = Proxy::start(
            &project,
            &[&format!("--control={n}.sock"), &format!("--audit={n}.jsonl")],
        );
        (proxy, hb_tests::Control::connect(&project.path(&format!("{n}.sock"))))
    };
    let mut runs = [0, 1, 2, 3].map(start);
    std::thread::scope(|scope| {
        for (n, (proxy, control)) in runs.iter_mut().enumerate() {
            scope.spawn(move || {
                for site in 0..30 {
                    let _visit = proxy.send("GET", &format!("http://s{n}-{site}.test/"), "", "");
                    let hold =
                        control.settle_next(json!({ "allow": false, "scope": "always" }), "denied");
                    if site % 3 == 0 {
                        control.call("revoke", json!({ "id": hold["site"] })).unwrap();
                    }
                }
            });
        }
    });
    assert_eq!(listed(&project, "--state state").len(), 80);
    runs[0].0.get("http://s3-29.test/").assert_refused(403, "denied");

    let url = project.shop.http("/items");
    let _waiting: Vec<_> =
        runs[..2].iter().map(|(proxy, _)| proxy.send("GET", &url, "", "")).collect();
    let later = runs[1].1.next("hold");
    runs[0].1.settle_next(json!({ "allow": true, "scope": "run" }), "allowed");
    runs[1]
        .1
        .call("answer", json!({ "id": later["id"], "allow": false, "scope": "always" }))
        .unwrap();
    runs[0].0.get(&url).assert_refused(403, "denied");

    let url = project.shop.https("/items");
    let mut waiting: Vec<_> =
        runs[2..].iter().map(|(proxy, _)| proxy.send("GET", &url, "", "")).collect();
    let later = runs[3].1.next("hold");
    runs[2].1.settle_next(json!({ "allow": false, "scope": "always" }), "denied");
    runs[3].1.answer(&later, true).unwrap();
    waiting.iter_mut().for_each(|wire| wire.reply().assert_refused(403, "denied"));
}

#[test]
fn approval_older_than_answer_days_is_asked_about_again_and_a_denial_stays() {
    let project = Project::new(UNLISTED);
    let line = |site: &str, allow| json!({ "version": 1, "time": "2020-01-01T00:00:00Z", "site": site, "allow": allow });
    let shop = format!("shop.test:{}", project.shop.tls_port);
    std::fs::create_dir(project.path("state")).unwrap();
    project.write(
        "state/answers.jsonl",
        &format!("{}\n{}\n", line(&shop, true), line("ads.test", false)),
    );
    let url = project.shop.https("/items");
    let proxy = Proxy::start(&project, &["--answer-days", "30"]);
    proxy.send("GET", &url, "", "").reply().assert_refused(403, "no-approver");
    proxy.send("GET", "http://ads.test/", "", "").reply().assert_refused(403, "denied");
    assert_eq!(project.shop.connections(), 0);
    drop(proxy);
    let proxy = Proxy::start(&project, &["--answer-days", "60000"]);
    assert_eq!(proxy.send("GET", &url, "", "").reply().status, 200);
}
