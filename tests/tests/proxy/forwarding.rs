//! What passes, passes as it would with no proxy.

use hb_tests::{Project, Running, eventually};

use crate::{WRITABLE, unattended};

#[test]
fn reads_pass_over_https_and_http_and_share_connections() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    for url in [project.shop.https("/items"), project.shop.http("/items")] {
        assert_eq!(
            proxy.curl(&project, &[&url, &url]).finish().stdout,
            "42: a teapot, in stock\n".repeat(2)
        );
        let head = proxy.curl(&project, &["--head", &url]).finish().stdout;
        assert!(head.contains("content-length: 23"), "{head}");
    }
    assert_eq!((project.shop.requests().len(), project.shop.connections()), (6, 2));
}

#[test]
fn plain_http_inside_a_tunnel_is_judged_too() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let site = format!("shop.test:{}", project.shop.plain_port);
    let mut wire = proxy.wire();
    wire.send(format!(
        "CONNECT {site} HTTP/1.1\r\n\r\nGET /items HTTP/1.1\r\nHost: {site}\r\n\r\n"
    ));
    assert_eq!((wire.reply().status, wire.reply().status), (200, 200));
    wire.send(format!("DELETE /order HTTP/1.1\r\nHost: {site}\r\n\r\n"))
        .reply()
        .assert_refused(403, "no-approver");
    assert_eq!(project.shop.log(), ["GET /items"]);
}

#[test]
fn path_is_forwarded_unchanged_and_the_host_in_its_judged_form() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let path = "/a%20b/%2e%2E//c;d?x=%2F&y=%E6%9C%AC";
    proxy.get(&project.shop.http(path).replace("shop.test", "SHOP.test."));
    let got = &project.shop.requests()[0];
    assert_eq!(got.target, path);
    assert_eq!(got.headers["host"], format!("shop.test:{}", project.shop.plain_port));
}

#[test]
fn headers_of_one_hop_stay_behind_and_no_upgrade_is_offered() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let headers = "Connection: Upgrade, x-hop, host\r\nUpgrade: h2c\r\nX-Hop: 1\r\nX-Kept: 1\r\nProxy-Authorization: a\r\n";
    assert_eq!(proxy.send("GET", &project.shop.http("/items"), headers, "").reply().status, 200);
    let names: Vec<_> =
        project.shop.requests()[0].headers.keys().map(ToString::to_string).collect();
    assert_eq!(names, ["host", "x-kept"]);
}

#[test]
fn origin_cannot_pose_as_the_proxy() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let reply = proxy.get(&project.shop.https("/spoof"));
    assert_eq!(reply.header("hb-reason"), None);
    assert_eq!(reply.headers.iter().filter(|(name, _)| name == "set-cookie").count(), 2);
}

#[test]
fn write_to_a_writable_site_streams_before_it_is_complete() {
    let (project, proxy) = unattended(WRITABLE);
    let mut wire =
        proxy.send("PUT", &project.shop.https("/order"), "Transfer-Encoding: chunked\r\n", "");
    wire.send("5\r\nfirst\r\n");
    eventually("the first part", || (project.shop.log() == ["PUT /order first"]).then_some(()));
    assert_eq!(wire.send("1\r\n!\r\n0\r\n\r\n").reply().status, 200);
    assert_eq!(project.shop.log(), ["PUT /order first!"]);
}

#[test]
fn certificates_pass_strict_verification_for_names_and_addresses() {
    let (project, proxy) = unattended("");
    for (site, flag, name) in [
        ("shop.test:443", "-verify_hostname", "shop.test"),
        ("127.0.0.1:443", "-verify_ip", "127.0.0.1"),
    ] {
        let mut openssl = project.command("openssl");
        openssl.args([
            "s_client",
            "-x509_strict",
            "-verify_return_error",
            "-noservername",
            flag,
            name,
        ]);
        openssl
            .args(["-proxy", &proxy.address.to_string(), "-connect", site, "-CAfile"])
            .arg(&proxy.ca);
        let done = Running::start(&mut openssl).finish();
        assert!(done.status == 0 && done.stdout.contains("Verification: OK"), "{done:?}");
    }
}
