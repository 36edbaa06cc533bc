//! Clients that speak TLS to the proxy itself, as a browser does to get HTTP/2 for plain-HTTP sites.

use h2::Reason;
use hb_tests::{Http2, Project, Scripted};

use crate::{Proxy, attended, unattended};

fn client(proxy: &Proxy) -> Http2 {
    Http2::to_proxy(proxy.address, &proxy.ca)
}

#[test]
fn writes_are_held_on_one_connection_while_reads_pass() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let (client, shop) = (client(&proxy), &project.shop);
    let mut held: Vec<_> = (0..10)
        .map(|n| {
            (
                client.send("POST", &shop.http("/order"), &[], &format!("n={n}")),
                control.next("hold"),
            )
        })
        .collect();
    assert_eq!(client.get(&shop.http("/items")).status, 200);
    assert_eq!(shop.log(), ["GET /items"]);

    let (approved, hold) = &mut held[3];
    control.answer(hold, true).unwrap();
    assert_eq!(approved.reply().body, "order placed\n");
    control.expect_settled(hold, "sent");
    let (denied, hold) = &mut held[4];
    control.answer(hold, false).unwrap();
    denied.reply().assert_refused(403, "denied");
    control.expect_settled(hold, "denied");
    let (aborted, hold) = &mut held[5];
    aborted.body.send_reset(Reason::CANCEL);
    control.expect_settled(hold, "withdrawn");
    assert_eq!(shop.log(), ["GET /items", "POST /order n=3"]);
}

#[test]
fn origin_gets_a_head_that_an_old_server_understands() {
    let origin = Scripted::replying("HTTP/1.0 200 OK\r\n\r\nuntil the end");
    let (_project, proxy) = unattended(&origin.policy("writable"));
    let headers = [("cookie", "a=1"), ("cookie", "b=2")];
    let reply = client(&proxy).send("POST", &origin.url("/order"), &headers, "").reply();
    assert_eq!(reply.body, "until the end");
    let head = &origin.heads()[0];
    let host = format!("\r\nHost: {}\r\n", origin.url("").trim_start_matches("http://"));
    for line in
        ["POST /order HTTP/1.1\r\n", &host, "\r\nCookie: a=1; b=2\r\n", "\r\nContent-Length: 0\r\n"]
    {
        assert!(head.contains(line), "no {line:?} in {head}");
    }
    assert!(!head.contains("Transfer-Encoding"), "{head}");
}

#[test]
fn each_stream_is_judged_by_its_own_url() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let (client, shop) = (client(&proxy), &project.shop);
    assert_eq!(client.get(&shop.http("/items")).status, 200);
    for host in ["intranet.test", "localhost"] {
        client
            .get(&shop.http("/admin").replace("shop.test", host))
            .assert_refused(403, "private-address");
    }
    let mut two_names = client.send("GET", &shop.http("/admin"), &[("host", "intranet.test")], "");
    two_names.reply().assert_refused(400, "host-mismatch");
    let tunnel = format!("shop.test:{}", shop.plain_port);
    client.open("CONNECT", &tunnel, &[], false).reply().assert_refused(400, "malformed");
    assert_eq!(shop.log(), ["GET /items"]);
}

#[test]
fn each_request_needs_a_login_in_either_version_of_http() {
    let project = Project::new(Project::READ_ONLY);
    project.write("logins", "ann:0123456789abcdef\n");
    let proxy = Proxy::start(&project, &["--client-auth=logins"]);
    let (client, url) = (client(&proxy), project.shop.http("/items"));
    let login = [("proxy-authorization", "Basic YW5uOjAxMjM0NTY3ODlhYmNkZWY=")];
    assert_eq!(client.send("GET", &url, &login, "").reply().status, 200);
    client.get(&url).assert_refused(407, "client-login");
    let mut wire = proxy.wire().tls("127.0.0.1", &proxy.ca);
    wire.request("GET", &url, "", "").reply().assert_refused(407, "client-login");
    let requests = project.shop.requests();
    assert!(requests.len() == 1 && !requests[0].headers.contains_key("proxy-authorization"));
}

#[test]
fn tunnel_inside_it_is_checked_like_any_other() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let site = format!("shop.test:{}", project.shop.tls_port);
    let mut wire =
        proxy.wire().tls("127.0.0.1", &proxy.ca).tunnel(&site).tls("shop.test", &proxy.ca);
    let url = project.shop.https("/items");
    assert_eq!(wire.request("GET", &url, "", "").reply().status, 200);
    wire.request("GET", &url.replace("shop", "intranet"), "", "")
        .reply()
        .assert_refused(400, "host-mismatch");
}

#[test]
fn it_gives_no_certificate_for_a_name_that_the_client_chooses() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let port = proxy.address.port();
    let (resolve, url) =
        (format!("shop.test:{port}:127.0.0.1"), format!("https://shop.test:{port}/"));
    let done = proxy.curl(&project, &["--noproxy", "*", "--resolve", &resolve, &url]).finish();
    done.assert_says(60, &["shop.test"]);
}

#[test]
fn handshake_that_stalls_is_ended() {
    let (_project, proxy) = unattended("[limits]\nhandshake_seconds = 1");
    proxy.wire().send("\x16\x03\x01").assert_broken();
    proxy.process.stderr.wait_for("the proxy itself");
}
