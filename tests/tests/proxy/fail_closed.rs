//! Promise 5: after an error or a time-out, or with nobody to ask, nothing is sent.

use std::collections::BTreeSet;
use std::fs;

use hb_tests::{Certificate, Project, Running, Shop, binary};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::Value;

use crate::{Proxy, WRITABLE, attended, run, unattended};

#[test]
fn with_nobody_to_ask_writes_and_first_visits_are_refused_at_once() {
    let (project, proxy) = unattended("read_only = ['shop.test:PORT']\nOPEN_SHOP");
    proxy.post(&project.shop.http("/order"), "item=42").reply().assert_refused(403, "no-approver");
    proxy.get(&project.shop.https("/")).assert_refused(403, "no-approver");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn hold_that_expires_sends_nothing_even_if_answered_later() {
    let (project, proxy, mut control) =
        attended(&format!("{}[limits]\nhold_seconds = 1", Project::READ_ONLY));
    let mut wire = proxy.post(&project.shop.https("/order"), "item=42");
    let hold = control.next("hold");
    control.expect_settled(&hold, "expired");
    assert!(control.answer(&hold, true).is_err());
    wire.reply().assert_refused(403, "hold-expired");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn audit_log_that_cannot_be_written_stops_all_requests() {
    let project = Project::new(WRITABLE);
    let proxy = Proxy::start(&project, &["--audit", "/dev/full"]);
    proxy.get(&project.shop.https("/")).assert_refused(503, "overloaded");
    proxy.post(&project.shop.https("/order"), "item=42").reply().assert_refused(503, "overloaded");
    assert_eq!(project.shop.connections(), 0);
    proxy.process.stderr.wait_for("audit log cannot be written");
}

#[test]
fn of_writes_that_arrive_as_the_disk_fills_exactly_those_with_a_whole_line_are_sent() {
    let project = Project::new(WRITABLE);
    // A limit on the file's size stands for the disk. With one thread, the lines share a system call.
    let mut command = project.command("sh");
    command.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"]).arg(binary("hb-proxy"));
    command.args(["serve", "--listen=127.0.0.1:0"]).args(Project::FLAGS);
    let proxy = Proxy::from(Running::start(command.env("TOKIO_WORKER_THREADS", "1")));
    let limit_files_to = |current| {
        let pid = Pid::from_raw(proxy.process.pid() as i32);
        prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    let log = project.path("state/audit.jsonl");
    limit_files_to(Some(log.metadata().unwrap().len() + 1300));
    proxy.process.signal(Signal::STOP);
    let urls: Vec<_> = (0..20).map(|n| project.shop.http(&format!("/order/n{n}"))).collect();
    let mut wires: Vec<_> = urls.iter().map(|url| proxy.post(url, "item=42")).collect();
    proxy.process.signal(Signal::CONT);
    let refused = wires.iter_mut().map(|wire| wire.reply()).filter(|reply| reply.status == 503);
    let refused = refused.inspect(|reply| reply.assert_refused(503, "overloaded")).count();

    limit_files_to(None);
    proxy.process.stderr.wait_for("the audit log can be written again");
    let text = fs::read_to_string(log).unwrap();
    let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let forwarded = lines.filter(|line| line["action"] == "forwarded");
    let logged: BTreeSet<_> = forwarded.map(|line| line["url"].as_str().unwrap().into()).collect();
    let arrived = project.shop.requests().into_iter().map(|write| project.shop.http(&write.target));
    assert_eq!(arrived.collect::<BTreeSet<String>>(), logged);
    assert_eq!((logged.len(), refused), (3, 17), "{text}");
    assert_eq!(run(&project, "audit verify state/audit.jsonl").status, 0);
}

#[test]
fn origin_with_a_bad_certificate_is_sent_nothing() {
    for certificate in [Certificate::Expired, Certificate::ForAnotherName, Certificate::SelfSigned]
    {
        let project = Project::with_shop(WRITABLE, Shop::start(certificate));
        let proxy = Proxy::start(&project, &[]);
        proxy.get(&project.shop.https("/")).assert_refused(502, "upstream-tls");
        proxy
            .post(&project.shop.https("/order"), "item=42")
            .reply()
            .assert_refused(502, "upstream-tls");
        assert!(project.shop.requests().is_empty(), "{certificate:?}");
    }
}

#[test]
fn proxy_that_stops_withdraws_its_holds() {
    let (project, mut proxy, mut control) = attended(Project::READ_ONLY);
    let _wire = proxy.post(&project.shop.https("/order"), "item=42");
    let hold = control.next("hold");
    proxy.process.signal(Signal::TERM);
    control.expect_settled(&hold, "withdrawn");
    assert_eq!(proxy.process.finish().status, 0);
    assert!(!project.path("control.sock").exists());
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn bad_policy_on_reload_leaves_the_old_one_in_force() {
    let (project, proxy) = unattended("blocked = ['shop.test']");
    project.set_policy("writeable = [SHOP]");
    proxy.process.signal(Signal::HUP);
    proxy.process.stderr.wait_for("the old policy stays in force: hb-policy.toml:1:1");
    proxy.get(&project.shop.https("/")).assert_refused(403, "blocked-site");
    project.set_policy(WRITABLE);
    proxy.process.signal(Signal::HUP);
    proxy.process.stderr.wait_for("the policy was reloaded");
    assert_eq!(proxy.get(&project.shop.https("/")).status, 200);
}
