//! An injected secret never comes back, however its site quotes it.

use std::io::{Read, Write};
use std::sync::{Mutex, mpsc};

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use hb_tests::{Project, Running, Scripted, Tls};
use serde_json::json;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};
use tungstenite::protocol::{CloseFrame, Role};
use tungstenite::{Message, WebSocket};

use crate::{CONTROL, Proxy, serve};

const SECRET: &str = "hunter2+and/more=";
const STARS: &str = "*****************";

struct Setup {
    project: Project,
    origin: Scripted,
    proxy: Proxy,
    site: String,
}

impl Setup {
    fn new(script: impl Fn(&str, Tls) + Send + Sync + 'static) -> Self {
        let project = Project::new("");
        let origin = Scripted::with_tls_of(&project.shop, script);
        let site = format!("localhost:{}", origin.port);
        project.set_policy(&format!(
            "read_only = ['{site}', SHOP]\nOPEN_SHOP\
             [[secret]]\nsite = '{site}'\nheader = 'Authorization'\nprefix = 'Bearer '\nenv = 'HB_TOKEN'"
        ));
        let mut command = serve(&project, &[CONTROL[0], CONTROL[1], "--audit-query-values"]);
        let proxy = Running::start(command.env("HB_TOKEN", SECRET)).into();
        Self { project, origin, proxy, site }
    }

    fn curl(&self, path: &str, flags: &[&str]) -> Running {
        self.proxy
            .curl(&self.project, &[flags, &[&format!("https://{}{path}", self.site)]].concat())
    }
}

fn chunk(tls: &mut Tls, bytes: &[u8]) {
    tls.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()).unwrap();
    tls.flush().unwrap();
}

fn path_of(head: &str) -> &str {
    &head.split(' ').nth(1).unwrap()[1..]
}

#[test]
fn secret_is_masked_in_the_status_headers_body_and_trailers() {
    let setup = Setup::new(|_, mut tls| {
        write!(
            tls,
            "HTTP/1.1 401 Bad {SECRET}\r\nWWW-Authenticate: Bearer {SECRET}\r\n\
             Location: /?t=hunter2%2Band%2fmore%3D\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
        )
        .unwrap();
        // As Basic authentication would carry it behind `ann:`, and as PHP's JSON has it.
        let text =
            format!("plain {SECRET}, YW5uOmh1bnRlcjIrYW5kL21vcmU9, hunter2+and\\/more=, hunter");
        text.as_bytes().chunks(1).for_each(|byte| chunk(&mut tls, byte));
        write!(tls, "0\r\nX-Seen: {SECRET}\r\n\r\n").unwrap();
    });
    for version in ["--http1.1", "--http2"] {
        let said = setup.curl("/", &[version, "-D-"]).finish().stdout.to_lowercase();
        for part in [
            format!("bearer {STARS}\r\n"),
            format!("/?t={STARS}******\r\n"),
            format!("plain {STARS}, yw5uom{STARS}*****, {STARS}*, hunter"),
            format!("x-seen: {STARS}"),
        ] {
            assert!(said.contains(&part), "no {part} in {said}");
        }
        assert!(!said.contains("hunter2"), "{said}");
    }
    assert!(setup.origin.heads()[0].contains(SECRET));
}

#[test]
fn secret_is_masked_inside_any_compression_and_an_unknown_one_is_refused() {
    fn packed<W: Write>(
        mut encoder: W,
        finish: fn(W) -> std::io::Result<Vec<u8>>,
        bytes: &[u8],
    ) -> Vec<u8> {
        encoder.write_all(bytes).unwrap();
        finish(encoder).unwrap()
    }
    let setup = Setup::new(|head, mut tls| {
        let (text, level) = (format!("<{SECRET}>").into_bytes(), Compression::default());
        let gzip =
            |bytes: &[u8]| packed(GzEncoder::new(Vec::new(), level), GzEncoder::finish, bytes);
        let (coding, body) = match path_of(head) {
            "gzip" => ("gzip", [gzip(&text[..5]), gzip(&text[5..])].concat()),
            "twice" => ("gzip, gzip", gzip(&gzip(&text))),
            "zlib" => {
                ("deflate", packed(ZlibEncoder::new(Vec::new(), level), ZlibEncoder::finish, &text))
            }
            "deflate" => (
                "deflate",
                packed(DeflateEncoder::new(Vec::new(), level), DeflateEncoder::finish, &text),
            ),
            // One stored block each, of 19 bytes.
            "br" => ("br", [b"\x0b\x09\x80", &text[..], b"\x03"].concat()),
            "zstd" => ("zstd", [b"\x28\xb5\x2f\xfd\x20\x13\x99\0\0", &text[..]].concat()),
            "cut" => ("gzip", gzip(&text)[..20].into()),
            _ => ("lz4", text),
        };
        let length = body.len();
        write!(tls, "HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n").unwrap();
        tls.write_all(&body).unwrap();
    });
    for path in ["/gzip", "/twice", "/zlib", "/deflate", "/br", "/zstd"] {
        let done = setup.curl(path, &["--compressed"]).finish();
        assert_eq!((done.status, done.stdout), (0, format!("<{STARS}>")), "{path}");
    }
    let cut = setup.curl("/cut", &[]).finish();
    assert!(cut.status != 0 && !cut.stdout.contains('h'), "{cut:?}");
    assert!(setup.curl("/lz4", &[]).finish().stdout.contains("upstream-failed"));
}

