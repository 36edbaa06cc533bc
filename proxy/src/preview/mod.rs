//! Shows a request to the user: readable, with secrets masked, and with no control characters.

mod binary;
mod difference;
mod fields;
mod focus;
mod git;
mod json;
mod json_values;
mod layout;
mod mask;
mod multipart;
mod shorten_json;
mod shown;
mod text;

use std::io::{self, BufRead, Read};

use hb_policy::{Target, inert};
use hyper::header::{CONTENT_TYPE, HeaderMap};

use self::binary::as_text;
use self::difference::OUTLINE_BYTES;
pub(crate) use self::difference::{Outline, difference};
pub(crate) use self::focus::Focus;
pub(crate) use self::git::git_preview;
use self::mask::Masker;
use self::shown::{
    MAX_CHARACTERS, MAX_FIELD_CHARACTERS, MAX_FIELDS, MAX_LINES, Shown, WINDOW_BYTES,
};
use crate::http::compressed::{self, MAX_WINDOW_BITS};
use crate::redact::TextRedactor;

/// How much of a body is searched for what the agent changed.
const SEARCH_BYTES: usize = 8 << 20;

/// A body as the user is shown it. All of its texts are masked.
#[derive(Debug, Default)]
pub(crate) struct Preview {
    pub(crate) text: String,
    /// Whether the body holds more than `text` and `empty_fields` show.
    pub(crate) truncated: bool,
    /// The names of the empty fields that `text` leaves out.
    pub(crate) empty_fields: Vec<String>,
    /// Whether a text that the agent typed is in the body, outside any mask.
    pub(crate) has_typed_text: bool,
    /// What [`difference`] compares.
    pub(crate) outline: Outline,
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

/// What stands for a plain TCP connection in a hold and in the audit log.
pub(crate) fn tcp_url(site: &dyn std::fmt::Display) -> String {
    format!("tcp://{site}")
}

/// The body as lines of text, with what `focus` names first. This may block.
pub(crate) fn preview(
    headers: &HeaderMap,
    mut body: impl BufRead,
    focus: &Focus,
    redactor: &TextRedactor,
) -> Preview {
    let content_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("");
    let coding = compressed::coding(headers);
    let named = |what: &str| Shown { text: what.into(), partial: true, ..Shown::default() };
    let shown = if coding.is_empty() || body.fill_buf().is_ok_and(<[u8]>::is_empty) {
        describe(content_type, redactor.reader(body), focus)
            .unwrap_or_else(|_| named("[the body cannot be read]"))
    } else {
        // A site that ignores the coding reads other bytes than these, so the preview always counts as partial.
        match compressed::open(&coding, &mut body)
            .map(|content| describe(content_type, redactor.reader(content), focus))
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
    let Shown { partial, empty_fields, has_typed_text, outline, .. } = shown;
    Preview { text: start, truncated: cut || partial, empty_fields, has_typed_text, outline }
}

/// The unmasked content of a compressed body, if that is text.
pub(crate) fn decoded(headers: &HeaderMap, mut body: impl BufRead) -> Option<String> {
    let mut bytes = Vec::new();
    let content = compressed::open(&compressed::coding(headers), &mut body)?;
    content.take(1 << MAX_WINDOW_BITS).read_to_end(&mut bytes).ok()?;
    as_text(&bytes)
}

fn describe(content_type: &str, mut body: impl BufRead, focus: &Focus) -> io::Result<Shown> {
    let media_type = content_type.split(';').next().unwrap_or("").trim().to_ascii_lowercase();
    let is_form = media_type == "application/x-www-form-urlencoded";
    let limit = if focus.is_empty() { OUTLINE_BYTES } else { SEARCH_BYTES };
    let mut start = Vec::new();
    body.by_ref().take(limit as u64).read_to_end(&mut start)?;
    let has_more = !body.fill_buf()?.is_empty();
    let whole = start.as_slice().chain(body);
    let window = start.get(..WINDOW_BYTES).unwrap_or(&start);
    let declared =
        multipart::boundary(content_type).filter(|_| media_type.starts_with("multipart/"));
    // A site would read the fields of such a form, so those are what the user must see.
    let apparent = multipart::apparent_boundary(window).filter(|_| !is_form);
    let mut masker = Masker::default();
    let shown = match (declared.or(apparent), as_text(window)) {
        (Some(boundary), _) => {
            let part_bytes = if has_more { multipart::PART_WINDOW_BYTES } else { limit };
            let parts = multipart::summary(whole, boundary, part_bytes, focus, &mut masker)?;
            Shown { partial: parts.partial || declared.is_none(), ..parts }
        }
        // curl gives this type to whatever it posts. JSON that has no `&` cannot also be read as several fields.
        (None, Some(text)) if is_form && (text.contains('&') || !is_structured(&text)) => {
            fields::form(whole, limit, focus, &mut masker)?
        }
        (None, Some(text)) if json::is_json(&text) => {
            let (json, partial) = match text.len() {
                ..=MAX_CHARACTERS => (text.into_bytes(), false),
                _ => shorten_json::shortened_json(whole)?,
            };
            let text = layout::readable(&masker.text(&String::from_utf8_lossy(&json)));
            let changed =
                json_values::changed_values(&String::from_utf8_lossy(&start), has_more, focus);
            let text = match changed.text.is_empty() || layout::is_one_short_line(&text) {
                true => text,
                false => format!("{}\n{text}", changed.text),
            };
            Shown { text, partial, lists_fields: true, ..changed }
        }
        (None, Some(text)) if !binary::has_binary_framing(&text) => {
            text::plain(&String::from_utf8_lossy(&start), has_more, focus, &mut masker)
        }
        (None, _) => binary::strings(&start, has_more, focus),
    };
    Ok(Shown { partial: shown.partial || masker.hid_structure, ..shown })
}

fn is_structured(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '<'])
}

#[cfg(test)]
mod focus_tests;
#[cfg(test)]
mod tests;
