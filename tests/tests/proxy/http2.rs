//! What is special to HTTP/2: streams, its fields, and connections that are shared.

use std::io::Read;

use h2::Reason;
use hb_tests::{Project, Shop, eventually};
use serde_json::json;

use crate::{CONTROL, OPAQUE, Proxy, UNLISTED, WRITABLE, attended, unattended};

#[test]
fn held_streams_do_not_stall_their_neighbours() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let client = proxy.http2(&project.shop);
    // Together they are larger than the connection's window.
    let body = "\0".repeat(300 << 10);
    let headers = [("content-type", OPAQUE)];
    let mut held: Vec<_> = (0..80)
        .map(|n| {
            (client.send("POST", &format!("/order?{n}"), &headers, &body), control.next("hold"))
        })
        .collect();
    assert_eq!(client.get("/items").status, 200);
    let (stream, hold) = &mut held[40];
    control.answer(hold, true).unwrap();
    assert_eq!(stream.reply().body, "order placed\n");
    let targets: Vec<_> = project.shop.requests().into_iter().map(|got| got.target).collect();
    assert_eq!(targets, ["/items", "/order?40"]);
}

#[test]
fn stream_that_is_reset_or_loses_its_connection_is_withdrawn() {
    for policy in [Project::READ_ONLY, UNLISTED] {
        let (project, proxy, mut control) = attended(policy);
        let mut stream = proxy.http2(&project.shop).send("POST", "/order", &[], "item=42");
        let hold = control.next("hold");
        stream.body.send_reset(Reason::CANCEL);
        control.expect_settled(&hold, "withdrawn");
        let curl =
            proxy.curl(&project, &["--http2", "-d", "item=42", &project.shop.https("/order")]);
        let hold = control.next("hold");
        drop(curl);
        control.expect_settled(&hold, "withdrawn");
        assert!(control.answer(&hold, true).is_err());
        assert_eq!(project.shop.connections(), 0);
    }
}

#[test]
fn upload_that_is_cancelled_never_looks_complete() {
    for reason in [Reason::CANCEL, Reason::NO_ERROR] {
        for shop in [Shop::start(hb_tests::Certificate::Good), Shop::with_http2()] {
            let project = Project::with_shop(WRITABLE, shop);
            let proxy = Proxy::start(&project, &[]);
            let mut stream = proxy.http2(&project.shop).open("PUT", "/order", &[], false);
            stream.body.send_data("half".into(), false).unwrap();
            eventually("the first half", || {
                (project.shop.log() == ["PUT /order half"]).then_some(())
            });
            stream.body.send_reset(reason);
            assert_eq!(project.last_audit_line("outcome")["outcome"], "unknown");
            assert!(!project.shop.requests()[0].complete);
        }
    }
}

#[test]
fn split_cookies_are_joined_and_an_empty_frame_is_no_body() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let client = proxy.http2(&project.shop);
    let mut stream = client.open("GET", "/items", &[("cookie", "a=1"), ("cookie", "b=2")], false);
    stream.body.send_data("".into(), true).unwrap();
    assert_eq!(stream.reply().status, 200);
    let got = &project.shop.requests()[0];
    assert_eq!(got.headers.get_all("cookie").iter().collect::<Vec<_>>(), ["a=1; b=2"]);
    client.send("GET", "/items", &[], "a body").reply().assert_refused(403, "no-approver");
}

#[test]
fn authority_must_agree_with_the_tunnel_and_the_host_header() {
    let (project, proxy) = unattended("default = 'read-only'\nOPEN_SHOP");
    let (client, shop) = (proxy.http2(&project.shop), &project.shop);
    for url in [
        shop.https("/").replace("shop", "other"),
        "https://shop.test/".into(),
        shop.https("/").replace("https", "http"),
    ] {
        client.get(&url).assert_refused(400, "host-mismatch");
    }
    client
        .send("GET", "/", &[("host", "other.test")], "")
        .reply()
        .assert_refused(400, "host-mismatch");
    let site = format!("shop.test:{}", shop.tls_port);
    client.open("CONNECT", &site, &[], false).reply().assert_refused(400, "malformed");
    assert_eq!(shop.connections(), 0);
}

