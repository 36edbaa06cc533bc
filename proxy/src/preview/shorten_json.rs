//! Shows every field of long JSON, by cutting its long strings and lists short.

use std::collections::HashSet;
use std::io::{self, BufRead, Bytes};

use memchr::memmem;

use super::mask::cut_mark;
use super::shown::{VALUE_CHARACTERS, WINDOW_BYTES};

/// How many items of a long JSON list are shown.
const LIST_ITEMS: usize = 10;

/// The start of a JSON text, with its long strings and lists cut short, and whether anything was left out.
pub(super) fn shortened_json(body: impl BufRead) -> io::Result<(Vec<u8>, bool)> {
    let mut text = Vec::new();
    let mut is_cut = false;
    // For each open bracket: if it starts a list, its position and the number of commas so far.
    let mut open: Vec<Option<(usize, usize)>> = Vec::new();
    let mut bytes = body.bytes();
    while let Some(byte) = bytes.next().transpose()? {
        if text.len() >= WINDOW_BYTES {
            return Ok((text, true));
        }
        text.push(byte);
        match (byte, open.last_mut()) {
            (b'"', _) => is_cut |= copy_string(&mut bytes, &mut text)?,
            (b'[' | b'{', _) => open.push((byte == b'[').then_some((text.len(), 0))),
            (b']' | b'}', _) => drop(open.pop()),
            (b',', Some(Some((_, commas)))) if *commas + 1 < LIST_ITEMS => *commas += 1,
            (b',', Some(Some((start, _)))) => {
                finish_list(&mut bytes, &mut text, *start)?;
                open.pop();
                is_cut = true;
            }
            _ => {}
        }
    }
    Ok((text, is_cut))
}

/// Copies the rest of a string, and returns whether it was cut short.
fn copy_string(bytes: &mut Bytes<impl BufRead>, text: &mut Vec<u8>) -> io::Result<bool> {
    let mut size = 0;
    let mut kept = 0;
    let mut escaped = false;
    while let Some(byte) = bytes.next().transpose()?.filter(|byte| escaped || *byte != b'"') {
        // Neither an escape nor a character is cut in half.
        let is_inside = escaped || byte & 0xc0 == 0x80 && kept < WINDOW_BYTES;
        if size == kept && (kept < VALUE_CHARACTERS || is_inside) {
            text.push(byte);
            kept += 1;
        }
        size += 1;
        escaped = !escaped && byte == b'\\';
    }
    if size > kept {
        text.extend(cut_mark(size as u64).bytes());
    }
    text.push(b'"');
    Ok(size > kept)
}

/// Reads the rest of the list that begins at `start` in `text`. Only the items with a new key are copied.
fn finish_list(
    bytes: &mut Bytes<impl BufRead>,
    text: &mut Vec<u8>,
    start: usize,
) -> io::Result<()> {
    let mut shown_keys = HashSet::new();
    let mut item = Vec::new();
    let mut string = Vec::new();
    let mut has_new_key = false;
    let mut skipped = 0;
    let mut depth = 0_usize;
    while text.len() < WINDOW_BYTES
        && let Some(byte) = bytes.next().transpose()?
    {
        item.truncate(WINDOW_BYTES);
        item.push(byte);
        match byte {
            b'"' => {
                string = vec![byte];
                copy_string(bytes, &mut string)?;
                item.extend(string.iter().skip(1));
            }
            b':' if !has_new_key && !shown_keys.contains(&string) => {
                has_new_key =
                    memmem::find(text.get(start..).unwrap_or_default(), &string).is_none();
                shown_keys.insert(string.clone());
            }
            b',' | b']' | b'}' if depth == 0 => {
                item.pop();
                if std::mem::take(&mut has_new_key) {
                    text.extend(item.iter().chain(b","));
                } else {
                    skipped += 1;
                }
                item.clear();
                if byte != b',' {
                    break;
                }
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    text.extend(format!("\"… ({skipped} more items)\"]").bytes());
    Ok(())
}
