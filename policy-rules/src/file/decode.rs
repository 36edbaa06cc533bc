//! Turns a file's bytes into text, whichever way an editor saved them.

use super::error::{Fault, PolicyError, Source};

/// The text, with no byte-order mark and with `\n` at the end of each line.
pub(super) fn text(bytes: &[u8]) -> Result<String, PolicyError> {
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err(Fault::new("the file is in UTF-32", SAVE_AS_UTF8).into());
        }
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    // Old DOS tools end a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a');
    Ok(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n"))
}

const SAVE_AS_UTF8: &str = "save it as UTF-8";

fn utf8(bytes: &[u8]) -> Result<String, PolicyError> {
    str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
        let at = error.valid_up_to();
        let message = "the file is not in UTF-8, but perhaps in Windows-1252 or Shift JIS";
        let fault = Fault::new(message, SAVE_AS_UTF8).at(at..at + '\u{fffd}'.len_utf8());
        Source::new(&String::from_utf8_lossy(bytes)).locate(fault)
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, PolicyError> {
    let (pairs, odd_byte) = bytes.as_chunks();
    match char::decode_utf16(pairs.iter().copied().map(unit)).collect() {
        Ok(text) if odd_byte.is_empty() => Ok(text),
        _ => {
            let message =
                "the file starts as UTF-16 but does not go on so, as when two tools wrote to it";
            Err(Fault::new(message, SAVE_AS_UTF8).into())
        }
    }
}
