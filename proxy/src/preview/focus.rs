//! Finds what the agent changed in a body.
//!
//! Only masked text is ever searched. Otherwise an agent could type a guess at a secret, and see whether it matched.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use hb_policy::inert;

/// How many of the latest typed texts are looked for, and how many characters of each.
const MAX_TEXTS: usize = 32;
const SOUGHT_CHARACTERS: usize = 60;

/// A shorter text is in too many values by chance, so it counts only as a whole value.
const MIN_SOUGHT_BYTES: usize = 3;

/// A part of a typed text counts for the whole only if it is this long.
const MIN_PART_BYTES: usize = 12;

/// How many excerpts one value gets, and how far each reaches from the start of the typed text.
const MAX_EXCERPTS: usize = 3;
const BYTES_BEFORE: usize = 60;
const BYTES_AFTER: usize = 200;

/// What the agent changed on the page. The default is nothing.
#[derive(Clone, Default)]
pub(crate) struct Focus {
    names: HashSet<String>,
    short_texts: Vec<String>,
    /// Finds every spelling of the longer texts.
    finder: Option<AhoCorasick>,
    /// For each of those spellings, the position of its text among the typed ones.
    text_of_spelling: Vec<usize>,
}

impl Focus {
    /// Takes the texts that the agent typed, latest first, and the form names of the fields that it changed.
    pub(crate) fn new<'a>(typed: &[String], names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut focus = Self { names: names.into_iter().map(inert).collect(), ..Self::default() };
        let mut all_spellings = Vec::new();
        for (position, text) in typed.iter().take(MAX_TEXTS).enumerate() {
            // Pages store line breaks and indentation in many ways, so one line stands for the text.
            let line = text.lines().map(str::trim).max_by_key(|line| line.len()).unwrap_or("");
            if line.len() >= MIN_SOUGHT_BYTES {
                all_spellings.extend(spellings(&format!("{line:.SOUGHT_CHARACTERS$}")));
                focus.text_of_spelling.resize(all_spellings.len(), position);
            } else if !line.is_empty() {
                focus.short_texts.push(line.into());
            }
        }
        if !all_spellings.is_empty() {
            let mut builder = AhoCorasick::builder();
            focus.finder = builder.match_kind(MatchKind::LeftmostLongest).build(all_spellings).ok();
        }
        focus
    }

    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty() && self.short_texts.is_empty() && self.finder.is_none()
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub(super) fn is_typed_in(&self, masked: &str) -> bool {
        self.short_texts.iter().any(|text| text == masked.trim())
            || self.finder.as_ref().is_some_and(|finder| finder.is_match(masked))
    }

    /// The parts of `masked` around typed texts, in order, with none of its first `shown` bytes.
    pub(super) fn excerpts(&self, masked: &str, shown: usize) -> Vec<Range<usize>> {
        let mut first_matches = BTreeMap::new();
        for found in self.finder.iter().flat_map(|finder| finder.find_iter(masked)) {
            if found.end() > shown {
                let text = self.text_of_spelling.get(found.pattern().as_usize());
                first_matches.entry(text).or_insert(found.range());
            }
        }
        let mut matches: Vec<_> = first_matches.into_values().take(MAX_EXCERPTS).collect();
        matches.sort_by_key(|found| found.start);
        let mut excerpts: Vec<Range<usize>> = Vec::new();
        for found in matches {
            let start = masked.floor_char_boundary(found.start.saturating_sub(BYTES_BEFORE));
            let end = masked.ceil_char_boundary(found.end.max(found.start + BYTES_AFTER));
            match excerpts.last_mut() {
                Some(last) if start <= last.end => last.end = end,
                _ => excerpts.push(start.max(shown)..end),
            }
        }
        excerpts
    }

    /// The first `shown` bytes of `masked`, and then its excerpts, with `…` for each gap between them.
    /// Also returns how far into `masked` that reaches.
    pub(super) fn start_and_excerpts(&self, masked: &str, shown: usize) -> (String, usize) {
        let mut reached = masked.floor_char_boundary(shown);
        let mut text = masked.get(..reached).unwrap_or_default().to_owned();
        for excerpt in self.excerpts(masked, reached) {
            if excerpt.start > reached {
                text.push_str(" … ");
            }
            reached = excerpt.end;
            text.push_str(masked.get(excerpt).unwrap_or_default());
        }
        (text, reached)
    }
}

/// How `line` may appear: as it is, in JSON, and in JSON inside JSON. For any other escaping, such as
/// HTML's, there is its longest part that has nothing to escape.
fn spellings(line: &str) -> Vec<String> {
    let in_json = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\t', "\\t");
    let escaped = in_json(line);
    let ascii = escaped.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    let ascii: String = ascii.collect();
    let parts = line.split(|character: char| character != ' ' && !character.is_alphanumeric());
    let part = parts.max_by_key(|part| part.len()).filter(|part| part.len() >= MIN_PART_BYTES);
    let mut all =
        vec![line.into(), inert(line), in_json(&escaped), in_json(&ascii), escaped, ascii];
    all.extend(part.map(String::from));
    all.sort_unstable();
    all.dedup();
    all
}
