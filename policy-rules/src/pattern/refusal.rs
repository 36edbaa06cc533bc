//! The pattern of "always refuse this". If it is too wide, a write is refused that the user could have been asked about.

use super::{HasSecret, Selector, WritePattern, is_number, is_unfit_to_store};
use crate::mask::{Keep, MASK, mask_segment};
use crate::request::Request;

const ANY: &str = "*";

impl WritePattern {
    /// The writes that differ from `request` only in ids, times, the query and the values of plain fields.
    ///
    /// Show the body first. Whatever looks like a secret is left open too, as is any text that `has_secret` knows.
    pub fn to_refuse(request: &Request, has_secret: HasSecret<'_>) -> Self {
        let exact = Self::exactly(request);
        let storable =
            |text: String| if is_unfit_to_store(&text, has_secret) { ANY.into() } else { text };
        let selectors = exact.selectors.into_iter().map(|Selector { place, name, value }| {
            Selector { place, name: storable(name), value: storable(value) }
        });
        let any_id = |name: String| without_numbers(&storable(name));
        Self {
            path: without_ids(&exact.path, has_secret),
            selectors: selectors.collect(),
            fields: exact.fields.map(|names| names.into_iter().map(any_id).collect()),
            ..exact
        }
    }
}

fn without_ids(path: &str, has_secret: HasSecret<'_>) -> String {
    let mut previous = "";
    let segments = path.split('/').map(|segment| {
        let masked = mask_segment(segment, std::mem::replace(&mut previous, segment), Keep::Names);
        if masked.contains(MASK) || has_secret(segment) || is_time(segment) || is_id(segment) {
            ANY.into()
        } else {
            without_numbers(segment)
        }
    });
    segments.collect::<Vec<_>>().join("/")
}

/// `row-17.json` becomes `row-*.json`, and `v1` stays.
fn without_numbers(text: &str) -> String {
    let is_separator = |character: char| "-_.,:[]".contains(character);
    let words = text.split_inclusive(is_separator).flat_map(|piece| {
        let (word, separator) = piece.split_at(piece.trim_end_matches(is_separator).len());
        [if is_number(word) { ANY } else { word }, separator]
    });
    words.collect()
}

/// A number, a date or a time.
fn is_time(segment: &str) -> bool {
    let text = segment.replace("%3A", ":");
    text.starts_with(|first: char| first.is_ascii_digit())
        && text.chars().all(|character| character.is_ascii_digit() || "-:.+_TZ".contains(character))
}

/// Hex digits, or letters and digits in an order that no word has. It may be too short to count as a secret.
fn is_id(segment: &str) -> bool {
    let bytes = segment.as_bytes();
    let is_hex = bytes.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
        && bytes.iter().any(u8::is_ascii_digit);
    // A capital starts a part, and so does each change between letters and digits.
    let parts = bytes.chunk_by(|before, after| {
        !after.is_ascii_uppercase() && before.is_ascii_digit() == after.is_ascii_digit()
    });
    let parts = parts.count();
    let is_choppy = parts >= 5 && 2 * bytes.len() < 5 * parts && !segment.contains('%');
    bytes.len() >= 6 && is_hex || bytes.len() >= 8 && is_choppy
}
