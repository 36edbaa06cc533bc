//! Summarises a multipart body: each field with its value, and each file with its name and size.
//!
//! Servers split such bodies in different ways, so anything outside a part is shown too.

use std::io::{self, BufRead};

use hb_policy::inert;
use hb_policy::mask::is_secret;
use hb_policy::multipart::{Reader, Section};
use memchr::memmem::Finder;

use super::mask::{Masker, cut_mark, marker};
use super::{MAX_FIELDS, Shown, as_text};

/// How much of each part is looked at.
const PART_WINDOW_BYTES: usize = 8 << 10;

pub(super) fn boundary(content_type: &str) -> Option<&str> {
    parameter(content_type, "boundary").filter(|found| (1..=256).contains(&found.len()))
}

pub(super) fn summary(
    body: impl BufRead,
    boundary: &str,
    masker: &mut Masker,
) -> io::Result<Shown> {
    let (sections, complete) =
        Reader::new(body, boundary).sections(MAX_FIELDS + 2, PART_WINDOW_BYTES)?;
    let mut lines = Vec::new();
    let mut partial = !complete;
    for (index, section) in sections.iter().enumerate() {
        let (line, whole) = match section.start.strip_prefix(b"--") {
            _ if index == 0 => outside(&section.start, masker),
            Some(after_the_end) => outside(after_the_end, masker),
            None => describe(section, masker),
        };
        partial |= !whole || section.size > section.start.len() as u64;
        lines.extend(line.map(|line| inert(&line)));
    }
    Ok(Shown { text: lines.join("\n"), partial, lists_fields: true })
}

fn outside(bytes: &[u8], masker: &mut Masker) -> (Option<String>, bool) {
    match as_text(bytes.trim_ascii()) {
        Some(text) if text.is_empty() => (None, true),
        Some(text) => (Some(format!("[outside any part] {}", masker.text(&text))), false),
        None => (Some("[binary data outside any part]".into()), false),
    }
}

/// One line for this part, and whether that shows all of it.
fn describe(part: &Section, masker: &mut Masker) -> (Option<String>, bool) {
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
    let name = of("name").unwrap_or("[no name]");
    // Any further header may change how the part is read.
    let plain = fields.len() == disposition.iter().chain(&kind).count();
    // Servers differ on which of two names counts.
    let keys: Vec<_> = parameters(disposition.unwrap_or_default())
        .map(|(key, _)| key.to_ascii_lowercase())
        .collect();
    if !matches!(keys.join(" ").as_str(), "" | "name" | "name filename" | "filename name") {
        return (Some(format!("{:.300}: {size} bytes", disposition.unwrap_or_default())), false);
    }
    let kind = kind.map(|kind| format!(", {kind:.60}")).unwrap_or_default();
    let (line, whole) = match (of("filename"), as_text(value)) {
        (Some(file), _) => (format!("{name}: file \"{file:.200}\", {size} bytes{kind}"), size == 0),
        (None, Some(text)) if size == value.len() as u64 && is_secret(name) => {
            (format!("{name}={}", marker(&text)), true)
        }
        (None, Some(text)) if !is_secret(name) => {
            let text = masker.text(&text);
            let whole = text.chars().count() <= 200;
            let rest = if whole { String::new() } else { cut_mark(size) };
            (format!("{name}={text:.200}{rest}"), whole)
        }
        (None, _) => (format!("{name}: {size} bytes{kind}"), false),
    };
    (Some(line), whole && plain)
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
