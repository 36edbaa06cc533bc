//! Previews of each kind of body.

use super::*;

const FORM: &str = "application/x-www-form-urlencoded";

fn shown(content_type: &'static str, body: impl AsRef<[u8]>) -> (String, bool) {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
    let shown = preview(&headers, body.as_ref(), &Focus::default(), &TextRedactor::default());
    (shown.text, shown.truncated)
}

#[test]
fn a_form_reads_one_decoded_field_to_a_line() {
    let body = "item=42&note=two+%E6%9C%AC%0Aitem%3D7&user%5Bpassword%5D=a+b";
    let expected = "item=42\nnote=two 本\\nitem=7\nuser[password]=[masked]";
    assert_eq!(shown(FORM, body), (expected.into(), false));
}

#[test]
fn json_keeps_its_text_but_for_secrets_whatever_its_type_says() {
    let body =
        r#"{"n":1,"n":2,"apiKey": "a\"b c","auth":{"pin":1234},"tokens":["x"],"max_tokens":9}"#;
    let expected = r#"{"n":1,"n":2,"apiKey": "[masked]","auth":{"pin":[masked]},"tokens":["[masked]"],"max_tokens":9}"#;
    for content_type in ["application/json", FORM] {
        assert_eq!(shown(content_type, body).0.replace([' ', '\n'], ""), expected.replace(' ', ""));
    }
}

#[test]
fn secrets_are_masked_in_other_text_too() {
    for body in [
        "password: hunter2 and more",
        "<Password>hunter2</Password>",
        "Authorization: Bearer hunter2",
        "Cookie: a=1; b=hunter2",
        "use bearer hunter2hunter2 there",
        "db at postgres://ann:hunter2@db.test/x",
        "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
        "hf_hunter2hunter2hunter2",
        r#"{"key":"DB_PASSWORD","value":"hunter2"}"#,
        "see ghp_hunter2hunter2hunter2hunter2 here",
        r#"{"inner":"{\"password\":\"hunter2\"}"}"#,
        r#"{"password":"hunter2"#,
    ] {
        let text = shown("text/plain", body).0;
        assert!(text.contains("[masked") && !text.contains("hunter2"), "{text}");
    }
    let parts = "--b\r\nContent-Disposition: form-data; name=\"password\"\r\n\r\nhunter2\r\n\
                 --b\r\nContent-Disposition: form-data; name=\"item\"\r\n\r\n42\r\n--b--\r\n";
    let text = shown("multipart/form-data; boundary=b", parts).0;
    assert!(
        text.contains("42") && text.contains("[masked]") && !text.contains("hunter2"),
        "{text}"
    );
}

#[test]
fn secrets_are_found_under_a_secret_key_and_in_any_style_of_name() {
    for body in [
        r#"{"secret":{"value":"hunter2"}}"#,
        r#"{"password":["a]hunter2"],"pinCode":"hunter2","authKey":"hunter2"}"#,
        r#"[{"name":"password","value":"hunter2"}]"#,
        "<password><![CDATA[hunter2]]></password>",
    ] {
        assert!(!shown("text/plain", body).0.contains("hunter2"), "{body}");
    }
    for rest in [
        "cb;jsessionid=hunter2",
        "?next=%2Fa%3Faccess_token%3Dhunter2",
        "?h=Bearer%20ghp_hunter2hunter2hunter2",
        "?userPass=hunter2&newPwd=hunter2&Key=hunter2",
    ] {
        let url = masked_url(&Target::parse(&format!("https://a.test/{rest}")).unwrap());
        assert!(url.contains("[masked]") && !url.contains("hunter2"), "{url}");
    }
}

