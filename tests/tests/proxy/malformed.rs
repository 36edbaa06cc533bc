//! Requests that cannot be read in one way, and the refusals that they get.

use hb_tests::Project;

use crate::{WRITABLE, unattended};

#[test]
fn malformed_request_gets_its_cause_and_reaches_nothing() {
    let (project, proxy) = unattended(WRITABLE);
    let site = format!("shop.test:{}", project.shop.plain_port);
    for request in [
        "nonsense\r\n\r\n",
        "SSH-2.0-OpenSSH_9.2\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "GET /items HTTP/1.1\r\nHost: SITE\r\n\r\n",
        "GET SITE HTTP/1.1\r\nHost: SITE\r\n\r\n",
        "GET http://SITE/ HTTP/1.1\r\n\r\n",
        "GET http://SITE/ HTTP/1.1\r\nHost: SITE\r\nHost: SITE\r\n\r\n",
        "GET http://SITE/ HTTP/1.1\r\nHost : SITE\r\n\r\n",
        "GET http://SITE/ HTTP/1.1\r\nHost: SITE\r\nX: a\r\n folded\r\n\r\n",
        "GET http://user@SITE/ HTTP/1.1\r\nHost: SITE\r\n\r\n",
        "GET http://shop.test:99999/ HTTP/1.1\r\nHost: shop.test\r\n\r\n",
        "GET http://[shop.test]/ HTTP/1.1\r\nHost: shop.test\r\n\r\n",
        "POST http://SITE/ HTTP/1.1\r\nHost: SITE\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "POST http://SITE/ HTTP/1.1\r\nHost: SITE\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "CONNECT shop.test HTTP/1.1\r\n\r\n",
        "CONNECT user@SITE HTTP/1.1\r\n\r\n",
        "CONNECT http://SITE/ HTTP/1.1\r\n\r\n",
    ] {
        println!("{request:?}");
        proxy.wire().send(request.replace("SITE", &site)).reply().assert_refused(400, "malformed");
    }
    proxy.get(&format!("ftp://{site}/")).assert_refused(403, "scheme");
    proxy.send("TRACE", &project.shop.http("/"), "", "").reply().assert_refused(403, "rule");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn nonsense_after_a_good_request_gets_its_cause_too() {
    let (project, proxy) = unattended(WRITABLE);
    let mut wire = proxy.send("GET", &project.shop.https("/items"), "", "");
    assert_eq!(wire.reply().status, 200);
    wire.send("nonsense\r\n\r\n").reply().assert_refused(400, "malformed");
    assert_eq!(wire.rest(), "");
}

#[test]
fn oversized_head_is_refused() {
    let (project, proxy) = unattended(WRITABLE);
    for headers in [format!("X: {}\r\n", "x".repeat(200 << 10)), "X: 1\r\n".repeat(300)] {
        proxy
            .send("GET", &project.shop.http("/"), &headers, "")
            .reply()
            .assert_refused(431, "too-large");
    }
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn tunnel_carries_nothing_but_http() {
    let (project, proxy) = unattended(WRITABLE);
    let site = format!("shop.test:{}", project.shop.plain_port);
    for bytes in [
        "\0\x01\x02\r\n\r\n".to_owned(),
        format!("CONNECT {site} HTTP/1.1\r\nHost: {site}\r\n\r\n"),
    ] {
        proxy.wire().tunnel(&site).send(bytes).reply().assert_refused(400, "malformed");
    }
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn connect_sni_url_and_host_must_all_agree() {
    let (project, proxy) = unattended("default = 'read-only'\nOPEN_SHOP");
    let site = format!("shop.test:{}", project.shop.tls_port);
    for (sni, target, host) in [
        ("other.test", "/", "SITE"),
        ("shop.test", "/", "other.test"),
        ("shop.test", "/", "shop.test"),
        ("shop.test", "https://other.test/", "other.test"),
        ("shop.test", "https://shop.test:1/", "shop.test:1"),
        ("shop.test", "http://SITE/", "SITE"),
    ] {
        let request =
            format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n").replace("SITE", &site);
        let mut wire = proxy.wire().tunnel(&site).tls(sni, &proxy.ca);
        wire.send(request).reply().assert_refused(400, "host-mismatch");
    }
    let request = format!("GET {} HTTP/1.1\r\nHost: other.test\r\n\r\n", project.shop.http("/"));
    proxy.wire().send(request).reply().assert_refused(400, "host-mismatch");
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn held_body_with_bad_chunks_is_never_shown_or_sent() {
    let (project, proxy, mut control) = crate::attended(Project::READ_ONLY);
    let mut wire =
        proxy.send("POST", &project.shop.http("/order"), "Transfer-Encoding: chunked\r\n", "");
    wire.send("2\r\nab\r\nzz\r\n").reply().assert_refused(400, "malformed");
    assert_eq!(
        control.call("holds", serde_json::Value::Null).unwrap()["holds"],
        serde_json::json!([])
    );
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn browser_gets_a_page_in_which_the_requests_text_stays_text() {
    let (_project, proxy) = unattended("");
    let request =
        "GET http://a.test/ HTTP/1.1\r\nHost: <script>{next}\r\nAccept: text/html\r\n\r\n";
    let reply = proxy.wire().send(request).reply();
    assert_eq!(reply.header("content-type"), Some("text/html; charset=utf-8"));
    assert!(
        reply.body.contains("&lt;script&gt;&#123;next}") && !reply.body.contains("<script"),
        "{reply:?}"
    );
}
