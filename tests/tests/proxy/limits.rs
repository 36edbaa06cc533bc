//! Past each limit there is a refusal that names it, and other clients are still served.

use std::io::{Read, Write};

use hb_tests::{Project, Running, Scripted, Wire, eventually};
use serde_json::json;
use tungstenite::Message;

use crate::websocket::{assert_closed, open};
use crate::{CONTROL, Proxy, serve};

fn limited(limits: &str) -> (Project, Proxy) {
    let project = Project::new(&format!("{}[limits]\n{limits}", Project::READ_ONLY));
    let proxy = Proxy::start(&project, &[CONTROL[0], CONTROL[1], "--metrics=127.0.0.1:0"]);
    (project, proxy)
}

#[track_caller]
fn assert_names(wire: &mut Wire, status: u16, reason: &str, limit: &str) {
    let reply = wire.reply();
    reply.assert_refused(status, reason);
    assert!(reply.body.contains(limit), "{reply:?}");
}

#[test]
fn connections_are_limited_in_all_and_for_each_address() {
    let (project, proxy) = limited("connections = 3\nclient_connections = 2");
    let url = project.shop.http("/items");
    let served = |from: [u8; 4]| {
        let mut wire = Wire::connect_from(from, proxy.address);
        assert_eq!(wire.request("GET", &url, "", "").reply().status, 200);
        wire
    };
    let [mut first, second] = [served([127, 0, 0, 1]), served([127, 0, 0, 1])];
    assert_names(&mut proxy.send("GET", &url, "", ""), 503, "overloaded", "client_connections");
    let _third = served([127, 0, 0, 2]);
    assert_names(
        &mut Wire::connect_from([127, 0, 0, 3], proxy.address),
        503,
        "overloaded",
        "`connections`",
    );
    assert_eq!(first.request("GET", &url, "", "").reply().status, 200);
    drop(second);
    eventually("room for one more", || (proxy.get(&url).status == 200).then_some(()));
}

#[test]
fn streams_and_header_size_are_limited_in_both_versions() {
    let (project, proxy) = limited("streams = 2\nheader_bytes = 2000");
    let (client, long) = (proxy.http2(&project.shop), "x".repeat(2000));
    // Sent before the client has heard of the limit.
    let mut early: Vec<_> =
        (0..10).map(|_| client.send("POST", "/order", &[], "item=42")).collect();
    let mut control = project.control();
    let _held = [control.next("hold"), control.next("hold")];
    assert_eq!(proxy.http2(&project.shop).get("/items").status, 200);
    assert_eq!(client.most_streams(), 2);
    assert_eq!(control.call("holds", json!({})).unwrap()["holds"].as_array().unwrap().len(), 2);
    early.clear();
    let other = proxy.http2(&project.shop);
    other.send("GET", "/items", &[("x", &long)], "").reply().assert_refused(431, "too-large");
    assert_eq!(other.send("GET", "/items", &[("x", &long[..1500])], "").reply().status, 200);
    assert_names(
        &mut proxy.send("GET", &project.shop.http("/"), &format!("X: {long}\r\n"), ""),
        431,
        "too-large",
        "header_bytes",
    );
}

#[test]
fn slow_head_and_slow_handshake_are_ended_but_a_pause_between_requests_is_not() {
    let (project, proxy) = limited("header_seconds = 1\nhandshake_seconds = 1");
    let (url, site) = (project.shop.http("/items"), format!("shop.test:{}", project.shop.tls_port));
    let [mut kept, mut second_is_slow] = [(); 2].map(|()| proxy.send("GET", &url, "", ""));
    assert_eq!((kept.reply().status, second_is_slow.reply().status), (200, 200));
    let (mut silent, mut slow, mut handshake) =
        (proxy.wire(), proxy.wire(), proxy.wire().tunnel(&site));
    handshake.send("\x16\x03\x01");
    for wire in [&mut slow, &mut second_is_slow] {
        wire.send(format!("GET {url} HTTP/1.1\r\nX: "));
    }
    assert_eq!(proxy.get(&url).status, 200);
    for wire in [&mut slow, &mut second_is_slow] {
        assert_names(wire, 400, "malformed", "header_seconds");
    }
    assert_eq!(silent.rest(), "");
    handshake.assert_broken();
    proxy.process.stderr.wait_for("handshake_seconds");
    assert_eq!(kept.request("GET", &url, "", "").reply().status, 200);
}

#[test]
fn origin_that_is_slow_to_connect_shake_hands_or_reply_is_given_up() {
    let mute = Scripted::start(|_, mut tcp| drop(tcp.read_to_end(&mut Vec::new())));
    let full = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&full, 0).unwrap();
    let (_filling, full) = (Wire::connect(full.local_addr().unwrap()), full.local_addr().unwrap());
    let project = Project::new(&format!(
        "writable = ['{full}', 'localhost:{}']\nlimits = {{ connect_seconds = 1, handshake_seconds = 1, reply_seconds = 1 }}",
        mute.port
    ));
    let proxy = Proxy::start(&project, &[]);
    let cases = [
        (format!("http://{full}/"), "not-sent"),
        (mute.url("/").replace("http", "https"), "not-sent"),
        (mute.url("/"), "outcome-unknown"),
    ];
    let sent = cases
        .map(|(url, fate)| (proxy.send("GET", &url, "", ""), proxy.post(&url, "item=42"), fate));
    for (mut read, mut write, fate) in sent {
        read.reply().assert_refused(504, "upstream-timeout");
        write.reply().assert_refused(502, fate);
    }
}

