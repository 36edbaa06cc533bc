//! A rule's `fields`.

use std::collections::BTreeMap;
use std::fmt;

use crate::body::MAX_VALUE_BYTES;
use crate::error::Diagnostic;
use crate::inert::{inert, quoted};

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

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every request that matches `other` matches this.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        self.0.iter().all(|(name, value)| other.0.get(name) == Some(value))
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
