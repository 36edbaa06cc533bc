//! Splits what a VNC viewer sends into RFB messages (RFC 6143), so that its input can be dropped while it only watches.

/// The sizes of the handshake's messages: the protocol version, the security type, and ClientInit.
const HANDSHAKE_SIZES: [usize; 3] = [12, 1, 1];

const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct ViewerStream {
    unread: Vec<u8>,
    messages_read: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ViewerMessage {
    pub bytes: Vec<u8>,
    /// Whether the message changes anything on the desktop. Releasing a key does not count.
    pub is_input: bool,
}

impl ViewerStream {
    /// Returns the messages that `bytes` complete. `None` at an unknown message, since its length is unknown too.
    pub fn push(&mut self, bytes: &[u8]) -> Option<Vec<ViewerMessage>> {
        self.unread.extend(bytes);
        let mut messages = Vec::new();
        while !self.unread.is_empty() {
            let (size, is_input) = self.peek().filter(|(size, _)| *size <= MAX_MESSAGE_BYTES)?;
            if size > self.unread.len() {
                break;
            }
            self.messages_read += 1;
            messages.push(ViewerMessage { bytes: self.unread.drain(..size).collect(), is_input });
        }
        Some(messages)
    }

    /// The size of the next message, and whether it is input.
    ///
    /// A length field that has not arrived reads as 0. The size then still exceeds what has arrived.
    fn peek(&self) -> Option<(usize, bool)> {
        let number = |from: usize, to: usize| {
            self.unread
                .get(from..to)
                .unwrap_or_default()
                .iter()
                .fold(0, |sum, byte| sum << 8 | usize::from(*byte))
        };
        if let Some(size) = HANDSHAKE_SIZES.get(self.messages_read) {
            return Some((*size, false));
        }
        Some(match self.unread.first()? {
            // SetPixelFormat, then SetEncodings.
            0 => (20, false),
            2 => (4 + 4 * number(2, 4), false),
            // FramebufferUpdateRequest and EnableContinuousUpdates.
            3 | 150 => (10, false),
            // ClientFence.
            248 => (9 + number(8, 9), false),
            // KeyEvent, then PointerEvent.
            4 => (8, number(1, 2) != 0),
            5 => (6, true),
            // ClientCutText. Its extended form has a negative length.
            6 => (8 + (number(4, 8) as i32).unsigned_abs() as usize, true),
            // SetDesktopSize.
            251 => (8 + 16 * number(6, 7), true),
            // QEMU's extended key event.
            255 => (12, number(2, 4) != 0),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_is_recognised_however_the_stream_is_split() {
        let messages: [(&[u8], bool); 8] = [
            (b"RFB 003.008\n", false),
            (&[1], false),
            (&[1], false),
            (&[2, 0, 0, 1, 5, 5, 5, 5], false),
            (&[4, 1, 0, 0, 0, 0, 0, 97], true),
            (&[4, 0, 0, 0, 0, 0, 0, 97], false),
            (&[6, 0, 0, 0, 255, 255, 255, 254, 3, 3], true),
            (&[5, 1, 0, 9, 0, 9], true),
        ];
        let stream = messages.map(|(bytes, _)| bytes).concat();
        for size in 1..=stream.len() {
            let mut viewer = ViewerStream::default();
            let received: Vec<_> =
                stream.chunks(size).flat_map(|chunk| viewer.push(chunk).unwrap()).collect();
            assert_eq!(
                received,
                messages.map(|(bytes, is_input)| ViewerMessage { bytes: bytes.into(), is_input })
            );
            assert_eq!(viewer.push(&[77]), None);
        }
    }
}
