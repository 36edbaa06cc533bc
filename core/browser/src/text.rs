//! Long text, a piece at a time, or cut with a word on what is missing.

pub use hb_api::{MAX_CHARS, abridge};
use serde_json::{Value, json};

use crate::fault::{Code, Fault, Result};

/// The piece of `text` that starts `offset` characters in, under `key`. It ends with a line if it can.
pub(crate) fn piece(key: &str, text: &str, offset: usize) -> Result<Value> {
    let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    let Some(rest) = starts.nth(offset).and_then(|at| text.get(at..)) else {
        let message = format!("The text has only {} characters.", text.chars().count());
        return Err(Fault::new(Code::Usage, message, "Give a `next_offset`, or no offset."));
    };
    let Some((most, _)) = rest.char_indices().nth(MAX_CHARS) else {
        return Ok(json!({ key: rest }));
    };
    let fits = rest.get(..most).unwrap_or_default();
    let line_end = fits.rfind('\n').filter(|end| *end > most / 2);
    let piece = line_end.and_then(|end| fits.get(..=end)).unwrap_or(fits);
    Ok(json!({ key: piece, "next_offset": offset + piece.chars().count() }))
}

/// As much of `text` as a result holds, under `key`. If that is not all, `cut` says so.
pub(crate) fn start_of(key: &str, text: &str) -> Value {
    let start: String = text.chars().take(MAX_CHARS).collect();
    if start.len() == text.len() {
        return json!({ key: start });
    }
    let count = text.chars().count();
    json!({ key: start, "cut": format!("`{key}` has only the first {MAX_CHARS} of {count} characters.") })
}

/// The `cut` of a list that has at most `most` of `count` things. It is empty if that is all of them.
pub fn listed_of(things: &str, most: usize, count: usize) -> Value {
    match count > most {
        true => json!({ "cut": format!("Only the {most} {things} are listed, of {count}.") }),
        false => json!({}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_capped_and_add_up_to_the_whole() {
        for text in ["注文する\n".repeat(30_001), "é".repeat(100_000), String::new()] {
            let (mut read, mut offset) = (String::new(), Some(0));
            while let Some(from) = offset {
                let next = piece("text", &text, from as usize).unwrap();
                assert!(next["text"].as_str().unwrap().chars().count() <= MAX_CHARS);
                read += next["text"].as_str().unwrap();
                offset = next["next_offset"].as_u64();
            }
            assert_eq!(read, text);
        }
        assert_eq!(piece("text", "ab", 3).unwrap_err().code, Code::Usage);
    }
}
