//! Reads the lines of a log in order, across its files, while the log grows and rotates.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use crate::chain::{ChainEvent, ChainedLine, trim};
use crate::files::{files, identity, read_line};
use crate::line::Line;

/// Yields each `request` and `outcome` line once. It skips lines that lack a hash, but does not check the hashes.
#[derive(Debug)]
pub struct Reader {
    log: PathBuf,
    file: Option<BufReader<File>>,
    /// The file to move to once `file` has been read to its end again.
    next_file: Option<File>,
    /// The start of a line whose end has not been written yet.
    partial: Vec<u8>,
    unreadable_lines: u64,
}

impl Reader {
    /// Starts at the oldest file of the log at `log`. The log need not exist yet.
    pub fn new(log: &Path) -> Self {
        Self {
            log: log.into(),
            file: None,
            next_file: None,
            partial: Vec::new(),
            unreadable_lines: 0,
        }
    }

    /// The next line, or `None` at the current end of the log. A later call returns what was added since.
    pub fn next_line(&mut self) -> io::Result<Option<Line>> {
        Ok(self.next_with_text()?.map(|(line, _)| line))
    }

    /// The number of lines so far that hb did not write in that form. An unfinished last line counts too.
    pub fn unreadable_lines(&self) -> u64 {
        self.unreadable_lines + u64::from(!trim(&self.partial).is_empty())
    }

    pub(crate) fn next_with_text(&mut self) -> io::Result<Option<(Line, Vec<u8>)>> {
        while let Some(text) = self.next_text()? {
            let text = trim(&text);
            if let Some(line) = Line::parse(text) {
                return Ok(Some((line, text.into())));
            }
            let is_chain_event = ChainedLine::parse(text).is_some()
                && serde_json::from_slice::<ChainEvent>(text).is_ok();
            self.unreadable_lines += u64::from(!is_chain_event && !text.is_empty());
        }
        Ok(None)
    }

    fn next_text(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            if let Some(file) = &mut self.file {
                let has_newline = read_line(file, &mut self.partial)?;
                if has_newline || ChainedLine::parse(trim(&self.partial)).is_some() {
                    return Ok(Some(std::mem::take(&mut self.partial)));
                }
            }
            if let Some(next) = self.next_file.take() {
                self.file = Some(BufReader::new(next));
                return Ok(Some(std::mem::take(&mut self.partial)));
            }
            // The writer may have added lines just before it rotated, so the loop reads `file` once more.
            self.next_file = self.open_successor()?;
            if self.next_file.is_none() {
                return Ok(None);
            }
        }
    }

    /// Opens the file that follows the one being read, if there is one. Files are compared by inode, because
    /// rotation renames them.
    fn open_successor(&self) -> io::Result<Option<File>> {
        let reading = self.file.as_ref().map(|file| file.get_ref().metadata()).transpose()?;
        let reading = reading.map(identity);
        let is_reading =
            |path: &Path| path.metadata().is_ok_and(|file| Some(identity(file)) == reading);
        if is_reading(&self.log) {
            return Ok(None);
        }
        loop {
            let paths = files(&self.log);
            // A file that is no longer listed was deleted for its age, so all listed files are newer.
            let next = paths.iter().rposition(|path| is_reading(path)).map_or(0, |at| at + 1);
            let opened = paths.get(next).map(File::open).transpose();
            // After a rotation in between, that name would belong to another file.
            if files(&self.log) == paths {
                return opened;
            }
        }
    }
}

impl Line {
    /// Parses a chained `request` or `outcome` line that has no white space around it.
    pub fn parse(text: &[u8]) -> Option<Self> {
        ChainedLine::parse(text)?;
        serde_json::from_slice(text).ok()
    }
}
