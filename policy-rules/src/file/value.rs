//! Typed access to TOML values that keeps their place in the file, for errors.

use std::ops::{Range, RangeInclusive};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::Diagnostic;
use crate::inert::quoted;

pub(super) fn document(text: &str) -> Result<Spanned<DeTable<'_>>, Diagnostic> {
    DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or(0..0);
        let (before, after) = text.split_at(text.floor_char_boundary(span.start));
        let line = before.rsplit('\n').take(1).chain(after.split('\n').take(1)).collect::<String>();
        Diagnostic::new(error.message(), syntax_help(&line, error.message())).at(span)
    })
}

/// Names the usual causes of a line that is not TOML.
fn syntax_help(line: &str, message: &str) -> &'static str {
    let line = line.split('#').next().unwrap_or("").trim_ascii();
    if line.contains(['“', '”', '‘', '’', '„', '«', '»']) {
        "this line has typographic quotes: replace them with plain \""
    } else if line.contains(|c: char| !c.is_ascii() && c.is_whitespace()) {
        "this line has a non-breaking or full-width space: replace it with a plain one"
    } else if line.contains(|c| matches!(c, '\u{ff01}'..='\u{ff5e}' | '、' | '「' | '」')) {
        "this line has full-width punctuation: retype it with the input method off"
    } else if line.contains(['\u{200b}', '\u{feff}']) {
        "this line has an invisible character: retype it"
    } else if line.starts_with("```") {
        "this line is a Markdown fence that was pasted along: remove it"
    } else if line.starts_with("//") || line.starts_with(';') {
        "a comment starts with #"
    } else if message.contains("duplicate") {
        "a key can appear only once: merge the two"
    } else {
        "a policy is TOML, with quotes around text and commas in lists: read_only = [\"a.com\", \"b.com\"]"
    }
}

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    key: &'a str,
    inner: &'a Spanned<DeValue<'a>>,
}

pub(super) struct Table<'a> {
    /// The key that holds the table. The root has none.
    key: Option<&'a str>,
    span: Range<usize>,
    inner: &'a DeTable<'a>,
}

impl<'a> Value<'a> {
    pub(super) fn start(self) -> usize {
        self.inner.span().start
    }

    pub(super) fn attach(self, error: Diagnostic) -> Diagnostic {
        error.at(self.inner.span())
    }

    pub(super) fn error(self, message: impl Into<String>, help: impl Into<String>) -> Diagnostic {
        self.attach(Diagnostic::new(message, help))
    }

    pub(super) fn is_table(self) -> bool {
        self.inner.get_ref().is_table()
    }

    pub(super) fn string(self) -> Result<&'a str, Diagnostic> {
        self.inner.get_ref().as_str().ok_or_else(|| self.wrong_type("text", "put it in quotes"))
    }

    pub(super) fn boolean(self) -> Result<bool, Diagnostic> {
        self.inner
            .get_ref()
            .as_bool()
            .ok_or_else(|| self.wrong_type("true or false", "write it with no quotes"))
    }

    /// A date or a time, with quotes or without.
    pub(super) fn date_text(self) -> Result<String, Diagnostic> {
        match self.inner.get_ref() {
            DeValue::Datetime(time) => Ok(time.to_string()),
            DeValue::String(text) => Ok(text.to_string()),
            _ => Err(self.wrong_type("a date", "write it like 2027-01-31")),
        }
    }

    /// The keys and values of a table that may have any keys.
    pub(super) fn pairs(self) -> Result<Vec<(&'a str, Self)>, Diagnostic> {
        let table = self.inner.get_ref().as_table();
        let table = table
            .ok_or_else(|| self.wrong_type("a table", "write it like { Name = \"value\" }"))?;
        Ok(table
            .iter()
            .map(|(name, inner)| (name.get_ref().as_ref(), Self { inner, ..self }))
            .collect())
    }

    pub(super) fn integer(self, range: RangeInclusive<u64>) -> Result<u64, Diagnostic> {
        let Some(integer) = self.inner.get_ref().as_integer() else {
            return Err(self.wrong_type("a whole number", "write digits, with no quotes or unit"));
        };
        let number = u64::from_str_radix(integer.as_str(), integer.radix()).ok();
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            let help = format!("use a number from {} to {}", range.start(), range.end());
            self.error(format!("`{}` is out of range", self.key), help)
        })
    }

    /// One of a few words. Case, outer spaces and `_` for `-` make no difference.
    pub(super) fn choice<T: Copy>(self, choices: &[(&'static str, T)]) -> Result<T, Diagnostic> {
        let typed = self.string()?;
        let word = typed.trim().to_ascii_lowercase().replace('_', "-");
        choices
            .iter()
            .copied()
            .find(|(name, _)| *name == word)
            .map(|(_, choice)| choice)
            .ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                self.error(
                    format!("`{}` cannot be {}", self.key, quoted(typed)),
                    suggest(&word, &names),
                )
            })
    }

    pub(super) fn table(self, keys: &[&str]) -> Result<Table<'a>, Diagnostic> {
        let Some(inner) = self.inner.get_ref().as_table() else {
            let help = format!("give it keys with values: {}", keys.join(", "));
            return Err(self.wrong_type("a table", &help));
        };
        let table = Table { key: Some(self.key), span: self.inner.span(), inner };
        table.allow_only(keys)?;
        Ok(table)
    }

    fn wrong_type(self, wanted: &str, help: &str) -> Diagnostic {
        let found = self.inner.get_ref().type_str();
        self.error(format!("`{}` needs {wanted} here, not this {found}", self.key), help)
    }
}

