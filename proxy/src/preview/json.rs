//! Masks JSON one token at a time, so that no mask reaches past its own value.
//!
//! The text is not parsed into a tree, which would lose repeated keys and fail on a body cut short.

use hb_policy::mask::is_secret;

use super::mask::{Masker, marker, take, unescaped};

/// A piece of JSON, already masked.
#[derive(Clone, Copy)]
pub(super) enum Token<'a> {
    /// Punctuation or white space.
    Mark(char),
    Key(&'a str),
    Value {
        /// Empty unless the value is a string.
        quote: &'a str,
        masked: &'a str,
        /// Whether the text ends with it.
        is_last: bool,
    },
}

impl Masker {
    pub(super) fn json(&mut self, text: &str) -> String {
        self.json_tokens(text, |_| {})
    }

    /// Masks the text, and gives `visit` each token on the way.
    pub(super) fn json_tokens(&mut self, mut rest: &str, mut visit: impl FnMut(Token)) -> String {
        let structural = |c: char| matches!(c, '{' | '}' | '[' | ']' | ',' | ':');
        let mut shown = String::with_capacity(rest.len());
        // For each open bracket, whether it is under a secret key.
        let mut open: Vec<bool> = Vec::new();
        // Whether the key, or the `name` beside it, makes the next value secret.
        let mut secret = false;
        let mut named_secret = false;
        let mut key = "";
        while let Some(first) = rest.chars().next() {
            if structural(first) || first.is_whitespace() {
                let inherited = open.last() == Some(&true);
                match first {
                    '{' | '[' => open.push(secret || inherited),
                    '}' | ']' => (_, secret, named_secret) = (open.pop(), false, false),
                    ',' => secret = false,
                    _ => {}
                }
                visit(Token::Mark(first));
                shown.push(first);
                rest = rest.get(first.len_utf8()..).unwrap_or_default();
                continue;
            }
            let (opening, text, closing) = match rest.strip_prefix('"') {
                Some(inside) => {
                    let (text, after) =
                        inside.split_at(unescaped(inside, "\"").unwrap_or(inside.len()));
                    let closing;
                    (closing, rest) = after.split_at(after.len().min(1));
                    ("\"", text, closing)
                }
                None => {
                    ("", take(&mut rest, |c| !structural(c) && !c.is_whitespace() && c != '"'), "")
                }
            };
            let is_key = rest.trim_start().starts_with(':');
            let value = if is_key {
                (key, secret) = (text, is_secret(text) || named_secret && text == "value");
                self.words(text)
            } else if opening.is_empty() && matches!(text, "true" | "false" | "null") {
                text.into()
            } else if secret || open.last() == Some(&true) {
                // A value that is only nested under a secret key may be anything, so hiding it makes the preview partial.
                self.hid_structure |= !secret;
                marker(text)
            } else {
                named_secret |= matches!(key, "name" | "key") && is_secret(text);
                self.words(text)
            };
            visit(match is_key {
                true => Token::Key(&value),
                false => Token::Value { quote: opening, masked: &value, is_last: rest.is_empty() },
            });
            shown.extend([opening, &value, closing]);
        }
        shown
    }
}

/// Whether `text` is an object or a list in JSON, or the start of one.
pub(super) fn is_json(text: &str) -> bool {
    let parsed = serde_json::from_str::<serde::de::IgnoredAny>(text);
    text.trim_start().starts_with(['{', '[']) && parsed.err().is_none_or(|error| error.is_eof())
}
