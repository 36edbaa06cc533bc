//! Extracts what a body says about its request: the field names, the operation, and any method
//! override. These form the body's outline. A body that two servers might parse differently is
//! opaque, and has no outline.

mod fields;
mod form;
mod form_data;
mod json;

use std::collections::BTreeSet;
use std::io::{BufRead, Read};

pub(crate) use self::fields::{Field, Fields, MAX_VALUE_BYTES};
use crate::graphql;
use crate::method::{MAX_OVERRIDES, is_method_field, methods_in};

/// The maximum size of a value that is inspected. The outline may be twice this size.
const MAX_BYTES: usize = 1 << 20;

/// Fields whose value chooses what the request does, at any depth: as in JSON-RPC, JSON Patch, and a
/// form's button.
const SELECTORS: [&str; 13] = [
    "commit",
    "submit",
    "_action",
    "action",
    "call",
    "cmd",
    "command",
    "do",
    "intent",
    "method",
    "op",
    "operation",
    "operationname",
];

/// The JSON path of the tool's name in an MCP call.
const TOOL: &str = "params.name";

/// Fields whose value names a GraphQL operation that the server has stored.
const STORED_OPERATIONS: [&str; 6] = [
    "doc_id",
    "documentid",
    "extensions",
    "extensions.persistedquery.sha256hash",
    "operationid",
    "queryid",
];

/// What was extracted from a body.
#[derive(Clone, Debug, Default)]
pub(crate) struct BodyFacts {
    /// The names of the fields, the values of selectors, and GraphQL documents without their literals.
    outline: BTreeSet<String>,
    outline_bytes: usize,
    selectors: usize,
    pub(crate) fields: Fields,
    /// Whether the outline says too little to tell this body from one of another kind.
    pub(crate) is_opaque: bool,
    /// Whether a server might find a `_method` in a part that hb could not parse.
    pub(crate) may_hide_method: bool,
    pub(crate) methods: BTreeSet<String>,
    operations: BTreeSet<String>,
    names_stored_operation: bool,
    /// The values of `id`, which beside `variables` names a stored GraphQL operation.
    ids: BTreeSet<String>,
    has_variables: bool,
    /// The queries of the body's own GraphQL document: the whole body, or its top-level `query` field.
    pub(crate) queries: Option<graphql::Queries>,
}

/// How a body is parsed, according to its `Content-Type`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Form,
    Multipart,
    Json,
    Graphql,
    /// Pages send JSON as plain text to avoid a CORS preflight.
    Text,
    /// There is no `Content-Type`. Rack parses such a body as a form.
    Unstated,
    Other,
}

/// The role of a field's value in deciding what the request does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    Data,
    Selector,
    Query,
    StoredOperation,
    Id,
}

impl Meaning {
    /// `name` is a form's, such as `order[action]`, or a path in JSON.
    fn of(name: &str) -> Self {
        let name = name.trim_start_matches("[].").to_ascii_lowercase();
        match name.rsplit(['.', '[', ']']).find(|part| !part.is_empty()).unwrap_or_default() {
            "query" => Self::Query,
            last if SELECTORS.contains(&last) || name == TOOL => Self::Selector,
            _ if STORED_OPERATIONS.contains(&name.as_str()) => Self::StoredOperation,
            _ if name == "id" => Self::Id,
            _ => Self::Data,
        }
    }
}

impl Format {
    fn of(content_type: &str) -> Self {
        let content_type = content_type.to_ascii_lowercase();
        match content_type.split([';', ',']).next().unwrap_or_default().trim() {
            "" => Self::Unstated,
            "application/x-www-form-urlencoded" => Self::Form,
            other if other.starts_with("multipart/") => Self::Multipart,
            // Laravel looks for this anywhere in the header.
            _ if content_type.contains("/json") || content_type.contains("+json") => Self::Json,
            "application/graphql" => Self::Graphql,
            "text/plain" => Self::Text,
            other if other.starts_with("application/x-amz-json") => Self::Json,
            _ => Self::Other,
        }
    }
}

/// Whether a web framework might look for `_method` in a body of this type.
pub(crate) fn may_claim_method(content_type: &str) -> bool {
    !matches!(Format::of(content_type), Format::Graphql | Format::Text | Format::Other)
}

