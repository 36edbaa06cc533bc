//! Reads a URL-encoded form of any size, a field at a time.

use std::io::{self, BufRead};

use url::form_urlencoded;

use super::{BodyFacts, MAX_BYTES};
use crate::method::is_method_field;
use crate::piece::next_piece;

/// Adds the form's fields to `facts`, and returns their number.
pub(super) fn read(mut body: impl BufRead, facts: &mut BodyFacts) -> io::Result<usize> {
    let mut count = 0;
    while let Some(piece) = next_piece(&mut body, b'&', 3 * MAX_BYTES + 1024)? {
        count += 1;
        let name = piece.start.split(|byte| *byte == b'=').next().unwrap_or_default();
        // A browser would encode these characters, so the body is not really a form.
        facts.is_opaque |= name.iter().any(|byte| b"<{\"".contains(byte) || *byte < b' ');
        if let Some((name, value)) = form_urlencoded::parse(&piece.start).next() {
            facts.note_name(&name);
            facts.fields.note_top_level_name(&name);
            facts.fields.note_value(&name, &value);
            facts.note_field(&name, &value);
        }
        // Some servers also split at `;`.
        let behind_semicolons = piece.start.split(|byte| *byte == b';').skip(1);
        for (name, value) in behind_semicolons.flat_map(form_urlencoded::parse) {
            if !value.is_empty() {
                facts.is_opaque = true;
                facts.fields.mark_incomplete();
            }
            if is_method_field(&name) {
                facts.note_methods(&value);
            }
        }
    }
    Ok(count)
}
