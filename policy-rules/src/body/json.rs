//! Walks JSON without building it, so that a repeated key is seen each time.

use std::fmt;
use std::io::{self, Read};

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{BodyFacts, is_selector};

/// Values under a longer path are skipped, and make the body opaque.
const MAX_PATH_BYTES: usize = 300;
const MAX_DEPTH: usize = 50;

/// The value at `path`, which reads as `items[].name`.
struct Walk<'a> {
    facts: &'a mut BodyFacts,
    path: &'a str,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    Object,
    Other,
}

pub(super) fn read(body: impl Read, facts: &mut BodyFacts) -> io::Result<()> {
    let mut json = serde_json::Deserializer::from_reader(body);
    Walk { facts, path: "", depth: 0 }.deserialize(&mut json)?;
    // No framework takes a method from what follows the first value, as in JSON lines.
    facts.is_opaque |= json.end().is_err();
    Ok(())
}

/// Reads JSON that is the value of a form field. JSON inside its strings is not parsed in turn.
pub(super) fn read_nested(name: &str, text: &str, facts: &mut BodyFacts) -> io::Result<()> {
    let mut json = serde_json::Deserializer::from_str(text);
    Walk { facts, path: name, depth: 1 }.deserialize(&mut json)?;
    Ok(json.end()?)
}

impl Walk<'_> {
    /// Whether this is the value of a top-level field, or an item of such a value.
    fn is_top_level_field(&self) -> bool {
        let name = self.path.trim_start_matches("[]").trim_start_matches('.');
        !name.is_empty() && !name.contains('.')
    }

    /// Notes the key of an object's member, which is at `path`.
    fn note_key(&mut self, key: &str, path: &str) {
        let fields = &mut self.facts.fields;
        if self.path.trim_start_matches("[]").is_empty() {
            fields.note_top_level_name(path);
        } else {
            fields.note_nested_name(path);
        }
        // Such a key could pass for a path, so it counts as a repeated field, which has no one value.
        if key.contains(['.', '[']) {
            fields.note_nested_name(path);
        }
        // In `{"command": {"find": …}}`, the key chooses.
        if is_selector(self.path) {
            fields.note_selector(self.path, &format!("{{{key}}}"));
        }
    }

    fn scalar<E>(self, value: &str) -> Result<Found, E> {
        // A list with no names, such as `["DEL", "key"]`, has its meaning in its values.
        self.facts.is_opaque |= self.path.trim_start_matches("[]").is_empty();
        self.facts.fields.note_value(self.path, value);
        if BodyFacts::wants_value(self.path) {
            self.facts.note_value(self.path, value);
        }
        Ok(Found::Other)
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = Found;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Found, D::Error> {
        if self.depth <= MAX_DEPTH && self.path.len() <= MAX_PATH_BYTES {
            return json.deserialize_any(self);
        }
        self.facts.is_opaque = true;
        json.deserialize_ignored_any(IgnoredAny).map(|_| Found::Other)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = Found;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Found, M::Error> {
        let dot = if self.path.is_empty() { "" } else { "." };
        let mut members = 0;
        let mut last_object = None;
        while let Some(key) = map.next_key::<String>()? {
            let path = format!("{}{dot}{key}", self.path);
            self.facts.note_name(&path);
            self.note_key(&key, &path);
            let member = Walk { facts: self.facts, path: &path, depth: self.depth + 1 };
            last_object = (map.next_value_seed(member)? == Found::Object).then_some(key);
            members += 1;
        }
        // In `{"requests": [{"search": {…}}]}`, the one key chooses.
        if let Some(key) = last_object.filter(|_| members == 1 && self.is_top_level_field()) {
            self.facts.fields.note_switch(self.path, &format!("{{{key}}}"));
        }
        Ok(Found::Object)
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<Found, S::Error> {
        let (path, depth) = (format!("{}[]", self.path), self.depth + 1);
        while list.next_element_seed(Walk { facts: self.facts, path: &path, depth })?.is_some() {}
        Ok(Found::Other)
    }

    fn visit_str<E>(self, value: &str) -> Result<Found, E> {
        self.scalar(value)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Found, E> {
        // Such as `dryRun`.
        if self.is_top_level_field() {
            self.facts.fields.note_switch(self.path, &value.to_string());
        }
        self.scalar(&value.to_string())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Found, E> {
        self.scalar(&value.to_string())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Found, E> {
        self.scalar(&value.to_string())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Found, E> {
        self.scalar(&value.to_string())
    }

    fn visit_unit<E>(self) -> Result<Found, E> {
        self.scalar("")
    }
}