/// Whether the value of a field with this name chooses what the request does.
pub(crate) fn is_selector(name: &str) -> bool {
    matches!(Meaning::of(name), Meaning::Selector | Meaning::StoredOperation)
}

impl BodyFacts {
    /// How [`Self::operations`] describes an operation that the server has stored.
    pub(crate) const STORED_OPERATION: &str = "stored operation";

    /// Reads the query of a URL, as a form.
    pub(crate) fn of_query(query: &str) -> Self {
        let mut facts = Self::default();
        let is_read = form::read(query.as_bytes(), &mut facts).is_ok();
        facts.is_opaque |= !is_read;
        facts
    }

    /// Whether [`Self::fields`] has all that any server would find.
    pub(crate) fn is_parsed(&self) -> bool {
        !self.is_opaque && self.fields.is_complete()
    }

    /// The names and values of the fields that choose what the request does.
    pub(crate) fn selectors(&self) -> impl Iterator<Item = (&str, &str)> {
        let named = self.fields.selectors.iter().map(|(name, value)| (&**name, &**value));
        let ids = self.ids.iter().filter(|_| self.has_variables);
        named.chain(ids.filter_map(|line| line.split_once(' ')))
    }

    /// Whether a selector with this name holds the id of a stored GraphQL operation.
    pub(crate) fn names_operation(name: &str) -> bool {
        matches!(Meaning::of(name), Meaning::StoredOperation | Meaning::Id)
    }

