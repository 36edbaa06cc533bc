//! Masks secrets in text, by the name in front of them or by their own shape.

use hb_policy::mask::{is_secret, is_secret_parameter, is_token};
use percent_encoding::percent_decode_str;

/// No secret that is known by its form needs more than this many bytes to be recognised.
const UNFINISHED_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Masker {
    /// Set when the end of a secret had to be guessed, and the mask may cover other fields.
    pub(super) hid_structure: bool,
}

impl Masker {
    /// A field of a form, decoded. Its value goes on for `unread` bytes.
    pub(super) fn field(&mut self, pair: &str, unread: u64) -> String {
        match pair.split_once('=').map(|(name, value)| (decode(name), value)) {
            Some((name, value)) if is_name(&name) && is_secret(&name) => {
                format!("{name}={}", marker_for(value.len() as u64 + unread))
            }
            _ => self.text(&decode(pair)),
        }
    }

    /// A piece of a URL. It stays as it was written, unless a secret is in it.
    pub(super) fn parameter(&mut self, pair: &str) -> String {
        if let Some((name, value)) = pair.split_once('=')
            && is_secret_parameter(&decode(name))
        {
            return format!("{name}={}", marker(value));
        }
        let decoded = decode(pair);
        let masked = self.words(&decoded);
        if masked == decoded {
            return pair.into();
        }
        // What was decoded must not come to look like more of the URL.
        let separators = ['%', '&', '#', '?', '/', ';'];
        separators
            .into_iter()
            .fold(masked, |text, mark| text.replace(mark, &format!("%{:02X}", u32::from(mark))))
    }

    /// JSON, or any other text.
    pub(super) fn text(&mut self, text: &str) -> String {
        if text.trim_start().starts_with(['{', '[']) { self.json(text) } else { self.words(text) }
    }

    /// Masks known tokens, and the value in `name=value`, `name: value` and `<name>value`.
    pub(super) fn words(&mut self, mut rest: &str) -> String {
        let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
        let mut shown = String::with_capacity(rest.len());
        while !rest.is_empty() {
            shown.push_str(take(&mut rest, |c| !in_word(c)));
            let word = take(&mut rest, in_word);
            if let Some((lead, value, after)) = secret_by_form(word, rest) {
                self.hid_structure |= value.contains('\n');
                shown.extend([word, lead, &marker(value)]);
                rest = after;
                continue;
            } else if is_token(word) {
                shown.push_str(&marker(word));
                continue;
            }
            let closing_tag = shown.ends_with("</");
            shown.push_str(word);
            if let Some((lead, value, after)) = value_after(word, rest).filter(|_| !closing_tag) {
                let doubtful = value.contains([',', ';', '=', '&', '"', '{', '}', '\n']);
                self.hid_structure |= doubtful;
                shown.extend([
                    lead,
                    &if doubtful { sized_marker(value.len() as u64) } else { marker(value) },
                ]);
                rest = after;
            }
        }
        shown
    }
}

/// The replacement for `value`. That of a long value states its size, because any data could hide behind a secret's name.
pub(super) fn marker(value: &str) -> String {
    // A value that was cut short says how long it was.
    let stated = || value.rsplit_once("… (")?.1.strip_suffix(" bytes)")?.parse().ok();
    marker_for(stated().unwrap_or(0).max(value.len() as u64))
}

fn marker_for(size: u64) -> String {
    match size {
        0 => String::new(),
        1..=64 => "[masked]".into(),
        _ => sized_marker(size),
    }
}

fn sized_marker(size: u64) -> String {
    format!("[masked, {size} bytes]")
}

/// If only the start of a text was read, its end may be half of a secret, which no mask has covered.
pub(super) fn without_unfinished_end(masked: &str, is_unfinished: bool) -> &str {
    let length = masked.len().saturating_sub(if is_unfinished { UNFINISHED_BYTES } else { 0 });
    masked.get(..masked.floor_char_boundary(length)).unwrap_or_default()
}

/// The note after a value of `size` bytes that was cut short.
pub(super) fn cut_mark(size: u64) -> String {
    format!("… ({size} bytes)")
}

/// Whether this could be a form field's name, and is not other text that has an `=` further on.
fn is_name(text: &str) -> bool {
    !text.contains(['"', '{', '<', '\n'])
}

fn decode(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
}

/// A bearer token, a URL's password or a private key that starts with `word` and goes on in `text`:
/// what leads up to it, the secret, and the rest.
fn secret_by_form<'a>(word: &str, text: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
    let encoded = |c: char| c.is_ascii_alphanumeric() || "+/=._~-".contains(c);
    let mut rest = text;
    let value = if word.eq_ignore_ascii_case("bearer") {
        rest = rest.strip_prefix(' ')?;
        Some(take(&mut rest, encoded)).filter(|token| token.len() >= 12)?
    } else if word == "-----BEGIN" {
        take(&mut rest, |c| c == ' ' || c.is_ascii_uppercase()).strip_suffix("PRIVATE KEY")?;
        rest = rest.strip_prefix("-----")?;
        take(&mut rest, |c| c != '-' && (encoded(c) || matches!(c, '\\' | '\r' | '\n')))
    } else {
        rest = rest.strip_prefix("://")?;
        take(&mut rest, |c| c != '/' && encoded(c));
        rest = rest.strip_prefix(':')?;
        let password = take(&mut rest, |c| !c.is_whitespace() && !"@/&\"'".contains(c));
        rest.starts_with('@').then_some(password)?
    };
    Some((text.get(..text.len() - rest.len() - value.len())?, value, rest))
}

/// If `name` is secret and `text` gives it a value: what leads up to it, the value, and the rest.
fn value_after<'a>(name: &str, text: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
    let mut rest = text;
    let quoted_name = !take(&mut rest, |c| matches!(c, '"' | '\'' | '\\')).is_empty();
    take(&mut rest, |c| matches!(c, ' ' | ']'));
    let separator = rest.chars().next().filter(|c| matches!(c, '=' | ':' | '>'))?;
    if !is_secret(name) {
        return None;
    }
    rest = rest.get(1..)?;
    take(&mut rest, |c| c == ' ' || quoted_name && c.is_ascii_whitespace());
    let quote = ["\\\"", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote));
    rest = rest.get(quote.map_or(0, str::len)..)?;
    let lead = text.get(..text.len() - rest.len())?;
    let length = match quote {
        Some(quote) => unescaped(rest, quote),
        // The fields of an object are judged by their own names.
        None if rest.starts_with('{') => return None,
        None if rest.starts_with('[') => rest.find(']').map(|end| end + 1),
        None if rest.starts_with("<![CDATA[") => rest.find("]]>").map(|end| end + 3),
        None if separator == '>' => rest.find('<'),
        None if separator == '=' => rest.find(['&', '\n', '"']),
        None if quoted_name => rest.find([',', '}', '\n']),
        None => rest.find(['\r', '\n', '"']),
    };
    let (value, after) = rest.split_at(length.unwrap_or(rest.len()));
    Some((lead, value, after))
}

/// Where `quote` first occurs with no backslash to escape it.
pub(super) fn unescaped(text: &str, quote: &str) -> Option<usize> {
    let escaped = |at: usize| {
        text.get(..at)
            .is_some_and(|before| before.bytes().rev().take_while(|b| *b == b'\\').count() % 2 == 1)
    };
    text.match_indices(quote).map(|(at, _)| at).find(|at| !escaped(*at))
}

/// Splits off the characters at the start of `text` for which `fits` is true.
pub(super) fn take<'a>(text: &mut &'a str, fits: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|c| !fits(c)).unwrap_or(text.len()));
    *text = rest;
    taken
}
