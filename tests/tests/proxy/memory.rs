//! Clients that do not read share one budget of memory, and stop no client that does.

use hb_tests::{Certificate, Project, Shop, eventually};

use crate::Proxy;

const METRICS: [&str; 1] = ["--metrics=127.0.0.1:0"];
const BUDGET: u64 = 64 << 20;

/// Waits until the budget is spent and the proxy has stopped taking in more.
fn until_stalled(proxy: &Proxy) {
    let (mut last, mut unchanged) = (0, 0);
    eventually("the replies to stall", || {
        let unread = proxy.metric("hb_unread_bytes");
        unchanged = if unread == std::mem::replace(&mut last, unread) { unchanged + 1 } else { 0 };
        (unread >= BUDGET && unchanged > 50).then_some(())
    });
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
fn unread_http1_replies_share_it_too_and_arrive_whole_once_they_are_read() {
    let project = Project::with_shop(Project::READ_ONLY, Shop::start(Certificate::Good));
    let proxy = Proxy::start(&project, &METRICS);
    let before = proxy.peak_memory();
    let mut unread: Vec<_> = (0..300)
        .map(|_| proxy.send("GET", &project.shop.http("/large"), "Connection: close\r\n", ""))
        .collect();
    until_stalled(&proxy);
    assert!(unread[0].rest().ends_with("xx\r\n0\r\n\r\n"));
    let grown = proxy.peak_memory() - before;
    assert!(grown < 200 << 20, "{} MiB", grown >> 20);
}
