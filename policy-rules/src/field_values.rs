//! Matches a rule's `fields` against the query and the body of a request.
//!
//! An `allow` needs each field to be there exactly once, spelt as in the rule, in a request that every server parses
//! alike. A restriction applies if any server might find the value.

use std::collections::BTreeMap;
use std::fmt;

use crate::body::{BodyFacts, Field, MAX_VALUE_BYTES};
use crate::error::Diagnostic;
use crate::inert::{inert, quoted};
use crate::request::Request;

/// The one value that each of some fields must have. If it is empty, it matches every request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FieldValues(BTreeMap<String, String>);

impl FieldValues {
    pub(crate) fn insert(&mut self, name: &str, value: &str) -> Result<(), Diagnostic> {
        let invalid = |why: &str, help: &str| {
            Err(Diagnostic::new(format!("the field {} {why}", quoted(name)), help))
        };
        if name.is_empty() {
            invalid("has no name", "write it like { call = \"search\" }")
        } else if name.len().max(value.len()) > MAX_VALUE_BYTES {
            invalid("has a name or a value of over 200 bytes", "name a shorter field")
        } else if inert(name) != name || inert(value) != value {
            invalid("has a control or invisible character", "retype it")
        } else if self.0.contains_key(name) {
            invalid("is given twice", "give it one value")
        } else {
            self.0.insert(name.into(), value.into());
            Ok(())
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every request that matches `other` matches this.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        self.0.iter().all(|(name, value)| other.0.get(name) == Some(value))
    }

    pub(crate) fn surely_match(&self, request: &Request) -> bool {
        self.holds_for_each(request, false, |places, name, value| {
            let mut aliases = aliases(places, name);
            let is_exact = |(spelt, field): (&str, &Field)| {
                spelt == name && field.value.as_deref() == Some(value)
            };
            // Of `{"params": {"name": "a"}, "params": {}}`, a server keeps only one object.
            let mut parents = name.match_indices('.').filter_map(|(at, _)| name.get(..at));
            aliases.next().is_some_and(is_exact)
                && aliases.next().is_none()
                && !parents
                    .any(|parent| places.iter().any(|place| place.fields.is_repeated(parent)))
        })
    }

    pub(crate) fn might_match(&self, request: &Request) -> bool {
        self.holds_for_each(request, true, |places, name, value| {
            let mut found = aliases(places, name).map(|(_, field)| field.value.as_deref());
            found.any(|found| found.is_none_or(|found| might_be_equal(found, value)))
        })
    }

    /// Puts each name and value to `test`, with the parsed query and body.
    fn holds_for_each(
        &self,
        request: &Request,
        if_unparsed: bool,
        test: impl Fn(&[&BodyFacts], &str, &str) -> bool,
    ) -> bool {
        if self.is_empty() {
            return true;
        }
        let query = BodyFacts::of_query(request.target().query());
        let body = request.parsed_body();
        if !query.is_parsed() || request.has_body && body.is_none() {
            return if_unparsed;
        }
        let places: Vec<_> = std::iter::once(&query).chain(body).collect();
        self.0.iter().all(|(name, value)| test(&places, name, value))
    }
}

/// As an inline table of TOML.
impl fmt::Display for FieldValues {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let string = |text: &str| serde_json::Value::from(text).to_string();
        let pairs = self.0.iter().map(|(name, value)| {
            let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            format!("{} = {}", if is_bare { name.clone() } else { string(name) }, string(value))
        });
        write!(formatter, "{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
    }
}

/// The fields that some server might take for `name`, or for a part of it: `Call`, `call[]` or `[].call` for `call`.
fn aliases<'a>(
    places: &'a [&'a BodyFacts],
    name: &str,
) -> impl Iterator<Item = (&'a str, &'a Field)> + use<'a> {
    let wanted = fold_name(name);
    let is_alias = move |spelt: &str| {
        let ends = spelt.match_indices(['[', '.', '\0']).map(|(at, _)| at).chain([spelt.len()]);
        let mut starts = ends.take_while(|end| *end <= 4 * MAX_VALUE_BYTES);
        starts.any(|end| spelt.get(..end).is_some_and(|start| fold_name(start) == wanted))
            // PHP drops any number of spaces before a name.
            || spelt.len() > 4 * MAX_VALUE_BYTES
    };
    places.iter().flat_map(|place| place.fields.iter()).filter(move |(spelt, _)| is_alias(spelt))
}

/// Some servers ignore case, and PHP reads a dot or a space in a name as `_`.
fn fold_name(name: &str) -> String {
    let name = name.trim().trim_start_matches("[].").trim_start_matches('[');
    fold_case(name).replace("[]", "").replace(']', "").replace(['.', ' ', '['], "_")
}

fn fold_case(text: &str) -> String {
    text.to_lowercase().to_uppercase()
}

fn might_be_equal(found: &str, wanted: &str) -> bool {
    let found = found.split('\0').next().unwrap_or_default().trim();
    let wanted = wanted.trim();
    fold_case(found) == fold_case(wanted)
        || found.parse::<f64>().is_ok_and(|number| wanted.parse() == Ok(number))
}
