//! Checks a log's chain, and finds the first line at which it breaks.

use std::io::{self, BufRead};

use encoding_rs::{Encoding, UTF_8};

use crate::chain::{ChainEvent, ChainedLine, Link, SkippedLines, VERSION, trim};
use crate::files::read_line;

/// Checks the files of one log, which must be given oldest first.
#[derive(Debug, Default)]
pub struct Verifier {
    /// The last line that passed.
    pub head: Option<Link>,
    /// The number of lines that passed.
    pub lines: u64,
    /// Findings that do not break the chain.
    pub notes: Vec<String>,
    /// A hash that the chain must contain. It is cleared when that line is found.
    pub wanted: Option<String>,
}

/// The place where a chain breaks.
#[derive(Debug, PartialEq, Eq)]
pub struct Break {
    /// The line's number in its file.
    pub line: u64,
    /// What is wrong with the line.
    pub cause: String,
}

impl Verifier {
    /// Checks the next file. `name` is used in the notes.
    pub fn check_file(&mut self, name: &str, mut file: impl BufRead) -> io::Result<Option<Break>> {
        // Torn lines are a break, unless the next chained line is a `recovered` line that accounts for them.
        let mut torn: Option<(Break, SkippedLines)> = None;
        let mut buffer = Vec::new();
        for number in 1.. {
            buffer.clear();
            let has_newline = read_line(&mut file, &mut buffer)?;
            let line = trim(&buffer);
            if let Some(chained) = ChainedLine::parse(line) {
                if let Some((first, skipped)) = torn.take() {
                    if serde_json::from_slice(line).ok() != skipped.into_event() {
                        return Ok(Some(first));
                    }
                    self.notes.push(format!("{name}:{} was cut short, as by a crash.", first.line));
                }
                if let Err(cause) = self.check_link(line, chained) {
                    return Ok(Some(Break { line: number, cause }));
                }
            } else if !line.is_empty() {
                let found = Break { line: number, cause: why_unchained(line) };
                // A `recovered` line never excuses a line that hb cannot have written.
                if !self.head.clone().unwrap_or_else(Link::origin).is_torn_next(line) {
                    return Ok(Some(found));
                } else if torn.is_none() && !has_newline {
                    self.notes.push(format!("{name}:{number} is cut short, as by a crash."));
                } else {
                    torn.get_or_insert((found, SkippedLines::default())).1.add(line);
                }
            }
            if !has_newline {
                break;
            }
        }
        Ok(torn.map(|(first, _)| first))
    }

    fn check_link(&mut self, line: &[u8], chained: ChainedLine<'_>) -> Result<(), String> {
        let seq = chained.link.seq;
        let previous = self.head.clone().unwrap_or_else(|| match serde_json::from_slice(line) {
            Ok(ChainEvent::Continued { prev }) if seq > 1 => {
                let earlier = seq - 1;
                self.notes.push(format!(
                    "The {earlier} lines before these are in files that are not here."
                ));
                Link { seq: earlier, hash: prev }
            }
            _ => Link::origin(),
        });
        let expected = previous.seq.saturating_add(1);
        if seq != expected {
            let what = if seq > expected { "removed or moved" } else { "repeated or moved" };
            return Err(format!("it has seq {seq} where {expected} belongs, so lines were {what}"));
        }
        if !chained.follows(&previous) {
            return Err("its hash does not match, so it or the line before it was edited".into());
        }
        self.wanted.take_if(|wanted| *wanted == chained.link.hash);
        self.lines += 1;
        self.head = Some(chained.link);
        Ok(())
    }
}

fn why_unchained(line: &[u8]) -> String {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u64,
    }
    if Encoding::for_bom(line).is_some_and(|(encoding, _)| encoding != UTF_8) {
        return "the file was saved as UTF-16, and hb writes UTF-8".into();
    }
    match serde_json::from_slice(line) {
        Ok(Versioned { version }) if version != u64::from(VERSION) => {
            format!("it is of version {version}, and this hb checks the chain of version {VERSION}")
        }
        _ => "it is not part of the chain, so it was edited, reformatted or inserted".into(),
    }
}
