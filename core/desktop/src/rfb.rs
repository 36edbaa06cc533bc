//! Cuts what a VNC viewer sends into its messages (RFC 6143), so that its input can be dropped while it only watches.

/// The version, the choice of no authentication, and the wish to share.
const GREETINGS: [usize; 3] = [12, 1, 1];

const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Viewer {
    unread: Vec<u8>,
    greetings: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Said {
    pub bytes: Vec<u8>,
    /// Whether it changes anything on the desktop. To let go of a key does not.
    pub is_input: bool,
}

impl Viewer {
    /// The messages that are now whole. `None` if one is not known, since its end is not known either.
    pub fn hear(&mut self, bytes: &[u8]) -> Option<Vec<Said>> {
        self.unread.extend(bytes);
        let mut all = Vec::new();
        while !self.unread.is_empty() {
            let (size, is_input) = self.next().filter(|it| it.0 <= MAX_MESSAGE_BYTES)?;
            if size > self.unread.len() {
                break;
            }
            self.greetings += 1;
            all.push(Said { bytes: self.unread.drain(..size).collect(), is_input });
        }
        Some(all)
    }

    /// A length that has not come yet reads as 0, which still leaves the message short.
    fn next(&self) -> Option<(usize, bool)> {
        let number = |from: usize, to: usize| {
            self.unread
                .get(from..to)
                .unwrap_or_default()
                .iter()
                .fold(0, |sum, it| sum << 8 | usize::from(*it))
        };
        if let Some(size) = GREETINGS.get(self.greetings) {
            return Some((*size, false));
        }
        Some(match self.unread.first()? {
            0 => (20, false),
            2 => (4 + 4 * number(2, 4), false),
            // A request for one update, and for all.
            3 | 150 => (10, false),
            // A fence.
            248 => (9 + number(8, 9), false),
            4 => (8, number(1, 2) != 0),
            5 => (6, true),
            // The clipboard. Its extended form has a negative length.
            6 => (8 + (number(4, 8) as i32).unsigned_abs() as usize, true),
            251 => (8 + 16 * number(6, 7), true),
            // A key with its scan code.
            255 => (12, number(2, 4) != 0),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_is_told_from_the_rest_however_the_bytes_are_cut() {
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
        let stream = messages.map(|it| it.0).concat();
        for size in 1..=stream.len() {
            let mut viewer = Viewer::default();
            let heard: Vec<_> =
                stream.chunks(size).flat_map(|it| viewer.hear(it).unwrap()).collect();
            assert_eq!(
                heard,
                messages.map(|(bytes, is_input)| Said { bytes: bytes.into(), is_input })
            );
            assert_eq!(viewer.hear(&[77]), None);
        }
    }
}
