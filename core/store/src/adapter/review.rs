//! Prepares what the user is shown of an adapter before they approve it.

use std::time::Duration;

use hb_api::review::AdapterReview;
use similar::TextDiff;

use super::format::Adapter;
use super::library::LibraryEntry;
use crate::disk::display_path;

/// `approved` is the source that was approved earlier under this name.
pub fn review(entry: &LibraryEntry, adapter: &Adapter, approved: Option<&str>) -> AdapterReview {
    let code = with_visible_line_ends(&adapter.text);
    let earlier = approved.and_then(|text| Adapter::parse(text.as_bytes(), &adapter.name).ok());
    let changes = approved.map(with_visible_line_ends).map(|before| {
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &code);
        diff.unified_diff().missing_newline_hint(false).to_string().into()
    });
    AdapterReview {
        name: adapter.name.clone(),
        source: entry.source.clone(),
        file: display_path(&entry.file),
        domain: adapter.domain(),
        read_only: adapter.is_read_only,
        was_read_only: earlier.map(|earlier| earlier.is_read_only),
        sha256: adapter.sha256.clone(),
        code: code.into(),
        changes,
    }
}

/// JavaScript also ends a line, and so a comment, at U+2028 and U+2029. Code after one must not look like a comment.
fn with_visible_line_ends(text: &str) -> String {
    text.replace('\u{2028}', "\u{2028}\n").replace('\u{2029}', "\u{2029}\n")
}