#[test]
fn illegal_fields_never_reach_an_http1_origin() {
    const HEADERS: u8 = 1;
    let (project, proxy) = unattended(WRITABLE);
    let site = format!("shop.test:{}", project.shop.tls_port);
    // Whether the proxy answers 200 to a GET with these fields, written with no library in between.
    let passes = |path: &str, extra: &[(&str, &str)]| {
        let pseudo =
            [(":method", "GET"), (":scheme", "https"), (":authority", &site), (":path", path)];
        let literal = |text: &str| [&[u8::try_from(text.len()).unwrap()], text.as_bytes()].concat();
        let block = pseudo
            .iter()
            .chain(extra)
            .flat_map(|(name, value)| [vec![0], literal(name), literal(value)].concat());
        let block: Vec<u8> = block.collect();
        let mut wire = proxy.wire().tunnel(&site).tls_offering("shop.test", &proxy.ca, &["h2"]);
        wire.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0");
        wire.send(
            [&[0, 0, u8::try_from(block.len()).unwrap(), HEADERS, 5, 0, 0, 0, 1], block.as_slice()]
                .concat(),
        );
        loop {
            let mut head = [0; 9];
            wire.read_exact(&mut head).unwrap();
            let mut payload = vec![0; usize::from(head[1]) << 8 | usize::from(head[2])];
            wire.read_exact(&mut payload).unwrap();
            match head[3] {
                HEADERS => return payload[0] == 0x88,
                3 | 7 => return false,
                _ => {}
            }
        }
    };
    for field in [
        ("x", "1\r\nx-evil: 2"),
        ("x", "1\0"),
        ("x", " 1"),
        ("x: 1\r\ny", "2"),
        ("X-Upper", "1"),
        ("transfer-encoding", "chunked"),
        ("connection", "keep-alive"),
        ("upgrade", "websocket"),
        ("te", "gzip"),
        ("content-length", "5"),
        (":path", "/order"),
    ] {
        assert!(!passes("/items", &[field]), "{field:?}");
    }
    for path in ["/items HTTP/1.1\r\nx: 1", "/a b", "items", "@other.test/"] {
        assert!(!passes(path, &[]), "{path:?}");
    }
    assert_eq!(project.shop.connections(), 0);
    assert!(passes("/items", &[("x", "1")]));
}

#[test]
fn reads_and_small_writes_share_one_connection_for_each_name() {
    let project = Project::with_shop("", Shop::with_http2());
    let other = format!("www.shop.test:{}", project.shop.tls_port);
    project.set_policy(&format!("writable = [SHOP, '{other}']\nOPEN_SHOP[[private]]\nsite = '{other}'\naddresses = ['127.0.0.1']"));
    let proxy = Proxy::start(&project, &["--resolve", "www.shop.test=127.0.0.1"]);
    let client = proxy.http2(&project.shop);
    let streams: Vec<_> = (0..50).map(|_| client.send("GET", "/items", &[], "")).collect();
    assert!(streams.into_iter().all(|mut stream| stream.reply().status == 200));
    assert_eq!(proxy.post(&project.shop.https("/order"), "item=42").reply().status, 200);
    assert_eq!(project.shop.connections(), 1);
    assert_eq!(proxy.get(&format!("https://{other}/items")).status, 200);
    assert_eq!(project.shop.connections(), 2);
}

#[test]
fn origin_that_is_full_or_a_client_that_does_not_read_stalls_nobody() {
    let project = Project::with_shop(Project::READ_ONLY, Shop::with_http2());
    let proxy = Proxy::start(&project, &CONTROL);
    let client = proxy.http2(&project.shop);
    let _unread: Vec<_> =
        (0..4).map(|_| client.send("GET", "/bytes?8000000", &[], "").head().unwrap()).collect();
    let _endless: Vec<_> =
        (0..Shop::STREAMS).map(|_| client.send("GET", "/slow", &[], "").head().unwrap()).collect();
    assert_eq!(client.get("/items").status, 200);
    assert_eq!(project.shop.connections(), 2);
}

#[test]
fn writes_that_cross_an_origins_goaway_each_arrive_once() {
    let project = Project::with_shop(WRITABLE, Shop::with_http2());
    let proxy = Proxy::start(&project, &[]);
    let client = proxy.http2(&project.shop);
    let mut expected = Vec::new();
    for round in 0..10 {
        assert_eq!(client.get("/items").status, 200);
        let bodies: Vec<_> = (0..20).map(|n| format!("{round}-{n}")).collect();
        let send = |(n, body): (usize, &String)| {
            client.send("POST", if n == 2 { "/order?goaway" } else { "/order" }, &[], body)
        };
        for mut stream in bodies.iter().enumerate().map(send).collect::<Vec<_>>() {
            let reply = stream.reply();
            assert_eq!(reply.status, 200, "{reply:?}");
        }
        expected.extend(bodies);
    }
    let posts = project.shop.requests().into_iter().filter(|got| got.method == "POST");
    let mut arrived: Vec<_> = posts.map(|got| String::from_utf8(got.body).unwrap()).collect();
    arrived.sort();
    expected.sort();
    assert_eq!(arrived, expected);
    assert!(project.shop.connections() > 10);
}

#[test]
fn approved_write_gets_a_connection_of_its_own() {
    let project = Project::with_shop(Project::READ_ONLY, Shop::with_http2());
    let proxy = Proxy::start(&project, &CONTROL);
    let client = proxy.http2(&project.shop);
    client.get("/items");
    let mut stream = client.send("POST", "/order", &[], "item=42");
    project.control().settle_next(json!({ "allow": true }), "sent");
    assert_eq!((stream.reply().status, project.shop.connections()), (200, 2));
}
