//! One client's flood leaves room for the others.

use std::io::Read;

use hb_tests::{Project, Running, Scripted, Wire, binary, eventually};

use super::{FLAGS, login, project, set_own_policy, start};
use crate::{OPAQUE, Proxy};

#[test]
fn flood_of_holds_gets_half_and_the_clients_own_file_cannot_raise_that() {
    let project = project(&format!(
        "{}[limits]\npending_holds = 8\nhold_total_bytes = 1000",
        Project::READ_ONLY
    ));
    set_own_policy(
        &project,
        "ci",
        &format!("{}[limits]\npending_holds = 1000", Project::READ_ONLY),
    );
    let proxy = start(&project, &[]);
    let url = project.shop.http("/order");
    let post = |client, bytes| proxy.send_as(client, "POST", &url, &"x".repeat(bytes));
    post("ci", 501).reply().assert_refused(503, "overloaded");
    let _flood: Vec<_> = (1..=4).map(|count| (post("ci", 125), proxy.holds(count))).collect();
    post("ci", 0).reply().assert_refused(503, "overloaded");
    let _other = post("docs", 200);
    assert_eq!(proxy.holds(5)[4]["client"], "docs");
}

#[test]
fn clients_own_file_cannot_shrink_the_shared_cache_of_certificates() {
    let project = project("");
    set_own_policy(&project, "ci", "[limits]\ncertificates = 1");
    let proxy = start(&project, &[]);
    for (client, name) in [("docs", "a"), ("docs", "b"), ("ci", "c")] {
        let url = format!("https://{name}.chatgpt.com:443/");
        proxy.get_as(client, &url).assert_refused(403, "fixed-block");
    }
    assert_eq!(proxy.metric("hb_cached_certificates"), 3);
}

#[test]
fn clients_that_crowd_the_approvals_port_keep_no_approver_out() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let project = project("");
    let proxy = start(&project, &["--clients=127.0.1.0/24"]);
    let connect = |number: u16| {
        Wire::connect_from([127, 0, 1, 1 + (number / 256) as u8], proxy.approvals.unwrap())
    };
    let _silent: Vec<_> = (0..1024).map(connect).collect();
    assert_eq!(proxy.call("ann", "", None).0, 200);
}

#[test]
fn flood_of_connections_gets_half() {
    let project = project(&format!("{}[limits]\nconnections = 16", Project::READ_ONLY));
    let proxy = start(&project, &[]);
    let url = project.shop.http("/items");
    let _flood: Vec<_> = (0..8).map(|_| proxy.tunnel_as("ci", &url)).collect();
    let mut refused = proxy.send_as("ci", "GET", &url, "");
    refused.reply().assert_refused(503, "overloaded");
    refused.assert_broken();
    assert_eq!(proxy.get_as("docs", &url).status, 200);
    assert_eq!(proxy.metric(r#"hb_client_connections{client="ci"}"#), 8);
}

#[test]
fn flood_of_connections_that_never_log_in_locks_nobody_out() {
    let project = project(&format!("{}[limits]\nconnections = 40", Project::READ_ONLY));
    let proxy = start(&project, &[]);
    let url = project.shop.http("/items");
    let mut earlier = proxy.tunnel_as("ci", &url);
    let mut flood: Vec<_> = (0..30).map(|_| proxy.wire()).collect();
    flood[19].assert_broken();
    flood.extend((0..20).map(|_| proxy.wire()));
    flood[39].assert_broken();
    assert_eq!(proxy.get_as("docs", &url).status, 200);
    assert_eq!(earlier.request("GET", &url, "", "").reply().status, 200);
}

#[test]
fn flood_of_connections_to_origins_leaves_file_descriptors_for_others() {
    let silent = Scripted::start(|_, mut tcp| drop(std::io::copy(&mut tcp, &mut std::io::sink())));
    let project = project(&(silent.policy("writable") + Project::READ_ONLY));
    let mut limited = project.command("prlimit");
    limited
        .arg("--nofile=200")
        .arg(binary("hb-proxy"))
        .arg("serve")
        .args(Project::FLAGS)
        .args(FLAGS);
    let proxy = Proxy::from(Running::start(limited.arg("--listen=127.0.0.1:0")));
    let (flood, header) = (hb_tests::Http2::to_proxy(proxy.address, &proxy.ca), login("ci"));
    let headers = [header.trim().split_once(": ").unwrap(), ("content-type", OPAQUE)];
    let _streams: Vec<_> =
        (0..300).map(|_| flood.send("POST", &silent.url("/"), &headers, "x")).collect();
    let refused = r#"hb_outcomes_total{outcome="not-sent",reason="not-sent",client="ci"}"#;
    eventually("a refusal", || proxy.monitor("/metrics").body.find(refused));
    eventually("each request's fate", || {
        (proxy.metric(refused) + silent.heads().len() as u64 == 300).then_some(())
    });
    assert_eq!(silent.heads().len(), 50);
    assert_eq!(proxy.get_as("docs", &project.shop.https("/items")).status, 200);
}

#[test]
fn replies_that_one_client_does_not_read_slow_no_other() {
    use std::io::Write;
    const LARGE: usize = 200 << 20;
    let origin = Scripted::start(|head, mut tcp| {
        let size = if head.contains("/large") { LARGE } else { 1 << 20 };
        let _ =
            write!(tcp, "HTTP/1.1 200 OK\r\nContent-Length: {size}\r\nConnection: close\r\n\r\n");
        let _ = std::io::copy(&mut std::io::repeat(b'x').take(size as u64), &mut tcp);
    });
    let project = project(&origin.policy("read_only"));
    let proxy = start(&project, &[]);
    let _unread: Vec<_> =
        (0..40).map(|_| proxy.send_as("ci", "GET", &origin.url("/large"), "")).collect();
    eventually("the backlog", || (proxy.metric("hb_unread_bytes") > 0).then_some(()));
    assert_eq!(proxy.get_as("docs", &origin.url("/small")).body.len(), 1 << 20);
}