#[test]
fn a_mask_hides_neither_the_destination_nor_another_field() {
    let url = "https://sk-payments-production.test/order";
    assert_eq!(masked_url(&Target::parse(url).unwrap()), url);
    for (content_type, body) in [
        ("application/json", r#"{"note":"pin:'","to":"mallory","x":"'"}"#),
        ("application/json", r#"{"title":"auth: [WIP","to":"mallory"}"#),
        ("application/json", r#"{"note":"see <token> here","to":"mallory"}"#),
        ("application/json", r#"{"auth":{"token":"x"},"to":"mallory"}"#),
        (FORM, r#"{"password":"&to=mallory&"}"#),
    ] {
        assert!(shown(content_type, body).0.contains("mallory"), "{body}");
    }
    assert_eq!(shown("text/plain", "pin: 1, to=mallory"), ("pin: [masked, 13 bytes]".into(), true));
}

#[test]
fn a_mask_admits_when_it_hides_a_lot() {
    let body = format!("password={}", "x".repeat(5000));
    assert_eq!(shown(FORM, body).0, "password=[masked, 5000 bytes]");
}

#[test]
fn escapes_direction_marks_and_cut_characters_are_inert() {
    let body = [b"\x1b[2J\r\xe2\x80\xae<b>".as_slice(), &"本".as_bytes()[..2]].concat();
    assert_eq!(shown("text/plain", body).0, "\\u{1b}[2J\\r\\u{202e}<b>\u{fffd}");
}

#[test]
fn a_partial_preview_says_so() {
    assert!(shown("text/plain", "x".repeat(MAX_CHARACTERS + 1)).1);
    assert!(shown("text/plain", "x\n".repeat(MAX_LINES + 1)).1);
    assert!(shown(FORM, format!("pin={}&item=1", "1".repeat(OUTLINE_BYTES))).1);
    assert!(!shown("text/plain", "x\n".repeat(MAX_LINES)).1);
    assert_eq!(shown("image/png", [0; 64]), ("[binary data]".into(), true));
}

#[test]
fn a_url_loses_its_secrets_and_nothing_else() {
    let target =
        Target::parse("https://a.test/p%20q?item=4+2&access%5Ftoken=s&code=s&passenger=2").unwrap();
    let expected =
        "https://a.test/p%20q?item=4+2&access%5Ftoken=[masked]&code=[masked]&passenger=2";
    assert_eq!(masked_url(&target), expected);
}

#[test]
fn long_json_is_laid_out_as_deeply_as_fits_with_its_letters_decoded() {
    let body = r#"{"title": "\u672c, {x}\\u672c\u0022", "labels": [], "to": {"name": "ann", "ids": [1, 2]}, "pin": 1}"#;
    let expected = r#"{
  "title": "本, {x}\\u672c\u0022",
  "labels": [],
  "to": {
    "name": "ann",
    "ids": [
      1,
      2
    ]
  },
  "pin": [masked]
}"#;
    assert_eq!(shown("application/json", body), (expected.into(), false));
    let flat = format!("{:?}", [1; 40]);
    assert_eq!(shown("application/json", &flat), (flat, false));
}

#[test]
fn multipart_gives_fields_and_the_names_and_sizes_of_files_however_far_in() {
    let part = |head: &str, value: &str| {
        format!("--b\r\nContent-Disposition: form-data; {head}\r\n\r\n{value}\r\n")
    };
    let field = part("name=\"note\"", "two\r\nlines") + &part("name=\"password\"", "hunter2");
    let file = part(
        "name=\"f\"; filename=\"a;\x1b.png\"\r\nContent-Type: image/png",
        &"\0".repeat(200_000),
    );
    let fields = "note=two\\r\\nlines\npassword=[masked]";
    let kind = "multipart/form-data; Boundary=\"b\"";
    assert_eq!(shown(kind, format!("{field}--b--\r\n")), (fields.into(), false));
    let expected = format!("f: file \"a;\\u{{1b}}.png\", 200000 bytes, image/png\n{fields}");
    assert_eq!(shown(kind, format!("{file}{field}--b--\r\n")), (expected, true));
    let bare = format!("{field}--b--").replace("\r\n", "\n");
    assert_eq!(shown(kind, bare).0, fields.replace("\\r", ""));
    let (text, partial) = shown(kind, format!("before\r\n--b--\r\n{field}--b--after"));
    assert_eq!(text, format!("[outside any part] before\n{fields}\n[outside any part] after"));
    assert!(partial);
}

#[test]
fn compressed_body_is_opened_and_never_counts_as_shown_whole() {
    use flate2::Compression;
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
    fn all(mut reader: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes
    }
    let opened = |coding: &str, body: &[u8]| {
        let headers = [("content-type", FORM), ("content-encoding", coding)];
        let shown = preview(
            &headers
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                .into_iter()
                .collect(),
            body,
            &Focus::default(),
            &TextRedactor::default(),
        );
        (shown.text, shown.truncated)
    };
    let (plain, level) = (b"a=1&pin=2".as_slice(), Compression::default());
    for (coding, body) in [
        ("gzip", all(GzEncoder::new(plain, level))),
        ("deflate", all(ZlibEncoder::new(plain, level))),
        ("deflate", all(DeflateEncoder::new(plain, level))),
        // One stored block each.
        ("br", [b"\x0b\x04\x80", plain, b"\x03"].concat()),
        ("zstd", [b"\x28\xb5\x2f\xfd\x20\x09\x49\0\0", plain].concat()),
    ] {
        let expected = format!("[compressed with {coding}]\na=1\npin=[masked]");
        assert_eq!(opened(coding, &body), (expected, true));
        assert!(opened(coding, &body[..body.len() - 3]).1, "{coding}");
    }
    let bomb = all(GzEncoder::new(io::repeat(b'x').take(20 << 20), Compression::fast()));
    assert!(opened("gzip", &bomb).1);
    assert_eq!(opened("lz4", b"x"), ("[compressed with lz4, and hb cannot open it]".into(), true));
}

#[test]
fn what_could_be_read_in_another_way_is_never_shown_as_plain_and_whole() {
    let url = masked_url(&Target::parse("https://a.test/?x=%26admin%3D0%20token%3Aa").unwrap());
    assert_eq!(url, "https://a.test/?x=%26admin=0 token:[masked]");
    for names in [
        "name=a; name=delete_all",
        "name=a; name*=UTF-8''delete_all",
        "name=a; filename=b; filename*=delete_all",
    ] {
        let body = format!("--b\r\nContent-Disposition: form-data; {names}\r\n\r\n\r\n--b--");
        let (text, partial) = shown("multipart/form-data; boundary=b", body);
        assert!(partial && text.contains("delete_all"), "{text}");
    }
    assert_eq!(shown("", r#"{"secret":false}"#), (r#"{"secret":false}"#.into(), false));
    assert_eq!(
        shown("", r#"{"session":{"do":"x"}}"#),
        (r#"{"session":{"do":"[masked]"}}"#.into(), true)
    );
}

#[test]
fn long_values_push_no_field_out_of_sight() {
    let long = "x".repeat(100_000);
    let fillers: String = (0..50).map(|n| format!("f{n}=1&")).collect();
    let (text, partial) = shown(FORM, format!("note={long}&{fillers}to=mallory"));
    assert!(
        partial && text.contains("x… (100005 bytes)\nf0=1\n") && text.ends_with("\nto=mallory"),
        "{text}"
    );
    let keys: String = (0..50).map(|n| format!(r#""f{n}":1,"#)).collect();
    let json = format!(r#"{{"note":"{long}\"","token":"{long}",{keys}"to":"mallory"}}"#);
    let (text, partial) = shown("application/json", json);
    for line in
        ["x… (100002 bytes)\",\n", "\"[masked, 100000 bytes]\",\n", "\n  \"to\": \"mallory\"\n"]
    {
        assert!(partial && text.contains(line), "no {line} in {text}");
    }
    let items = r#"{"id":[1],"note":"a]"},"#.repeat(5000);
    let (text, partial) =
        shown("", format!(r#"{{"order":{{"items":[{items}0]}},"to":"mallory"}}"#));
    assert!(partial && text.contains("(4991 more items)") && text.contains("mallory"), "{text}");
    let text = shown("", format!(r#"{{"ops":[{items}{{"to":"mallory"}},{items}{{"id":2}}]}}"#)).0;
    assert!(text.contains("(9991 more items)") && text.contains("mallory"), "{text}");
    assert!(shown(FORM, "a=1&".repeat(MAX_FIELDS + 1)).1);
}
