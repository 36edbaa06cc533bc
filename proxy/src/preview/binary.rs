//! Tells text from binary data, and shows the readable strings in the latter.

use hb_policy::mask::is_secret;

use super::focus::Focus;
use super::mask::{Masker, marker, without_unfinished_end};
use super::shown::{Shown, VALUE_CHARACTERS};

/// How many strings are shown, and how many of those may be put first.
const MAX_STRINGS: usize = 40;
const MAX_TYPED_STRINGS: usize = 10;

/// Shorter runs of readable bytes occur by chance.
const MIN_STRING_BYTES: usize = 3;

/// The bytes as text, if they mostly are text. A stray byte or a character cut in half is no reason to hide it.
pub(super) fn as_text(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let odd = text.chars().filter(|character| matches!(character, '\0' | '\u{fffd}')).count();
    (odd <= 2 + bytes.len() / 20).then(|| text.into_owned())
}

/// Whether `text` has the tags and lengths of a format such as protobuf, which is often valid UTF-8.
pub(super) fn has_binary_framing(text: &str) -> bool {
    let is_framing = |byte: &u8| *byte < b' ' && !b"\t\n\r\x07\x1b".contains(byte);
    text.bytes().filter(is_framing).count() >= 2 + text.len() / 100
}

/// One line for each string, those with typed text first. `bytes` may be only the start of the body.
pub(super) fn strings(bytes: &[u8], is_unfinished: bool, focus: &Focus) -> Shown {
    let mut shown = Shown { partial: true, lists_fields: true, ..Shown::default() };
    let text = String::from_utf8_lossy(bytes);
    let mut runs = text.split(|character: char| character.is_control() || character == '\u{fffd}');
    let unfinished = if is_unfinished { runs.next_back() } else { None };
    let runs = runs.map(|run| (run, false)).chain(unfinished.map(|run| (run, true)));
    let mut typed_lines = Vec::new();
    let mut other_lines = Vec::new();
    let mut follows_secret_name = false;
    let mut is_in_private_key = false;
    for (run, is_unfinished) in runs.filter(|(run, _)| !run.trim().is_empty()) {
        // A single character is most likely a tag or a length, which stands between a name and its value.
        let is_hidden = follows_secret_name || is_in_private_key;
        if run.len() > 1 {
            follows_secret_name = ends_with_secret_name(run);
            is_in_private_key = !run.contains("-----END")
                && (is_in_private_key || run.contains("PRIVATE KEY-----"));
        }
        let masked = if is_hidden { marker(run) } else { Masker::default().text(run) };
        let masked = without_unfinished_end(&masked, is_unfinished);
        let is_typed = focus.is_typed_in(masked);
        shown.has_typed_text |= is_typed;
        if run.len() >= MIN_STRING_BYTES {
            shown.outline.add("", masked);
        }
        let (lines, room) = match is_typed {
            true => (&mut typed_lines, MAX_TYPED_STRINGS),
            false if run.len() >= MIN_STRING_BYTES => (&mut other_lines, MAX_STRINGS),
            false => continue,
        };
        if lines.len() < room {
            let (line, reached) = focus.start_and_excerpts(masked, VALUE_CHARACTERS);
            lines.push(if reached < masked.len() { line + "…" } else { line });
        }
    }
    shown.outline.end_early_if(is_unfinished);
    shown.outline.note_gap_if(true);
    let lines: Vec<_> = typed_lines.into_iter().chain(other_lines).take(MAX_STRINGS).collect();
    shown.text = match lines.is_empty() {
        true => "[binary data]".into(),
        false => format!("[binary data, with these strings]\n{}", lines.join("\n")),
    };
    shown
}

/// In a binary format, a name and its value are two strings. The tag of the second may have stuck to the first.
fn ends_with_secret_name(run: &str) -> bool {
    let name = run.trim_end_matches(|character: char| !character.is_ascii_alphabetic());
    let is_in_name =
        |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    name.rsplit(|character| !is_in_name(character)).next().is_some_and(is_secret)
}
