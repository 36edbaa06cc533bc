//! Decodes the text files that people edit: policies, settings, secrets and adapters.

use encoding_rs::{Encoding, UTF_8};

/// Why a file is not usable text. It displays as a clause, and the remedy is always to save the file as UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// It has no byte-order mark, and is not valid UTF-8.
    #[error("the file is not in UTF-8, but perhaps in Windows-1252 or Shift JIS")]
    InvalidUtf8,
    /// It has the byte-order mark of UTF-16, and is not valid UTF-16.
    #[error("the file starts as UTF-16 but does not continue so, as when two tools wrote to it")]
    InvalidUtf16,
    /// One of its first characters is NUL.
    #[error("the file seems to be in UTF-32, or in UTF-16 without a byte-order mark")]
    WideEncoding,
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark. The text has no mark, and its lines end in `\n`.
pub fn decode_text(bytes: &[u8]) -> Result<String, DecodeError> {
    let (text, encoding, had_errors) = UTF_8.decode(bytes);
    if text.chars().take(3).any(|character| character == '\0') {
        return Err(DecodeError::WideEncoding);
    }
    if had_errors {
        let is_utf8 = encoding == UTF_8;
        return Err(if is_utf8 { DecodeError::InvalidUtf8 } else { DecodeError::InvalidUtf16 });
    }
    // Converting a file can leave a second mark, and old DOS tools end a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a');
    Ok(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n"))
}

/// Removes UTF-8's byte-order mark, for input that is streamed or must otherwise stay byte for byte.
pub fn strip_bom(bytes: &[u8]) -> &[u8] {
    match Encoding::for_bom(bytes) {
        Some((encoding, length)) if encoding == UTF_8 => bytes.get(length..).unwrap_or_default(),
        _ => bytes,
    }
}
