//! Previews that know what the agent changed, binary bodies, and differences.

use super::*;

const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
const BOUNDARY: &str = "----WebKitFormBoundary7MA4YWxkTrZu0gW1";
const MULTIPART: &str = "multipart/form-data; boundary=----WebKitFormBoundary7MA4YWxkTrZu0gW1";
const TOKEN: &str = "ghp_hunter2hunter2hunter2hunter2";

fn typed(text: &str) -> Focus {
    Focus::new(&[text.into()], [])
}

fn show(content_type: &str, body: impl AsRef<[u8]>, focus: &Focus) -> Preview {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
    preview(&headers, body.as_ref(), focus, &TextRedactor::default())
}

fn compare(
    content_type: &str,
    earlier: impl AsRef<[u8]>,
    later: impl AsRef<[u8]>,
) -> Option<String> {
    let outline = |body: &[u8]| show(content_type, body, &Focus::default()).outline;
    difference(&outline(earlier.as_ref()), &outline(later.as_ref()))
}

/// As Chromium sends a `FormData`. A field named `upload` is a file input with nothing chosen.
fn multipart(fields: &[(&str, &str)]) -> String {
    let parts = fields.iter().map(|(name, value)| {
        let file = "; filename=\"\"\r\nContent-Type: application/octet-stream";
        let file = if *name == "upload" { file } else { "" };
        let head = format!("Content-Disposition: form-data; name=\"{name}\"{file}");
        format!("--{BOUNDARY}\r\n{head}\r\n\r\n{value}\r\n")
    });
    format!("{}--{BOUNDARY}--\r\n", parts.collect::<String>())
}

fn form(fields: &[(&str, &str)]) -> String {
    let encode =
        |text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
    let pairs = fields.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value)));
    pairs.collect::<Vec<_>>().join("&")
}

fn as_form_and_multipart(fields: &[(&str, &str)], focus: &Focus) -> [Preview; 2] {
    [show(FORM, form(fields), focus), show(MULTIPART, multipart(fields), focus)]
}

fn notebook(source_of_40th: &str) -> String {
    let cells = (1..=60).map(|number| {
        let source = if number == 40 { source_of_40th.into() } else { format!("x = {number}") };
        serde_json::json!({"source": source, "output": "o".repeat(3000)})
    });
    serde_json::json!({"content": {"cells": cells.collect::<Vec<_>>()}}).to_string()
}

#[test]
fn changed_fields_come_first_and_those_of_one_name_keep_their_order() {
    let fields =
        [("a", "1"), ("tag", "x"), ("live", "on"), ("n", "17"), ("tag", "Open late"), ("q", "7")];
    let focus = Focus::new(&["Open late".into(), "7".into()], ["live"]);
    for shown in as_form_and_multipart(&fields, &focus) {
        assert_eq!(shown.text, "tag=x\nlive=on\ntag=Open late\nq=7\na=1\nn=17");
        assert!(shown.has_typed_text && !shown.truncated);
    }
    let late = format!("{}title=Open+late", "f=1&".repeat(3 * MAX_FIELDS));
    let shown = show(FORM, late, &focus);
    assert!(shown.text.starts_with("title=Open late\nf=1") && shown.truncated);
}

#[test]
fn four_empty_fields_are_listed_apart_unless_changed_or_also_filled() {
    let mut fields =
        vec![("a", ""), ("to", "ann"), ("to", ""), ("b", ""), ("cleared", ""), ("upload", "")];
    let focus = Focus::new(&[], ["cleared"]);
    for shown in as_form_and_multipart(&fields, &focus) {
        assert!(shown.empty_fields.is_empty() && shown.text.lines().count() == 6, "{shown:?}");
    }
    fields.push(("c\u{202e}", ""));
    for shown in as_form_and_multipart(&fields, &focus) {
        assert_eq!(shown.text, "cleared=\nto=ann\nto=");
        assert_eq!(shown.empty_fields, ["a", "b", "upload", "c\\u{202e}"]);
        assert!(!shown.truncated);
    }
    let many: String = (0..600).map(|number| format!("f{number}=&")).collect();
    let shown = show(FORM, many + "delete_all", &focus);
    assert_eq!((shown.empty_fields.len(), shown.text.lines().count()), (500, 101));
}

