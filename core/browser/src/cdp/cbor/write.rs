//! Writes a value as Chromium would convert it from JSON.

use serde_json::Value;

use super::{
    ARRAY, DOUBLE, END, ENVELOPE, FALSE, MAP, NEGATIVE, NULL, TRUE, UNSIGNED, UTF8, UTF16,
};

pub(in crate::cdp) fn to_vec(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(value, &mut bytes);
    bytes
}

fn write(value: &Value, bytes: &mut Vec<u8>) {
    match value {
        Value::Null => bytes.push(NULL),
        Value::Bool(is_true) => bytes.push(if *is_true { TRUE } else { FALSE }),
        Value::Number(number) => write_number(number.as_f64().unwrap_or_default(), bytes),
        Value::String(text) => write_text(text, bytes),
        Value::Array(items) => {
            write_envelope(ARRAY, bytes, |bytes| items.iter().for_each(|item| write(item, bytes)));
        }
        Value::Object(fields) => write_envelope(MAP, bytes, |bytes| {
            for (name, field) in fields {
                write_text(name, bytes);
                write(field, bytes);
            }
        }),
    }
}

/// The protocol's integers have 32 bits. Any other number is a double.
fn write_number(number: f64, bytes: &mut Vec<u8>) {
    let integer = number as i32;
    if f64::from(integer) != number {
        bytes.push(DOUBLE);
        bytes.extend(number.to_be_bytes());
    } else if integer < 0 {
        write_head(NEGATIVE, integer.unsigned_abs() - 1, bytes);
    } else {
        write_head(UNSIGNED, integer.unsigned_abs(), bytes);
    }
}

fn write_text(text: &str, bytes: &mut Vec<u8>) {
    if text.is_ascii() {
        write_head(UTF8, text.len() as u32, bytes);
        bytes.extend(text.as_bytes());
    } else {
        write_head(UTF16, 2 * text.encode_utf16().count() as u32, bytes);
        bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    }
}

fn write_head(kind: u8, number: u32, bytes: &mut Vec<u8>) {
    if number < 24 {
        bytes.push(kind << 5 | number as u8);
    } else {
        bytes.push(kind << 5 | 26);
        bytes.extend(number.to_be_bytes());
    }
}

fn write_envelope(opening: u8, bytes: &mut Vec<u8>, write_content: impl FnOnce(&mut Vec<u8>)) {
    let mut content = vec![opening];
    write_content(&mut content);
    content.push(END);
    bytes.extend(ENVELOPE);
    bytes.extend((content.len() as u32).to_be_bytes());
    bytes.extend(content);
}
