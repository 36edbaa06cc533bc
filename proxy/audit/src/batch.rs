//! Lines that wait to be written in one system call, and what became of each.

use std::fs::File;
use std::io;
use std::sync::{Arc, OnceLock};

use crate::chain::MAX_ADDED_BYTES;
use crate::open_file::sync;

/// A pipe keeps this much together, whoever else writes to it. It also bounds how far a batch can pass a size limit.
const MAX_BYTES: usize = 4096;

/// When to check that the open file is still the one at the log's path. The check costs a system call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathCheck {
    /// Only if the last check was over a second ago.
    #[default]
    Periodic,
    /// Before this line, which must not go to a deleted file.
    Now,
}

/// A line that may not have been written yet. [`Writer::write`](crate::Writer::write) sees to that.
#[derive(Debug)]
#[must_use]
pub struct Queued {
    index: usize,
    result: Arc<OnceLock<BatchResult>>,
}

/// A line that has been written, but may not be on disk yet.
#[derive(Debug)]
pub struct Unsynced(Arc<File>);

#[derive(Debug, Default)]
pub(crate) struct Batch {
    /// Each line as a JSON object, without what the chain adds.
    pub(crate) objects: Vec<Vec<u8>>,
    /// The strictest that any of the lines asks for.
    pub(crate) check: PathCheck,
    result: Arc<OnceLock<BatchResult>>,
}

#[derive(Debug)]
struct BatchResult {
    file: Arc<File>,
    written: Result<(), Shortfall>,
}

/// A write that failed, perhaps after some of its lines.
#[derive(Debug)]
pub(crate) struct Shortfall {
    pub(crate) whole_lines: usize,
    pub(crate) error: io::Error,
}

impl Batch {
    pub(crate) fn has_room_for(&self, object: &[u8]) -> bool {
        let lengths = self.objects.iter().map(Vec::len).chain([object.len()]);
        lengths.map(|length| length + MAX_ADDED_BYTES).sum::<usize>() <= MAX_BYTES
    }

    pub(crate) fn push(&mut self, object: Vec<u8>, check: PathCheck) -> Queued {
        self.objects.push(object);
        self.check = self.check.max(check);
        Queued { index: self.objects.len() - 1, result: self.result.clone() }
    }

    /// Tells each of its lines whether it is in `file`.
    pub(crate) fn finish(self, file: Arc<File>, written: Result<(), Shortfall>) {
        let _ = self.result.set(BatchResult { file, written });
    }
}

impl Queued {
    /// `None` until its batch is finished.
    pub(crate) fn result(&self) -> Option<io::Result<Unsynced>> {
        let BatchResult { file, written } = self.result.get()?;
        Some(match written {
            Err(Shortfall { whole_lines, error }) if self.index >= *whole_lines => {
                Err(match error.raw_os_error() {
                    Some(code) => io::Error::from_raw_os_error(code),
                    None => io::Error::new(error.kind(), error.to_string()),
                })
            }
            _ => Ok(Unsynced(file.clone())),
        })
    }
}

impl Unsynced {
    /// Blocks until the line is on disk.
    pub fn sync(self) -> io::Result<()> {
        sync(&self.0)
    }
}

impl From<io::Error> for Shortfall {
    fn from(error: io::Error) -> Self {
        Self { whole_lines: 0, error }
    }
}
