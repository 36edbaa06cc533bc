//! Origin servers that send invalid heads, reply early, take few connections, or stop responding.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use hb_tests::{Project, Scripted, Shop, eventually};

use crate::{Proxy, unattended};

#[test]
fn invalid_head_is_normalised_and_names_keep_their_case() {
    let origin = Scripted::replying(
        "HTTP/1.1 200 OK\r\nX-fOLDED: a\r\n b\r\nSpaced : c\r\nNo Name: d\r\nContent-Length: 2, 2\r\nContent-Length: 2\r\n\r\nok",
    );
    let (_project, proxy) = unattended(&origin.policy("read_only"));
    let reply =
        proxy.send("GET", &origin.url("/"), "SOAPAction: x\r\nConnection: close\r\n", "").rest();
    assert!(
        reply.contains("\r\nX-fOLDED: a b\r\nSpaced: c\r\nContent-Length: 2\r\n")
            && reply.ends_with("\r\n\r\nok"),
        "{reply}"
    );
    assert!(origin.heads()[0].contains("\r\nSOAPAction: x\r\n"));
}

#[test]
fn early_reply_to_a_large_upload_reaches_the_client() {
    let origin = Scripted::replying(
        "HTTP/1.1 413 Too Much\r\nContent-Length: 2\r\nConnection: close\r\n\r\nno",
    );
    let (project, proxy) =
        unattended(&format!("{}read_only = [SHOP]\nOPEN_SHOP", origin.policy("writable")));
    project.write("body", &"x".repeat(20 << 20));
    let upload = |flags: &[&str]| {
        let common = ["-T", "body", "-o", "/dev/null", "-w", "%{http_code} %{size_upload}"];
        proxy.curl(&project, &[&common, flags].concat()).finish()
    };
    for _ in 0..5 {
        assert!(upload(&["-H", "Expect:", &origin.url("/a")]).stdout.starts_with("413 "));
        let refused = upload(&["--http2", &project.shop.https("/order")]);
        assert!(refused.status == 0 && refused.stdout.starts_with("403 "), "{refused:?}");
    }
    let asked_first =
        upload(&["-H", "Expect: 100-continue", "--expect100-timeout", "60", &origin.url("/a")]);
    assert_eq!(asked_first.stdout, "413 0");
}

#[test]
fn connection_that_has_carried_a_login_of_its_own_serves_nobody_else() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    for (headers, connections) in [
        ("Authorization: NTLM abc\r\n", 1),
        ("", 2),
        ("Authorization: negotiate abc\r\n", 3),
        ("", 3),
    ] {
        proxy.send("GET", &project.shop.http("/items"), headers, "").reply();
        assert_eq!(project.shop.connections(), connections);
    }
}

#[test]
fn many_streams_take_few_connections_to_an_http1_origin_unless_they_stall() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let client = proxy.http2(&project.shop);
    let streams: Vec<_> = (0..100).map(|_| client.send("GET", "/items", &[], "")).collect();
    assert!(streams.into_iter().all(|mut stream| stream.reply().status == 200));
    assert!(project.shop.connections() < 50, "{}", project.shop.connections());
    let _polls: Vec<_> = (0..20).map(|_| client.send("GET", "/stall", &[], "")).collect();
    assert_eq!(client.get("/items").status, 200);
}

#[test]
#[expect(clippy::disallowed_methods, reason = "it dials the test's own shop")]
fn shared_connection_that_dies_silently_is_given_up() {
    let shop = Shop::with_http2();
    let (shop_port, lost) = (shop.tls_port, Arc::new(AtomicBool::new(false)));
    let (listener, first_is_lost) =
        (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), lost.clone());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (index, near) in listener.incoming().flatten().enumerate() {
            let far = TcpStream::connect(("127.0.0.1", shop_port)).unwrap();
            for (mut from, mut to) in
                [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)]
            {
                let lost = first_is_lost.clone();
                std::thread::spawn(move || {
                    let mut bytes = [0; 4096];
                    while let Ok(length @ 1..) = from.read(&mut bytes) {
                        if index > 0 || !lost.load(SeqCst) {
                            let _ = to.write_all(&bytes[..length]);
                        }
                    }
                });
            }
        }
    });
    let project = Project::with_shop(&format!("read_only = ['localhost:{port}']"), shop);
    let (proxy, url) = (Proxy::start(&project, &[]), format!("https://localhost:{port}/items"));
    assert_eq!(proxy.get(&url).status, 200);
    lost.store(true, SeqCst);
    eventually("a new connection", || {
        (proxy.curl(&project, &["--max-time", "1", &url]).finish().status == 0).then_some(())
    });
}

#[test]
fn reply_that_nobody_reads_is_still_ended_by_a_new_policy() {
    let (ended, end) = mpsc::channel();
    let origin = Scripted::start(move |_, mut tcp| {
        tcp.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        tcp.set_write_timeout(Some(std::time::Duration::from_millis(500))).unwrap();
        for _ in 0..100_000 {
            if let Err(error) = tcp.write_all(&[0; 1 << 16]) {
                let _ = ended.send(error.kind() != std::io::ErrorKind::WouldBlock);
            }
        }
    });
    let (project, proxy, mut control) = crate::attended(&origin.policy("read_only"));
    let _stalled = proxy.send("GET", &origin.url("/"), "", "");
    assert!(!end.recv().unwrap());
    project.set_policy("default = 'blocked'");
    control.call("reload", serde_json::Value::Null).unwrap();
    assert!(end.iter().take(100).any(|is_closed| is_closed));
}

#[test]
fn origin_that_closes_its_websocket_ends_the_hold() {
    let (go_on, gate) = mpsc::channel();
    let gate = std::sync::Mutex::new(gate);
    let origin = Scripted::start(move |_, mut tcp| {
        tcp.write_all(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n")
            .unwrap();
        gate.lock().unwrap().recv().unwrap();
        tcp.write_all(b"\x88\0").unwrap();
        let _ = tcp.read(&mut [0]).and(tcp.shutdown(Shutdown::Both));
    });
    let (_project, proxy, mut control) = crate::attended(&origin.policy("read_only"));
    let mut wire =
        proxy.send("GET", &origin.url("/"), "Upgrade: websocket\r\nSec-WebSocket-Key: k\r\n", "");
    wire.send(b"\x81\x81\0\0\0\0a");
    let hold = control.next("hold");
    go_on.send(()).unwrap();
    control.expect_settled(&hold, "withdrawn");
}
