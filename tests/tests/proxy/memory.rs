//! Clients that do not read share one budget of memory, and stop no client that does.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hb_tests::{Http2, Project, Scripted, Shop, eventually};

use crate::Proxy;

const METRICS: [&str; 1] = ["--metrics=127.0.0.1:0"];
const BUDGET: u64 = 64 << 20;

/// Waits until `count` has reached `least`, and has stopped changing.
fn until_steady(least: u64, count: impl Fn() -> u64) {
    let (mut last, mut unchanged) = (0, 0);
    eventually("the replies to stall", || {
        let now = count();
        unchanged = if now == std::mem::replace(&mut last, now) { unchanged + 1 } else { 0 };
        (now >= least && unchanged > 50).then_some(())
    });
}

fn until_stalled(proxy: &Proxy) {
    until_steady(BUDGET, || proxy.metric("hb_unread_bytes"));
}

#[test]
fn unread_http2_replies_share_one_budget_which_is_given_back() {
    let project = Project::with_shop(Project::READ_ONLY, Shop::with_http2());
    let proxy = Proxy::start(&project, &METRICS);
    let client = proxy.http2(&project.shop);
    client.get("/items");
    let before = proxy.peak_memory();
    let unread: Vec<_> = (0..600).map(|_| client.send("GET", "/large", &[], "")).collect();
    until_stalled(&proxy);
    assert_eq!(proxy.http2(&project.shop).get("/bytes?3000000").body.len(), 3_000_000);
    let grown = proxy.peak_memory() - before;
    assert!(grown < 200 << 20, "{} MiB", grown >> 20);
    drop(unread);
    eventually("the budget", || (proxy.metric("hb_unread_bytes") == 0).then_some(()));
}

#[test]
fn unread_http1_replies_take_little_each_and_arrive_whole_once_they_are_read() {
    const SIZE: usize = 16 << 20;
    let written = Arc::new(AtomicUsize::new(0));
    let counted = written.clone();
    let origin = Scripted::start(move |_, mut tcp| {
        write!(tcp, "HTTP/1.1 200 OK\r\nContent-Length: {SIZE}\r\n\r\n").unwrap();
        let piece = vec![b'x'; 64 << 10];
        let pieces = (0..SIZE / piece.len()).take_while(|_| tcp.write_all(&piece).is_ok());
        pieces.for_each(|_| _ = counted.fetch_add(1, Relaxed));
    });
    let project = Project::new(&origin.policy("read_only"));
    let proxy = Proxy::start(&project, &[]);
    let before = proxy.peak_memory();
    let mut unread: Vec<_> =
        (0..300).map(|_| proxy.send("GET", &origin.url("/"), "", "")).collect();
    until_steady(300, || written.load(Relaxed) as u64);
    assert_eq!(unread[0].reply().body.len(), SIZE);
    let grown = proxy.peak_memory() - before;
    assert!(grown < 200 << 20, "{} MiB", grown >> 20);
}

#[test]
fn small_reply_counts_until_its_client_has_read_it() {
    let project = Project::new(Project::READ_ONLY);
    let proxy = Proxy::start(&project, &METRICS);
    let site = format!("shop.test:{}", project.shop.tls_port);
    let client = Http2::with_window(proxy.address, &site, &proxy.ca, 1);
    client.get("/items");
    let mut stream = client.send("GET", "/bytes?3000", &[], "");
    let (_, unread) = stream.head().unwrap();
    eventually("the reply to count", || (proxy.metric("hb_unread_bytes") == 3000).then_some(()));
    drop((stream, unread));
    eventually("the budget", || (proxy.metric("hb_unread_bytes") == 0).then_some(()));
}

#[test]
fn reply_that_is_read_goes_on_when_unread_ones_fill_its_connection() {
    let project = Project::with_shop(Project::READ_ONLY, Shop::with_http2());
    let proxy = Proxy::start(&project, &METRICS);
    let mut slow = proxy.curl(&project, &["--no-buffer", &project.shop.https("/slow")]);
    slow.stdout.wait_for("first");
    let client = proxy.http2(&project.shop);
    let _unread: Vec<_> = (0..100).map(|_| client.send("GET", "/large", &[], "")).collect();
    until_stalled(&proxy);
    project.shop.release();
    assert_eq!(slow.finish().stdout, "first\nsecond\n");
}
