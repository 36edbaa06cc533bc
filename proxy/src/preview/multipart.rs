//! Summarises a multipart body: each field with its value, and each file with its name and size.
//!
//! Servers split such bodies in different ways, so anything outside a part is shown too.

use std::io::{self, BufRead};

use hb_policy::inert;
use hb_policy::mask::is_secret;
use hb_policy::multipart::{Reader, Section};
use memchr::memmem::Finder;

use super::binary::as_text;
use super::fields::{Field, MAX_READ_FIELDS, list};
use super::focus::Focus;
use super::mask::{Masker, marker};
use super::shown::Shown;

/// How much of each part is looked at, if the body is too large to look at all of it.
pub(super) const PART_WINDOW_BYTES: usize = 8 << 10;

/// How much of a name and of a value is shown.
const NAME_CHARACTERS: usize = 400;
const VALUE_CHARACTERS: usize = 200;

pub(super) fn boundary(content_type: &str) -> Option<&str> {
    parameter(content_type, "boundary").filter(|found| (1..=256).contains(&found.len()))
}

/// The boundary of a body that begins as multipart does. A page that sets the type of its `FormData` loses the real one.
pub(super) fn apparent_boundary(start: &[u8]) -> Option<&str> {
    let mut lines = start.strip_prefix(b"--")?.split(|byte| *byte == b'\n');
    let boundary = str::from_utf8(lines.next()?.trim_ascii_end()).ok()?;
    let is_part = lines.next()?.starts_with(b"Content-Disposition: form-data");
    (is_part && (1..=256).contains(&boundary.len())).then_some(boundary)
}

pub(super) fn summary(
    body: impl BufRead,
    boundary: &str,
    part_bytes: usize,
    focus: &Focus,
    masker: &mut Masker,
) -> io::Result<Shown> {
    let (sections, is_complete) =
        Reader::new(body, boundary).sections(MAX_READ_FIELDS, part_bytes)?;
    let mut fields = Vec::new();
    let mut has_gaps = false;
    for (index, section) in sections.iter().enumerate() {
        let is_unfinished = section.size > section.start.len() as u64;
        let (field, whole) = match section.start.strip_prefix(b"--") {
            _ if index == 0 => outside(&section.start, is_unfinished, masker),
            Some(after_the_end) => outside(after_the_end, is_unfinished, masker),
            None => describe(section, masker),
        };
        has_gaps |= !whole || is_unfinished;
        fields.extend(field);
    }
    let mut shown = list(&fields, is_complete, focus);
    shown.partial |= has_gaps;
    shown.outline.note_gap_if(has_gaps);
    Ok(shown)
}

/// A line that is all hb's description, and has no value.
fn note(name: Option<&str>, text: &str) -> Field {
    let name = name.map(inert);
    Field { name, label: inert(text), max_characters: usize::MAX, ..Field::default() }
}

fn labelled(label: &str, masked: &str, size: u64) -> Field {
    let label = inert(label);
    let max_characters = label.chars().count() + VALUE_CHARACTERS;
    Field { label, value: inert(masked), size, max_characters, ..Field::default() }
}

fn outside(bytes: &[u8], is_unfinished: bool, masker: &mut Masker) -> (Option<Field>, bool) {
    match as_text(bytes.trim_ascii()) {
        Some(text) if text.is_empty() => (None, true),
        Some(text) => {
            let field = labelled("[outside any part] ", &masker.text(&text), bytes.len() as u64);
            (Some(Field { is_unfinished, max_characters: PART_WINDOW_BYTES, ..field }), false)
        }
        None => (Some(note(None, "[binary data outside any part]")), false),
    }
}

/// One line for this part, and whether that stands for all of it.
fn describe(part: &Section, masker: &mut Masker) -> (Option<Field>, bool) {
    let blank_line = |end: &[u8]| Some(Finder::new(end).find(&part.start)? + end.len());
    let head_length = blank_line(b"\n\r\n").into_iter().chain(blank_line(b"\n\n")).min();
    let (head, value) = part.start.split_at(head_length.unwrap_or(part.start.len()));
    let size = part.size - head.len() as u64;
    let head = String::from_utf8_lossy(head);
    let fields: Vec<_> = head.lines().filter(|line| !line.trim().is_empty()).collect();
    let field = |wanted: &str| {
        let mut named = fields.iter().filter_map(|line| line.split_once(':'));
        named.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
    };
    let disposition = field("content-disposition");
    let kind = field("content-type");
    let of = |key| disposition.and_then(|disposition| parameter(disposition, key));
    let own_name = of("name");
    let name = own_name.unwrap_or("[no name]");
    // Any further header may change how the part is read.
    let plain = fields.len() == disposition.iter().chain(&kind).count();
    // Servers differ on which of two names counts.
    let keys: Vec<_> = parameters(disposition.unwrap_or_default())
        .map(|(key, _)| key.to_ascii_lowercase())
        .collect();
    if !matches!(keys.join(" ").as_str(), "" | "name" | "name filename" | "filename name") {
        let text = format!("{:.300}: {size} bytes", disposition.unwrap_or_default());
        return (Some(note(None, &text)), false);
    }
    let kind = kind.map(|kind| format!(", {kind:.60}")).unwrap_or_default();
    let file = of("filename");
    let is_unfinished = size > value.len() as u64;
    let is_readable = file.is_none() && !(is_secret(name) && is_unfinished);
    let text = if is_readable { as_text(value) } else { None };
    let whole = plain && (text.is_some() || size == 0);
    let field = match (file, text) {
        (Some(file), _) => note(
            own_name,
            &format!("{name:.NAME_CHARACTERS$}: file \"{file:.200}\", {size} bytes{kind}"),
        ),
        (None, Some(text)) => {
            let masked = if is_secret(name) { marker(&text) } else { masker.text(&text) };
            let field = labelled(&format!("{name:.NAME_CHARACTERS$}="), &masked, size);
            Field { name: own_name.map(inert), is_unfinished, ..field }
        }
        (None, None) => note(own_name, &format!("{name:.NAME_CHARACTERS$}: {size} bytes{kind}")),
    };
    // An empty file that has a name was chosen by someone.
    let is_empty = size == 0 && plain && file.is_none_or(str::is_empty);
    (Some(Field { is_empty, ..field }), whole && name.len() <= NAME_CHARACTERS)
}

fn parameter<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    parameters(header).find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

/// The keys and values in a header such as `form-data; name="a;b"`.
fn parameters(header: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut quoted = false;
    let pairs = header.split(move |character| {
        quoted ^= character == '"';
        character == ';' && !quoted
    });
    pairs
        .filter_map(|pair| pair.split_once('='))
        .map(|(key, value)| (key.trim(), value.trim().trim_matches('"')))
}
