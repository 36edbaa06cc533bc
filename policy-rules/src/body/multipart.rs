//! Reads a multipart form of any size, a line at a time.
//!
//! Only what a browser would write has an outline. `_method` is also looked for wherever a lenient
//! server might find it, whatever the boundary says.

use std::io::{self, BufRead};

use percent_encoding::percent_decode_str;

use super::form::next_piece;
use super::{Findings, MAX_BYTES};
use crate::request::is_method_field;

/// Where a line stands.
enum Place {
    BeforeParts,
    /// In a part's head, with what its `Content-Disposition` has said.
    Head(Option<Part>),
    /// In a part's value, which is kept with its name unless it is a file.
    Value(Option<(String, String)>),
    AfterParts,
}

struct Part {
    name: String,
    is_file: bool,
}

/// How far a part that may be called `_method` has been read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MethodPart {
    None,
    Head,
    Value,
}

pub(super) fn read(
    content_type: &str,
    mut body: impl BufRead,
    findings: &mut Findings,
) -> io::Result<()> {
    let lower = content_type.to_ascii_lowercase();
    let start = lower.find("boundary=").map(|at| at + "boundary=".len());
    let boundary = start.and_then(|start| content_type.get(start..)?.split(';').next());
    let delimiter = format!("--{}", boundary.unwrap_or_default().trim().trim_matches('"'));
    findings.is_opaque |= lower.matches("boundary=").count() != 1 || lower.contains("boundary*");
    let (mut place, mut method_part) = (Place::BeforeParts, MethodPart::None);
    while let Some(piece) = next_piece(&mut body, b'\n', MAX_BYTES + 1)? {
        let text = String::from_utf8_lossy(&piece.start);
        let line = text.strip_suffix('\r').unwrap_or(&text);
        let in_head = matches!(place, Place::Head(_));
        findings.may_hide_method |= in_head && line.len() > MAX_BYTES;
        method_part = match method_part {
            MethodPart::Head if line.is_empty() => MethodPart::Value,
            MethodPart::Value if line.trim().is_empty() => MethodPart::Value,
            MethodPart::Value => {
                findings.note_methods(if line.starts_with(&delimiter) { "" } else { line });
                MethodPart::None
            }
            _ if (in_head || header(line, "content-disposition").is_some())
                && names_method(line) =>
            {
                MethodPart::Head
            }
            unchanged => unchanged,
        };
        place = match line.strip_prefix(&delimiter) {
            Some(rest) => at_delimiter(place, rest, findings),
            None => {
                findings.is_opaque |= line.contains(&delimiter);
                inside(place, line, findings)
            }
        };
    }
    findings.is_opaque |= !matches!(place, Place::AfterParts);
    Ok(())
}

fn at_delimiter(place: Place, rest: &str, findings: &mut Findings) -> Place {
    match place {
        Place::Value(Some((name, value))) => findings.note_field(&name, value.trim_end()),
        Place::Head(_) | Place::AfterParts => findings.is_opaque = true,
        Place::BeforeParts | Place::Value(None) => {}
    }
    findings.is_opaque |= !matches!(rest, "" | "--");
    if rest == "--" { Place::AfterParts } else { Place::Head(None) }
}

fn inside(mut place: Place, line: &str, findings: &mut Findings) -> Place {
    match &mut place {
        Place::BeforeParts | Place::AfterParts => findings.is_opaque |= !line.is_empty(),
        Place::Head(name) if line.is_empty() => {
            findings.is_opaque |= name.is_none();
            let wanted =
                name.take().filter(|part| !part.is_file || Findings::wants_value(&part.name));
            return Place::Value(wanted.map(|part| (part.name, String::new())));
        }
        Place::Head(_) if header(line, "content-type").is_some() => {}
        Place::Head(_) if header(line, "content-length").is_some() => {}
        Place::Head(name) => {
            let found = header(line, "content-disposition").and_then(plain_name);
            findings.is_opaque |= found.is_none() || name.is_some();
            found.iter().for_each(|found| findings.note_name(found));
            *name =
                found.map(|name| Part { name: name.into(), is_file: line.contains("filename=") });
        }
        Place::Value(Some((_, value))) if value.len() <= MAX_BYTES => value.extend([line, "\n"]),
        Place::Value(_) => {}
    }
    place
}

fn header<'a>(line: &'a str, wanted: &str) -> Option<&'a str> {
    let (name, value) = line.split_once(':')?;
    name.trim().eq_ignore_ascii_case(wanted).then(|| value.trim())
}

/// The name in `form-data; name="a"`, which only a `filename` may follow.
fn plain_name(disposition: &str) -> Option<&str> {
    let (name, rest) = disposition.strip_prefix("form-data; name=\"")?.split_once('"')?;
    let file = rest.strip_prefix("; filename=\"").and_then(|rest| rest.strip_suffix('"'));
    let is_plain = |text: &str| !text.contains(['"', '\\']) && !text.contains("name=");
    (is_plain(name) && (rest.is_empty() || file.is_some_and(is_plain))).then_some(name)
}

fn names_method(line: &str) -> bool {
    let line = percent_decode_str(&line.replace('\\', "")).decode_utf8_lossy().into_owned();
    line.split(['=', ':', ';', ',', '"', '\'']).any(is_method_field)
}
