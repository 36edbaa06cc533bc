//! A file of JSON lines that only grows.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Mutex;

use serde::Serialize;

use crate::lock;

#[derive(Debug)]
pub(crate) struct Journal {
    file: File,
    /// Whether the file ends inside a line, as after a crash or on a full disk.
    torn: Mutex<bool>,
}

impl Journal {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        // Holding a pipe open for reading too would hide that its reader has gone.
        let plain = !path.exists() || path.is_file();
        let file =
            OpenOptions::new().read(plain).append(true).create(true).mode(0o600).open(path)?;
        Ok(Self { torn: Mutex::new(is_torn(&file)), file })
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// Adds `entry` on a line of its own.
    pub(crate) fn append(&self, entry: &impl Serialize) -> io::Result<()> {
        let mut line = Vec::with_capacity(512);
        serde_json::to_writer(&mut line, entry)?;
        line.push(b'\n');
        let mut torn = lock(&self.torn);
        if *torn {
            line.insert(0, b'\n');
        }
        let written = (&self.file).write_all(&line);
        *torn = written.is_err() && is_torn(&self.file);
        written
    }

    /// Waits until all lines are on disk.
    pub(crate) fn sync(&self) -> io::Result<()> {
        match self.file.sync_data() {
            // A pipe or a terminal has no disk behind it.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
            result => result,
        }
    }
}

fn is_torn(file: &File) -> bool {
    let mut last = [b'\n'];
    let end = file.metadata().ok().and_then(|metadata| metadata.len().checked_sub(1));
    end.is_some_and(|end| file.read_exact_at(&mut last, end).is_err() || last != [b'\n'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_last_line_does_not_swallow_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        std::fs::write(&path, "1\n{\"cut").unwrap();
        let journal = Journal::open(&path).unwrap();
        journal.append(&2).unwrap();
        journal.append(&3).unwrap();
        assert_eq!(std::fs::read_to_string(path).unwrap(), "1\n{\"cut\n2\n3\n");
    }
}
