//! What the tabs of a run's card show.

use std::time::Duration;

use hb_browser::{Fault, Result, clip, merge};
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use crate::audit;
use crate::daemon::Daemon;
use crate::home::unrecorded;

/// The text of the last page, or an adapter's data.
const RESULTS: [&str; 2] = ["results/page.txt", "results/data.json"];
const MAX_CHANGES: usize = 200;
const MAX_PAGE_CHARS: usize = 100_000;
const MAX_READS: usize = 1000;
const MAX_WRITES: usize = 5000;

impl Daemon {
    /// The record, the last page's text, and how that differs from the last such run's.
    pub(super) fn report(&self, run: &str) -> Result<Value> {
        let folder = self.folder_of(run)?;
        let text_of = |run: &str| {
            RESULTS
                .iter()
                .find_map(|name| std::fs::read_to_string(self.records.folder(run).join(name)).ok())
        };
        let page = text_of(run);
        let previous = self.records.previous(run).map_err(unrecorded)?.map(|previous| {
            let changes =
                text_of(&previous.run).zip(page.as_ref()).map(|(old, new)| changes(&old, new));
            let shown =
                changes.as_ref().map(|all| all.iter().take(MAX_CHANGES).collect::<Vec<_>>());
            merge(
                json!(previous),
                json!({ "changes": shown, "count": changes.as_ref().map(Vec::len) }),
            )
        });
        let page = page.map(|text| match text.char_indices().nth(MAX_PAGE_CHARS) {
            Some((end, _)) => format!(
                "{}…\n(This is cut. The whole is in the run's folder.)",
                text.get(..end).unwrap_or_default()
            ),
            None => text,
        });
        let more = json!({ "page": page, "previous": previous, "tests": crate::screen::Results::read(&folder).map(|it| it.troubles()), "folder": folder.to_string_lossy() });
        let report = merge(self.records.details(run).map_err(unrecorded)?, more);
        Ok(match self.unstored.summary(run) {
            Some(summary) => merge(report, json!({ "summary": summary })),
            None => report,
        })
    }

    /// The writes, or else all requests.
    pub(super) fn requests(&self, run: &str, only_writes: bool) -> Result<Value> {
        let (folder, most) =
            (self.folder_of(run)?, if only_writes { MAX_WRITES } else { MAX_READS });
        let read = audit::requests(&folder, most, |request| request.writes || !only_writes);
        let (requests, count) = read.map_err(|error| Fault::system("read the audit log", error))?;
        let trace = Some(crate::trace::FILE_NAME).filter(|it| folder.join(it).is_file());
        Ok(
            json!({ "requests": requests, "count": count, "expired": !folder.exists(), "trace": trace }),
        )
    }
}

fn changes(old: &str, new: &str) -> Vec<Value> {
    let diff = TextDiff::configure().timeout(Duration::from_millis(500)).diff_lines(old, new);
    let changed = diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal);
    changed.map(|it| json!({ "added": it.tag() == ChangeTag::Insert, "text": clip(it.value().trim(), 500) })).collect()
}