impl<'a> Table<'a> {
    pub(super) fn root(document: &'a Spanned<DeTable<'a>>) -> Self {
        Self { key: None, span: 0..0, inner: document.get_ref() }
    }

    pub(super) fn start(&self) -> usize {
        self.span.start
    }

    pub(super) fn get(&self, key: &'a str) -> Option<Value<'a>> {
        self.inner.get(key).map(|inner| Value { key, inner })
    }

    pub(super) fn require(&self, key: &'a str) -> Result<Value<'a>, Diagnostic> {
        self.get(key).ok_or_else(|| {
            let message = format!("this `{}` entry has no `{key}`", self.key.unwrap_or_default());
            Diagnostic::new(message, format!("add {key} = …")).at(self.span.clone())
        })
    }

    /// The items of a list. A list that is absent is empty.
    pub(super) fn list(&self, key: &'a str) -> Result<Vec<Value<'a>>, Diagnostic> {
        let Some(value) = self.get(key) else { return Ok(Vec::new()) };
        let Some(items) = value.inner.get_ref().as_array() else {
            let help = if value.is_table() {
                format!("start each with [[{key}]], in double brackets")
            } else {
                format!("put it in brackets: {key} = [\"…\"]")
            };
            return Err(value.wrong_type("a list", &help));
        };
        Ok(items.iter().map(|inner| Value { key, inner }).collect())
    }

    /// The items of a list that must not be empty.
    pub(super) fn non_empty_list(
        &self,
        key: &'a str,
        help: &str,
    ) -> Result<Vec<Value<'a>>, Diagnostic> {
        let (value, items) = (self.require(key)?, self.list(key)?);
        if items.is_empty() {
            Err(value.error(format!("`{key}` is empty"), help))
        } else {
            Ok(items)
        }
    }

    pub(super) fn tables(&self, key: &'a str, keys: &[&str]) -> Result<Vec<Table<'a>>, Diagnostic> {
        self.list(key)?.into_iter().map(|item| item.table(keys)).collect()
    }

    pub(super) fn allow_only(&self, keys: &[&str]) -> Result<(), Diagnostic> {
        let unknown = self.inner.keys().filter(|key| !keys.contains(&key.get_ref().as_ref()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else { return Ok(()) };
        let name = key.get_ref().as_ref();
        let help = match self.key {
            Some(table) if super::KEYS.contains(&name) => {
                format!("here it belongs to `{table}`: move it above the file's first [section]")
            }
            _ => suggest(name, keys),
        };
        Err(Diagnostic::new(format!("unknown key {}", quoted(name)), help).at(key.span()))
    }
}

fn suggest(typed: &str, names: &[&str]) -> String {
    let typed: String = typed.to_lowercase().chars().take(64).collect();
    let scored = names.iter().map(|name| (strsim::jaro_winkler(&typed, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => format!("did you mean `{name}`?"),
        _ => format!("use one of: {}", names.join(", ")),
    }
}
