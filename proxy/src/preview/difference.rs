//! Says how one body differs from an earlier one.

use std::time::{Duration, Instant};

use hb_policy::inert;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// How much of a body is kept for comparing.
pub(super) const OUTLINE_BYTES: usize = 256 << 10;
const OUTLINE_LINES: usize = 4000;

/// How much of a difference is shown, and how much on each side of the change in a long value.
const MAX_LINES: usize = 20;
const MAX_CHANGE_BYTES: usize = 200;
const CONTEXT_BYTES: usize = 40;

/// After this, the search for the shortest difference settles for a longer one.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(500);

/// The last line of a difference that may not be all of it.
const INCOMPLETE: &str = "+ … (more may differ)";

/// The masked values of a body in their own order, with more of each than a preview shows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outline {
    lines: Vec<Line>,
    bytes: usize,
    /// Whether the body goes on after the last line.
    ends_early: bool,
    /// Whether the lines leave something out, such as the content of a file.
    has_gaps: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Line {
    label: String,
    value: String,
}

impl Outline {
    pub(super) fn is_full(&self) -> bool {
        self.ends_early
    }

    pub(super) fn add(&mut self, label: &str, masked: &str) {
        self.end_early_if(self.lines.len() >= OUTLINE_LINES);
        if self.ends_early {
            return;
        }
        let room = OUTLINE_BYTES.saturating_sub(self.bytes + label.len());
        let value = masked.get(..masked.floor_char_boundary(room)).unwrap_or_default();
        self.bytes += label.len() + value.len();
        self.lines.push(Line { label: label.into(), value: value.into() });
        self.end_early_if(value.len() == room || value.len() < masked.len());
    }

    pub(super) fn end_early_if(&mut self, ends: bool) {
        self.ends_early |= ends;
    }

    pub(super) fn note_gap_if(&mut self, has_gap: bool) {
        self.has_gaps |= has_gap;
    }
}

/// Lines that begin with `- ` for `earlier` and with `+ ` for `later`. `None` if nothing or nearly everything differs.
pub(crate) fn difference(earlier: &Outline, later: &Outline) -> Option<String> {
    let deadline = Some(Instant::now() + SEARCH_TIMEOUT);
    let mut steps =
        capture_diff_slices_deadline(Algorithm::Myers, &earlier.lines, &later.lines, deadline);
    let ends_early = earlier.ends_early || later.ends_early;
    // Outlines that end at different places in their bodies differ there for that reason alone.
    let last = steps.pop_if(|last| ends_early && last.tag() != DiffTag::Equal);
    let uncompared_bytes =
        last.map_or(0, |last| size(later.lines.get(last.new_range()).unwrap_or_default()));
    let mut lines = Vec::new();
    let mut same_bytes = 0;
    for step in steps {
        let removed = earlier.lines.get(step.old_range()).unwrap_or_default();
        let added = later.lines.get(step.new_range()).unwrap_or_default();
        if step.tag() == DiffTag::Equal {
            same_bytes += size(added);
            continue;
        }
        for position in 0..removed.len().max(added.len()) {
            let (old, new) = (removed.get(position), added.get(position));
            let pair = old.zip(new).filter(|(old, new)| old.label == new.label);
            let (start, end) = pair.map_or((0, 0), |(old, new)| same_ends(&old.value, &new.value));
            same_bytes += start + end + pair.map_or(0, |(old, _)| old.label.len().min(start + end));
            lines.extend(old.map(|line| changed_part('-', line, start, end)));
            lines.extend(new.map(|line| changed_part('+', line, start, end)));
        }
    }
    // A short body that gained a long value still has much in common with what it was.
    let compared_bytes = earlier.bytes.min(later.bytes - uncompared_bytes);
    if lines.is_empty() || same_bytes == 0 || 4 * same_bytes < compared_bytes {
        return None;
    }
    if lines.len() > MAX_LINES || ends_early || earlier.has_gaps || later.has_gaps {
        lines.truncate(MAX_LINES);
        lines.push(INCOMPLETE.into());
    }
    Some(lines.join("\n"))
}

fn size(lines: &[Line]) -> usize {
    lines.iter().map(|line| line.label.len() + line.value.len()).sum()
}

/// How many bytes the two have in common at their start, and then at their end.
fn same_ends(old: &str, new: &str) -> (usize, usize) {
    let start = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
    let from_end = old.bytes().skip(start).rev().zip(new.bytes().skip(start).rev());
    (start, from_end.take_while(|(old, new)| old == new).count())
}

/// `line` without most of the bytes at its start and end that did not change.
fn changed_part(sign: char, line: &Line, same_start: usize, same_end: usize) -> String {
    let Line { label, value } = line;
    let change_end = (value.len() - same_end).min(same_start + MAX_CHANGE_BYTES);
    let start = value.floor_char_boundary(same_start.saturating_sub(CONTEXT_BYTES));
    let end = value.ceil_char_boundary(change_end + CONTEXT_BYTES);
    let before = if start > 0 { "…" } else { "" };
    let after = if end < value.len() { "…" } else { "" };
    let part = value.get(start..end).unwrap_or_default();
    inert(&format!("{sign} {label}{before}{part}{after}"))
}
