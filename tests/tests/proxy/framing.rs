//! Framing and upgrades, with origins and clients whose bytes are written by hand.

use std::io::{Read, Write};
use std::net::{Ipv6Addr, SocketAddr};
use std::sync::{Mutex, mpsc};

use hb_tests::{Project, Scripted, Wire, reset};
use serde_json::json;

use crate::{Proxy, WRITABLE, attended, unattended};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

#[test]
fn reply_that_is_cut_in_any_framing_is_an_error_for_any_client() {
    for (start, by_reset) in [
        ("Content-Length: 100\r\n\r\nfirst\n", false),
        ("Transfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n", false),
        ("Transfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\nzz\r\n", false),
        ("\r\nfirst\n", true),
    ] {
        let (go_on, gate) = mpsc::channel();
        let gate = Mutex::new(gate);
        let origin = Scripted::start(move |_, mut tcp| {
            tcp.write_all(format!("HTTP/1.1 200 OK\r\n{start}").as_bytes()).unwrap();
            let _ = gate.lock().unwrap().recv();
            if by_reset {
                reset(tcp);
            }
        });
        let (project, proxy) = unattended(&origin.policy("read_only"));
        for version in ["--http1.1", "--http1.0"] {
            let mut curl = proxy.curl(&project, &["--no-buffer", version, &origin.url("/")]);
            curl.stdout.wait_for("first\n");
            go_on.send(()).unwrap();
            assert_ne!(curl.finish().status, 0, "{start:?} {version}");
        }
    }
}

#[test]
fn reply_that_ends_with_its_connection_is_whole() {
    let origin = Scripted::replying("HTTP/1.0 200 OK\r\n\r\nall of it");
    let (project, proxy) = unattended(&origin.policy("read_only"));
    for version in ["--http1.1", "--http1.0"] {
        let done = proxy.curl(&project, &[version, &origin.url("/")]).finish();
        assert_eq!((done.status, done.stdout.as_str()), (0, "all of it"));
    }
}

#[test]
fn write_gets_its_status_even_if_the_body_breaks_at_once() {
    let origin = Scripted::replying("HTTP/1.1 201 Created\r\nContent-Length: 5\r\n\r\n");
    let (_project, proxy) = unattended(&origin.policy("writable"));
    for _ in 0..20 {
        assert_eq!(proxy.send("POST", &origin.url("/"), "", "").reply().status, 201);
    }
}

#[test]
fn reply_that_can_be_read_in_two_ways_is_refused() {
    for reply in [
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "SSH-2.0-OpenSSH\r\n",
    ] {
        let origin = Scripted::replying(reply);
        let (_project, proxy) = unattended(&origin.policy("read_only"));
        proxy.get(&origin.url("/")).assert_refused(502, "upstream-failed");
    }
}

#[test]
fn request_that_hides_in_anothers_framing_is_judged_by_itself_or_dropped() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let url = project.shop.http("/items");
    let hidden =
        format!("DELETE {url} HTTP/1.1\r\nHost: shop.test:{}\r\n\r\n", project.shop.plain_port);
    let length = hidden.len();
    for (headers, body) in [
        (format!("Content-Length: {}\r\nTransfer-Encoding: chunked\r\n", length + 5), "0\r\n\r\n"),
        ("Transfer-Encoding: chunked\r\nContent-Length: 0\r\n".into(), "0\r\n\r\n"),
        (format!("Connection: content-length\r\nContent-Length: {length}\r\n"), ""),
        (format!("Content-Length: 0, {length}\r\n"), ""),
        (format!("Content-Length: +{length}\r\n"), ""),
        ("Transfer-Encoding: chunked\r\n".into(), "0\n\r\n"),
        ("Transfer-Encoding:\x0bchunked\r\n".into(), "0\r\n\r\n"),
    ] {
        let mut wire = proxy.send("GET", &url, &headers, "");
        let reply = wire.send(format!("{body}{hidden}")).reply();
        assert!(reply.header("hb-reason").is_some(), "{headers:?}: {reply:?}");
    }
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn client_that_leaves_behind_a_long_pipeline_is_still_noticed() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let url = project.shop.http("/order");
    for leaves in [true, false] {
        let mut wire = proxy.post(&url, "item=1");
        let hold = control.next("hold");
        wire.request("POST", &url, "", &"x".repeat(16 << 20));
        if leaves {
            drop(wire);
            control.expect_settled(&hold, "withdrawn");
        } else {
            control.answer(&hold, true).unwrap();
            assert_eq!(
                (wire.reply().header("connection"), wire.rest().as_str()),
                (Some("close"), "")
            );
        }
    }
    assert_eq!(project.shop.log(), ["POST /order item=1"]);
}

