//! Reads what a request's body says about the request: its field names, its operation, and any method
//! that it claims. Whatever two servers might read differently has no outline.

mod form;
mod json;
mod multipart;

use std::collections::BTreeSet;
use std::io::{BufRead, Read};

pub use self::form::{Piece, next_piece};
use crate::graphql;
use crate::request::{MAX_OVERRIDES, is_method_field, methods_in};

/// The most of one value that is looked at, and the most of all names together.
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

/// The tool that a call of MCP is for.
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

/// What was found in a body.
#[derive(Clone, Debug, Default)]
pub(crate) struct Findings {
    /// The names of the fields, the values of selectors, and GraphQL documents without their literals.
    outline: BTreeSet<String>,
    outline_bytes: usize,
    selectors: usize,
    /// Whether the outline says too little to tell this body from one of another kind.
    is_opaque: bool,
    /// Whether a server might find a `_method` where hb could not look.
    pub(crate) may_hide_method: bool,
    pub(crate) methods: BTreeSet<String>,
    operations: BTreeSet<String>,
    names_stored_operation: bool,
    /// The values of `id`, which beside `variables` names a stored GraphQL operation.
    ids: BTreeSet<String>,
    has_variables: bool,
}

/// How a `Content-Type` has a body read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Form,
    Multipart,
    Json,
    Graphql,
    /// Pages send JSON as plain text, to spare a preflight.
    Text,
    /// Rack reads this as a form.
    Unstated,
    Other,
}

/// What a field's value may say about the request.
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

impl Findings {
    /// Reads a body. Each call of `open` gives it from its start.
    pub(crate) fn read<R: BufRead>(&mut self, content_type: &str, open: impl Fn() -> R) {
        let format = Format::of(content_type);
        let first =
            match open().bytes().find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace)) {
                Some(Ok(first)) => first,
                Some(Err(_)) => return self.give_up(open()),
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
                    self.is_opaque |= !matches!(fields, Ok(1)) || json::read(open(), self).is_err();
                } else {
                    as_form.is_opaque |= format == Format::Unstated;
                    self.absorb(as_form);
                }
                fields.map(drop)
            }
            Format::Multipart => multipart::read(content_type, open(), self),
            Format::Json => json::read(open(), self),
            Format::Text if may_be_json => {
                let mut as_json = Self::default();
                as_json.is_opaque |= json::read(open(), &mut as_json).is_err();
                self.absorb(as_json);
                Ok(())
            }
            Format::Graphql => {
                let mut text = String::new();
                let read = open().take(MAX_BYTES as u64 + 1).read_to_string(&mut text);
                self.is_opaque |= read.is_err() || !self.note_graphql(&text);
                Ok(())
            }
            Format::Text | Format::Other => {
                self.is_opaque = true;
                Ok(())
            }
        };
        if read.is_err() {
            self.give_up(open());
        }
    }

    /// What tells this body from one of another kind, if hb could parse it.
    pub(crate) fn outline(&self) -> Option<Vec<&str>> {
        let stored = self.ids.iter().filter(|_| self.has_variables);
        (!self.is_opaque).then(|| self.outline.iter().chain(stored).map(String::as_str).collect())
    }

    /// Its GraphQL operations, for a person.
    pub(crate) fn operations(&self) -> impl Iterator<Item = String> {
        let is_stored = self.names_stored_operation || self.has_variables && !self.ids.is_empty();
        self.operations.iter().cloned().chain(is_stored.then(|| "stored operation".into()))
    }

    /// A more lenient parser may still read `body`, as JSON with `NaN` or in UTF-16.
    fn give_up(&mut self, body: impl BufRead) {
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

    /// Takes over all but the methods of another reading of the same body.
    fn absorb(&mut self, mut other: Self) {
        self.outline.append(&mut other.outline);
        if self.operations.len() < 200 {
            self.operations.append(&mut other.operations);
        }
        self.ids.append(&mut other.ids);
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

    /// Whether the value of this field has a say.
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
            Meaning::Query if self.note_graphql(value) || !graphql::might_mutate(value) => {}
            Meaning::Query => {
                self.is_opaque = true;
                self.operations.insert("unreadable operation".into());
            }
            meaning @ (Meaning::Selector | Meaning::StoredOperation) => {
                self.names_stored_operation |=
                    meaning == Meaning::StoredOperation && !value.is_empty();
                // Of a repeated field, some servers take the first and some the last.
                self.selectors += 1;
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
                self.absorb(inside);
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

    /// Says whether `text` is a GraphQL document.
    fn note_graphql(&mut self, text: &str) -> bool {
        let Some(document) = graphql::outline(text) else { return false };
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
