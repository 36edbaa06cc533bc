//! `inspect = false`: the one raw tunnel.

use std::io::Read;

use hb_tests::{Project, Wire};
use serde_json::{Value, json};

use crate::{Proxy, WRITABLE, attended, unattended};

pub(crate) const PINNED: &str =
    "writable = [{ site = 'shop.test:TLS', inspect = false }]\nOPEN_SHOP";

fn tunnel(project: &Project, proxy: &Proxy) -> Wire {
    proxy.wire().tunnel(&format!("shop.test:{}", project.shop.tls_port))
}

#[test]
fn client_that_pins_the_origins_certificate_gets_through() {
    let (project, proxy) = unattended(PINNED);
    let url = project.shop.https("/order");
    let mut wire = tunnel(&project, &proxy).tls("shop.test", &project.path("shop-ca.pem"));
    assert_eq!(wire.request("POST", &url, "", "item=42").reply().status, 200);
    let line = project.last_audit_line("request");
    assert_eq!(
        json!([line["method"], line["action"], line["url"]]),
        json!(["CONNECT", "forwarded", project.shop.https("/")])
    );
}

#[test]
fn tunnel_is_raw_only_for_tls_that_names_its_target() {
    let (project, proxy) = unattended(PINNED);
    let url = project.shop.https("/order");
    let mut wire = tunnel(&project, &proxy).tls("other.shop.test", &proxy.ca);
    wire.request("POST", &url, "", "").reply().assert_refused(400, "host-mismatch");
    // A client names no address in its handshake. It is inspected, and so meets hb's certificate.
    let mut nameless = tunnel(&project, &proxy).tls("127.0.0.1", &project.path("shop-ca.pem"));
    assert!(nameless.read(&mut [0]).unwrap_err().to_string().contains("UnknownIssuer"));
    tunnel(&project, &proxy).send("SSH-2.0-OpenSSH\r\n").reply().assert_refused(400, "malformed");
    let _ = tunnel(&project, &proxy).send("\x16 is no handshake").read(&mut [0]);
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn addresses_flags_and_a_narrowing_policy_still_apply() {
    for (policy, flags, reason) in [
        (PINNED.replace("OPEN_SHOP", ""), "", "private-address"),
        (PINNED.into(), "--read-only=shop.test:TLS", "no-approver"),
        (PINNED.into(), "--within=within.toml", "no-approver"),
    ] {
        let project = Project::new(Project::READ_ONLY);
        std::fs::copy(project.path("hb-policy.toml"), project.path("within.toml")).unwrap();
        project.set_policy(&policy);
        let flags = flags.replace("TLS", &project.shop.tls_port.to_string());
        let proxy = Proxy::start(&project, &flags.split_whitespace().collect::<Vec<_>>());
        proxy.post(&project.shop.https("/order"), "item=42").reply().assert_refused(403, reason);
        assert_eq!(project.shop.connections(), 0);
    }
}

#[test]
fn open_tunnel_is_closed_when_its_site_is_inspected_again() {
    let (project, proxy, mut control) = attended(PINNED);
    let mut wire = tunnel(&project, &proxy).tls("shop.test", &project.path("shop-ca.pem"));
    control.call("reload", Value::Null).unwrap();
    assert_eq!(wire.request("GET", &project.shop.https("/items"), "", "").reply().status, 200);
    control.call("reload", Value::Null).unwrap();
    assert_eq!(wire.request("GET", &project.shop.https("/items"), "", "").reply().status, 200);
    project.set_policy(WRITABLE);
    control.call("reload", Value::Null).unwrap();
    wire.assert_broken();
    proxy.process.stderr.wait_for("no longer passes uninspected");
}
