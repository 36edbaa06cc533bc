//! Reads a stream up to a separator, in bounded memory.

use std::io::{self, BufRead, Read};

/// The bytes before a separator.
#[derive(Debug, Default)]
pub struct Piece {
    /// Its first bytes.
    pub start: Vec<u8>,
    /// Its full size.
    pub size: u64,
}

/// How a piece ended.
#[derive(Default)]
pub(crate) struct PieceEnd {
    /// The last byte before the separator.
    pub(crate) last_byte: Option<u8>,
    /// False if the stream ended with no separator.
    pub(crate) is_terminated: bool,
}

/// Reads up to the next `separator`, and keeps the first `max_bytes`. `None` at the end of `body`.
pub fn next_piece(
    body: &mut impl BufRead,
    separator: u8,
    max_bytes: usize,
) -> io::Result<Option<Piece>> {
    Ok(next_piece_with_end(body, separator, max_bytes)?.map(|(piece, _)| piece))
}

pub(crate) fn next_piece_with_end(
    body: &mut impl BufRead,
    separator: u8,
    max_bytes: usize,
) -> io::Result<Option<(Piece, PieceEnd)>> {
    let mut piece = Piece::default();
    let mut end = PieceEnd::default();
    let mut chunk = Vec::new();
    while !end.is_terminated {
        chunk.clear();
        if body.by_ref().take(64 << 10).read_until(separator, &mut chunk)? == 0 {
            return Ok((piece.size > 0).then_some((piece, end)));
        }
        end.is_terminated = chunk.pop_if(|last| *last == separator).is_some();
        piece.start.extend(chunk.iter().take(max_bytes - piece.start.len()));
        piece.size += chunk.len() as u64;
        end.last_byte = chunk.last().copied().or(end.last_byte);
    }
    Ok(Some((piece, end)))
}
