//! Finds where the messages of gRPC and Connect end. A peer waits for each whole message before it
//! answers, so redaction must not hold back any byte of one.

use hyper::header::{CONTENT_TYPE, HeaderMap};

use super::{MoreInput, Redaction};
use crate::http::body::BodyError;

/// One byte of flags, and four of length.
const PREFIX_BYTES: usize = 5;
const COMPRESSED: u8 = 1;

/// The position in the current message.
#[derive(Default)]
pub(super) struct GrpcMessages {
    prefix: Vec<u8>,
    left: usize,
}

impl GrpcMessages {
    /// `None` for a reply of any other type.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let kind = headers.get(CONTENT_TYPE)?.to_str().ok()?.to_ascii_lowercase();
        let is_grpc = kind.starts_with("application/grpc") && !kind.contains("-text");
        (is_grpc || kind.starts_with("application/connect+")).then(Self::default)
    }

    /// Consumes `data`, and returns the bytes that may be forwarded.
    pub(super) fn feed(
        &mut self,
        redaction: &mut Redaction,
        mut data: &[u8],
    ) -> Result<Vec<u8>, BodyError> {
        let mut passed = Vec::new();
        while !data.is_empty() {
            let wanted = if self.left > 0 { self.left } else { PREFIX_BYTES - self.prefix.len() };
            let chunk;
            (chunk, data) = data.split_at(wanted.min(data.len()));
            if self.left > 0 {
                self.left -= chunk.len();
            } else {
                self.prefix.extend(chunk);
                if let [flags, a, b, c, d] = *self.prefix {
                    if flags & COMPRESSED != 0 {
                        return Err(BodyError(
                            "a message is compressed, so hb cannot look for its secret".into(),
                        ));
                    }
                    self.left = u32::from_be_bytes([a, b, c, d]) as usize;
                    self.prefix.clear();
                }
            }
            let has_ended = self.left == 0 && self.prefix.is_empty();
            passed.extend(
                redaction.feed(chunk, if has_ended { MoreInput::Never } else { MoreInput::Soon }),
            );
        }
        Ok(passed)
    }
}
