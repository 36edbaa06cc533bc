//! Takes secrets out of free text, by the rules for a stored URL.

use super::{MASK, looks_random, names_secret};

/// `text` as it may be sent to others: without random words, and without the rest of a line after a credential's name.
///
/// ```
/// use hb_policy::mask::mask_text;
///
/// assert_eq!(mask_text("item=42\nticket=ST-1"), "item=42\nticket=[masked]");
/// assert_eq!(mask_text(r#"{"a": 1, "SAMLResponse": "x y"}"#), r#"{"a": 1, "SAMLResponse": "[masked]"#);
/// assert_eq!(mask_text("<invite>abc</invite>"), "<invite>[masked]");
/// assert_eq!(mask_text("reset it at /r/Zk3v9QxT7bLm2WpA8cYd now"), "reset it at /r/[masked] now");
/// ```
pub fn mask_text(text: &str) -> String {
    text.split('\n').map(mask_line).collect::<Vec<_>>().join("\n")
}

fn mask_line(mut line: &str) -> String {
    let in_word = |character: char| character.is_alphanumeric() || "_-.+%".contains(character);
    let mut masked = String::new();
    while !line.is_empty() {
        let (word, rest) = line.split_at(line.find(|next| !in_word(next)).unwrap_or(line.len()));
        let (gap, rest) = rest.split_at(rest.find(in_word).unwrap_or(rest.len()));
        masked += if looks_random(word) { MASK } else { word };
        if gap.contains(['=', ':', '>']) && names_secret(word) {
            // The value may be masked already.
            return masked + gap.trim_end_matches('[') + MASK;
        }
        masked += gap;
        line = rest;
    }
    masked
}
