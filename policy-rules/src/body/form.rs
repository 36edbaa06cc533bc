//! Reads a URL-encoded form of any size, a field at a time.

use std::io::{self, BufRead, Read};

use url::form_urlencoded;

use super::{Findings, MAX_BYTES};
use crate::request::is_method_field;

/// What stands before a separator.
#[derive(Debug, Default)]
pub struct Piece {
    /// Its first bytes.
    pub start: Vec<u8>,
    /// The size of all of it.
    pub size: u64,
}

/// Reads up to the next `separator`, and keeps `most` bytes of that. `None` at the end of `body`.
pub fn next_piece(
    body: &mut impl BufRead,
    separator: u8,
    most: usize,
) -> io::Result<Option<Piece>> {
    let mut piece = Piece::default();
    let mut chunk = Vec::new();
    loop {
        chunk.clear();
        if body.by_ref().take(64 << 10).read_until(separator, &mut chunk)? == 0 {
            return Ok((piece.size > 0).then_some(piece));
        }
        let has_ended = chunk.pop_if(|last| *last == separator).is_some();
        piece.start.extend(chunk.iter().take(most - piece.start.len()));
        piece.size += chunk.len() as u64;
        if has_ended {
            return Ok(Some(piece));
        }
    }
}

/// Gives the number of fields.
pub(super) fn read(mut body: impl BufRead, findings: &mut Findings) -> io::Result<usize> {
    let mut count = 0;
    while let Some(piece) = next_piece(&mut body, b'&', 3 * MAX_BYTES + 1024)? {
        count += 1;
        let name = piece.start.split(|byte| *byte == b'=').next().unwrap_or_default();
        // A browser encodes all of these, so this is other text under the type of a form.
        findings.is_opaque |= name.iter().any(|byte| b"<{\"".contains(byte) || *byte < b' ');
        if let Some((name, value)) = form_urlencoded::parse(&piece.start).next() {
            findings.note_name(&name);
            findings.note_field(&name, &value);
        }
        // Some servers also split at `;`.
        let behind_semicolons = piece.start.split(|byte| *byte == b';').skip(1);
        for (name, value) in behind_semicolons.flat_map(form_urlencoded::parse) {
            findings.is_opaque |= !value.is_empty();
            if is_method_field(&name) {
                findings.note_methods(&value);
            }
        }
    }
    Ok(count)
}
