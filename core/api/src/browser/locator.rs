//! Names an element by role and name, so that it can be found again in another run.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The way to an element: any frames, a container if one is needed, then the element. Routines store it.
pub type Locator = Vec<Hop>;

/// One step of a locator. It is matched among the descendants of the previous step.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hop {
    /// The role as a snapshot shows it. Empty for plain text.
    pub role: String,
    /// The whole accessible name. An empty name matches any.
    #[serde(default)]
    pub name: String,
    /// Whole texts that must all be inside the element.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<String>,
    /// If several elements match: this one's index among them, and how many there must be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nth: Option<(usize, usize)>,
    /// With `nth`: the texts around the element, which must not have changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub near: Vec<String>,
}

impl fmt::Display for Hop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.role.is_empty() { "text" } else { &self.role })?;
        if !self.name.is_empty() {
            write!(formatter, " {}", quoted(&self.name))?;
        }
        let texts: Vec<_> = self.with.iter().map(|text| quoted(text)).collect();
        if texts.is_empty() { Ok(()) } else { write!(formatter, " with {}", texts.join(", ")) }
    }
}

/// Escapes anything in a page's text that would look like a ref in a snapshot.
pub fn escape_refs(text: &str) -> String {
    text.replace("[ref=", r"[ref\=")
}

/// A page's text in quotes, as a snapshot shows a name.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", escape_refs(text).replace('"', "\\\""))
}
