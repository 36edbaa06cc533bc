//! Lays one long line of JSON out for reading. Only white space and escapes change.

use super::shown::MAX_FIELDS;

/// A line up to this long reads well as it is.
const WIDTH: usize = 72;

/// The rows that fit on a small screen together with the question.
const ROWS: usize = 12;

/// `json` broken into lines as deeply as fits a prompt, with its `\u` escapes as characters.
pub(super) fn readable(json: &str) -> String {
    let json = unescaped(json.trim());
    if json.len() <= WIDTH || json.contains('\n') {
        return json;
    }
    let mut layouts = (1..=3).rev().map(|depth| break_lines(&json, depth));
    let fitting = layouts.find(|layout| layout.lines().count() <= ROWS);
    // The keys of an object are worth more rows. The items of a list are not.
    let by_key = || {
        Some(break_lines(&json, 1))
            .filter(|keys| json.starts_with('{') && keys.lines().count() <= MAX_FIELDS)
    };
    fitting.or_else(by_key).unwrap_or(json)
}

pub(super) fn is_one_short_line(json: &str) -> bool {
    json.len() <= WIDTH && !json.contains('\n')
}

/// Gives each member a line of its own, down to `deepest`.
fn break_lines(json: &str, deepest: usize) -> String {
    let mut text = String::with_capacity(json.len() * 2);
    let mut depth = 0_usize;
    let mut escaped = false;
    let mut wants_line = false;
    // The character that ends the string or the mask that is being copied.
    let mut until = None;
    for (at, character) in json.char_indices() {
        if let Some(end) = until {
            until = Some(end).filter(|end| escaped || character != *end);
            escaped = !escaped && character == '\\';
            text.push(character);
            continue;
        }
        let open = depth <= deepest;
        if character == ' ' && (wants_line || open && text.ends_with(": ")) {
            continue;
        }
        if matches!(character, '}' | ']') {
            depth = depth.saturating_sub(1);
            // An empty pair of brackets stays together.
            wants_line = open && !wants_line;
        }
        if std::mem::take(&mut wants_line) {
            text.push('\n');
            text.push_str(&"  ".repeat(depth));
        }
        text.push(character);
        match character {
            '"' => until = Some('"'),
            '[' if json.get(at..).is_some_and(|rest| rest.starts_with("[masked")) => {
                until = Some(']')
            }
            '{' | '[' => (depth, wants_line) = (depth + 1, depth < deepest),
            ',' => wants_line = open,
            ':' if open => text.push(' '),
            _ => {}
        }
    }
    text
}

/// Many encoders escape every letter outside ASCII. Escapes of anything else are left alone.
pub(super) fn unescaped(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    let mut rest = json;
    while let Some((before, after)) = rest.split_once('\\') {
        text.push_str(before);
        let digits = after.strip_prefix('u').and_then(|digits| digits.get(..4));
        let letter =
            digits.and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        let length = match letter.filter(|letter| !letter.is_ascii() && letter.is_alphanumeric()) {
            Some(letter) => {
                text.push(letter);
                "u0000".len()
            }
            None => {
                let pair = if after.starts_with('\\') { "\\\\" } else { "\\" };
                text.push_str(pair);
                pair.len() - 1
            }
        };
        rest = after.get(length..).unwrap_or_default();
    }
    text + rest
}
