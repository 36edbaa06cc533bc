//! Streams a log as finished rows. It keeps only the writes that still wait for their outcome.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::Path;

use hb_control::Outcome;
use serde_json::{Map, Value};

use crate::line::{Completion, Decision, Event, Header, Line};
use crate::reader::Reader;

/// A request that will not change any more. A read that fails after it was forwarded gets a second row.
#[derive(Clone, Debug)]
pub struct Row {
    /// Says which request it is.
    pub header: Header,
    /// `None` in a row that has only an `outcome` line.
    pub decision: Option<Decision>,
    /// `None` in a row that has only a `request` line.
    pub completion: Option<Completion>,
    /// The row's first line, which may have fields that these types lack.
    text: Vec<u8>,
}

/// Yields each write when its outcome is known, and any other request at once.
#[derive(Debug)]
pub struct Listing {
    reader: Reader,
    /// The run that wrote the latest line.
    run: String,
    /// That run's writes that have no outcome yet, by number.
    in_flight: BTreeMap<u64, Row>,
    finished: VecDeque<Row>,
}

impl Listing {
    /// Starts at the oldest file of the log at `log`.
    pub fn new(log: &Path) -> Self {
        Self {
            reader: Reader::new(log),
            run: String::new(),
            in_flight: BTreeMap::new(),
            finished: VecDeque::new(),
        }
    }

    /// The next row, or `None` at the current end of the log.
    pub fn next_row(&mut self) -> io::Result<Option<Row>> {
        while self.finished.is_empty()
            && let Some((line, text)) = self.reader.next_with_text()?
        {
            self.add(line, text);
        }
        Ok(self.finished.pop_front())
    }

    /// Stops waiting for the outcomes that are missing. Those writes become the next rows, as `unknown`.
    pub fn finish_in_flight(&mut self) {
        self.finished.extend(std::mem::take(&mut self.in_flight).into_values());
    }

    /// See [`Reader::unreadable_lines`].
    pub fn unreadable_lines(&self) -> u64 {
        self.reader.unreadable_lines()
    }

    fn add(&mut self, Line { header, event }: Line, text: Vec<u8>) {
        // A log has one writer at a time, so a line of a new run means that the previous run has ended.
        if header.run != self.run {
            self.finish_in_flight();
            self.run.clone_from(&header.run);
        }
        let number = header.request;
        let row = Row { header, decision: None, completion: None, text };
        let finished = match event {
            Event::Request(decision) if decision.expects_outcome() => {
                self.in_flight.insert(number, Row { decision: Some(decision), ..row })
            }
            Event::Request(decision) => Some(Row { decision: Some(decision), ..row }),
            Event::Outcome(completion) => {
                let row = self.in_flight.remove(&number).unwrap_or(row);
                Some(Row { completion: Some(completion), ..row })
            }
        };
        self.finished.extend(finished);
    }
}

impl Row {
    /// How the request ended: a write's outcome, `failed` for a read that failed, and otherwise the action.
    pub fn ending(&self) -> &'static str {
        match (&self.completion, &self.decision) {
            (Some(completion), _) => completion.name(),
            (None, Some(decision)) if !decision.expects_outcome() => decision.action.name(),
            (None, _) => "unknown",
        }
    }

    /// Every field of the row's first line, plus the `outcome`, `status` and `reason` of a write.
    pub fn to_json(&self) -> serde_json::Result<Map<String, Value>> {
        let mut fields: Map<_, _> = serde_json::from_slice(&self.text)?;
        if let Some(completion) = &self.completion {
            fields.append(&mut serde_json::from_value(serde_json::to_value(completion)?)?);
        } else if self.decision.as_ref().is_some_and(Decision::expects_outcome) {
            fields.insert("outcome".into(), serde_json::to_value(Outcome::Unknown)?);
        }
        Ok(fields)
    }
}
