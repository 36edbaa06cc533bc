//! Shows every field of a form or of JSON, by cutting long values short.

use std::io::{self, BufRead};

use hb_policy::{Piece, inert, next_piece};

use super::mask::{Masker, cut_mark};
use super::{MAX_CHARACTERS, MAX_FIELDS, Shown, WINDOW};

/// What is shown of a long value in JSON, and at least of one in a form.
const VALUE_CHARACTERS: usize = 160;

/// One decoded field to a line.
pub(super) fn form(mut body: impl BufRead, masker: &mut Masker) -> io::Result<Shown> {
    let mut pieces = Vec::new();
    while pieces.len() <= MAX_FIELDS
        && let Some(piece) = next_piece(&mut body, b'&', 9 * MAX_CHARACTERS)?
    {
        pieces.push(piece);
    }
    let is_short = pieces.iter().map(|piece| piece.size).sum::<u64>() <= MAX_CHARACTERS as u64;
    let room =
        if is_short { MAX_CHARACTERS } else { VALUE_CHARACTERS.max(MAX_CHARACTERS / pieces.len()) };
    let mut partial = false;
    let lines = pieces.iter().map(|Piece { start, size }| {
        let unread = size - start.len() as u64;
        let line = inert(&masker.field(&String::from_utf8_lossy(start), unread));
        let is_cut = line.chars().nth(room).is_some();
        partial |= is_cut || unread > 0;
        if is_cut { format!("{line:.room$}{}", cut_mark(*size)) } else { line }
    });
    let text = lines.collect::<Vec<_>>().join("\n");
    Ok(Shown { text, partial, lists_fields: true })
}

/// The start of a JSON text, with its long strings cut short, and whether anything was left out.
pub(super) fn shortened_json(body: impl BufRead) -> io::Result<(Vec<u8>, bool)> {
    let (mut text, mut is_cut) = (Vec::new(), false);
    let mut bytes = body.bytes();
    while let Some(byte) = bytes.next().transpose()? {
        if text.len() >= WINDOW {
            return Ok((text, true));
        }
        text.push(byte);
        if byte != b'"' {
            continue;
        }
        let (mut size, mut kept, mut escaped) = (0, 0, false);
        while let Some(byte) = bytes.next().transpose()?.filter(|byte| escaped || *byte != b'"') {
            // Neither an escape nor a character is cut in half.
            if size == kept
                && (kept < VALUE_CHARACTERS || escaped || byte & 0xc0 == 0x80 && kept < WINDOW)
            {
                text.push(byte);
                kept += 1;
            }
            size += 1;
            escaped = !escaped && byte == b'\\';
        }
        if size > kept {
            text.extend(cut_mark(size as u64).bytes());
            is_cut = true;
        }
        text.push(b'"');
    }
    Ok((text, is_cut))
}
