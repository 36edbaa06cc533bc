//! Finds where the messages of gRPC and Connect end. Their peers take turns, so no byte of a whole message may wait.

use hyper::header::{CONTENT_TYPE, HeaderMap};

use super::{Next, Redaction};
use crate::body::Cut;

/// A byte of flags, and the length in four.
const PREFIX_BYTES: usize = 5;
const COMPRESSED: u8 = 1;

/// How far the present message has come.
#[derive(Default)]
pub(super) struct Messages {
    prefix: Vec<u8>,
    left: usize,
}

impl Messages {
    /// `None` for a reply of any other type.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let kind = headers.get(CONTENT_TYPE)?.to_str().ok()?.to_ascii_lowercase();
        let is_grpc = kind.starts_with("application/grpc") && !kind.contains("-text");
        (is_grpc || kind.starts_with("application/connect+")).then(Self::default)
    }

    /// Takes in `data`, and gives the bytes that may go on.
    pub(super) fn pass(
        &mut self,
        redaction: &mut Redaction,
        mut data: &[u8],
    ) -> Result<Vec<u8>, Cut> {
        let mut passed = Vec::new();
        while !data.is_empty() {
            let wanted = if self.left > 0 { self.left } else { PREFIX_BYTES - self.prefix.len() };
            let piece;
            (piece, data) = data.split_at(wanted.min(data.len()));
            if self.left > 0 {
                self.left -= piece.len();
            } else {
                self.prefix.extend(piece);
                if let [flags, a, b, c, d] = *self.prefix {
                    if flags & COMPRESSED != 0 {
                        return Err(Cut(
                            "a message is compressed, so hb cannot look for its secret".into(),
                        ));
                    }
                    self.left = u32::from_be_bytes([a, b, c, d]) as usize;
                    self.prefix.clear();
                }
            }
            let has_ended = self.left == 0 && self.prefix.is_empty();
            passed.extend(redaction.pass(piece, if has_ended { Next::Never } else { Next::Soon }));
        }
        Ok(passed)
    }
}
