//! Extracts the fields of a `multipart/form-data` body.
//!
//! Only what a browser would write has an outline. `_method` is also looked for wherever a lenient
//! server might find it, whatever the boundary says.

use std::io::{self, BufRead};

use percent_encoding::percent_decode_str;

use super::fields::has_odd_charset;
use super::{BodyFacts, MAX_BYTES};
use crate::method::is_method_field;
use crate::multipart;

/// The parser's position in the body.
enum State {
    BeforeParts,
    /// In a part's head, with what its `Content-Disposition` has said.
    Head(Option<FormPart>),
    /// In a part's value, which is kept with its name unless it is a file.
    Value(Option<(String, String)>),
    AfterParts,
}

struct FormPart {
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
    body: impl BufRead,
    facts: &mut BodyFacts,
) -> io::Result<()> {
    let lower = content_type.to_ascii_lowercase();
    let start = lower.find("boundary=").map(|at| at + "boundary=".len());
    let boundary = start.and_then(|start| content_type.get(start..)?.split(';').next());
    let boundary = boundary.unwrap_or_default().trim().trim_matches('"');
    let mut reader = multipart::Reader::new(body, boundary);
    facts.is_opaque |= lower.matches("boundary=").count() != 1 || lower.contains("boundary*");
    let mut state = State::BeforeParts;
    let mut method_part = MethodPart::None;
    while let Some((piece, _)) = reader.next_line(MAX_BYTES + 1)? {
        let text = String::from_utf8_lossy(&piece.start);
        let line = text.strip_suffix('\r').unwrap_or(&text);
        let after_delimiter = reader.after_delimiter(line.as_bytes());
        let in_head = matches!(state, State::Head(_));
        facts.may_hide_method |= in_head && line.len() > MAX_BYTES;
        method_part = match method_part {
            MethodPart::Head if line.is_empty() => MethodPart::Value,
            MethodPart::Value if line.trim().is_empty() => MethodPart::Value,
            MethodPart::Value => {
                facts.note_methods(if after_delimiter.is_some() { "" } else { line });
                MethodPart::None
            }
            _ if (in_head || header(line, "content-disposition").is_some())
                && names_method(line) =>
            {
                MethodPart::Head
            }
            unchanged => unchanged,
        };
        state = match after_delimiter {
            Some(rest) => at_delimiter(state, rest, facts),
            None => {
                facts.is_opaque |= line.contains(reader.delimiter());
                inside(state, line, facts)
            }
        };
    }
    facts.is_opaque |= !matches!(state, State::AfterParts);
    Ok(())
}

fn at_delimiter(state: State, rest: &[u8], facts: &mut BodyFacts) -> State {
    match state {
        State::Value(Some((name, value))) => {
            facts.fields.note_value(&name, value.strip_suffix('\n').unwrap_or(&value));
            facts.note_field(&name, value.trim_end());
        }
        State::Head(_) | State::AfterParts => facts.is_opaque = true,
        State::BeforeParts | State::Value(None) => {}
    }
    facts.is_opaque |= !matches!(rest, b"" | b"--");
    if rest == b"--" { State::AfterParts } else { State::Head(None) }
}

fn inside(mut state: State, line: &str, facts: &mut BodyFacts) -> State {
    match &mut state {
        State::BeforeParts | State::AfterParts => facts.is_opaque |= !line.is_empty(),
        State::Head(name) if line.is_empty() => {
            facts.is_opaque |= name.is_none();
            let wanted =
                name.take().filter(|part| !part.is_file || BodyFacts::wants_value(&part.name));
            return State::Value(wanted.map(|part| (part.name, String::new())));
        }
        State::Head(name) if header(line, "content-type").is_some() => {
            if has_odd_charset(line) && name.as_ref().is_none_or(|part| !part.is_file) {
                facts.fields.mark_incomplete();
            }
        }
        State::Head(_) if header(line, "content-length").is_some() => {}
        State::Head(name) => {
            let found = header(line, "content-disposition").and_then(plain_name);
            facts.is_opaque |= found.is_none() || name.is_some();
            if let Some(found) = found {
                facts.note_name(found);
                facts.fields.note_top_level_name(found);
            }
            *name = found
                .map(|name| FormPart { name: name.into(), is_file: line.contains("filename=") });
        }
        State::Value(Some((_, value))) if value.len() <= MAX_BYTES => value.extend([line, "\n"]),
        State::Value(_) => {}
    }
    state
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
