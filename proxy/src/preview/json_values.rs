//! Picks the values out of JSON, each with its path: the changed ones to show first, and all of them for comparing.

use hb_policy::inert;

use super::focus::Focus;
use super::json::Token;
use super::layout::unescaped;
use super::mask::{Masker, without_unfinished_end};
use super::shown::{MAX_CHANGED_VALUES, Shown, VALUE_CHARACTERS};

/// How much of a path is kept.
const MAX_DEPTH: usize = 12;
const MAX_KEY_CHARACTERS: usize = 40;

enum Segment {
    Key(String),
    Index(usize),
}

/// Where a value is in the document.
#[derive(Default)]
struct Path {
    segments: Vec<Segment>,
    /// How many more brackets are open than `segments` has room for.
    deeper: usize,
}

/// One line for each changed value, such as `cells[39].source: "print(1)"`. `json` may be only the start of the body.
pub(super) fn changed_values(json: &str, is_unfinished: bool, focus: &Focus) -> Shown {
    let mut shown = Shown::default();
    let mut lines = Vec::new();
    let mut path = Path::default();
    Masker::default().json_tokens(json, |token| {
        let Token::Value { quote, masked, is_last } = token else { return path.follow(token) };
        let is_unfinished = is_unfinished && is_last;
        let masked = without_unfinished_end(masked, is_unfinished);
        if !shown.outline.is_full() {
            // With positions in it, one new item would change the line of every later one.
            let label = path.label(|_| "[]".into());
            shown.outline.add(&label, &format!("{quote}{}{quote}", unescaped(masked)));
        }
        let is_typed = focus.is_typed_in(masked);
        shown.has_typed_text |= is_typed;
        if lines.len() < MAX_CHANGED_VALUES && (is_typed || path.is_named_in(focus)) {
            let label = path.label(|index| format!("[{index}]"));
            let (text, reached) = focus.start_and_excerpts(masked, VALUE_CHARACTERS);
            let end = if reached < masked.len() || is_unfinished { "…" } else { "" };
            lines.push(inert(&format!("{label}{quote}{}{end}{quote}", unescaped(&text))));
        }
    });
    shown.outline.end_early_if(is_unfinished);
    Shown { text: lines.join("\n"), ..shown }
}

impl Path {
    fn follow(&mut self, token: Token) {
        let is_full = self.segments.len() >= MAX_DEPTH;
        match (token, self.segments.last_mut()) {
            (Token::Mark('{' | '['), _) if is_full => self.deeper += 1,
            (Token::Mark('}' | ']'), _) if self.deeper > 0 => self.deeper -= 1,
            _ if self.deeper > 0 => {}
            (Token::Mark('{'), _) => self.segments.push(Segment::Key(String::new())),
            (Token::Mark('['), _) => self.segments.push(Segment::Index(0)),
            (Token::Mark('}' | ']'), _) => drop(self.segments.pop()),
            (Token::Mark(','), Some(Segment::Index(index))) => *index += 1,
            (Token::Key(masked), Some(Segment::Key(key))) => *key = masked.into(),
            _ => {}
        }
    }

    fn is_named_in(&self, focus: &Focus) -> bool {
        self.deeper == 0
            && matches!(self.segments.last(), Some(Segment::Key(key)) if focus.has_name(key))
    }

    fn label(&self, show_index: impl Fn(usize) -> String) -> String {
        let segments = self.segments.iter().map(|segment| match segment {
            Segment::Index(index) => show_index(*index),
            Segment::Key(key) => format!(".{}", show_key(key)),
        });
        let path: String = segments.collect();
        let more = if self.deeper > 0 { "…" } else { "" };
        format!("{}{more}: ", path.strip_prefix('.').unwrap_or(&path))
    }
}

/// A key is quoted if it could be taken for a path or a value.
fn show_key(key: &str) -> String {
    let mut start = format!("{key:.MAX_KEY_CHARACTERS$}");
    let is_plain = |character: char| character.is_alphanumeric() || matches!(character, '_' | '-');
    if start.len() < key.len() {
        start.push('…');
    }
    if !start.is_empty() && start.chars().all(is_plain) { start } else { format!("\"{start}\"") }
}
