//! Who may use the proxy, and who may read its metrics.

use hb_tests::{Project, Running, Wire};
use serde_json::{Value, json};

use crate::{CONTROL, Proxy, serve};

const METRICS: &str = "--metrics=127.0.0.1:0";

#[test]
fn listening_beyond_loopback_needs_a_range_or_logins() {
    let project = Project::new("");
    project.write("short", "# a comment\nann:hunter2\n");
    project.write("hashed", "ann:$apr1$0123456789$0123456789\n");
    for (flags, said) in [
        ("--listen=0.0.0.0:0", "--clients RANGE or --client-auth FILE"),
        ("--listen=[::]:0", "beyond loopback"),
        ("--metrics=0.0.0.0:0", "--metrics-clients"),
        ("--clients=127.1.0.0/16 --metrics=127.0.0.1:0 --metrics-clients=127.0.0.0/8", "overlaps"),
        ("--clients=127.1.0.5/16", "write 127.1.0.0/16"),
        ("--client-auth=short", "short:2 has a password of under 16"),
        ("--client-auth=hashed", "htpasswd"),
        ("--client-auth=hb-policy.toml", "has no login"),
    ] {
        let done =
            Running::start(&mut serve(&project, &flags.split(' ').collect::<Vec<_>>())).finish();
        done.assert_says(2, &[said]);
        assert!(!done.stderr.contains("hunter2"));
    }
}

#[test]
fn client_outside_the_range_is_turned_away() {
    let project = Project::new(Project::READ_ONLY);
    let proxy = Proxy::start(&project, &["--clients=127.0.1.0/24,::1"]);
    let url = project.shop.http("/items");
    proxy.get(&url).assert_refused(403, "client-address");
    assert_eq!(project.shop.connections(), 0);
    assert_eq!(
        Wire::connect_from([127, 0, 1, 7], proxy.address)
            .request("GET", &url, "", "")
            .reply()
            .status,
        200
    );
}

#[test]
fn each_request_and_connect_needs_a_login() {
    const LOGIN: &str = "ann:0123456789abcdef";
    let project = Project::new(Project::READ_ONLY);
    project.write(
        "logins",
        &format!("\u{feff}bob:fedcba9876543210\r\n{}\r\n", LOGIN.replace(':', ": ")),
    );
    let proxy = Proxy::start(&project, &["--client-auth=logins"]);
    let shop = &project.shop;
    let refused = proxy.get(&shop.http("/items"));
    refused.assert_refused(407, "client-login");
    assert_eq!(refused.header("proxy-authenticate"), Some("Basic realm=\"hb\""));
    let mut wire = proxy.wire();
    wire.send(format!("CONNECT shop.test:{} HTTP/1.1\r\n\r\n", shop.plain_port))
        .reply()
        .assert_refused(407, "client-login");
    wire.request("GET", &shop.http("/items"), "", "").reply().assert_refused(407, "client-login");
    let fetch = |login: &str, url: &str| {
        proxy.curl(&project, &["--proxy-anyauth", "--proxy-user", login, url]).finish().stdout
    };
    for url in [shop.http("/items"), shop.https("/items")] {
        assert!(!fetch("ann:fedcba9876543210", &url).contains("teapot"));
    }
    assert_eq!(shop.connections(), 0);
    assert!(
        fetch(LOGIN, &shop.http("/items")).contains("teapot")
            && fetch(LOGIN, &shop.https("/items")).contains("teapot")
    );
    assert!(shop.requests().iter().all(|got| !got.headers.contains_key("proxy-authorization")));
}

#[test]
fn metrics_count_what_happens_and_no_policy_lets_a_client_reach_them() {
    let project = Project::new(Project::READ_ONLY);
    let proxy = Proxy::start(&project, &[METRICS, CONTROL[0], CONTROL[1]]);
    let mut control = project.control();
    proxy.get(&project.shop.https("/items"));
    let _sent = proxy.post(&project.shop.https("/order"), "item=42");
    control.settle_next(json!({ "allow": true }), "sent");
    let _held = (proxy.post(&project.shop.https("/order"), "item=1"), control.next("hold"));
    let port = proxy.metrics.unwrap().port();
    project.set_policy(&format!(
        "writable = ['localhost:{port}', '127.0.0.1:{port}']\n{}",
        Project::READ_ONLY
    ));
    control.call("reload", Value::Null).unwrap();
    for host in ["localhost", "127.0.0.1"] {
        proxy.get(&format!("http://{host}:{port}/metrics")).assert_refused(403, "private-address");
    }
    proxy
        .wire()
        .send("GET /metrics HTTP/1.1\r\nHost: hb\r\n\r\n")
        .reply()
        .assert_refused(400, "malformed");
    for (sample, value) in [
        (r#"hb_requests_total{verdict="allow",action="forwarded",reason=""}"#, 1),
        (r#"hb_requests_total{verdict="deny",action="refused",reason="private-address"}"#, 2),
        (r#"hb_outcomes_total{outcome="sent",reason=""}"#, 1),
        (r#"hb_reloads_total{result="ok"}"#, 1),
        ("hb_dials_total", 2),
        ("hb_pending_holds", 1),
        ("hb_held_bytes", 6),
    ] {
        assert_eq!(proxy.metric(sample), value, "{sample}");
    }
    assert!(!proxy.monitor("/metrics").body.contains("shop.test"));
}

#[test]
fn health_fails_when_the_log_cannot_be_written() {
    let project = Project::new(Project::READ_ONLY);
    let proxy = Proxy::start(&project, &[METRICS, "--audit=/dev/full"]);
    proxy.process.stderr.wait_for("cannot be written");
    assert_eq!(["/healthz", "/livez"].map(|page| proxy.monitor(page).status), [503, 200]);
    proxy.get(&project.shop.http("/items")).assert_refused(503, "overloaded");
}
