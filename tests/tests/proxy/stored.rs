//! What the proxy stores holds no secret, is bounded, and expires.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use hb_tests::{Project, Running, binary, eventually};
use serde_json::{Value, json};

use crate::{Proxy, WRITABLE, attended, run, unattended};

const LOG: &str = "state/audit.jsonl";

fn urls(project: &Project) -> Vec<String> {
    let place = |line: &Value| Some(line["url"].as_str()?.splitn(4, '/').nth(3)?.to_owned());
    project.audit(LOG).iter().filter_map(place).collect()
}

#[test]
fn log_keeps_the_names_of_parameters_and_no_token_unless_asked_for_plain_values() {
    let project = Project::new(Project::READ_ONLY);
    for flags in [[].as_slice(), &["--audit-query-values"]] {
        let proxy = Proxy::start(&project, flags);
        proxy.get(
            &project.shop.https("/hooks/Zk3v9QxT7bLm2WpA8cYd;jsessionid=1A?ticket=ST-1&q=tea"),
        );
    }
    let start = "hooks/[masked];jsessionid=[masked]?ticket=[masked]";
    assert_eq!(urls(&project), [format!("{start}&q=[masked]"), format!("{start}&q=tea")]);
}

#[test]
fn nothing_in_a_receipt_lets_a_guess_at_its_body_be_checked() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let mut log_in = || {
        let mut wire = proxy.post(&project.shop.http("/order"), "password=hunter2");
        let hold = control.settle_next(json!({ "allow": true }), "sent");
        wire.reply();
        hold
    };
    let (first, second) = (log_in(), log_in());
    assert_eq!(first["sha256"], second["sha256"]);
    assert_ne!(first["digest"], second["digest"]);
    let log = fs::read_to_string(project.path(LOG)).unwrap();
    assert!(log.contains(first["digest"].as_str().unwrap()));
    assert!(!log.contains(first["sha256"].as_str().unwrap()));
}

#[test]
fn handover_leaves_only_methods_and_hosts_also_of_what_ends_after_it() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    control.call("handover", json!({ "on": true })).unwrap();
    proxy.get(&project.shop.http("/magic/ann?next=1"));
    let mut login = proxy.post(&project.shop.http("/login/ann"), "password=hunter2");
    let hold = control.next("hold");
    control.call("handover", json!({ "on": false })).unwrap();
    control.answer(&hold, true).unwrap();
    login.reply();
    proxy.get(&project.shop.http("/items"));
    assert_eq!(urls(&project), ["", "", "", "items"]);
    assert_eq!(project.audit(LOG)[1]["write"].get("size"), None);
}

#[test]
fn released_log_still_verifies_shows_and_is_continued() {
    let project = Project::new(Project::READ_ONLY);
    fs::create_dir(project.path("state")).unwrap();
    let released = include_str!("../../golden/audit-2.jsonl");
    project.write(LOG, released);
    Proxy::start(&project, &[]).get(&project.shop.http("/items"));
    assert!(run(&project, &format!("audit verify {LOG}")).stdout.contains("intact, 5 lines"));
    let shown = crate::chain::shown(&project, LOG);
    assert!(shown[0]["url"].as_str().unwrap().ends_with("/items?q=tea"));
    assert!(shown[1]["write"]["sha256"].is_string() && shown[1]["outcome"] == "sent");
    assert!(fs::read_to_string(project.path(LOG)).unwrap().starts_with(released));
}

#[test]
fn lines_are_bounded_and_a_full_log_refuses_requests_but_loses_no_line() {
    let project = Project::new(Project::READ_ONLY);
    let proxy = Proxy::start(&project, &["--audit-max-bytes=20000"]);
    let url = format!("http://chatgpt.com{}", "/a".repeat(25_000));
    for _ in 0..20 {
        proxy.send(&"M".repeat(50_000), &url, "", "").reply().assert_refused(403, "fixed-block");
    }
    let log = fs::read_to_string(project.path(LOG)).unwrap();
    assert!(log.lines().all(|line| line.len() < 2500) && log.len() < 22_500, "{}", log.len());
    let refusal = proxy.get(&project.shop.http("/items"));
    refusal.assert_refused(503, "overloaded");
    assert!(refusal.body.contains("--audit-max-bytes"));
    assert_eq!(
        (project.shop.connections(), run(&project, &format!("audit verify {LOG}")).status),
        (0, 0)
    );
}

