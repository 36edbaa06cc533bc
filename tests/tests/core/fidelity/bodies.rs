//! What `fetch` returns and saves.

use std::io::Write;

use hb_tests::{Agent, Scripted};
use serde_json::Value;

use crate::{assert_has, text};

/// An agent on a site that answers `/N` with the status, the type and the body of reply N.
fn with_replies(replies: Vec<(u16, &'static str, Vec<u8>)>) -> (Agent, Scripted) {
    let site = Scripted::start(move |head, mut tcp| {
        let number = head.split(' ').nth(1).and_then(|path| path[1..].parse::<usize>().ok());
        let (status, kind, body) =
            number.map_or((200, "text/html", vec![]), |at| replies[at].clone());
        let length = body.len();
        let head = format!(
            "HTTP/1.1 {status} OK\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n"
        );
        let _ = tcp.write_all(&[head.as_bytes(), &body].concat());
    });
    let agent = Agent::trusted(&site.policy("read_only"));
    agent.ok(&["open", &site.url("/")]);
    (agent, site)
}

fn saved(reply: &Value) -> Vec<u8> {
    std::fs::read(text(&reply["path"])).unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn saved_file_has_the_received_bytes_whatever_their_encoding() {
    let digits = r#"{"id": 123456789012345678901234567890, "x": 1.10}"#;
    let long_start = "café\n".repeat(10_000);
    let cases = [
        ("text/csv; charset=ISO-8859-1", b"caf\xe9\n".repeat(12_000), Some(&*long_start)),
        ("text/csv; Charset=\"latin1\"", b"caf\xe9\r\n".to_vec(), Some("café\r\n")),
        ("text/plain; charset=shift_jis", b"\x92\x83".to_vec(), Some("茶")),
        ("text/csv", "\u{feff}café".into(), Some("café")),
        ("text/csv", utf16("茶"), Some("茶")),
        ("text/csv", b"caf\xe9".to_vec(), None),
        ("application/octet-stream", (0..=255).collect(), None),
    ];
    let mut replies: Vec<_> =
        cases.iter().map(|(kind, bytes, _)| (200, *kind, bytes.clone())).collect();
    replies.extend([(200, "application/json", digits.into()), (200, "text/plain", vec![])]);
    let (agent, _site) = with_replies(replies);
    for (number, (kind, bytes, body)) in cases.iter().enumerate() {
        let reply = agent.ok(&["fetch", &format!("/{number}")]);
        assert!(saved(&reply) == *bytes && reply["body"].as_str() == *body, "{number}: {kind}");
        assert_eq!(reply["cut"].is_string(), number == 0);
    }
    let trimmed = agent.run(&["browser", "fetch", "/0", "--jq", ".body"]);
    assert_has(&trimmed.stderr, &["only the first 50000 of 60000 characters", "Saved in "]);
    for (path, body) in [("/7", digits), ("/8", "")] {
        let reply = agent.ok(&["fetch", path]);
        assert_eq!((text(&reply["body"]), &reply["path"]), (body, &Value::Null));
    }
}

#[test]
fn source_of_a_page_lacks_what_the_server_has_put_in_secret_fields() {
    let page = "<p>Tea\r\n<input name=user value=ada><INPUT TYPE=password value='hunter2 >'>\
        <label>One-time code <input value=hunter2></label><input id=c value=\"hunter&#50;\" title='\"'/>\
        <label for=c>Card number</label><input type=password value=''> &amp; end";
    let shown = "<p>Tea\r\n<input name=user value=ada><input type=\"password\" value=\"[hidden]\">\
        <label>One-time code <input value=\"[hidden]\"></label><input id=\"c\" value=\"[hidden]\" title=\"&quot;\"/>\
        <label for=c>Card number</label><input type=password value=''> &amp; end";
    let in_latin = |text: &str| [b"caf\xe9", text.as_bytes()].concat();
    let (agent, _site) = with_replies(vec![
        (200, "text/html", page.into()),
        (200, "text/html", in_latin(page)),
        (200, "text/html", utf16(page)),
        (206, "text/html", "value='hunter2 >'>".into()),
        (200, "text/plain", page.into()),
    ]);
    let reply = agent.ok(&["fetch", "/0"]);
    assert_eq!(text(&reply["body"]), shown);
    assert_has(text(&reply["note"]), &["secret fields are hidden"]);
    assert_eq!(saved(&agent.ok(&["fetch", "/1"])), in_latin(shown));
    assert_eq!(text(&agent.ok(&["fetch", "/2"])["body"]), shown);
    let part = agent.fails("secret-field", &["fetch", "/3", "-H", "Range: bytes=50-67"]);
    assert!(!part.to_string().contains("hunter2"));
    assert!(crate::card::files_with(&agent.project.path("home"), "hunter").is_empty());
    assert_eq!(text(&agent.ok(&["fetch", "/4"])["body"]), page, "only HTML is redacted");
}
