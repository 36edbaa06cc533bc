//! Reads a value as if Chromium had converted it to JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::value::Error;
use serde::de::{DeserializeSeed, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

use super::{
    ARRAY, BINARY, DOUBLE, END, ENVELOPE, FALSE, HEADER_BYTES, MAP, NEGATIVE, NULL, TRUE, UNSIGNED,
    UTF8, UTF16,
};

/// Bounds the recursion.
const MAX_DEPTH: usize = 128;

/// A field of the type `&[u8]` gets its value unread, for a later call of this function.
pub(in crate::cdp) fn from_slice<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    T::deserialize(&mut Reader { rest: bytes, depth: 0 })
}

/// The number of bytes in the envelope that `bytes` start with, if they do.
pub(in crate::cdp) fn length_after_header(bytes: &[u8]) -> Option<usize> {
    let length = bytes.strip_prefix(&ENVELOPE)?.first_chunk()?;
    u32::from_be_bytes(*length).try_into().ok()
}

struct Reader<'a> {
    rest: &'a [u8],
    depth: usize,
}

fn malformed() -> Error {
    Error::custom("it has sent a malformed message")
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], Error> {
        self.rest.split_off(..count).ok_or_else(malformed)
    }

    fn byte(&mut self) -> Result<u8, Error> {
        self.rest.split_off_first().copied().ok_or_else(malformed)
    }

    /// Takes the next byte if it is `wanted`.
    fn accept(&mut self, wanted: u8) -> bool {
        self.rest.first() == Some(&wanted) && self.byte().is_ok()
    }

    fn big_endian(&mut self, count: usize) -> Result<u64, Error> {
        Ok(self.take(count)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// The number that is in the low bits of `first`, or in the bytes after it.
    fn number(&mut self, first: u8) -> Result<u64, Error> {
        match first & 0x1f {
            small @ ..24 => Ok(small.into()),
            size @ 24..28 => self.big_endian(1 << (size - 24)),
            _ => Err(malformed()),
        }
    }

    fn string(&mut self, first: u8) -> Result<&'a [u8], Error> {
        let length = self.number(first)?;
        self.take(length.try_into().map_err(|_| malformed())?)
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth == MAX_DEPTH {
            return Err(malformed());
        }
        self.depth += 1;
        let value = read(self)?;
        self.depth -= 1;
        if self.accept(END) { Ok(value) } else { Err(malformed()) }
    }

    fn is_at_end(&self) -> bool {
        self.rest.first() == Some(&END)
    }
}

/// JSON has no infinity, and writes a whole number in the same way whatever its type.
fn visit_double<'a, V: Visitor<'a>>(number: f64, visitor: V) -> Result<V::Value, Error> {
    if !number.is_finite() {
        visitor.visit_unit()
    } else if number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
        visitor.visit_i64(number as i64)
    } else {
        visitor.visit_f64(number)
    }
}

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.rest.starts_with(&ENVELOPE) {
            self.take(HEADER_BYTES)?;
        }
        let first = self.byte()?;
        match (first, first >> 5) {
            (_, UTF8) => {
                let bytes = self.string(first)?;
                match str::from_utf8(bytes) {
                    Ok(text) => visitor.visit_borrowed_str(text),
                    Err(_) => visitor.visit_str(&String::from_utf8_lossy(bytes)),
                }
            }
            (_, UTF16) => {
                let units = self.string(first)?.as_chunks().0.iter().copied();
                // A JavaScript string can hold a lone surrogate, and a Rust string cannot.
                let characters = char::decode_utf16(units.map(u16::from_le_bytes))
                    .map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER));
                visitor.visit_string(characters.collect())
            }
            (_, UNSIGNED) => visitor.visit_u64(self.number(first)?),
            (_, NEGATIVE) => {
                visitor.visit_i64(-1 - i64::try_from(self.number(first)?).map_err(|_| malformed())?)
            }
            (MAP, _) => self.nested(|reader| visitor.visit_map(reader)),
            (ARRAY, _) => self.nested(|reader| visitor.visit_seq(reader)),
            (FALSE | TRUE, _) => visitor.visit_bool(first == TRUE),
            (NULL, _) => visitor.visit_unit(),
            (DOUBLE, _) => visit_double(f64::from_bits(self.big_endian(8)?), visitor),
            (BINARY, _) => {
                let head = self.byte()?;
                visitor.visit_string(BASE64_STANDARD.encode(self.string(head)?))
            }
            _ => Err(malformed()),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Some(length) = length_after_header(self.rest) else {
            return self.deserialize_any(visitor);
        };
        self.take(HEADER_BYTES)?;
        self.take(length)?;
        visitor.visit_unit()
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let start = self.rest;
        IgnoredAny::deserialize(&mut *self)?;
        visitor.visit_borrowed_bytes(start.get(..start.len() - self.rest.len()).unwrap_or_default())
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.accept(NULL) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}

impl<'a> SeqAccess<'a> for Reader<'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.is_at_end() { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}

impl<'a> MapAccess<'a> for Reader<'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }
}
