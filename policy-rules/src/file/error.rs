//! What is wrong with a policy, where, and how to mend it.

use std::fmt;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use crate::inert::inert;

/// A policy that cannot be used. It displays the cause, the text underlined, and a suggestion.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    message: String,
    help: String,
    place: Option<Box<Place>>,
    shows_text: bool,
}

impl PolicyError {
    /// The line and column of the fault, counted from 1, if it has a place in the file.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.place.as_ref().map(|place| (place.line, place.column))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Place {
    line: usize,
    column: usize,
    before: String,
    marked: String,
    after: String,
}

/// An error that knows its bytes in the text, but not yet its line.
#[derive(Debug)]
pub(crate) struct Fault {
    message: String,
    help: String,
    span: Option<Range<usize>>,
    shows_text: bool,
}

impl Fault {
    pub(crate) fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), span: None, shows_text: true }
    }

    /// Keeps the line and column, but not the text there, in which a token may have been pasted.
    pub(super) fn discreet(self) -> Self {
        Self { shows_text: false, ..self }
    }

    pub(super) fn at(self, span: Range<usize>) -> Self {
        Self { span: Some(span), ..self }
    }
}

impl From<Fault> for PolicyError {
    fn from(fault: Fault) -> Self {
        Self {
            message: inert(&fault.message),
            help: fault.help,
            place: None,
            shows_text: fault.shows_text,
        }
    }
}

/// A file's text, with the start of each line.
pub(super) struct Source<'a> {
    pub(super) text: &'a str,
    line_starts: Vec<usize>,
}

impl<'a> Source<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let later_lines = text.match_indices('\n').map(|(at, _)| at + 1);
        Self { text, line_starts: std::iter::once(0).chain(later_lines).collect() }
    }

    pub(super) fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    pub(super) fn locate(&self, fault: Fault) -> PolicyError {
        let place = fault.span.clone().map(|span| Box::new(self.place(span)));
        PolicyError { place, ..fault.into() }
    }

    fn place(&self, span: Range<usize>) -> Place {
        const CONTEXT: usize = 60;
        let start = self.text.floor_char_boundary(span.start);
        let (before, rest) = self.text.split_at(start);
        let before = before.rsplit('\n').next().unwrap_or("");
        let rest = rest.split('\n').next().unwrap_or("");
        let (marked, after) = rest.split_at(rest.ceil_char_boundary(span.len().min(rest.len())));
        let shown = |text: &str, skip: usize| {
            inert(&text.chars().skip(skip).take(CONTEXT).collect::<String>().replace('\t', " "))
        };
        let column = before.chars().count();
        Place {
            line: self.line(start),
            column: column + 1,
            before: shown(before, column.saturating_sub(CONTEXT)),
            marked: shown(marked, 0),
            after: shown(after, 0),
        }
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.message)?;
        if let Some(place) = self.place.as_ref().filter(|_| self.shows_text) {
            let Place { line, before, marked, after, .. } = &**place;
            let gutter = " ".repeat(line.to_string().len());
            let underline = " ".repeat(before.width()) + &"^".repeat(marked.width().max(1));
            writeln!(f, "  {line} | {before}{marked}{after}\n  {gutter} | {underline}")?;
        }
        write!(f, "  help: {}", self.help)
    }
}
