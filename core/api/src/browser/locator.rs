//! Names an element by role and name, so that it can be found again in another run.

use std::fmt;

use serde::{Deserialize, Serialize};

/// From the outside in: frames, what holds the element if that is needed, and the element. Routines store this.
pub type Locator = Vec<Hop>;

/// One part of a locator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hop {
    /// As a snapshot has it. Plain text has none.
    pub role: String,
    /// The whole name. With none, any will do.
    #[serde(default)]
    pub name: String,
    /// Whole texts, all of which are inside it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<String>,
    /// If nothing else tells it from the others, its place among them, from 0, and their number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nth: Option<(usize, usize)>,
    /// With `nth`, the words around it, which must still be there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub near: Vec<String>,
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.role.is_empty() { "text" } else { &self.role })?;
        if !self.name.is_empty() {
            write!(f, " {}", quoted(&self.name))?;
        }
        let texts: Vec<_> = self.with.iter().map(|it| quoted(it)).collect();
        if texts.is_empty() { Ok(()) } else { write!(f, " with {}", texts.join(", ")) }
    }
}

/// A page's text must not pass for a ref.
pub fn unmarked(text: &str) -> String {
    text.replace("[ref=", r"[ref\=")
}

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", unmarked(text).replace('"', "\\\""))
}
