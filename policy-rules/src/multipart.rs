//! Splits a multipart body at its delimiters. The engine and the proxy's previews both use this, so
//! a person is shown the same parts that were judged.

use std::io::{self, BufRead};

use crate::piece::{Piece, PieceEnd, next_piece_with_end};

/// Reads a multipart body of any size, a line at a time.
pub struct Reader<R> {
    body: R,
    delimiter: String,
}

/// The bytes between two delimiters, or before the first or after the last.
///
/// A section begins right after the boundary, so that after the closing delimiter begins with `--`.
/// The line break before the next delimiter is not part of it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Section {
    /// Its first bytes.
    pub start: Vec<u8>,
    /// Its full size.
    pub size: u64,
}

impl<R: BufRead> Reader<R> {
    /// `boundary` is the parameter of that name in the `Content-Type`.
    pub fn new(body: R, boundary: &str) -> Self {
        Self { body, delimiter: format!("--{boundary}") }
    }

    /// Up to `max_sections` sections, each with up to `max_bytes` of its start, and whether they are all.
    ///
    /// The first is the preamble, which is usually empty.
    pub fn sections(
        mut self,
        max_sections: usize,
        max_bytes: usize,
    ) -> io::Result<(Vec<Section>, bool)> {
        let mut sections = Vec::new();
        let mut section = Section::default();
        let mut line_break_bytes = 0;
        while let Some((line, end)) = self.next_line(max_bytes + self.delimiter.len())? {
            let mut content = line.start.as_slice();
            if let Some(rest) = self.after_delimiter(content) {
                section.size = section.size.saturating_sub(line_break_bytes);
                section.start.truncate(usize::try_from(section.size).unwrap_or(usize::MAX));
                sections.push(std::mem::take(&mut section));
                if sections.len() >= max_sections {
                    return Ok((sections, false));
                }
                content = rest;
            }
            let newline = end.is_terminated.then_some(&b'\n');
            let room = max_bytes - section.start.len();
            section.start.extend(content.iter().chain(newline).take(room));
            let delimiter_bytes = (line.start.len() - content.len()) as u64;
            section.size += line.size - delimiter_bytes + u64::from(end.is_terminated);
            line_break_bytes = if end.last_byte == Some(b'\r') { 2 } else { 1 };
        }
        sections.push(section);
        Ok((sections, true))
    }

    pub(crate) fn next_line(&mut self, max_bytes: usize) -> io::Result<Option<(Piece, PieceEnd)>> {
        next_piece_with_end(&mut self.body, b'\n', max_bytes)
    }

    /// The rest of `line`, if it begins with the delimiter.
    pub(crate) fn after_delimiter<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        line.strip_prefix(self.delimiter.as_bytes())
    }

    pub(crate) fn delimiter(&self) -> &str {
        &self.delimiter
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(body: &str, max_sections: usize, max_bytes: usize) -> (Vec<(String, u64)>, bool) {
        let reader = Reader::new(body.as_bytes(), "b");
        let (sections, is_complete) = reader.sections(max_sections, max_bytes).unwrap();
        let as_text = |section: Section| (String::from_utf8(section.start).unwrap(), section.size);
        (sections.into_iter().map(as_text).collect(), is_complete)
    }

    #[test]
    fn sections_exclude_the_delimiter_and_the_line_break_before_it() {
        let (sections, is_complete) =
            split("--b\r\nA: 1\r\n\r\nx--b\r\n--b\n\ny\n--b--\r\n", 9, 99);
        let expected = ["", "\r\nA: 1\r\n\r\nx--b", "\n\ny", "--\r\n"];
        assert_eq!(sections, expected.map(|text| (text.to_owned(), text.len() as u64)));
        assert!(is_complete);
    }

    #[test]
    fn long_section_keeps_its_start_and_its_exact_size() {
        let body = format!("--b\n{}\r\n--b--", "x".repeat(200_000));
        assert_eq!(split(&body, 9, 4).0[1], ("\nxxx".to_owned(), 200_001));
    }

    #[test]
    fn sections_past_the_limit_are_reported_as_left_out() {
        let (sections, is_complete) = split("--b\n1\n--b\n2\n--b--", 2, 99);
        assert_eq!((sections.len(), is_complete), (2, false));
    }
}
