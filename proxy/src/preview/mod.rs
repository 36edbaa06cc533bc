//! Shows a request to a person: readable, with secrets masked, and with nothing that can act.

mod json;
mod mask;
mod secrets;

use hb_policy::{Target, inert};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap};

use self::mask::Masker;

/// How much of a body is looked at.
const WINDOW: usize = 64 << 10;
const MAX_CHARACTERS: usize = 2000;
const MAX_LINES: usize = 20;

/// The URL, with secrets masked in its path and query. The destination is never masked.
pub(crate) fn masked_url(target: &Target) -> String {
    let whole = target.to_string();
    let rest = target.path_and_query();
    let origin = whole.strip_suffix(rest).unwrap_or_default();
    let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
    let mut masker = Masker::default();
    let mut pieces = |text: &str, separators: &[char]| -> String {
        let masked = text.split_inclusive(separators).map(|piece| {
            let (pair, separator) = piece.split_at(piece.trim_end_matches(separators).len());
            masker.parameter(pair) + separator
        });
        masked.collect()
    };
    let (mark, query) = query.split_at(query.len().min(1));
    inert(&format!("{origin}{}{mark}{}", pieces(path, &['/', ';']), pieces(query, &['&'])))
}

/// The start of a body as lines of text, and whether the body has more than that shows.
pub(crate) fn preview(headers: &HeaderMap, body: &[u8]) -> (String, bool) {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
    let window = body.get(..WINDOW).unwrap_or(body);
    let content_type = header(CONTENT_TYPE);
    let media_type = content_type.split(';').next().unwrap_or("").trim().to_ascii_lowercase();
    let is_form = media_type == "application/x-www-form-urlencoded";
    let encoded = !matches!(header(CONTENT_ENCODING), "" | "identity");
    let mut masker = Masker::default();
    let text = match (boundary(content_type), as_text(window)) {
        _ if encoded && !body.is_empty() => {
            return (inert(&format!("[compressed with {:.40}]", header(CONTENT_ENCODING))), true);
        }
        (Some(boundary), _) if media_type.starts_with("multipart/") => {
            masker.parts(&String::from_utf8_lossy(window), boundary)
        }
        (_, None) => return ("[binary data]".into(), true),
        // curl gives this type to whatever it posts. JSON that has no `&` is no form in disguise.
        (_, Some(text)) if is_form && (text.contains('&') || !is_structured(&text)) => {
            let fields: Vec<_> = text.split('&').map(|pair| inert(&masker.field(pair))).collect();
            fields.join("\n")
        }
        (_, Some(text)) => masker.text(&text),
    };
    let lines: Vec<_> =
        text.lines().take(MAX_LINES).map(|line| inert(&line.replace('\t', "  "))).collect();
    let whole = lines.join("\n");
    let shown: String = whole.chars().take(MAX_CHARACTERS).collect();
    let cut = window.len() < body.len()
        || shown.len() < whole.len()
        || text.lines().nth(MAX_LINES).is_some();
    (shown, cut || masker.hid_structure)
}

/// The text, if it is mostly that. A stray byte or a character cut in half is no reason to hide it.
fn as_text(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let odd = text.chars().filter(|character| matches!(character, '\0' | '\u{fffd}')).count();
    (odd <= 2 + bytes.len() / 20).then(|| text.into_owned())
}

fn is_structured(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '<'])
}

fn boundary(content_type: &str) -> Option<&str> {
    let (_, rest) = content_type.split_once("boundary=")?;
    Some(rest.split(';').next()?.trim().trim_matches('"')).filter(|found| !found.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORM: &str = "application/x-www-form-urlencoded";

    fn shown(content_type: &'static str, body: impl AsRef<[u8]>) -> (String, bool) {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
        preview(&headers, body.as_ref())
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
        assert_eq!(shown("application/json", body).0, expected);
        assert_eq!(shown(FORM, body).0, expected);
    }

    #[test]
    fn secrets_are_masked_in_other_text_too() {
        for body in [
            "password: hunter2 and more",
            "<Password>hunter2</Password>",
            "Authorization: Bearer hunter2",
            "Cookie: a=1; b=hunter2",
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
        assert_eq!(
            shown("text/plain", "pin: 1, to=mallory"),
            ("pin: [masked, 13 bytes]".into(), true)
        );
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
        assert!(shown(FORM, format!("pin={}&item=1", "1".repeat(WINDOW))).1);
        assert!(!shown("text/plain", "x\n".repeat(MAX_LINES)).1);
        assert_eq!(shown("image/png", [0; 64]), ("[binary data]".into(), true));
    }

    #[test]
    fn a_url_loses_its_secrets_and_nothing_else() {
        let target =
            Target::parse("https://a.test/p%20q?item=4+2&access%5Ftoken=s&code=s&passenger=2")
                .unwrap();
        let expected =
            "https://a.test/p%20q?item=4+2&access%5Ftoken=[masked]&code=[masked]&passenger=2";
        assert_eq!(masked_url(&target), expected);
    }
}
