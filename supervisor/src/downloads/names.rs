//! Turns the names that the guest sends into safe, unused file names.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use hb_policy::inert;

const MAX_NAME_BYTES: usize = 255;

/// One path component from the guest.
pub(super) struct FileName {
    pub(super) given: OsString,
    /// With `_` for each character that could mislead a terminal or its reader.
    sanitized: Vec<u8>,
}

impl FileName {
    /// Returns `None` unless `given` is a single ordinary component.
    pub(super) fn new(given: OsString) -> Option<Self> {
        let bytes = given.as_bytes();
        if matches!(bytes, b"" | b"." | b"..")
            || bytes.contains(&b'/')
            || bytes.len() > MAX_NAME_BYTES
        {
            return None;
        }
        let mut sanitized = Vec::new();
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars().map(String::from) {
                let is_safe = inert(&character) == character;
                sanitized.extend(if is_safe { character.as_bytes() } else { b"_" });
            }
            sanitized.extend(chunk.invalid());
        }
        Some(Self { given, sanitized })
    }

    /// `report (1).pdf`, or `report.pdf` for the number 0, followed by `suffix`. The stem is shortened to fit.
    pub(super) fn numbered(&self, number: usize, suffix: &str) -> OsString {
        let name = &self.sanitized;
        let dot = name.iter().rposition(|byte| *byte == b'.');
        let dot = dot.filter(|index| *index > 0 && name.len() - index < 16);
        let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
        let number = if number == 0 { String::new() } else { format!(" ({number})") };
        let tail = [number.as_bytes(), extension, suffix.as_bytes()].concat();
        let mut length = stem.len().min(MAX_NAME_BYTES - tail.len());
        // Never split a UTF-8 character.
        while length > 0 && stem.get(length).is_some_and(|byte| byte & 0xc0 == 0x80) {
            length -= 1;
        }
        OsStr::from_bytes(&[stem.get(..length).unwrap_or(stem), &tail].concat()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longest_name_has_room_for_a_number() {
        let name = FileName::new(format!("a{}.txt", "あ".repeat(83)).into()).unwrap();
        let name = name.numbered(12, "").into_string().unwrap();
        assert!(name.len() <= MAX_NAME_BYTES && name.ends_with("あ (12).txt"), "{name}");
    }
}
