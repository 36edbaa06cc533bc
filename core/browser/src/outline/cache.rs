//! A tab's earlier snapshots.

use std::time::Duration;

use hb_api::browser::Ref;
use similar::{ChangeTag, TextDiff};

use super::item::Item;
use super::walk::Coverage;

/// The number of forms whose latest snapshot is kept.
const MAX_FORMS: usize = 8;

const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct SnapshotCache {
    /// The whole text of the latest result, which `--offset` continues.
    pub(crate) last_result: String,
    pub(crate) last_coverage: Coverage,
    /// The outline of the whole page when it was last read, from which locators are made.
    pub(crate) outline: Vec<Item>,
    /// Most recent first.
    by_form: Vec<(SnapshotForm, String)>,
}

/// The options that decide a snapshot's content. Only snapshots of the same form are compared.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct SnapshotForm {
    pub(crate) scope: Option<Ref>,
    pub(crate) controls_only: bool,
}

impl SnapshotCache {
    /// Stores a snapshot as the latest result. Returns the previous one of the same form.
    pub(crate) fn store(&mut self, form: SnapshotForm, text: String) -> String {
        let index = self.by_form.iter().position(|(kept, _)| *kept == form);
        let previous = index.map(|index| self.by_form.remove(index).1).unwrap_or_default();
        self.last_result.clone_from(&text);
        self.by_form.insert(0, (form, text));
        self.by_form.truncate(MAX_FORMS);
        previous
    }

    /// A locator must name only one element of the whole page, so a part of an outline is not kept.
    pub(crate) fn keep_outline(&mut self, items: Vec<Item>, coverage: Coverage) {
        self.outline = if coverage == Coverage::Whole { items } else { Vec::new() };
    }

    /// Reduces the latest result to the lines in which it differs from `previous`.
    pub(crate) fn keep_changes_since(&mut self, previous: &str) {
        let diff =
            TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(previous, &*self.last_result);
        let lines = diff.iter_all_changes().filter_map(|change| match change.tag() {
            ChangeTag::Equal => None,
            ChangeTag::Delete => Some(format!("removed: {}", change.value().trim_start())),
            ChangeTag::Insert => Some(format!("added: {}", change.value().trim_start())),
        });
        self.last_result = lines.collect();
    }
}