#[test]
fn only_idleness_ends_a_stream_a_socket_or_a_connection() {
    let ticking = Scripted::start(|_, mut tcp| {
        tcp.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n").unwrap();
        for _ in 0..40 {
            tcp.write_all(b"data: tick\n\n").unwrap();
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    });
    let project = Project::new(&format!(
        "read_only = [SHOP, 'localhost:{}']\nlimits = {{ idle_seconds = 2, reply_seconds = 2 }}\nOPEN_SHOP",
        ticking.port
    ));
    let proxy = Proxy::start(&project, &CONTROL);
    let mut control = project.control();
    let mut events = proxy.curl(&project, &["-N", &ticking.url("/")]);
    let mut silent = ["--http1.1", "--http2"]
        .map(|version| proxy.curl(&project, &[version, &project.shop.https("/slow")]));
    let (mut quiet_socket, mut lively_socket) = (open(&project, &proxy), open(&project, &proxy));
    let mut idle = proxy.send("GET", &project.shop.http("/items"), "", "");
    let mut held = proxy.post(&project.shop.http("/order"), "item=42");
    for tick in 1..=40 {
        events.stdout.wait_for_nth("tick", tick);
        lively_socket.send(Message::Ping("".into())).unwrap();
        assert!(lively_socket.read().unwrap().is_pong());
    }
    assert_eq!(events.finish().status, 0);
    assert!(silent.iter_mut().all(|curl| curl.finish().status != 0));
    assert_closed(&mut quiet_socket, 1001, "idle_seconds");
    assert_eq!((idle.reply().status, idle.rest().as_str()), (200, ""));
    control.settle_next(json!({ "allow": true }), "sent");
    assert_eq!(held.reply().status, 200);
}

#[test]
fn pending_holds_and_their_bytes_are_limited() {
    let (project, proxy) = limited("pending_holds = 2\nhold_total_bytes = 300000");
    let (mut control, url, body) =
        (project.control(), project.shop.http("/order"), "x".repeat(200_000));
    let (_large, hold) = (proxy.post(&url, &body), control.next("hold"));
    assert_names(&mut proxy.post(&url, &body), 503, "overloaded", "hold_total_bytes");
    let _small = (proxy.post(&url, "item=1"), control.next("hold"));
    assert_names(&mut proxy.post(&url, "item=2"), 503, "overloaded", "pending_holds");
    assert_eq!(proxy.get(&project.shop.http("/items")).status, 200);
    control.answer(&hold, false).unwrap();
    control.expect_settled(&hold, "denied");
    eventually("the room to be given back", || (proxy.metric("hb_held_bytes") == 6).then_some(()));
    let _again = proxy.post(&url, &body);
    assert_eq!(control.next("hold")["size"], 200_000);
    assert_eq!(project.shop.log(), ["GET /items"]);
}

#[test]
fn certificate_cache_is_bounded_and_every_name_is_still_served() {
    let (_project, proxy) = limited("certificates = 4");
    for name in 0..20 {
        proxy
            .get(&format!("https://name{name}.chatgpt.com:443/"))
            .assert_refused(403, "fixed-block");
        assert!((1..=4).contains(&proxy.metric("hb_cached_certificates")));
    }
}

fn with_few_files(project: &Project) -> Proxy {
    let (plain, mut command) = (serve(project, &CONTROL), project.command("prlimit"));
    Running::start(command.arg("--nofile=40:40").arg(plain.get_program()).args(plain.get_args()))
        .into()
}

#[test]
fn out_of_file_descriptors_it_backs_off_and_goes_on() {
    let project = Project::new(Project::READ_ONLY);
    let proxy = with_few_files(&project);
    let crowd: Vec<_> = (0..60).map(|_| proxy.wire()).collect();
    proxy.process.stderr.wait_for("Raise `ulimit -n`");
    drop(crowd);
    eventually("service", || (proxy.get(&project.shop.http("/items")).status == 200).then_some(()));
}

#[test]
fn held_bodies_leave_file_descriptors_for_other_clients() {
    let project = Project::new(Project::READ_ONLY);
    let proxy = with_few_files(&project);
    let mut socket = open(&project, &proxy);
    (0..11).for_each(|_| socket.send(Message::binary(vec![0; 70_000])).unwrap());
    assert_closed(&mut socket, 1013, "a quarter of the proxy's file descriptors");
    assert_eq!(proxy.get(&project.shop.http("/items")).status, 200);
}