#[test]
fn old_logs_expire_unless_they_are_in_use() {
    let project = Project::new(Project::READ_ONLY);
    let log = |name: &str, days: u64| {
        let path = project.path(&format!("state/{name}"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let file = File::create(&path).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_hours(24 * days)).unwrap();
        file
    };
    log("runs/old/audit.jsonl", 730);
    log("runs/recent/audit.jsonl", 300);
    let in_use = log("runs/going/audit.jsonl", 730);
    in_use.lock().unwrap();
    log("audit.jsonl.000001", 730);
    log("audit.jsonl.000002", 300);
    let _proxy = Proxy::start(&project, &[]);
    eventually("the old file to go", || {
        (!project.path("state/audit.jsonl.000001").exists()).then_some(())
    });
    let left =
        ["runs/old", "runs/recent/audit.jsonl", "runs/going/audit.jsonl", "audit.jsonl.000002"];
    assert_eq!(
        left.map(|name| project.path("state").join(name).exists()),
        [false, true, true, true]
    );
}

#[test]
fn health_recovers_with_the_log_and_the_gap_is_recorded() {
    let project = Project::new(WRITABLE);
    fs::create_dir(project.path("logs")).unwrap();
    let proxy = Proxy::start(&project, &["--metrics=127.0.0.1:0", "--audit=logs/audit.jsonl"]);
    fs::rename(project.path("logs"), project.path("away")).unwrap();
    proxy.post(&project.shop.http("/order"), "item=42").reply().assert_refused(503, "overloaded");
    assert_eq!(proxy.monitor("/healthz").status, 503);
    fs::create_dir(project.path("logs")).unwrap();
    eventually("health", || (proxy.monitor("/healthz").status == 200).then_some(()));
    let last = project.audit("logs/audit.jsonl").pop().unwrap();
    assert_eq!(json!([last["event"], last["lost_lines"]]), json!(["resumed", 1]));
    assert_eq!(run(&project, "audit verify logs/audit.jsonl").status, 0);
}

#[test]
fn git_takes_neither_the_cas_key_nor_the_log() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    proxy.get(&project.shop.http("/items"));
    // A state folder that has a `.gitignore` of the user's own.
    fs::create_dir(project.path("mine")).unwrap();
    project.write("mine/.gitignore", "*.o");
    let mut serve = project.command(binary("hb-proxy"));
    let _other =
        Proxy::from(Running::start(serve.args(["serve", "--listen=127.0.0.1:0", "--state=mine"])));
    let mut git = project.command("sh");
    let added = Running::start(git.args(["-c", "git init -q && git add -A && git ls-files"]))
        .finish()
        .stdout;
    assert!(added.contains("state/ca.pem") && added.contains("mine/ca.pem"), "{added}");
    assert!(!added.contains("ca-key") && !added.contains("state/audit"), "{added}");
}

#[test]
fn write_whose_client_leaves_still_gets_its_outcome() {
    let (go_on, told) = std::sync::mpsc::channel();
    let told = std::sync::Mutex::new(told);
    let origin = hb_tests::Scripted::start(move |_, mut tcp| {
        let () = told.lock().unwrap().recv().unwrap();
        std::io::Write::write_all(&mut tcp, b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
    });
    let project = Project::new(&origin.policy("writable"));
    let proxy = Proxy::start(&project, &["--metrics=127.0.0.1:0"]);
    let wire = proxy.send("POST", &origin.url("/"), "", "");
    eventually("the write", || origin.heads().pop());
    drop(wire);
    eventually("the client to go", || (proxy.metric("hb_connections") == 0).then_some(()));
    go_on.send(()).unwrap();
    assert_eq!(project.last_audit_line("outcome")["outcome"], "sent");
}
