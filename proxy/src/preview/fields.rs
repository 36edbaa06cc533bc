//! Lists the fields of a form or a multipart body: changed ones first, empty ones apart, and long ones cut short.

use std::collections::HashSet;
use std::io::{self, BufRead};

use hb_policy::{inert, next_piece};

use super::difference::Outline;
use super::focus::Focus;
use super::mask::{Masker, cut_mark, without_unfinished_end};
use super::shown::{MAX_CHANGED_VALUES, MAX_CHARACTERS, Shown, VALUE_CHARACTERS};

/// How many fields are read. That is more than are shown, because a late one may be changed, and many may be empty.
pub(super) const MAX_READ_FIELDS: usize = 2000;

/// Empty fields are listed apart if there are at least this many. Past the limits, they stay in the text.
const MIN_EMPTY_FIELDS: usize = 4;
const MAX_EMPTY_FIELDS: usize = 500;
const MAX_NAME_BYTES: usize = 120;

/// One line of the list. Its texts are masked and inert.
#[derive(Default)]
pub(super) struct Field {
    pub(super) name: Option<String>,
    /// The start of the line, such as `name=`.
    pub(super) label: String,
    pub(super) value: String,
    /// The size in bytes to state if the line is cut.
    pub(super) size: u64,
    /// Where the line is cut.
    pub(super) max_characters: usize,
    pub(super) is_empty: bool,
    /// Whether only the start of the value was read.
    pub(super) is_unfinished: bool,
}

impl Field {
    fn searchable_value(&self) -> &str {
        without_unfinished_end(&self.value, self.is_unfinished)
    }

    /// The line, and whether it leaves something out.
    fn line(&self, focus: &Focus) -> (String, bool) {
        let line = format!("{}{}", self.label, self.value);
        let Some((cut, _)) = line.char_indices().nth(self.max_characters) else {
            return (line, self.is_unfinished);
        };
        let value = self.searchable_value();
        let start = line.get(..cut).unwrap_or_default();
        if focus.excerpts(value, cut.saturating_sub(self.label.len())).is_empty() {
            return (format!("{start}{}", cut_mark(self.size)), true);
        }
        // A long start would bury the excerpts.
        let (text, reached) = focus.start_and_excerpts(value, VALUE_CHARACTERS);
        let end = if reached < self.value.len() { cut_mark(self.size) } else { String::new() };
        (format!("{}{text}{end}", self.label), text != self.value || self.is_unfinished)
    }
}

/// One decoded field to a line. Long values are read whole until `budget` bytes are used up.
pub(super) fn form(
    mut body: impl BufRead,
    mut budget: usize,
    focus: &Focus,
    masker: &mut Masker,
) -> io::Result<Shown> {
    let mut fields = Vec::new();
    while fields.len() < MAX_READ_FIELDS
        && let Some(piece) = next_piece(&mut body, b'&', budget.max(4 * MAX_CHARACTERS))?
    {
        budget = budget.saturating_sub(piece.start.len());
        let unread = piece.size - piece.start.len() as u64;
        let pair = String::from_utf8_lossy(&piece.start);
        let line = inert(&masker.field(&pair, unread));
        let named = line.split_once('=').filter(|(name, _)| name.len() <= MAX_NAME_BYTES);
        fields.push(Field {
            name: named.map(|(name, _)| name.into()),
            label: named.map(|(name, _)| format!("{name}=")).unwrap_or_default(),
            value: named.map_or(line.as_str(), |(_, value)| value).into(),
            size: piece.size,
            max_characters: MAX_CHARACTERS,
            is_empty: pair.split_once('=').is_some_and(|(_, value)| value.is_empty()),
            is_unfinished: unread > 0,
        });
    }
    if fields.iter().map(|field| field.size).sum::<u64>() > MAX_CHARACTERS as u64 {
        let share = VALUE_CHARACTERS.max(MAX_CHARACTERS / fields.len());
        fields.iter_mut().for_each(|field| field.max_characters = share);
    }
    let is_complete = body.fill_buf()?.is_empty();
    Ok(list(&fields, is_complete, focus))
}

/// Fields that share a name stay in their order and in the text, because a site may go by the first or by the last.
pub(super) fn list(fields: &[Field], is_complete: bool, focus: &Focus) -> Shown {
    let names_of = |is_wanted: &dyn Fn(&Field) -> bool| -> HashSet<&str> {
        let wanted = fields.iter().filter(|field| is_wanted(field));
        wanted.filter_map(|field| field.name.as_deref()).collect()
    };
    let has_typed_text = |field: &Field| focus.is_typed_in(field.searchable_value());
    let typed_names = names_of(&has_typed_text);
    let filled_names = names_of(&|field| !field.is_empty);
    let (changed, others): (Vec<_>, Vec<_>) = fields.iter().partition(|field| match &field.name {
        Some(name) => focus.has_name(name) || typed_names.contains(name.as_str()),
        None => has_typed_text(field),
    });
    let empty_name = |field: &Field| {
        let fits = |name: &String| (1..=MAX_NAME_BYTES).contains(&name.len());
        field.name.clone().filter(|name| fits(name) && !filled_names.contains(name.as_str()))
    };
    let folds = others.iter().filter_map(|field| empty_name(field)).count() >= MIN_EMPTY_FIELDS;

    let mut shown = Shown { partial: !is_complete, lists_fields: true, ..Shown::default() };
    let no_focus = Focus::default();
    let mut lines = Vec::new();
    for (position, field) in changed.iter().enumerate() {
        lines.push(field.line(if position < MAX_CHANGED_VALUES { focus } else { &no_focus }));
    }
    for field in others {
        match empty_name(field).filter(|_| folds && shown.empty_fields.len() < MAX_EMPTY_FIELDS) {
            Some(name) => shown.empty_fields.push(name),
            None => lines.push(field.line(&no_focus)),
        }
    }
    shown.partial |= lines.iter().any(|(_, is_cut)| *is_cut);
    shown.text = lines.into_iter().map(|(line, _)| line).collect::<Vec<_>>().join("\n");
    shown.has_typed_text = changed.into_iter().any(has_typed_text);
    shown.outline = outline(fields, is_complete);
    shown
}

fn outline(fields: &[Field], is_complete: bool) -> Outline {
    let mut outline = Outline::default();
    for field in fields {
        outline.add(&field.label, field.searchable_value());
        outline.end_early_if(field.is_unfinished);
    }
    outline.end_early_if(!is_complete);
    outline
}
