//! Policy files as people save, type and mistype them.

use hb_policy::{MAX_POLICY_BYTES, Policy};

use crate::{assert_outcomes, case, policy};

#[test]
fn the_way_a_file_is_saved_makes_no_difference() {
    let clean = "# café\ndefault = \"blocked\"\nwritable = [\"bücher.test\"]\n";
    let crlf = clean.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let files: [Vec<u8>; 6] = [
        crlf.clone().into(),
        clean.replace('\n', "\r").into(),
        clean.trim_end().into(),
        marked.clone().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
    ];
    for file in files {
        let explained = case("POST https://bücher.test/").explain(&Policy::parse(&file).unwrap());
        assert_eq!(explained.verdict.code(), "allow");
        assert_eq!(explained.basis.unwrap().line(), Some(3));
    }
}

#[test]
fn spaces_and_pasted_urls_stand_for_the_host() {
    for entry in ["' a.test '", "'https://A.test/'", "'http://a.test'", "{ site = 'a.test/' }"] {
        assert_outcomes(
            &format!("writable = [{entry}]"),
            &[("POST https://a.test/", "allow"), ("POST http://a.test/", "allow")],
        );
    }
    assert_outcomes(
        "writable = ['https://a.test:443/']",
        &[("POST https://a.test/", "allow"), ("POST http://a.test/", "ask")],
    );
}

#[test]
fn mistakes_are_refused_with_their_place_and_a_suggestion() {
    let private = |addresses| format!("[[private]]\nsite = 'a.test'\naddresses = [{addresses}]");
    let rule = |line| format!("[[rule]]\nsite = 'a.test'\naction = 'deny'\n{line}");
    for (text, position, words) in [
        ("\nwriteable = []", (2, 1), "did you mean `writable`?"),
        ("read-only = []", (1, 1), "did you mean `read_only`?"),
        ("default = 'readonly'", (1, 11), "did you mean `read-only`?"),
        ("default = 'writable'", (1, 11), "ask, read-only, blocked"),
        ("version = 2\nfuture = 1", (1, 11), "upgrade hb"),
        ("writable = 'a.test'", (1, 12), "in brackets"),
        ("writable = ['*.com']", (1, 13), "public suffix"),
        ("writable = ['*.co.uk']", (1, 13), "public suffix"),
        ("writable = ['*.github.io:443']", (1, 13), "public suffix"),
        ("writable = ['*.compute.amazonaws.com']", (1, 13), "public suffix"),
        ("writable = ['*.amazonaws.com']", (1, 13), "public suffix"),
        ("writable = ['*.core.windows.net']", (1, 13), "public suffix"),
        (&rule("path = '/users/:id'"), (4, 8), "use * for one segment"),
        (&rule("path = '/users/{id}'"), (4, 8), "use * for one segment"),
        (&rule("methods = ['write']"), (4, 12), "name HTTP methods"),
        ("blocked = ['*']", (1, 12), "set `default`"),
        ("blocked = ['a*.test']", (1, 12), "whole first label"),
        ("blocked = ['.a.test']", (1, 12), "\"*.a.test\""),
        ("blocked = ['https://a.test/admin']", (1, 12), "write \"a.test\""),
        ("blocked = ['a.test, b.test']", (1, 12), "its own quotes"),
        ("blocked = ['10.0.0.0/8']", (1, 12), "[[private]]"),
        ("blocked = ['a.test:99999']", (1, 12), "1 to 65535"),
        ("blocked = ['::1']", (1, 12), "brackets"),
        ("blocked = ['']", (1, 12), "missing"),
        ("blocked = [“a”]", (1, 12), "typographic quotes"),
        ("blocked = []\nblocked = []", (2, 1), "merge"),
        ("[limits]\nblocked = []", (2, 1), "move it above"),
        ("[limits]\nhold_seconds = 0", (2, 16), "from 1 to"),
        ("[limits]\nhold_seconds = '15m'", (2, 16), "whole number"),
        ("[private]\nsite = 'a.test'", (1, 1), "[[private]]"),
        ("[[private]]\nsite = 'a.test'", (1, 1), "no `addresses`"),
        ("[apps]\nurl = 'x'", (2, 1), "unknown key"),
        ("[tools]\nuploads = true", (2, 1), "did you mean `upload`"),
        ("[tools]\nupload = 'yes'", (2, 10), "true or false"),
        ("blocked = [{ site = 'a.test', expires = '01/02/2031' }]", (1, 41), "year, month and day"),
        ("blocked = [{ site = 'a.test', expires = 2031-01-01T09:00:00 }]", (1, 41), "no time zone"),
        ("read_only = [{ site = 'a.test', inspect = false }]", (1, 43), "only for a writable site"),
        ("writable = [{ site = '*.a.test', inspect = false }]", (1, 44), "not a wildcard"),
        (
            "writable = [{ site = 'x.a.test', inspect = false }]\n[[rule]]\nsite = 'a.test'\naction = 'deny'",
            (1, 44),
            "rule on line 2",
        ),
        ("[[rules]]", (1, 3), "did you mean `rule`?"),
        ("[[rule]]\nsite = 'a.test'", (1, 1), "no `action`"),
        ("[[rule]]\nsite = '*.com'\naction = 'allow'", (2, 8), "public suffix"),
        (&rule("method = ['POST']"), (4, 1), "did you mean `methods`?"),
        (&rule("methods = []"), (4, 11), "leave the key out"),
        (&rule("methods = ['DELTE']"), (4, 12), "did you mean `DELETE`?"),
        (&rule("methods = ['POST, PUT']"), (4, 12), "its own quotes"),
        (&rule("methods = ['*']"), (4, 12), "to mean all"),
        (&rule("path = 'admin'"), (4, 8), "start with a slash"),
        (&rule("path = '/admin*'"), (4, 8), "whole segment"),
        (&rule("path = '/a?b=1'"), (4, 8), "query"),
        (&rule("path = '/a/../b'"), (4, 8), "dot segments"),
        (&rule("graphql = 'query'"), (3, 10), "only with \"allow\""),
        ("[[test]]\nurl = 'https://a.test/'\nverdict = 'alow'", (3, 11), "did you mean `allow`?"),
        (&private(""), (3, 13), "is empty"),
        (&private("'10.0.0.5/8'"), (3, 14), "\"10.0.0.0/8\""),
        (&private("'010.0.0.0/8'"), (3, 14), "not an address"),
        (&private("'169.254.169.254'"), (3, 14), "nothing can open"),
    ] {
        let error = Policy::parse(text.as_bytes()).unwrap_err();
        assert!(error.to_string().contains(words), "{text:?} gave {error}");
        assert_eq!(error.position(), Some(position), "{text:?} gave {error}");
    }
}