#[test]
fn upgrade_that_is_declined_or_forced_never_becomes_a_tunnel() {
    const SWITCH: &str = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n";
    let websocket = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
    let h2c = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n";
    for (headers, reply, status) in [
        (websocket, OK.to_owned(), 200),
        (websocket, format!("{SWITCH}Upgrade: h2c\r\n\r\n"), 502),
        (
            websocket,
            format!(
                "{SWITCH}Upgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n"
            ),
            502,
        ),
        (h2c, format!("{SWITCH}Upgrade: h2c\r\n\r\n"), 502),
        ("", format!("{SWITCH}Upgrade: websocket\r\n\r\n"), 502),
    ] {
        let (heard, rest) = mpsc::channel();
        let origin = Scripted::start(move |_, mut tcp| {
            tcp.write_all(reply.as_bytes()).unwrap();
            let mut more = Vec::new();
            let _ = tcp.read_to_end(&mut more);
            heard.send(more).unwrap();
        });
        let (_project, proxy) = unattended(&origin.policy("read_only"));
        let mut wire = proxy.send("GET", &origin.url("/"), headers, "");
        assert_eq!(wire.reply().status, status, "{headers}");
        wire.request("DELETE", &origin.url("/"), "", "").reply().assert_refused(403, "no-approver");
        drop(proxy);
        assert_eq!(rest.recv().unwrap(), b"");
        assert!(!origin.heads()[0].contains("h2c"));
    }
}

#[test]
fn client_hello_in_fragments_works() {
    for policy in [WRITABLE, crate::uninspected::PINNED] {
        let (project, proxy) = unattended(policy);
        let ca = if policy == WRITABLE { proxy.ca.clone() } else { project.path("shop-ca.pem") };
        let site = format!("shop.test:{}", project.shop.tls_port);
        let mut wire = proxy.wire().tunnel(&site).tls_in_fragments("shop.test", &ca);
        assert_eq!(wire.request("GET", &project.shop.https("/items"), "", "").reply().status, 200);
    }
}

#[test]
fn ipv6_works_on_both_sides_and_a_dead_address_falls_back_to_the_next() {
    let origin = Scripted::start_at((Ipv6Addr::LOCALHOST, 0).into(), |_, mut tcp| {
        tcp.write_all(OK.as_bytes()).unwrap()
    });
    let port = origin.port;
    // Nothing listens at 127.0.0.8, and 127.0.0.9 has a full queue, so that it does not even refuse.
    let silent = std::net::TcpListener::bind(("127.0.0.9", port)).unwrap();
    rustix::net::listen(&silent, 0).unwrap();
    let _filling = Wire::connect(silent.local_addr().unwrap());
    let project = Project::new(&format!(
        "read_only = ['[::1]:{port}', 'six.test:{port}']\nlimits.connect_seconds = 3600\n\
         private = [{{ site = 'six.test:{port}', addresses = ['127.0.0.0/8', '::1'] }}]"
    ));
    let flags =
        ["127.0.0.9", "127.0.0.8", "::1"].map(|address| format!("--resolve=six.test={address}"));
    let proxy = Proxy::start(&project, &[&flags[0], &flags[1], &flags[2], "--listen=[::1]:0"]);
    assert_eq!(proxy.address.ip(), SocketAddr::from((Ipv6Addr::LOCALHOST, 0)).ip());
    for host in ["[::1]", "six.test"] {
        assert_eq!(proxy.get(&format!("http://{host}:{port}/")).body, "ok");
        assert!(origin.heads().pop().unwrap().contains(&format!("Host: {host}:{port}\r\n")));
    }
    assert_eq!(
        project.last_audit_line("request")["addresses"],
        json!(["127.0.0.9", "127.0.0.8", "::1"])
    );
}