#[test]
fn transfer_coding_that_would_stay_on_the_body_is_refused() {
    let setup = Setup::new(|head, mut tls| {
        let start = match path_of(head) {
            "old" => "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked",
            "unknown" => "HTTP/1.1 200 OK\r\nTransfer-Encoding: pieces",
            _ => "HTTP/1.1 200 OK\r\nTransfer-Encoding:\r\n gzip;q=1",
        };
        let (first, second) = SECRET.split_at(8);
        let reply = format!("{start}\r\n\r\n8\r\n{first}\r\n9\r\n{second}\r\n0\r\n\r\n");
        tls.write_all(reply.as_bytes()).unwrap();
    });
    for path in ["/old", "/unknown", "/folded"] {
        let reply = setup.curl(path, &["-i"]).finish().stdout;
        assert!(reply.contains(" 502") && !reply.contains("hunter2"), "{path}: {reply}");
    }
}

#[test]
fn range_is_dropped_only_where_a_secret_is_injected() {
    let setup = Setup::new(|_, mut tls| tls.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap());
    setup.curl("/", &["--range", "0-3", "--compressed"]).finish();
    let head = setup.origin.heads()[0].to_lowercase();
    assert!(!head.contains("range") && head.contains("accept-encoding: identity\r\n"), "{head}");
    let shop = setup.project.shop.https("/range");
    assert_eq!(
        setup.proxy.curl(&setup.project, &["--range", "2-4", &shop]).finish().stdout,
        "bytes=2-4"
    );
}

#[test]
fn stream_goes_on_streaming_also_when_compressed_and_a_secret_spans_a_pause() {
    let (go_on, told) = mpsc::channel();
    let told = Mutex::new(told);
    let setup = Setup::new(move |head, mut tls| {
        let coding = path_of(head);
        write!(tls, "HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n").unwrap();
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        for piece in ["tick 1", " tick hunter2+", "and/more= end"] {
            gzip.write_all(piece.as_bytes()).and_then(|()| gzip.flush()).unwrap();
            let compressed = std::mem::take(gzip.get_mut());
            chunk(&mut tls, if coding == "gzip" { &compressed } else { piece.as_bytes() });
            told.lock().unwrap().recv().unwrap()
        }
        if coding == "gzip" {
            chunk(&mut tls, &gzip.finish().unwrap());
        }
        chunk(&mut tls, b"");
    });
    for path in ["/identity", "/gzip"] {
        let mut curl = setup.curl(path, &["--no-buffer"]);
        for so_far in ["tick 1".into(), "tick 1 tick ".into(), format!("tick 1 tick {STARS} end")] {
            assert_eq!(curl.stdout.wait_for(&so_far), so_far);
            go_on.send(()).unwrap();
        }
        assert_eq!(curl.finish().status, 0);
    }
}

#[test]
fn secret_is_masked_in_websocket_messages_fragments_pings_and_the_closing_frame() {
    let setup = Setup::new(|head, mut tls| {
        let key = head.lines().find_map(|line| line.strip_prefix("Sec-WebSocket-Key: ")).unwrap();
        let accept = tungstenite::handshake::derive_accept_key(key.as_bytes());
        write!(tls, "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: {accept}\r\n\r\n").unwrap();
        let mut socket = WebSocket::from_raw_socket(tls, Role::Server, None);
        let fragment = |text: &str, kind, is_final| {
            Message::Frame(Frame::message(text.to_owned(), OpCode::Data(kind), is_final))
        };
        for message in [
            Message::text(format!("<{SECRET}>")),
            Message::binary(format!("{}{SECRET}", "x".repeat(100_000))),
            fragment(&format!("{}hunter2", "本".repeat(100)), Data::Text, false),
            Message::Ping(SECRET.into()),
            fragment("+and/", Data::Continue, false),
            fragment("more=>", Data::Continue, true),
            Message::Close(Some(CloseFrame { code: 1008.into(), reason: SECRET.into() })),
        ] {
            socket.send(message).unwrap();
        }
        let _ = socket.get_mut().read_to_end(&mut Vec::new());
    });
    let wire = setup.proxy.wire().tunnel(&setup.site).tls("localhost", &setup.proxy.ca);
    let (mut socket, _) = tungstenite::client(format!("wss://{}/", setup.site), wire).unwrap();
    for expected in [
        Message::text(format!("<{STARS}>")),
        Message::binary(format!("{}{STARS}", "x".repeat(100_000))),
        Message::Ping(STARS.into()),
        Message::text(format!("{}{STARS}>", "本".repeat(100))),
        Message::Close(Some(CloseFrame { code: 1008.into(), reason: STARS.into() })),
    ] {
        assert_eq!(socket.read().unwrap(), expected);
    }
}

