//! Escapes untrusted text so that it is safe to print. This crate calls such text inert.

use unicode_general_category::{GeneralCategory as Category, get_general_category};

/// Escapes each character that could move the cursor, reorder a line or be invisible, as in `\n` or
/// `\u{202e}`.
///
/// Text that is inert already comes back unchanged.
pub fn inert(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// `text` made inert, cut short if it is long, and put in quotes.
pub(crate) fn quoted(text: &str) -> String {
    const MOST: usize = 100;
    let start: String = text.chars().take(MOST).collect();
    let cut = if start.len() < text.len() { "…" } else { "" };
    format!("\"{}{cut}\"", inert(&start))
}

fn needs_escape(character: char) -> bool {
    // Variation selectors and Hangul fillers are invisible, but Unicode classes them as marks and
    // letters.
    let blank = matches!(
        character,
        '\u{fe00}'..='\u{fe0d}' | '\u{e0100}'..='\u{e01ef}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}'
    );
    blank
        || matches!(
            get_general_category(character),
            Category::Control
                | Category::Format
                | Category::LineSeparator
                | Category::ParagraphSeparator
                | Category::PrivateUse
                | Category::Unassigned
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_direction_marks_are_spelt_out() {
        assert_eq!(inert("a\x1b[2J\r\n\u{9b}"), r"a\u{1b}[2J\r\n\u{9b}");
        assert_eq!(inert("\u{202e}\u{200b}\u{e0041}"), r"\u{202e}\u{200b}\u{e0041}");
    }

    #[test]
    fn ordinary_text_in_any_script_is_unchanged() {
        let text = r#"注文 café "שלום" <b> \n 🙂"#;
        assert_eq!(inert(text), text);
    }
}
