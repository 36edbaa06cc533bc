//! Takes secrets out of free text, by the names and the shapes that are masked in a stored URL.

use percent_encoding::percent_decode_str;

use super::{MASK, holds_secret, names_secret, pieces};

/// `text` as it may be sent to others, with its random words masked. If it names a credential whose value is not masked
/// yet, all of it is masked, since that value could be anywhere.
///
/// ```
/// use hb_policy::mask::{MASK, mask_text};
///
/// assert_eq!(mask_text("to=wJalrXUtnFEMI/K7MDENG/bPxRfiCYEX\nitem=42"), "to=[masked]\nitem=42");
/// for kept in ["password=[masked]\nitem=42", r#"{"token": "[masked]", "item": 42}"#] {
///     assert_eq!(mask_text(kept), kept);
/// }
/// for text in [
///     "item=42\nticket[id]=ST-1",
///     "{\"invites\": [\n  \"abc\"\n]}",
///     r#"{"value": "ST-1", "name": "SAMLResponse"}"#,
///     r#"{"next": "/login%3Fticket%3DST-1"}"#,
///     r#"{"next": "/back?x=1\u0026code=abc"}"#,
///     "see /reset/4f9a2c71",
/// ] {
///     assert_eq!(mask_text(text), MASK);
/// }
/// ```
pub fn mask_text(text: &str) -> String {
    if names_unmasked_secret(text) {
        return MASK.into();
    }
    let mut masked = String::new();
    for (word, separator) in pieces(text, &[' ', '\n', '"', '\'', ',', '=', '&', '<', '>']) {
        masked.extend([if holds_secret(word) { MASK } else { word }, separator]);
    }
    masked
}

fn names_unmasked_secret(text: &str) -> bool {
    // Go writes each `&` in JSON so.
    let text = percent_decode_str(text).decode_utf8_lossy().replace(r"\u0026", "&");
    let in_name = |character: char| character.is_alphanumeric() || "_-".contains(character);
    let mut rest = text.as_str();
    while let Some(start) = rest.find(in_name) {
        let from_name = rest.split_at(start).1;
        let name;
        (name, rest) =
            from_name.split_at(from_name.find(|next| !in_name(next)).unwrap_or(from_name.len()));
        if names_secret(name) && !rest.trim_start_matches([' ', '"', ':', '=']).starts_with(MASK) {
            return true;
        }
    }
    false
}
