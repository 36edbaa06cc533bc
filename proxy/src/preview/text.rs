//! Shows a body that is plain text.

use hb_policy::inert;

use super::focus::Focus;
use super::mask::{Masker, without_unfinished_end};
use super::shown::{MAX_CHARACTERS, MAX_LINES, Shown, WINDOW_BYTES};

/// How much of the start is shown if excerpts follow it.
const START_BYTES: usize = 300;
const START_LINES: usize = 5;

/// The start of `text`, and the parts with typed text if that is further on. `text` may be only the start of the body.
pub(super) fn plain(text: &str, is_unfinished: bool, focus: &Focus, masker: &mut Masker) -> Shown {
    let masked = masker.text(text);
    let searchable = without_unfinished_end(&masked, is_unfinished);
    let mut shown = Shown { has_typed_text: focus.is_typed_in(searchable), ..Shown::default() };
    searchable.lines().for_each(|line| shown.outline.add("", line));
    shown.outline.end_early_if(is_unfinished);

    let start = |max_lines: usize, max_bytes: usize| {
        let length: usize = masked.split_inclusive('\n').take(max_lines).map(str::len).sum();
        masked.get(..masked.floor_char_boundary(length.min(max_bytes))).unwrap_or_default()
    };
    let fits = masked.chars().nth(MAX_CHARACTERS).is_none() && masked.lines().count() <= MAX_LINES;
    if fits || focus.excerpts(searchable, start(MAX_LINES, MAX_CHARACTERS).len()).is_empty() {
        let text = start(MAX_LINES + 1, WINDOW_BYTES);
        let partial = is_unfinished || text.len() < masked.len();
        return Shown { text: text.into(), partial, ..shown };
    }
    let start = start(START_LINES, START_BYTES);
    shown.text = format!("{}…", start.trim_end());
    for excerpt in focus.excerpts(searchable, start.len()) {
        let end = if excerpt.end < masked.len() || is_unfinished { "…" } else { "" };
        shown.text += &format!("\n…{}{end}", inert(searchable.get(excerpt).unwrap_or_default()));
    }
    Shown { partial: true, ..shown }
}
