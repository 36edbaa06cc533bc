//! WebSockets: the server's messages pass, and each of the client's is a write.

use hb_tests::{Control, Project, Shop, Wire, eventually};
use serde_json::{Value, json};
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};
use tungstenite::{Message, WebSocket};

use crate::{CONTROL, Proxy, WRITABLE, attended, unattended};

pub(crate) type Socket = WebSocket<Wire>;

/// A socket to the shop, whose greeting has been read.
pub(crate) fn open(project: &Project, proxy: &Proxy) -> Socket {
    let site = format!("shop.test:{}", project.shop.tls_port);
    let wire = proxy.wire().tunnel(&site).tls("shop.test", &proxy.ca);
    let (mut socket, _) = tungstenite::client(format!("wss://{site}/socket"), wire).unwrap();
    assert_eq!(socket.read().unwrap(), "hello".into());
    socket
}

#[track_caller]
pub(crate) fn assert_closed(socket: &mut Socket, code: u16, reason: &str) {
    let Message::Close(Some(frame)) = socket.read().unwrap() else { panic!("it is still open") };
    assert!(u16::from(frame.code) == code && frame.reason.contains(reason), "{frame:?}");
}

/// A ping that has come back shows that all before it was read by the proxy.
pub(crate) fn ping(socket: &mut Socket) {
    socket.send(Message::Ping("?".into())).unwrap();
    assert_eq!(socket.read().unwrap(), Message::Pong("?".into()));
}

fn fragment(socket: &mut Socket, kind: Data, text: &str, is_final: bool) {
    socket
        .send(Message::Frame(Frame::message(text.to_owned(), OpCode::Data(kind), is_final)))
        .unwrap();
}

fn reload(project: &Project, control: &mut Control, policy: &str) {
    project.set_policy(policy);
    control.call("reload", Value::Null).unwrap();
}

