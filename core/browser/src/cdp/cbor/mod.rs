//! The dialect of CBOR in which Chromium keeps its DevTools messages.
//!
//! On a pipe that carries JSON, Chromium converts each message, which is a third of the time of a
//! large snapshot. General CBOR libraries cannot read the dialect, since it gives two types a new meaning:
//!
//! - A byte string is text in UTF-16, unless [`BINARY`] comes before it.
//! - A map or an array is inside an [`ENVELOPE`], which gives its length, so a reader can skip it.

mod read;
mod write;

pub(super) use self::read::{from_slice, length_after_header};
pub(super) use self::write::to_vec;

/// Four bytes of length follow this.
const ENVELOPE: [u8; 3] = [0xd8, 0x18, 0x5a];
pub(super) const HEADER_BYTES: usize = ENVELOPE.len() + 4;

const ARRAY: u8 = 0x9f;
const MAP: u8 = 0xbf;
const BINARY: u8 = 0xd6;
const FALSE: u8 = 0xf4;
const TRUE: u8 = 0xf5;
const NULL: u8 = 0xf6;
const DOUBLE: u8 = 0xfb;
/// Ends an array or a map.
const END: u8 = 0xff;

/// These types are in the top three bits of a byte, and a number or a length comes with each.
const UNSIGNED: u8 = 0;
const NEGATIVE: u8 = 1;
const UTF16: u8 = 2;
const UTF8: u8 = 3;

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(bytes: &[u8]) -> Option<Value> {
        from_slice(bytes).ok()
    }

    #[test]
    fn values_survive_a_round_trip() {
        let value = json!({
            "numbers": [0, 23, 24, 70_000, -1, -25, i32::MIN, 1_i64 << 40, 0.5, -1e300],
            "texts": ["", "tea", "注文 🙂", "a\0b", "long".repeat(100)],
            "others": [null, true, false, {}, [[]]],
        });
        assert_eq!(read(&to_vec(&value)), Some(value));
    }

    #[test]
    fn chromiums_own_types_read_as_they_do_in_its_json() {
        assert_eq!(read(&[BINARY, 0x43, b't', b'e', b'a']), Some(json!("dGVh")));
        assert_eq!(read(&[0x44, b'a', 0, 0x3d, 0xd8]), Some(json!("a\u{fffd}")));
        let double = |number: f64| read(&[&[DOUBLE], &number.to_be_bytes()[..]].concat());
        assert_eq!(double(2.0), Some(json!(2)));
        assert_eq!(double(f64::NAN), Some(Value::Null));
    }

    #[test]
    fn cut_or_endlessly_nested_input_is_an_error() {
        let whole = to_vec(&json!({ "a": [1.5, "é", 300, { "b": "c" }] }));
        for end in 0..whole.len() {
            assert_eq!(read(&whole[..end]), None, "{end}");
        }
        assert_eq!(read(&[ARRAY; 100_000]), None);
        assert_eq!(read(&[0x7b, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff]), None);
    }
}