    /// Parses a body. Each call of `open` must return a reader at the body's start.
    pub(crate) fn read<R: BufRead>(&mut self, content_type: &str, open: impl Fn() -> R) {
        let format = Format::of(content_type);
        self.queries = None;
        if fields::has_odd_charset(content_type) {
            self.fields.mark_incomplete();
        }
        let first =
            match open().bytes().find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace)) {
                Some(Ok(first)) => first,
                Some(Err(_)) => return self.note_unparsable(open()),
                None => return,
            };
        let may_be_json = matches!(first, b'{' | b'[');
        let read = match format {
            // curl gives the type of a form to whatever it posts, and many servers read that as JSON.
            Format::Form | Format::Unstated => {
                let mut as_form = Self::default();
                let fields = form::read(open(), &mut as_form);
                self.methods.append(&mut as_form.methods);
                if may_be_json {
                    if !as_form.fields.is_complete() {
                        self.fields.mark_incomplete();
                    }
                    self.is_opaque |= !matches!(fields, Ok(1)) || json::read(open(), self).is_err();
                } else {
                    as_form.is_opaque |= format == Format::Unstated;
                    self.merge(as_form);
                }
                fields.map(drop)
            }
            Format::Multipart => form_data::read(content_type, open(), self),
            Format::Json => json::read(open(), self),
            Format::Text if may_be_json => {
                let mut as_json = Self::default();
                as_json.is_opaque |= json::read(open(), &mut as_json).is_err();
                self.merge(as_json);
                Ok(())
            }
            Format::Graphql => {
                let mut text = String::new();
                let read = open().take(MAX_BYTES as u64 + 1).read_to_string(&mut text);
                self.is_opaque |= read.is_err() || !self.note_graphql("query", &text);
                Ok(())
            }
            Format::Text | Format::Other => {
                self.is_opaque = true;
                Ok(())
            }
        };
        if read.is_err() {
            self.note_unparsable(open());
        }
    }

    /// The lines that distinguish this body from one of another kind, unless it is opaque.
    pub(crate) fn outline(&self) -> Option<Vec<&str>> {
        let stored = self.ids.iter().filter(|_| self.has_variables);
        (!self.is_opaque).then(|| self.outline.iter().chain(stored).map(String::as_str).collect())
    }

    /// The body's GraphQL operations, for display.
    pub(crate) fn operations(&self) -> impl Iterator<Item = String> {
        let is_stored = self.names_stored_operation || self.has_variables && !self.ids.is_empty();
        self.operations.iter().cloned().chain(is_stored.then(|| Self::STORED_OPERATION.into()))
    }

    /// Marks the body as opaque. A more lenient parser may still accept it, for example as JSON
    /// with `NaN` or in UTF-16, so its bytes are searched for anything that could spell `_method`.
    fn note_unparsable(&mut self, body: impl BufRead) {
        let mut recent = [0; 6];
        let mut letters = body.bytes().filter(|byte| !matches!(byte, Ok(0)));
        self.is_opaque = true;
        self.may_hide_method |= letters.any(|byte| {
            let Ok(byte) = byte else { return true };
            recent.rotate_left(1);
            recent[5] = byte.to_ascii_lowercase();
            recent == *b"method" || recent.ends_with(b"\\u00")
        });
    }

    /// Merges in another parse of the same body, except for its method overrides.
    fn merge(&mut self, mut other: Self) {
        self.outline.append(&mut other.outline);
        if self.operations.len() < 200 {
            self.operations.append(&mut other.operations);
        }
        self.ids.append(&mut other.ids);
        self.fields.merge(other.fields);
        self.is_opaque |= other.is_opaque;
        self.has_variables |= other.has_variables;
        self.names_stored_operation |= other.names_stored_operation;
    }

    fn note(&mut self, line: String) {
        let bytes = line.len();
        if self.outline_bytes + bytes > 2 * MAX_BYTES {
            self.is_opaque |= !self.outline.contains(&line);
        } else if self.outline.insert(line) {
            self.outline_bytes += bytes + size_of::<String>();
        }
    }

    fn note_name(&mut self, name: &str) {
        self.has_variables |= name.trim_start_matches("[].") == "variables";
        self.note(format!("name {name}"));
    }

    /// Whether this field's value can affect what the request does.
    fn wants_value(name: &str) -> bool {
        is_method_field(name) || Meaning::of(name) != Meaning::Data
    }

    fn note_value(&mut self, name: &str, value: &str) {
        if is_method_field(name) {
            self.note_methods(value);
        }
        match Meaning::of(name) {
            Meaning::Data => {}
            _ if value.len() > MAX_BYTES => self.is_opaque = true,
            Meaning::Id if self.ids.len() < 100 => self.ids.extend([format!("id {value:.200}")]),
            Meaning::Id => self.is_opaque |= self.has_variables,
            Meaning::Query if self.note_graphql(name, value) || !graphql::might_mutate(value) => {}
            Meaning::Query => {
                self.is_opaque = true;
                self.operations.insert("unreadable operation".into());
            }
            meaning @ (Meaning::Selector | Meaning::StoredOperation) => {
                self.names_stored_operation |=
                    meaning == Meaning::StoredOperation && !value.is_empty();
                // Of a repeated field, some servers take the first and some the last.
                self.selectors += 1;
                self.fields.note_selector(name, value);
                self.note(format!("value {} {name}={value}", self.selectors));
            }
        }
    }

    /// A field of a form. Its value may be JSON, as that of `operations` is in a GraphQL request with files.
    fn note_field(&mut self, name: &str, value: &str) {
        self.note_value(name, value);
        if value.trim_start().starts_with(['{', '[']) {
            let mut inside = Self {
                outline_bytes: self.outline_bytes,
                selectors: self.selectors,
                ..Self::default()
            };
            self.is_opaque |= value.len() > MAX_BYTES;
            if json::read_nested(name, value, &mut inside).is_ok() {
                (self.outline_bytes, self.selectors) = (inside.outline_bytes, inside.selectors);
                self.merge(inside);
            } else if value.contains('{') {
                self.fields.note_unread(name);
            }
        }
    }

    fn note_methods(&mut self, value: &str) {
        for method in methods_in(&format!("{value:.1000}")) {
            if self.methods.len() <= MAX_OVERRIDES + 1 {
                self.methods.insert(method);
            }
        }
        self.may_hide_method |= value.len() > 1000;
    }

    /// Notes the GraphQL document in the field `name`. Returns false if `text` is not one.
    fn note_graphql(&mut self, name: &str, text: &str) -> bool {
        let Some(document) = graphql::outline(text) else { return false };
        if name == "query" {
            self.queries = document.queries;
        }
        self.fields.note_document(&document.without_literals);
        self.note(format!("graphql {}", document.without_literals));
        for operation in document.operations {
            self.is_opaque |= self.operations.len() >= 100;
            if self.operations.len() < if operation.starts_with("query") { 100 } else { 200 } {
                self.operations.insert(operation);
            }
        }
        true
    }
}
