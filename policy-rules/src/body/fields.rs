//! The fields of a body or a query, for a rule's `fields` and for patterns.

use std::collections::{BTreeMap, BTreeSet};

/// No longer value is kept, so a rule or a pattern cannot name one.
pub(crate) const MAX_VALUE_BYTES: usize = 200;

/// How much is kept of one body.
const MAX_BYTES: usize = 512 << 10;

/// What keeping any text costs, besides its bytes.
const OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Fields {
    /// A field of JSON is named by its path, as in `items[].name`.
    by_name: BTreeMap<String, Field>,
    /// The fields that choose what the request does, with their values.
    pub(crate) selectors: BTreeSet<(String, String)>,
    /// GraphQL documents, without their strings and numbers.
    pub(crate) documents: BTreeSet<String>,
    /// Values that often choose too, and that "this only reads" pins: see `json.rs`.
    pub(crate) switches: BTreeSet<(String, String)>,
    /// The fields whose value looks like JSON with objects, which only a more lenient parser could read.
    pub(crate) unread: BTreeSet<String>,
    bytes: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Field {
    pub(crate) count: usize,
    /// `None` if it is repeated, long, a file, a list or an object.
    pub(crate) value: Option<String>,
    is_top_level: bool,
}

impl Fields {
    /// Whether it has every field that a server may find.
    pub(crate) fn is_complete(&self) -> bool {
        self.bytes <= MAX_BYTES
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Field)> {
        self.by_name.iter().map(|(name, field)| (name.as_str(), field))
    }

    pub(crate) fn top_level_names(&self) -> impl Iterator<Item = &str> {
        self.iter().filter(|(_, field)| field.is_top_level).map(|(name, _)| name)
    }

    pub(crate) fn is_repeated(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|field| field.count > 1)
    }

    pub(super) fn note_top_level_name(&mut self, name: &str) {
        self.add(name, Field { count: 1, value: None, is_top_level: true });
    }

    pub(super) fn note_nested_name(&mut self, name: &str) {
        self.add(name, Field { count: 1, value: None, is_top_level: false });
    }

    /// The value of a field whose name has just been noted.
    pub(super) fn note_value(&mut self, name: &str, value: &str) {
        let is_only = self.by_name.get(name).is_some_and(|field| field.count == 1);
        if is_only && value.len() <= MAX_VALUE_BYTES && self.has_room_for(value.len()) {
            self.by_name.entry(name.into()).or_default().value = Some(value.into());
        }
    }

    /// A long value is cut, but stays longer than [`MAX_VALUE_BYTES`].
    pub(super) fn note_selector(&mut self, name: &str, value: &str) {
        let selector = (name.to_owned(), value.chars().take(MAX_VALUE_BYTES + 1).collect());
        if !self.selectors.contains(&selector) && self.has_room_for(name.len() + selector.1.len()) {
            self.selectors.insert(selector);
        }
    }

    pub(super) fn note_switch(&mut self, name: &str, value: &str) {
        let switch = (name.to_owned(), value.to_owned());
        if !self.switches.contains(&switch) && self.has_room_for(name.len() + value.len()) {
            self.switches.insert(switch);
        }
    }

    pub(super) fn note_unread(&mut self, name: &str) {
        if self.has_room_for(name.len()) {
            self.unread.insert(name.into());
        }
    }

    /// Notes that some server may find fields that are not here.
    pub(super) fn mark_incomplete(&mut self) {
        self.bytes = usize::MAX;
    }

    pub(super) fn note_document(&mut self, document: &str) {
        if !self.documents.contains(document) && self.has_room_for(document.len()) {
            self.documents.insert(document.into());
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        if !other.is_complete() {
            self.mark_incomplete();
        }
        other.by_name.into_iter().for_each(|(name, field)| self.add(&name, field));
        other.selectors.iter().for_each(|(name, value)| self.note_selector(name, value));
        other.switches.iter().for_each(|(name, value)| self.note_switch(name, value));
        other.unread.iter().for_each(|name| self.note_unread(name));
        other.documents.iter().for_each(|document| self.note_document(document));
    }

    fn add(&mut self, name: &str, new: Field) {
        if let Some(field) = self.by_name.get_mut(name) {
            field.count += new.count;
            field.value = None;
            field.is_top_level |= new.is_top_level;
        } else if self.has_room_for(name.len() + new.value.as_ref().map_or(0, String::len)) {
            self.by_name.insert(name.into(), new);
        }
    }

    fn has_room_for(&mut self, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes + OVERHEAD_BYTES);
        self.is_complete()
    }
}

/// Whether a `Content-Type` names a charset in which ASCII bytes may stand for other characters, as in UTF-7.
pub(super) fn has_odd_charset(content_type: &str) -> bool {
    const PLAIN: [&str; 6] = ["utf-8", "utf8", "us-ascii", "ascii", "iso-8859-1", "windows-1252"];
    let content_type = content_type.to_ascii_lowercase().replace([' ', '\t', '"'], "");
    let mut charsets = content_type.split(';').filter_map(|part| part.strip_prefix("charset"));
    charsets.any(|rest| rest.strip_prefix('=').is_none_or(|name| !PLAIN.contains(&name)))
}
