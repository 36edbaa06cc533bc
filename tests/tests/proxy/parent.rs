//! A parent proxy: it is given judged addresses, and only those.

use std::io::Write;
use std::net::SocketAddr;

use hb_tests::{Project, Scripted};

use crate::Proxy;

/// `ann:hunter2`.
const LOGIN: &str = "Proxy-Authorization: Basic YW5uOmh1bnRlcjI=\r\n";

#[expect(clippy::disallowed_methods, reason = "it dials only loopback, where the test's shop is")]
fn parent() -> Scripted {
    Scripted::start(|head, mut client| {
        let address: SocketAddr = head.split(' ').nth(1).unwrap().parse().unwrap();
        assert!(head.starts_with("CONNECT ") && address.ip().is_loopback());
        if !head.contains(LOGIN) {
            return client.write_all(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n").unwrap();
        }
        let mut origin = std::net::TcpStream::connect(address).unwrap();
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").unwrap();
        let (mut from_origin, mut to_client) =
            (origin.try_clone().unwrap(), client.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from_origin, &mut to_client));
        let _ = std::io::copy(&mut client, &mut origin);
    })
}

fn behind(port: u16, password: &str, more: &str) -> (Project, Proxy) {
    let project = Project::new(&format!(
        "writable = [SHOP, INTRANET]\nOPEN_SHOP[parent]\nurl = 'http://localhost:{port}/'\nuser = 'ann'\npassword_file = 'password'\n{more}"
    ));
    project.write("password", password);
    let proxy = Proxy::start(&project, &[]);
    (project, proxy)
}

#[test]
fn parent_is_asked_for_the_judged_address_and_never_for_a_closed_one() {
    let parent = parent();
    let (project, proxy) = behind(parent.port, "hunter2\n", "");
    let shop = &project.shop;
    proxy.get(&shop.https("/").replace("shop", "intranet")).assert_refused(403, "private-address");
    assert_eq!(parent.heads().len(), 0);
    assert_eq!(
        (
            proxy.get(&shop.https("/items")).status,
            proxy.post(&shop.http("/order"), "item=42").reply().status
        ),
        (200, 200)
    );
    let expected = [shop.tls_port, shop.plain_port].map(|port| {
        format!("CONNECT 127.0.0.1:{port} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{LOGIN}\r\n")
    });
    assert_eq!(parent.heads(), expected);
    assert!(shop.requests().iter().all(|got| !got.headers.contains_key("proxy-authorization")));
}

#[test]
fn parent_that_refuses_or_is_down_is_not_bypassed() {
    let (parent, forbidding, down) =
        (parent(), Scripted::replying("HTTP/1.1 403 No\r\n\r\n"), Scripted::replying(""));
    for (port, said) in [
        (parent.port, "check `user`"),
        (forbidding.port, "must allow CONNECT"),
        (down.port, "no usable reply"),
    ] {
        let (project, proxy) = behind(port, "wrong", "");
        let reply = proxy.get(&project.shop.https("/items"));
        reply.assert_refused(502, "upstream-failed");
        assert!(reply.body.contains(said) && !reply.body.contains("127.0.0.1"), "{reply:?}");
        proxy
            .post(&project.shop.https("/order"), "item=42")
            .reply()
            .assert_refused(502, "not-sent");
        assert_eq!(project.shop.connections(), 0);
    }
}

#[test]
fn direct_site_skips_the_parent() {
    let parent = parent();
    let (project, proxy) = behind(parent.port, "hunter2", "direct = ['test']");
    assert_eq!((proxy.get(&project.shop.https("/items")).status, parent.heads().len()), (200, 0));
}
