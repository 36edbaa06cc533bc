//! What a command hands to its caller, and the helpers that keep a result within its size limit.

use hb_api::browser::Output;
use hb_api::{Code, Fault, MAX_CHARS, Remarks, Result};

/// The result of a command.
#[derive(Default)]
pub struct Performed {
    pub output: Output,
    /// What hb has to say about it, such as that it was cut short.
    pub remarks: Remarks,
    /// A file for the caller to save, and then to name with [`Output::set_path`].
    pub attachment: Option<Attachment>,
}

/// Data that is too large for a result, or is not text.
pub struct Attachment {
    pub kind: AttachmentKind,
    pub bytes: Vec<u8>,
}

/// The format of an [`Attachment`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AttachmentKind {
    Png,
    /// UTF-8 text.
    Text,
    Binary,
}

impl From<Output> for Performed {
    fn from(output: Output) -> Self {
        Self { output, ..Self::default() }
    }
}

impl From<()> for Performed {
    fn from((): ()) -> Self {
        Self::default()
    }
}

impl Performed {
    /// A result that lists at most `limit` of `count` things, and says so if that is not all.
    pub(crate) fn listing(output: Output, things: &str, limit: usize, count: usize) -> Self {
        let cut =
            (count > limit).then(|| format!("Only the {limit} {things} are listed, of {count}."));
        Self { output, remarks: Remarks { cut, note: None }, attachment: None }
    }
}

/// As much of a long text as fits in one result.
#[derive(Debug)]
pub(crate) struct Piece {
    pub(crate) text: String,
    pub(crate) next_offset: Option<usize>,
}

impl Piece {
    /// The piece that starts `offset` characters into `text`. If possible, it ends with a whole line.
    pub(crate) fn of(text: &str, offset: usize) -> Result<Self> {
        let mut starts = text.char_indices().map(|(index, _)| index).chain([text.len()]);
        let Some(rest) = starts.nth(offset).and_then(|start| text.get(start..)) else {
            let message = format!("The text has only {} characters.", text.chars().count());
            return Err(bad_offset(message));
        };
        let Some((limit, _)) = rest.char_indices().nth(MAX_CHARS) else {
            return Ok(Self { text: rest.into(), next_offset: None });
        };
        let fitting = rest.get(..limit).unwrap_or_default();
        let line_end = fitting.rfind('\n').filter(|end| *end > limit / 2);
        let piece = line_end.and_then(|end| fitting.get(..=end)).unwrap_or(fitting);
        Ok(Self { text: piece.into(), next_offset: Some(offset + piece.chars().count()) })
    }
}

pub(crate) fn bad_offset(message: String) -> Fault {
    Fault::new(Code::Usage, message, "Give a `next_offset`, or no offset.")
}

/// As much of `text` as fits in the result's `field`. If that is not all, `remarks` say so.
pub(crate) fn truncate(field: &str, text: &str, remarks: &mut Remarks) -> String {
    let start: String = text.chars().take(MAX_CHARS).collect();
    if start.len() < text.len() {
        let count = text.chars().count();
        remarks.add_cut(format!("`{field}` has only the first {MAX_CHARS} of {count} characters."));
    }
    start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_capped_and_add_up_to_the_whole() {
        for text in ["注文する\n".repeat(30_001), "é".repeat(100_000), String::new()] {
            let mut read = String::new();
            let mut next_offset = Some(0);
            while let Some(offset) = next_offset {
                let piece = Piece::of(&text, offset).unwrap();
                assert!(piece.text.chars().count() <= MAX_CHARS);
                read += &piece.text;
                next_offset = piece.next_offset;
            }
            assert_eq!(read, text);
        }
        assert_eq!(Piece::of("ab", 3).unwrap_err().code, Code::Usage);
    }
}
