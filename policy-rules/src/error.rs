//! Errors in a policy file: the cause, the position, and how to fix it.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::inert::inert;

/// A policy that cannot be used. It displays the cause, the text underlined, and a suggestion.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    message: String,
    help: String,
    excerpt: Option<Box<Excerpt>>,
    shows_excerpt: bool,
}

impl PolicyError {
    /// The cause alone, as one inert line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The error's line and column, counted from 1, if it has a position in the file.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.excerpt.as_ref().map(|excerpt| (excerpt.line, excerpt.column))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Excerpt {
    line: usize,
    column: usize,
    before: String,
    marked: String,
    after: String,
}

impl Excerpt {
    /// The excerpt with its line number, and the faulty text underlined.
    fn snippet(&self) -> String {
        // The excerpt is already bounded, so the renderer is given room for all of it.
        const WIDTH: usize = 4096;
        let before = self.before.trim_start();
        let marked = before.len()..before.len() + self.marked.len();
        let snippet = Snippet::source(format!("{before}{}{}", self.marked, self.after))
            .line_start(self.line)
            .annotation(AnnotationKind::Primary.span(marked));
        let report = [Group::with_level(Level::ERROR).element(snippet)];
        Renderer::plain().term_width(WIDTH).render(&report)
    }
}

/// An error with a byte range, before that is resolved to a line and column.
#[derive(Debug)]
pub(crate) struct Diagnostic {
    message: String,
    help: String,
    span: Option<Range<usize>>,
    shows_excerpt: bool,
}

impl Diagnostic {
    pub(crate) fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), span: None, shows_excerpt: true }
    }

    /// Reports the position without quoting the line, where a token may have been pasted.
    pub(crate) fn without_excerpt(self) -> Self {
        Self { shows_excerpt: false, ..self }
    }

    pub(crate) fn at(self, span: Range<usize>) -> Self {
        Self { span: Some(span), ..self }
    }
}

impl From<Diagnostic> for PolicyError {
    fn from(error: Diagnostic) -> Self {
        Self {
            message: inert(&error.message),
            help: error.help,
            excerpt: None,
            shows_excerpt: error.shows_excerpt,
        }
    }
}

/// A file's text, with the start of each line.
pub(crate) struct Source<'a> {
    pub(crate) text: &'a str,
    line_starts: Vec<usize>,
}

impl<'a> Source<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let later_lines = text.match_indices('\n').map(|(at, _)| at + 1);
        Self { text, line_starts: std::iter::once(0).chain(later_lines).collect() }
    }

    pub(crate) fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    pub(crate) fn locate(&self, error: Diagnostic) -> PolicyError {
        let excerpt = error.span.clone().map(|span| Box::new(self.excerpt(span)));
        PolicyError { excerpt, ..error.into() }
    }

    fn excerpt(&self, span: Range<usize>) -> Excerpt {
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
        Excerpt {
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
        if let Some(excerpt) = self.excerpt.as_ref().filter(|_| self.shows_excerpt) {
            let snippet = excerpt.snippet();
            // The renderer pads a snippet with lines that have only the gutter.
            for line in snippet.lines().filter(|line| line.trim() != "|") {
                writeln!(f, "  {line}")?;
            }
        }
        write!(f, "  help: {}", self.help)
    }
}
