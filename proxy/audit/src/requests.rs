//! A table of one run's requests, each with its outcome so far.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use hb_control::Outcome;
use jiff::Timestamp;

use crate::line::{Action, Completion, Decision, Event, Header, Line};
use crate::reader::Reader;

/// A `request` line, joined with its `outcome` line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// From the `request` line.
    pub header: Header,
    /// From the `request` line.
    pub decision: Decision,
    /// From the `outcome` line, once there is one.
    pub completion: Option<Completion>,
}

/// The latest requests of a log that only one run has written to. It parses each line once.
#[derive(Debug)]
pub struct Requests {
    reader: Reader,
    capacity: usize,
    by_number: BTreeMap<u64, Request>,
    total: usize,
}

impl Requests {
    /// An empty table that will keep the latest `capacity` requests of the log at `log`.
    pub fn new(log: &Path, capacity: usize) -> Self {
        Self { reader: Reader::new(log), capacity, by_number: BTreeMap::new(), total: 0 }
    }

    /// A table that has caught up once.
    pub fn read(
        log: &Path,
        capacity: usize,
        is_wanted: impl Fn(&Request) -> bool,
    ) -> io::Result<Self> {
        let mut requests = Self::new(log, capacity);
        requests.catch_up(is_wanted).map(|()| requests)
    }

    /// Reads the lines that were added since the last call. `is_wanted` sees each request once, before its
    /// outcome line is read.
    pub fn catch_up(&mut self, is_wanted: impl Fn(&Request) -> bool) -> io::Result<()> {
        while let Some(Line { header, event }) = self.reader.next_line()? {
            match (event, self.by_number.get_mut(&header.request)) {
                (Event::Outcome(completion), Some(request)) => {
                    request.completion = Some(completion);
                }
                (Event::Request(decision), None) => {
                    let request = Request { header, decision, completion: None };
                    if is_wanted(&request) {
                        self.total += 1;
                        self.by_number.insert(request.header.request, request);
                    }
                    if self.by_number.len() > self.capacity {
                        self.by_number.pop_first();
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The requests that are kept, in the order in which they reached the proxy.
    pub fn iter(&self) -> impl Iterator<Item = &Request> {
        self.by_number.values()
    }

    /// The same, by value.
    pub fn into_vec(self) -> Vec<Request> {
        self.by_number.into_values().collect()
    }

    /// The number of wanted requests, including those that are no longer kept.
    pub fn total(&self) -> usize {
        self.total
    }
}

impl Request {
    /// When the proxy decided on it.
    pub fn time(&self) -> Timestamp {
        self.header.time
    }

    /// The method, which is empty if the request could not be parsed.
    pub fn method(&self) -> &str {
        self.header.method.as_deref().unwrap_or_default()
    }

    /// The masked URL, which is empty if the request could not be parsed.
    pub fn url(&self) -> &str {
        self.header.url.as_deref().unwrap_or_default()
    }

    /// The URL without its scheme and query.
    pub fn place(&self) -> &str {
        place_of(self.url())
    }

    /// The host, with the port if the URL has one.
    pub fn site(&self) -> &str {
        self.place().split('/').next().unwrap_or_default()
    }

    /// Whether it is a write, or was held like one.
    pub fn is_write(&self) -> bool {
        self.decision.writes
    }

    /// Whether the proxy went on to send it.
    pub fn was_forwarded(&self) -> bool {
        self.decision.action == Action::Forwarded
    }

    /// The id of the hold in which this write waited, if it had one of its own.
    pub fn hold(&self) -> Option<&str> {
        self.decision.write.as_ref()?.hold.as_deref()
    }

    /// The outcome of a forwarded write. It is `Unknown` while there is no `outcome` line, as after a crash.
    pub fn outcome(&self) -> Option<Outcome> {
        match &self.completion {
            Some(completion) => completion.outcome,
            None => self.decision.expects_outcome().then_some(Outcome::Unknown),
        }
    }

    /// Whether it is a forwarded write whose `outcome` line is still to come.
    pub fn is_in_flight(&self) -> bool {
        self.decision.expects_outcome() && self.completion.is_none()
    }

    /// The status code with which the origin server answered a write.
    pub fn status(&self) -> Option<u16> {
        self.completion.as_ref()?.status
    }

    /// Why the proxy refused it, or why sending it failed.
    pub fn reason(&self) -> Option<&str> {
        self.completion.as_ref().map_or(&self.decision.reason, |ended| &ended.reason).as_deref()
    }

    /// Whether it was refused, or sending it failed.
    pub fn has_failed(&self) -> bool {
        self.reason().is_some()
    }

    /// Whether the origin server answered with an error status.
    pub fn was_rejected(&self) -> bool {
        self.status().is_some_and(|status| status >= 400)
    }
}

/// `url` without its scheme and query.
pub fn place_of(url: &str) -> &str {
    url.split_once("://").unwrap_or_default().1.split('?').next().unwrap_or_default()
}
