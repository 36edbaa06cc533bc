//! Which writes follow another request on a connection to an HTTP/1.1 origin.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use hb_tests::{Scripted, eventually};

use crate::{Proxy, WRITABLE, attended, unattended};

const STRICT: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// Waits for the head of a further request, which has no body.
fn next_head(tcp: &mut TcpStream) -> Option<()> {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") {
        tcp.read_exact(&mut byte).ok()?;
        head.extend(byte);
    }
    Some(())
}

/// Gives `reply` to every request, and never closes a connection.
fn repeating(reply: &'static str) -> Scripted {
    Scripted::start(move |_, mut tcp| {
        while tcp.write_all(reply.as_bytes()).is_ok() && next_head(&mut tcp).is_some() {}
    })
}

/// Lets the proxy see one connection stay open for long. Without that, a busy machine could make the origin seem distant.
fn show_patience(proxy: &Proxy, url: &str) {
    proxy.send("GET", url, "", "").head_status();
    sleep(Duration::from_millis(1700));
}

#[test]
fn writes_of_any_size_share_a_connection_until_it_has_been_idle_for_a_second() {
    let (project, proxy) = unattended(WRITABLE);
    let url = project.shop.http("/order");
    show_patience(&proxy, &url);
    for body in ["item=1".to_owned(), String::new(), "x".repeat(200_000), "item=2".to_owned()] {
        assert_eq!(proxy.post(&url, &body).reply().status, 200);
    }
    assert_eq!((project.shop.connections(), project.shop.log().len()), (2, 5));
    sleep(Duration::from_secs(1));
    assert_eq!(proxy.post(&url, "item=3").reply().status, 200);
    assert_eq!(project.shop.connections(), 3);
}

#[test]
fn distant_origin_gets_no_write_after_a_pause_until_it_has_kept_a_connection_for_longer() {
    // It plays the origin too.
    let parent = Scripted::start(|_, mut tcp| {
        sleep(Duration::from_millis(20));
        tcp.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        while next_head(&mut tcp).is_some() && tcp.write_all(STRICT.as_bytes()).is_ok() {}
    });
    let (project, proxy) =
        unattended(&format!("{WRITABLE}[parent]\nurl = 'localhost:{}'", parent.port));
    for (pause, connections) in [(0, 1), (100, 2), (1700, 3), (100, 3)] {
        sleep(Duration::from_millis(pause));
        let status = proxy.post(&project.shop.http("/order"), "").reply().status;
        assert_eq!((status, parent.heads().len()), (200, connections), "after {pause} ms");
    }
}

#[test]
fn approved_write_gets_a_new_connection() {
    let origin = repeating(STRICT);
    let (_project, proxy, mut control) = attended(&origin.policy("read_only"));
    for connections in [2, 3] {
        assert_eq!(proxy.get(&origin.url("/")).status, 200);
        let mut write = proxy.post(&origin.url("/"), "");
        let hold = control.next("hold");
        control.answer(&hold, true).unwrap();
        assert_eq!((write.reply().status, origin.heads().len()), (200, connections));
        control.next("settled");
    }
}

#[test]
fn write_follows_only_a_reply_whose_end_is_certain() {
    let cases = [
        (STRICT, true),
        ("HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n0\r\n\r\n", true),
        ("HTTP/1.1 204 No Content\r\nConnection: keep-alive\r\n\r\n", true),
        ("HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\n", false),
        ("HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n", false),
        ("HTTP/1.1 200 OK\r\nContent-Length : 0\r\n\r\n", false),
        ("HTTP/1.1 200 OK\r\nContent-Length: 0\r\nContent-Length: 0\r\n\r\n", false),
        ("HTTP/1.1 200 OK\r\nA: b\r\n c\r\nContent-Length: 0\r\n\r\n", false),
        ("HTTP/1.1 200 OK\nContent-Length: 0\n\n", false),
        (
            "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            false,
        ),
    ];
    let check = |reply, is_shared| {
        let origin = repeating(reply);
        let (_project, proxy) = unattended(&origin.policy("writable"));
        show_patience(&proxy, &origin.url("/"));
        for _ in 0..2 {
            assert!(proxy.post(&origin.url("/"), "").head_status() < 300, "{reply}");
        }
        assert_eq!(origin.heads().len(), if is_shared { 2 } else { 3 }, "{reply}");
    };
    std::thread::scope(|scope| {
        for (reply, is_shared) in cases {
            scope.spawn(move || check(reply, is_shared));
        }
    });
    let origin = repeating("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
    let (_project, proxy) = unattended(&origin.policy("writable"));
    assert_eq!(proxy.send("HEAD", &origin.url("/"), "", "").head_status(), 200);
    assert_eq!((proxy.post(&origin.url("/"), "").reply().status, origin.heads().len()), (200, 2));
}

#[test]
fn write_that_meets_a_closing_connection_is_unknown_and_not_sent_again() {
    let received = Arc::new(AtomicUsize::new(0));
    let count = received.clone();
    let origin = Scripted::start(move |_, mut tcp| {
        count.fetch_add(1, SeqCst);
        tcp.write_all(STRICT.as_bytes()).unwrap();
        next_head(&mut tcp).inspect(|()| _ = count.fetch_add(1, SeqCst));
    });
    let (_project, proxy) = unattended(&origin.policy("writable"));
    show_patience(&proxy, &origin.url("/"));
    assert_eq!(proxy.post(&origin.url("/"), "").reply().status, 200);
    proxy.post(&origin.url("/"), "").reply().assert_refused(502, "outcome-unknown");
    assert_eq!((received.load(SeqCst), origin.heads().len()), (3, 2));
}

#[test]
fn origin_that_closes_idle_connections_early_gets_no_write_near_that_time() {
    let closed = Arc::new(AtomicUsize::new(0));
    let count = closed.clone();
    // Only the first connection is closed, so a write on the second would be counted as sharing it.
    let origin = Scripted::start(move |head, mut tcp| {
        if head.starts_with("GET") {
            tcp.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
        }
        while tcp.write_all(STRICT.as_bytes()).is_ok() && next_head(&mut tcp).is_some() {}
        tcp.shutdown(std::net::Shutdown::Write).unwrap();
        tcp.set_read_timeout(None).unwrap();
        next_head(&mut tcp);
        count.fetch_add(1, SeqCst);
    });
    let (_project, proxy) = unattended(&origin.policy("writable"));
    assert_eq!(proxy.get(&origin.url("/")).status, 200);
    eventually("the proxy to close it too", || (closed.load(SeqCst) == 1).then_some(()));
    assert_eq!(proxy.post(&origin.url("/"), "").reply().status, 200);
    sleep(Duration::from_millis(400));
    assert_eq!((proxy.post(&origin.url("/"), "").reply().status, origin.heads().len()), (200, 3));
}