#[test]
fn messages_are_held_whole_and_in_order_while_pings_and_the_server_go_on() {
    let project = Project::with_shop(Project::READ_ONLY, Shop::with_http2());
    let (proxy, shop) = (Proxy::start(&project, &CONTROL), &project.shop);
    let (mut control, mut socket) = (project.control(), open(&project, &proxy));
    fragment(&mut socket, Data::Text, r#"{"buy":42,"#, false);
    ping(&mut socket);
    assert_eq!(control.call("holds", Value::Null).unwrap(), json!({ "holds": [] }));
    fragment(&mut socket, Data::Continue, r#""token":"hunter2"}"#, true);
    let large = Message::binary((0..300_001).map(|n: u32| n.to_le_bytes()[0]).collect::<Vec<_>>());
    socket.send(large.clone()).unwrap();
    socket.send("".into()).unwrap();
    let first = control.next("hold");
    assert_eq!(
        json!([first["kind"], first["url"], first["preview"], first["size"]]),
        json!(["websocket", shop.https("/socket"), r#"{"buy":42,"token":"[masked]"}"#, 28])
    );
    socket.send(Message::Ping("talk".into())).unwrap();
    let mut heard = [socket.read().unwrap(), socket.read().unwrap()];
    heard.sort_by_key(Message::is_pong);
    assert_eq!(heard, ["news".into(), Message::Pong("talk".into())]);
    assert_eq!(shop.messages(), []);

    assert!(
        control
            .call("answer", json!({ "id": first["id"], "allow": true, "scope": "run" }))
            .is_err()
    );
    control.answer(&first, true).unwrap();
    control.expect_settled(&first, "sent");
    assert_eq!(control.settle_next(json!({ "allow": true }), "sent")["size"], 300_001);
    assert_eq!(control.settle_next(json!({ "allow": true }), "sent")["size"], 0);
    let sent = [r#"{"buy":42,"token":"hunter2"}"#.into(), large, "".into()];
    assert!(
        sent.iter().all(|message| socket.read().unwrap() == *message) && shop.messages() == sent
    );
    let receipt = project.audit("state/audit.jsonl").remove(1);
    assert_eq!(
        (&receipt["method"], &receipt["write"]["digest"]),
        (&json!("WEBSOCKET"), &first["digest"])
    );
}

#[test]
fn approval_for_the_socket_covers_its_queue_and_no_other_socket() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let (mut socket, mut other) = (open(&project, &proxy), open(&project, &proxy));
    let sent: Vec<Message> = (0..40).map(|n| n.to_string().into()).collect();
    sent[..20].iter().for_each(|message| socket.send(message.clone()).unwrap());
    ping(&mut socket);
    control.settle_next(json!({ "allow": true, "scope": "socket" }), "sent");
    sent[20..].iter().for_each(|message| socket.send(message.clone()).unwrap());
    socket.close(None).unwrap();
    eventually("all messages", || (project.shop.messages() == sent).then_some(()));
    other.send("mine".into()).unwrap();
    control.settle_next(json!({ "allow": false }), "denied");
    assert_closed(&mut other, 1008, "denied");
    assert_eq!(project.shop.messages(), sent);
}

#[test]
fn denial_for_the_socket_drops_its_messages_and_keeps_it_open() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let mut socket = open(&project, &proxy);
    socket.send("one".into()).unwrap();
    control.settle_next(json!({ "allow": false, "scope": "socket" }), "denied");
    socket.send("two".into()).unwrap();
    socket.send("three".into()).unwrap();
    ping(&mut socket);
    assert_eq!(control.call("holds", Value::Null).unwrap(), json!({ "holds": [] }));
    assert_eq!(project.shop.messages(), []);
}

#[test]
fn message_whose_client_leaves_is_withdrawn() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    for politely in [true, false] {
        let mut socket = open(&project, &proxy);
        socket.send("one".into()).unwrap();
        socket.send("two".into()).unwrap();
        let hold = control.next("hold");
        if politely {
            socket.close(None).unwrap();
            assert!(socket.read().unwrap().is_close());
        }
        drop(socket);
        control.expect_settled(&hold, "withdrawn");
        assert!(control.answer(&hold, true).is_err());
    }
    assert_eq!(project.shop.messages(), []);
}

#[test]
fn message_that_cannot_be_asked_about_closes_the_socket_with_the_reason() {
    for (limit, flags, code, reason) in [
        ("", [].as_slice(), 1008, "no-approver"),
        ("hold_body_bytes = 5", &CONTROL, 1009, "too-large"),
        ("hold_total_bytes = 5", &CONTROL, 1013, "overloaded"),
    ] {
        let project = Project::new(&format!("{}[limits]\n{limit}", Project::READ_ONLY));
        let proxy = Proxy::start(&project, flags);
        let mut socket = open(&project, &proxy);
        fragment(&mut socket, Data::Text, "abc", false);
        fragment(&mut socket, Data::Continue, "def", true);
        assert_closed(&mut socket, code, reason);
        assert_eq!(project.shop.messages(), []);
    }
}

#[test]
fn bytes_that_are_no_legal_frame_are_never_passed_on_even_to_a_writable_site() {
    let (project, proxy) = unattended(WRITABLE);
    for bytes in [
        b"\x81\x02hi".as_slice(),
        b"\xc1\x82\0\0\0\0hi",
        b"\x83\x82\0\0\0\0hi",
        b"\x80\x82\0\0\0\0hi",
        b"\x09\x82\0\0\0\0hi",
        b"\x89\xfe\x01\0\0\0\0\0",
        b"\x82\xff\xff\0\0\0\0\0\0\0\0\0\0\0",
        b"POST /order HTTP/1.1\r\n\r\n",
    ] {
        let mut socket = open(&project, &proxy);
        socket.get_mut().send(bytes);
        assert_closed(&mut socket, 1002, "malformed");
    }
    assert_eq!(project.shop.messages(), []);
}

#[test]
fn message_sent_along_with_the_handshake_is_held_and_no_extension_is_offered() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let headers = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
                   Sec-WebSocket-Version: 13\r\nSec-WebSocket-Extensions: permessage-deflate\r\n";
    let mut wire = proxy.send("GET", &project.shop.http("/socket"), headers, "");
    wire.send(b"\x81\x85\0\0\0\0early");
    assert_eq!(control.settle_next(json!({ "allow": false }), "denied")["preview"], "early");
    assert_eq!(wire.reply().status, 101);
    assert!(!project.shop.requests()[0].headers.contains_key("sec-websocket-extensions"));
    assert_eq!(project.shop.messages(), []);
}

#[test]
fn open_socket_is_judged_again_when_the_policy_changes() {
    let (project, proxy, mut control) = attended(WRITABLE);
    let (mut socket, mut halfway) = (open(&project, &proxy), open(&project, &proxy));
    let large = Message::text("x".repeat(1 << 20));
    socket.send(large.clone()).unwrap();
    assert!(socket.read().unwrap() == large);
    fragment(&mut halfway, Data::Text, "begun", false);
    ping(&mut halfway);

    reload(&project, &mut control, Project::READ_ONLY);
    fragment(&mut halfway, Data::Continue, " and ended", true);
    assert_closed(&mut halfway, 1008, "has changed");
    socket.send("now held".into()).unwrap();
    let hold = control.next("hold");

    reload(&project, &mut control, "blocked = ['shop.test']");
    control.expect_settled(&hold, "denied");
    assert_closed(&mut socket, 1008, "blocked-site");
    assert!(project.shop.messages() == [large]);
}
