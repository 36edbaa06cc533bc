//! A pattern in a rule's `refs`.

use std::fmt;

use super::push::is_ref_name;
use crate::error::Diagnostic;
use crate::inert::{inert, quoted};

/// The full name of a ref. As in git's refspecs, one `*` may stand for any text, slashes included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RefPattern(String);

impl RefPattern {
    pub(crate) fn parse(typed: &str) -> Result<Self, Diagnostic> {
        let text = typed.trim().replacen("**", "*", 1);
        let invalid = |why: &str, help: &str| {
            Err(Diagnostic::new(format!("{} is not a ref pattern: {why}", quoted(typed)), help))
        };
        if !text.starts_with("refs/") {
            let branch = quoted(&format!("refs/heads/{}", text.trim_start_matches('/')));
            invalid("it does not start with refs/", &format!("for a branch, write {branch}"))
        } else if text.matches('*').count() > 1 {
            invalid("it has more than one *", "use one, which also stands for slashes")
        } else if !is_ref_name(&text.replace('*', "x"))
            || inert(&text) != text
            || text.contains('"')
        {
            invalid("git allows no such name", "write it like \"refs/heads/agent/*\"")
        } else {
            Ok(Self(text))
        }
    }

    /// Gerrit reads what follows a `%` in a ref as push options, so no such name matches.
    pub(crate) fn surely_matches(&self, name: &str) -> bool {
        !name.contains('%') && matches(&self.0, name)
    }

    /// A server's file system may ignore case.
    pub(crate) fn might_match(&self, name: &str) -> bool {
        let pattern = self.0.to_lowercase();
        let name = name.to_lowercase();
        name.split('%').take(1).chain([name.as_str()]).any(|name| matches(&pattern, name))
    }
}

impl fmt::Display for RefPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\"{}\"", self.0)
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    }
}
