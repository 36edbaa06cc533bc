//! What one kind of body comes to, before the limits that all kinds share.

use super::difference::Outline;

/// How much is shown of plain text.
pub(super) const MAX_CHARACTERS: usize = 2000;
pub(super) const MAX_LINES: usize = 20;

/// How much is shown of a form or of JSON, whose long values are cut first.
pub(super) const MAX_FIELDS: usize = 200;
pub(super) const MAX_FIELD_CHARACTERS: usize = 40_000;

/// How much of a long value is shown: this much in JSON, and at least this much in a form.
pub(super) const VALUE_CHARACTERS: usize = 160;

/// How many values get excerpts.
pub(super) const MAX_CHANGED_VALUES: usize = 10;

/// How much of a body decides what kind it is.
pub(super) const WINDOW_BYTES: usize = 64 << 10;

/// Masked text for the user.
#[derive(Default)]
pub(super) struct Shown {
    pub(super) text: String,
    /// Whether the body holds more than the text shows.
    pub(super) partial: bool,
    /// Whether the limits for fields apply, and not those for plain text.
    pub(super) lists_fields: bool,
    pub(super) has_typed_text: bool,
    pub(super) empty_fields: Vec<String>,
    pub(super) outline: Outline,
}