#[test]
fn long_value_shows_its_start_and_the_typed_text_however_it_is_escaped() {
    let text = "Say \"hi\" 本";
    let filler = "lorem ipsum ".repeat(30_000);
    let plain = format!("{filler}{text} {filler}");
    let json = serde_json::json!({"text": plain}).to_string();
    for (value, expected) in [
        (&plain, text),
        (&json, r#"Say \"hi\" 本"#),
        (&json.replace('本', "\\u672c"), r#"Say \"hi\" \u672c"#),
    ] {
        for shown in as_form_and_multipart(&[("a", "1"), ("body", value)], &typed(text)) {
            let line = shown.text.lines().next().unwrap();
            assert!(line.starts_with(&format!("body={value:.100}")) && line.len() < 600, "{line}");
            assert!(line.contains(" … ") && line.contains(expected) && shown.truncated, "{line}");
        }
    }
    let shown = show("text/plain", plain.replace("m l", "m\nl"), &typed(text));
    assert!(shown.text.starts_with("lorem") && shown.text.contains(text) && shown.truncated);
    let html = format!("{filler}<p>Fish &amp; chips until ten</p>");
    assert!(show("text/html", html, &typed("Fish & chips until ten")).text.contains("until ten"));
}

#[test]
fn changed_json_values_come_first_with_their_paths() {
    let source = "if a:\n    print(\"forty\")";
    let body = notebook(source);
    let shown = show(JSON, &body, &typed(source));
    let (first, rest) = shown.text.split_once('\n').unwrap();
    assert_eq!(first, r#"content.cells[39].source: "if a:\n    print(\"forty\")""#);
    assert_eq!(rest, show(JSON, &body, &Focus::default()).text);
    let short = r#"{"a":1,"title":"Open"}"#;
    assert_eq!(show(JSON, short, &typed("Open")).text, short);
    let odd = format!(r#"{{"pad":"{}","a.b":{{"live":true}}}}"#, "x".repeat(80));
    assert!(show(JSON, odd, &Focus::new(&[], ["live"])).text.starts_with("\"a.b\".live: true\n{"));
}

#[test]
fn typed_text_that_is_under_a_mask_changes_nothing() {
    let filler = "lorem ipsum ".repeat(300);
    let long = format!("{filler} {TOKEN} {filler}");
    let fields = [("a", "1"), ("password", "hunter2"), ("note", &long)];
    for (content_type, body) in [
        (FORM, form(&fields)),
        (MULTIPART, multipart(&fields)),
        (JSON, format!(r#"{{"a":1,"password":"hunter2","note":"{long}"}}"#)),
        ("text/plain", format!("{long}\npassword: hunter2")),
        ("", format!("\0\0\x01abc\n\x08password\x12\x07hunter2\x01{TOKEN}")),
    ] {
        let [right, wrong] =
            ["hunter2", "hunter3"].map(|guess| show(content_type, &body, &typed(guess)));
        assert_eq!(format!("{right:?}"), format!("{wrong:?}"));
        assert!(!format!("{right:?}").contains("hunter2"), "{content_type}");
    }
}

#[test]
fn excerpt_shows_no_part_of_a_secret_wherever_it_is_cut() {
    let redactor = TextRedactor::new(&[("", "hunter2-of-the-policy")]);
    let filler = "lorem ipsum ".repeat(300);
    for gap in (0..220).step_by(7) {
        let gap = " ".repeat(gap);
        for secret in [TOKEN, "hunter2-of-the-policy"] {
            let body = format!("{filler}{secret} {gap}Open late{gap} {secret} {filler}");
            let text =
                preview(&HeaderMap::new(), body.as_bytes(), &typed("Open late"), &redactor).text;
            assert!(text.contains("Open late") && !text.contains("hunt"), "{text}");
        }
    }
    // The password is known by the `@` after it, which is past the end of what is read.
    let end = " Open late postgres://ann:hunter2";
    let value = format!("{}{end}@db.test", "x".repeat(OUTLINE_BYTES - end.len()));
    assert!(!format!("{:?}", show("", &value, &Focus::default())).contains("hunter2"));
    let value = format!("{}{end}@db.test", "x".repeat(SEARCH_BYTES - end.len()));
    assert!(!show("", &value, &typed("Open late")).text.contains("hunter2"));
}

#[test]
fn binary_body_shows_its_strings_and_is_always_partial() {
    let message = |button: &str| {
        format!("Z\x40\n\0\x12\x1c\n\x0e$$ID-{button}\x10\x01\n\x09$$ID-name2\x03Ann")
    };
    let shown = show("", message("order"), &typed("Ann"));
    assert_eq!(shown.text, "[binary data, with these strings]\nAnn\n$$ID-order\n$$ID-name2");
    assert!(shown.truncated);
    let expected = "- $$ID-order\n+ $$ID-delete\n+ … (more may differ)";
    assert_eq!(compare("", message("order"), message("delete")).unwrap(), expected);
    let key =
        "\0\0\0-----BEGIN PRIVATE KEY-----\nhunter2\nhunter2\n-----END PRIVATE KEY-----\0after";
    let text = show("", key, &Focus::default()).text;
    assert!(!text.contains("hunter2") && text.ends_with("after"), "{text}");
}

#[test]
fn difference_is_given_only_if_some_but_not_all_differs() {
    let earlier = "item=42&count=1&note=soon&pin=1";
    assert_eq!(
        compare(FORM, earlier, "item=42&count=9&note=soon&pin=2").unwrap(),
        "- count=1\n+ count=9"
    );
    assert_eq!(compare(FORM, earlier, format!("{earlier}&publish=")).unwrap(), "+ publish=");
    assert_eq!(compare(FORM, earlier, earlier), None);
    assert_eq!(compare(FORM, earlier, "action=delete&what=everything"), None);
    let lines = |value: u8| (0..50).map(|n| format!("same{n}\n{value}{n}\n")).collect::<String>();
    let text = compare("", lines(1), lines(2)).unwrap();
    assert!(text.lines().count() == 21 && text.ends_with("(more may differ)"), "{text}");
}

#[test]
fn small_change_in_a_long_body_shows_in_the_difference() {
    let expected =
        "- content.cells[].source: \"x = 40\"\n+ content.cells[].source: \"x = \\u{202e}\"";
    assert_eq!(compare(JSON, notebook("x = 40"), notebook("x = \u{202e}")).unwrap(), expected);
    let body = |word: &str| format!("text={0}{word}{0}", "本".repeat(20_000));
    let context = "本".repeat(14);
    let expected = format!("- text=…{context}ten{context}…\n+ text=…{context}six{context}…");
    assert_eq!(compare(FORM, body("ten"), body("six")).unwrap(), expected);
    let huge = |first: &str| format!("a={first}&b=1&text={}", "x".repeat(2 * OUTLINE_BYTES));
    let text = compare(FORM, huge("1"), huge("22")).unwrap();
    assert_eq!(text, "- a=1\n+ a=22\n+ … (more may differ)");
}

#[test]
fn form_data_never_shows_its_boundaries() {
    let body = multipart(&[("title", "Hours"), ("upload", "")]);
    let quoted = format!("Multipart/Form-Data; charset=utf-8; boundary=\"{BOUNDARY}\"");
    for content_type in [MULTIPART, &quoted, "multipart/form-data", JSON, ""] {
        let shown = show(content_type, &body, &Focus::default());
        assert_eq!(shown.text, "title=Hours\nupload: file \"\", 0 bytes, application/octet-stream");
        assert_eq!(shown.truncated, !content_type.contains("boundary"));
    }
    assert_eq!(show(MULTIPART, multipart(&[]), &Focus::default()).text, "");
}
