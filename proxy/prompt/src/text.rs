//! Makes text from a request or a page safe to show.

use hb_policy::inert;
use unicode_width::UnicodeWidthChar;

/// Wraps `text` to fit the screen, and starts each row with a bar.
pub(crate) fn quoted(text: &str, columns: usize) -> String {
    const BAR: &str = "  | ";
    let width_limit = columns.saturating_sub(BAR.len() + 1).max(10);
    let mut rows = String::new();
    for line in text.lines() {
        let mut used = 0;
        rows += BAR;
        for character in inert(line).chars() {
            let width = character.width().unwrap_or(1).max(1);
            if used + width > width_limit {
                rows.extend(["\n", BAR]);
                used = 0;
            }
            rows.push(character);
            used += width;
        }
        rows.push('\n');
    }
    rows
}

pub(crate) fn clip(text: &str, max_characters: usize) -> String {
    let start: String = text.chars().take(max_characters).collect();
    match text.len() - start.len() {
        0 => inert(&start),
        more => format!("{}… ({more} more bytes)", inert(&start)),
    }
}
