//! The writes that an answer for the whole project covers.
//!
//! A pattern is a request with some parts left open. It covers exactly the requests that yield an equal pattern.

mod read;
mod refusal;
mod rule;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::body::{BodyFacts, MAX_VALUE_BYTES};
use crate::inert::inert;
use crate::mask::holds_secret;
use crate::request::Request;

/// A kind of write, as the user is shown it and as it is stored. It displays as one line that is safe to print.
///
/// ```
/// use hb_policy::{Request, Target, WritePattern};
///
/// let ping = Request::new("POST", Target::parse("https://cms.example/ping/17?t=5")?, [], false)?;
/// let pattern = WritePattern::to_refuse(&ping, &|_| false);
/// assert_eq!(pattern.to_string(), "POST https://cms.example/ping/*?* with no fields");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WritePattern {
    method: String,
    /// The scheme, the host and any port.
    origin: String,
    /// `*` stands for an id or a time, and `{n}` for a number.
    path: String,
    /// The parameters in order. `None` stands for any query, which only a refusal has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    query: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    media_type: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    selectors: BTreeSet<Selector>,
    /// GraphQL documents, without their strings and numbers.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    documents: BTreeSet<String>,
    /// The names of the body's top-level fields. `None` stands for a body that hb cannot parse.
    fields: Option<BTreeSet<String>>,
}

/// Something that chooses what a request does, such as `action=save`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Selector {
    place: Place,
    name: String,
    value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Place {
    Query,
    Body,
    Header,
    /// Another method or path that the request claims.
    Override,
}

/// Says whether a text has one of the secrets that the caller knows.
type HasSecret<'a> = &'a dyn Fn(&str) -> bool;

impl WritePattern {
    /// Whether it is narrow enough for an approval, as those of [`Self::to_read`] are.
    pub fn is_for_reading(&self) -> bool {
        self.query.is_some()
    }

    /// Whether it might cover `request`, whose body need not have been shown.
    pub fn might_cover(&self, request: &Request) -> bool {
        self.method == request.method() && self.origin == origin(request)
    }

    /// The pattern with nothing left open, and with no query.
    fn exactly(request: &Request) -> Self {
        let query = BodyFacts::of_query(request.target().query());
        let body = request.parsed_body();
        let mut selectors = BTreeSet::new();
        let mut documents = BTreeSet::new();
        let mut pin = |place, name: &str, value: &str| {
            selectors.insert(Selector { place, name: name.into(), value: value.into() });
        };
        for (place, facts) in [(Place::Query, Some(&query)), (Place::Body, body)] {
            let Some(facts) = facts else { continue };
            let pinned = facts.selectors().filter(|(name, value)| !is_step_of_query(name, value));
            pinned.for_each(|(name, value)| pin(place, name, value));
            documents.extend(facts.fields.documents.iter().cloned());
        }
        let headers = request.operation_headers.iter().filter_map(|line| line.split_once(": "));
        headers.for_each(|(name, value)| pin(Place::Header, name, value));
        request.overrides().iter().for_each(|method| pin(Place::Override, "method", method));
        request.claimed_paths.iter().for_each(|path| pin(Place::Override, "path", path));
        let names = |body: &BodyFacts| body.fields.top_level_names().map(str::to_owned).collect();
        Self {
            method: request.method().into(),
            origin: origin(request),
            path: request.target().path().replace('*', "%2A").replace('{', "%7B"),
            query: None,
            media_type: None,
            selectors,
            documents,
            fields: if request.has_body { body.map(names) } else { Some(BTreeSet::new()) },
        }
    }
}

impl fmt::Display for WritePattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = match &self.query {
            None => "?*".into(),
            Some(parameters) if parameters.is_empty() => String::new(),
            Some(parameters) => format!("?{}", parameters.join("&")),
        };
        let mut parts: Vec<_> = self.selectors.iter().map(Selector::to_string).collect();
        parts.extend(self.documents.iter().map(|document| {
            let operations = crate::graphql::outline(&document.replace('?', "0"));
            let operations = operations.map(|outline| outline.operations).unwrap_or_default();
            format!("this GraphQL document ({})", operations.join(", "))
        }));
        parts.push(match &self.fields {
            None => "a body that hb cannot parse".into(),
            Some(names) if names.is_empty() => "no fields".into(),
            Some(names) => {
                let names: Vec<_> = names.iter().map(|name| quoted_if_odd(name)).collect();
                format!("exactly the fields {}", names.join(", "))
            }
        });
        let Self { method, origin, path, .. } = self;
        let free = if self.is_for_reading() { "; other values may vary" } else { "" };
        let line = format!("{method} {origin}{path}{query} with {}{free}", parts.join(" and "));
        formatter.write_str(&inert(&line))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, value) = (quoted_if_odd(&self.name), quoted_if_odd(&self.value));
        match self.place {
            Place::Body => write!(formatter, "{name}={value}"),
            Place::Query => write!(formatter, "{name}={value} in the query"),
            Place::Header => write!(formatter, "the header {name}: {value}"),
            Place::Override => write!(formatter, "the claimed {name} {value}"),
        }
    }
}

fn origin(request: &Request) -> String {
    let target = request.target();
    format!("{}://{}", target.scheme().name(), target.host_header())
}

/// In a list within a list, as in `queries[].filters[].op`, `op` and `operation` mostly name a comparison or a step of
/// a query, which differs from one chart or search to the next. Any sign of a change keeps such a field pinned.
fn is_step_of_query(name: &str, value: &str) -> bool {
    const LISTS_OF_CHANGES: [&str; 8] =
        ["actions", "changes", "commands", "mutations", "operations", "ops", "patch", "patches"];
    const CHANGES: [&str; 18] = [
        "add", "append", "clear", "copy", "create", "del", "destroy", "drop", "edit", "insert",
        "mov", "patch", "put", "replace", "save", "set", "up", "write",
    ];
    let name = name.trim_start_matches("[]").to_ascii_lowercase();
    let value = value.to_ascii_lowercase();
    let list = name.strip_suffix("[].op").or_else(|| name.strip_suffix("[].operation"));
    list.is_some_and(|list| {
        list.contains("[]") && !LISTS_OF_CHANGES.contains(&list.rsplit('.').next().unwrap_or(list))
    }) && !CHANGES.iter().any(|change| value.contains(change))
}

/// Whether a name or a value must stay out of a pattern, which is shown and stored.
fn is_unfit_to_store(text: &str, has_secret: HasSecret<'_>) -> bool {
    text.len() > MAX_VALUE_BYTES || holds_secret(text) || has_secret(text)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Quotes keep a request's own words apart from those of the line.
fn quoted_if_odd(text: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "_-.[]/*:".contains(character);
    if !text.is_empty() && text.chars().all(is_plain) { text.into() } else { format!("{text:?}") }
}