#[test]
fn secret_that_a_workload_sends_itself_is_in_no_log_or_hold() {
    let Setup { project, proxy, .. } = &Setup::new(|_, _| {});
    let url = project.shop.http(&format!("/{SECRET}?note=hunter2%2Band%2Fmore%3D"));
    proxy.get(&url);
    let _wire = proxy.post(&url, &format!("note={}", SECRET.replace('+', "%2B")));
    let hold = project.control().settle_next(json!({ "allow": true }), "sent");
    let log = std::fs::read_to_string(project.path("state/audit.jsonl")).unwrap();
    assert!(log.contains(STARS) && !format!("{log}{hold}").contains("hunter2"), "{log}{hold}");
}

#[test]
fn secret_is_in_no_field_of_a_hold_or_a_remembered_answer() {
    const TOKEN: &str = "hunter2_and_more";
    let project = Project::new(&format!(
        "{}[[secret]]\nsite = 'shop.test:TLS'\nheader = 'X-Token'\nenv = 'HB_TOKEN'",
        Project::READ_ONLY
    ));
    let proxy = Proxy::from(Running::start(serve(&project, &CONTROL).env("HB_TOKEN", TOKEN)));
    let mut control = project.control();
    let url = project.shop.http("/order");
    let mutation = format!(r#"{{"query":"mutation {TOKEN} {{ a }}"}}"#);
    // A preview of plain text ends after 2,000 characters.
    let cut_in_preview = format!("{}{TOKEN}", ".".repeat(1992));
    let mut leaks = Vec::new();
    let mut check = |what: &str, text: &serde_json::Value| {
        let text = text.to_string();
        if !text.contains("*******") || text.to_lowercase().contains("hunter2") {
            leaks.push(format!("{what}: {text:.100}"));
        }
    };
    for (field, method, url, headers, body) in [
        ("/method", TOKEN, url.as_str(), String::new(), ""),
        ("/overrides", "POST", &url, format!("X-HTTP-Method: {TOKEN}\r\n"), ""),
        ("/operation", "POST", &url, "Content-Type: application/json\r\n".into(), &mutation),
        ("/preview", "POST", &url, "Content-Type: text/plain\r\n".into(), &cut_in_preview),
        ("/site", "GET", &format!("http://{TOKEN}.test/"), String::new(), ""),
        ("/page", "GET", "http://other.test/", format!("Referer: http://{TOKEN}.test/\r\n"), ""),
    ] {
        let _wire = proxy.send(method, url, &headers, body);
        let hold = control.settle_next(json!({ "allow": false }), "denied");
        check(field, hold.pointer(field).unwrap());
    }
    let _wire = proxy.post(&format!("{url}/{TOKEN}"), "");
    control.settle_next(json!({ "allow": false, "scope": "run" }), "denied");
    check("answers", &control.call("answers", json!({})).unwrap());
    assert!(leaks.is_empty(), "{leaks:#?}");
}

#[test]
fn grpc_message_that_ends_as_a_secret_begins_goes_on_at_once() {
    let message =
        |flags: u8, text: &str| [&[flags, 0, 0, 0, text.len() as u8], text.as_bytes()].concat();
    let (go_on, told) = mpsc::channel();
    let told = Mutex::new(told);
    let setup = Setup::new(move |_, mut tls| {
        write!(tls, "HTTP/1.1 200 OK\r\nContent-Type: application/grpc\r\nTransfer-Encoding: chunked\r\n\r\n").unwrap();
        chunk(&mut tls, &[message(0, SECRET), message(0, "a hunt")].concat());
        let () = told.lock().unwrap().recv().unwrap();
        chunk(&mut tls, &message(1, "compressed"));
        chunk(&mut tls, b"");
    });
    let mut curl = setup.curl("/", &["--no-buffer", "--output", "-"]);
    assert!(curl.stdout.wait_for("a hunt").contains(STARS));
    go_on.send(()).unwrap();
    let done = curl.finish();
    assert!(done.status != 0 && done.stdout.ends_with("a hunt"), "{done:?}");
}

#[test]
fn decompressors_of_unread_replies_count_against_the_budget() {
    let setup = Setup::new(|_, mut tls| {
        write!(tls, "HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nContent-Length: 9\r\n\r\n")
            .unwrap();
        tls.flush().unwrap();
        let _ = tls.read(&mut [0]);
    });
    let url = format!("https://{}/", setup.site);
    let mut wires: Vec<_> = (0..140).map(|_| setup.proxy.send("GET", &url, "", "")).collect();
    let opened = wires.iter_mut().map(|wire| wire.head_status()).filter(|status| *status == 200);
    // Each keeps up to 16 MiB, of the 2 GiB that `serve` has.
    assert!((100..=128).contains(&opened.count()));
}
