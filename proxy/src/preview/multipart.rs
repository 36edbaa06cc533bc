//! Sums up a multipart body: each field with its value, and each file with its name and size.
//!
//! Servers split such bodies in different ways, so all that stands outside a part is shown too.

use std::io::{self, Read};

use hb_policy::inert;
use hb_policy::mask::is_secret;
use memchr::memmem::Finder;

use super::mask::{Masker, cut_mark, marker};
use super::{MAX_FIELDS, Shown, as_text};

/// How much of each part is looked at.
const PART_WINDOW: usize = 8 << 10;

/// What stands between two delimiters.
#[derive(Default)]
struct Piece {
    start: Vec<u8>,
    size: u64,
    last: Option<u8>,
}

pub(super) fn boundary(content_type: &str) -> Option<&str> {
    parameter(content_type, "boundary").filter(|found| (1..=256).contains(&found.len()))
}

pub(super) fn summary(body: impl Read, boundary: &str, masker: &mut Masker) -> io::Result<Shown> {
    let (pieces, complete) = split(body, boundary)?;
    let (mut lines, mut partial) = (Vec::new(), !complete);
    for (index, piece) in pieces.iter().enumerate() {
        let (line, whole) = match piece.start.strip_prefix(b"--") {
            _ if index == 0 => outside(&piece.start, masker),
            Some(after_the_end) => outside(after_the_end, masker),
            None => piece.describe(masker),
        };
        partial |= !whole || piece.size > piece.start.len() as u64;
        lines.extend(line.map(|line| inert(&line)));
    }
    Ok(Shown { text: lines.join("\n"), partial, lists_fields: true })
}

/// The first pieces, and whether they are all.
fn split(body: impl Read, boundary: &str) -> io::Result<(Vec<Piece>, bool)> {
    let delimiter = format!("\n--{boundary}");
    let finder = Finder::new(&delimiter);
    let mut body = b"\n".chain(body);
    let (mut pieces, mut piece, mut unread) = (Vec::new(), Piece::default(), Vec::new());
    while pieces.len() <= MAX_FIELDS + 1 {
        if let Some(at) = finder.find(&unread) {
            piece.add(unread.get(..at).unwrap_or_default());
            pieces.push(std::mem::take(&mut piece).without_line_end());
            unread.drain(..at + delimiter.len());
            continue;
        }
        // The end may be the start of a delimiter.
        piece.add(unread.drain(..unread.len().saturating_sub(delimiter.len())).as_slice());
        if body.by_ref().take(64 << 10).read_to_end(&mut unread)? == 0 {
            piece.add(&unread);
            pieces.push(piece);
            return Ok((pieces, true));
        }
    }
    Ok((pieces, false))
}

fn outside(bytes: &[u8], masker: &mut Masker) -> (Option<String>, bool) {
    match as_text(bytes.trim_ascii()) {
        Some(text) if text.is_empty() => (None, true),
        Some(text) => (Some(format!("[outside any part] {}", masker.text(&text))), false),
        None => (Some("[binary data outside any part]".into()), false),
    }
}

impl Piece {
    fn add(&mut self, bytes: &[u8]) {
        self.start.extend(bytes.iter().take(PART_WINDOW - self.start.len()));
        self.size += bytes.len() as u64;
        self.last = bytes.last().copied().or(self.last);
    }

    fn without_line_end(mut self) -> Self {
        self.size -= u64::from(self.last == Some(b'\r'));
        self.start.truncate(usize::try_from(self.size).unwrap_or(usize::MAX));
        self
    }

    /// One line for this part, and whether that shows all of it.
    fn describe(&self, masker: &mut Masker) -> (Option<String>, bool) {
        let blank_line = |end: &[u8]| Some(Finder::new(end).find(&self.start)? + end.len());
        let head_length = blank_line(b"\n\r\n").into_iter().chain(blank_line(b"\n\n")).min();
        let (head, value) = self.start.split_at(head_length.unwrap_or(self.start.len()));
        let size = self.size - head.len() as u64;
        let head = String::from_utf8_lossy(head);
        let fields: Vec<_> = head.lines().filter(|line| !line.trim().is_empty()).collect();
        let field = |wanted: &str| {
            let named = fields.iter().filter_map(|line| line.split_once(':'));
            { named }
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
                .map(|(_, value)| value.trim())
        };
        let (disposition, kind) = (field("content-disposition"), field("content-type"));
        let of = |key| disposition.and_then(|disposition| parameter(disposition, key));
        let name = of("name").unwrap_or("[no name]");
        // Any further header may change how the part is read.
        let plain = fields.len() == disposition.iter().chain(&kind).count();
        // Servers differ on which of two names counts.
        let keys: Vec<_> = parameters(disposition.unwrap_or_default())
            .map(|(key, _)| key.to_ascii_lowercase())
            .collect();
        if !matches!(keys.join(" ").as_str(), "" | "name" | "name filename" | "filename name") {
            return (
                Some(format!("{:.300}: {size} bytes", disposition.unwrap_or_default())),
                false,
            );
        }
        let kind = kind.map(|kind| format!(", {kind:.60}")).unwrap_or_default();
        let (line, whole) = match (of("filename"), as_text(value)) {
            (Some(file), _) => {
                (format!("{name}: file \"{file:.200}\", {size} bytes{kind}"), size == 0)
            }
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
