//! What the person is shown of an adapter before they approve it.

use std::time::Duration;

use serde_json::{Value, json};
use similar::TextDiff;

use super::{Adapter, Entry};
use crate::project::shown;

/// The facts, the `code`, and the `changes` since the content that was approved `before`.
pub(crate) fn of(entry: &Entry, adapter: &Adapter, before: Option<&str>) -> Value {
    // JavaScript ends a line at these too, and with it a comment.
    let lined =
        |text: &str| text.replace('\u{2028}', "\u{2028}\n").replace('\u{2029}', "\u{2029}\n");
    let code = lined(&adapter.text);
    let was_read_only = before
        .and_then(|it| Adapter::parse(it.as_bytes(), &adapter.name).ok())
        .map(|it| it.is_read_only);
    let changes = before.map(lined).map(|before| {
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &code);
        diff.unified_diff().missing_newline_hint(false).to_string()
    });
    json!({
        "name": adapter.name, "source": entry.source, "file": shown(&entry.file),
        "domain": adapter.domain(), "read_only": adapter.is_read_only, "sha256": adapter.sha256,
        "was_read_only": was_read_only, "code": code, "changes": changes,
    })
}
