//! Shows a request to the user: readable, with secrets masked, and with no control characters.

mod fields;
mod json;
mod layout;
mod mask;
mod multipart;

use std::io::{self, BufRead, Read};

use hb_policy::{Target, inert};
use hyper::header::{CONTENT_TYPE, HeaderMap};

use self::mask::Masker;
use crate::http::compressed::{self, MAX_WINDOW_BITS};
use crate::redact::TextRedactor;

/// How much of a body is looked at.
const WINDOW_BYTES: usize = 64 << 10;

/// How much is shown of plain text.
const MAX_CHARACTERS: usize = 2000;
const MAX_LINES: usize = 20;

/// How much is shown of a form or of JSON, whose long values are cut first.
const MAX_FIELDS: usize = 200;
const MAX_FIELD_CHARACTERS: usize = 40_000;

/// Text for the user, and whether the body holds more than it shows.
struct Shown {
    text: String,
    partial: bool,
    lists_fields: bool,
}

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
pub(crate) fn preview(
    headers: &HeaderMap,
    mut body: impl BufRead,
    redactor: &TextRedactor,
) -> (String, bool) {
    let content_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("");
    let coding = compressed::coding(headers);
    let named = |what: &str| Shown { text: what.into(), partial: true, lists_fields: false };
    let shown = if coding.is_empty() || body.fill_buf().is_ok_and(<[u8]>::is_empty) {
        describe(content_type, redactor.reader(body))
            .unwrap_or_else(|_| named("[the body cannot be read]"))
    } else {
        // A site that ignores the coding reads other bytes than these, so the preview always counts as partial.
        match compressed::open(&coding, &mut body)
            .map(|content| describe(content_type, redactor.reader(content)))
        {
            Some(Ok(inside)) => {
                let text = format!("[compressed with {coding}]\n{}", inside.text);
                Shown { text, partial: true, ..inside }
            }
            _ => named(&format!("[compressed with {coding:.40}, and hb cannot open it]")),
        }
    };
    let (max_lines, max_characters) = if shown.lists_fields {
        (MAX_FIELDS, MAX_FIELD_CHARACTERS)
    } else {
        (MAX_LINES, MAX_CHARACTERS)
    };
    let lines = shown.text.lines().take(max_lines).map(|line| inert(&line.replace('\t', "  ")));
    let whole = lines.collect::<Vec<_>>().join("\n");
    let start: String = whole.chars().take(max_characters).collect();
    let cut = start.len() < whole.len() || shown.text.lines().nth(max_lines).is_some();
    (start, cut || shown.partial)
}

/// The unmasked content of a compressed body, if that is text.
pub(crate) fn decoded(headers: &HeaderMap, mut body: impl BufRead) -> Option<String> {
    let mut bytes = Vec::new();
    let content = compressed::open(&compressed::coding(headers), &mut body)?;
    content.take(1 << MAX_WINDOW_BITS).read_to_end(&mut bytes).ok()?;
    as_text(&bytes)
}

fn describe(content_type: &str, mut body: impl BufRead) -> io::Result<Shown> {
    let media_type = content_type.split(';').next().unwrap_or("").trim().to_ascii_lowercase();
    let is_form = media_type == "application/x-www-form-urlencoded";
    let mut masker = Masker::default();
    let shown = match multipart::boundary(content_type) {
        Some(boundary) if media_type.starts_with("multipart/") => {
            multipart::summary(body, boundary, &mut masker)?
        }
        _ => {
            let mut window = Vec::new();
            let partial = body.by_ref().take(WINDOW_BYTES as u64 + 1).read_to_end(&mut window)?
                > WINDOW_BYTES;
            let whole = window.as_slice().chain(body);
            match as_text(&window) {
                None => Shown { text: "[binary data]".into(), partial: true, lists_fields: false },
                // curl gives this type to whatever it posts. JSON that has no `&` cannot also be read as several fields.
                Some(text) if is_form && (text.contains('&') || !is_structured(&text)) => {
                    fields::form(whole, &mut masker)?
                }
                Some(text) if json::is_json(&text) => {
                    let (json, partial) = match text.len() {
                        ..=MAX_CHARACTERS => (text.into_bytes(), false),
                        _ => fields::shortened_json(whole)?,
                    };
                    let text = layout::readable(&masker.text(&String::from_utf8_lossy(&json)));
                    Shown { text, partial, lists_fields: true }
                }
                Some(text) => Shown { text: masker.text(&text), partial, lists_fields: false },
            }
        }
    };
    Ok(Shown { partial: shown.partial || masker.hid_structure, ..shown })
}

/// The bytes as text, if they mostly are text. A stray byte or a character cut in half is no reason to hide it.
fn as_text(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let odd = text.chars().filter(|character| matches!(character, '\0' | '\u{fffd}')).count();
    (odd <= 2 + bytes.len() / 20).then(|| text.into_owned())
}

fn is_structured(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '<'])
}

#[cfg(test)]
mod tests;