#[test]
fn an_error_underlines_the_text_and_shows_it_inert() {
    let error = Policy::parse("blocked = ['例.test', 'a\u{202e}/b']".as_bytes()).unwrap_err();
    let shown = error.to_string();
    let lines: Vec<_> = shown.lines().collect();
    assert_eq!(lines[1], r"  1 | blocked = ['例.test', 'a\u{202e}/b']");
    assert_eq!(lines[2], "    |                       ^^^^^^^^^^^^^");
    assert!(!shown.contains('\u{202e}'));
}

#[test]
fn a_legacy_encoding_is_named_with_its_line() {
    let error = Policy::parse(b"blocked = []\n# caf\xe9\n").unwrap_err();
    assert_eq!(error.position(), Some((2, 6)));
    assert!(error.to_string().contains("save it as UTF-8"));
}

#[test]
fn wide_encoding_that_is_not_supported_is_named() {
    let utf16 = "# a\n".encode_utf16();
    let utf32 = "\u{feff}# a\n".chars().map(u32::from);
    let files: [Vec<u8>; 4] = [
        utf16.clone().flat_map(u16::to_le_bytes).collect(),
        utf16.flat_map(u16::to_be_bytes).collect(),
        utf32.clone().flat_map(u32::to_le_bytes).collect(),
        utf32.flat_map(u32::to_be_bytes).collect(),
    ];
    for file in files {
        let error = Policy::parse(&file).unwrap_err().to_string();
        assert!(error.contains("UTF-32, or in UTF-16 without a byte-order mark"), "{error}");
    }
}

#[test]
fn error_in_a_long_or_unusual_line_stays_short_and_inert() {
    for filler in ["a", " ", "\t", "\u{3000}", "例", "\u{301}", "\u{202e}", "\x1b"] {
        let run = filler.repeat(5000);
        for text in [format!("{run}= ="), format!("a = '{run}' {run}!"), format!("a = '{run}")] {
            let shown = Policy::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(shown.len() < 4000 && shown.lines().count() == 4, "{shown}");
            assert!(shown.lines().all(|line| hb_policy::inert(line) == line), "{shown}");
        }
    }
}

#[test]
fn a_file_past_the_size_limit_is_refused() {
    let error = Policy::parse(&vec![b'#'; MAX_POLICY_BYTES + 1]).unwrap_err();
    assert!(error.to_string().contains("larger than 32 MiB"));
}

#[test]
fn limits_have_defaults_and_can_be_set() {
    let limits = policy("").limits();
    assert_eq!((limits.hold_time.as_secs(), limits.hold_body_bytes), (900, 67_108_864));
    let limits = policy("[limits]\nhold_seconds = 1_000\nhold_body_bytes = 0x10").limits();
    assert_eq!((limits.hold_time.as_secs(), limits.hold_body_bytes), (1000, 16));
}
