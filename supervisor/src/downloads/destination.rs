//! Creates the files and folders below `--out`, and tells the user about each surprise.
//!
//! A file is written as `NAME.part`, and gets its real name only once it is complete.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use hb_guest::downloads::MAX_ENTRIES;
use hb_policy::inert;
use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, unlinkat};
use tempfile::TempPath;

use super::names::FileName;
use crate::autorun;
use crate::paths::fd_path;

/// Later warnings are summed up in one line.
const MAX_WARNINGS: usize = 20;

/// Each name tries the numbers up to this one. Higher numbers come from a counter that all names share.
const OWN_NUMBERS: usize = 9;

/// A position in the tree below `--out`.
pub(super) struct Destination<'a> {
    root: &'a OwnedFd,
    /// The open folders from the root down to the current one.
    folders: Vec<(OsString, OwnedFd)>,
    shared_numbers: usize,
    warnings: usize,
}

/// A `.part` file in the current folder. Dropping it before it is closed reports it as incomplete.
pub(super) struct PartFile {
    name: OsString,
    /// Its path below `--out`, for as long as it is being written.
    open_path: Option<PathBuf>,
}

impl<'a> Destination<'a> {
    pub(super) fn new(root: &'a OwnedFd) -> Self {
        Self { root, folders: Vec::new(), shared_numbers: 0, warnings: 0 }
    }

    pub(super) fn depth(&self) -> usize {
        self.folders.len()
    }

    /// Creates a folder, and makes it the current one.
    pub(super) fn enter(&mut self, name: &FileName) -> io::Result<()> {
        let mode = Mode::from_raw_mode(0o755);
        let (saved, ()) = self.create(name, "", |parent, name| Ok(mkdirat(parent, name, mode)?))?;
        self.warn_if_renamed(name, &saved);
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = openat(self.current(), &saved, flags, Mode::empty())?;
        self.folders.push((saved, folder));
        Ok(())
    }

    pub(super) fn leave(&mut self) {
        self.folders.pop();
    }

    pub(super) fn create_part(&mut self, name: &FileName) -> io::Result<(PartFile, File)> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(0o644);
        let (part, file) = self
            .create(name, ".part", |folder, name| Ok(openat(folder, name, flags, mode)?))
            .inspect_err(|_| alert(&self.path_of(&name.given), "could not be saved"))?;
        Ok((PartFile { open_path: Some(self.path_of(&part)), name: part }, file.into()))
    }

    /// Gives a complete file its real name.
    pub(super) fn persist(&mut self, part: PartFile, name: &FileName) -> io::Result<()> {
        let part = part.close();
        let (saved, ()) = self.create(name, "", |folder, name| {
            let folder = fd_path(folder);
            let mut part = TempPath::try_from_path(folder.join(&part))?;
            part.disable_cleanup(true);
            part.persist_noclobber(folder.join(name)).map_err(|failure| failure.error)
        })?;
        self.warn_if_renamed(name, &saved);
        let path = self.path_of(&saved);
        if autorun::is_autorun_path(&path) {
            alert(&path, "is of a kind that tools run or load automatically. Read it first");
        }
        Ok(())
    }

    /// Keeps a file under its `.part` name, because its writer in the sandbox never finished it.
    pub(super) fn keep_unfinished(&self, part: PartFile, name: &FileName) {
        let event = format!("was still being written, and is saved as {}", part.close().display());
        alert(&self.path_of(&name.given), &event);
    }

    pub(super) fn discard(&self, part: PartFile, name: &FileName) {
        let _ = unlinkat(self.current(), part.close(), AtFlags::empty());
        alert(&self.path_of(&name.given), "was interrupted, and was left out");
    }

    pub(super) fn warn(&mut self, name: &OsStr, event: &str) {
        self.warnings += 1;
        if self.warnings <= MAX_WARNINGS {
            tracing::warn!("{}", notice(&self.path_of(name), event));
        } else if self.warnings == MAX_WARNINGS + 1 {
            tracing::warn!("more downloads were renamed or left out");
        }
    }

    fn warn_if_renamed(&mut self, name: &FileName, saved: &OsStr) {
        if name.given != saved {
            self.warn(&name.given, &format!("was saved as {}", saved.display()));
        }
    }

    /// Calls `create` with numbered forms of `name` until one is free, and returns that one.
    fn create<T>(
        &mut self,
        name: &FileName,
        suffix: &str,
        create: impl Fn(&OwnedFd, &OsStr) -> io::Result<T>,
    ) -> io::Result<(OsString, T)> {
        for attempt in 0..=OWN_NUMBERS + MAX_ENTRIES {
            // Without the shared counter, many names that sanitize alike would take quadratic time.
            self.shared_numbers += usize::from(attempt > OWN_NUMBERS);
            let number =
                if attempt > OWN_NUMBERS { OWN_NUMBERS + self.shared_numbers } else { attempt };
            let candidate = name.numbered(number, suffix);
            match create(self.current(), &candidate) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => return Ok((candidate, created?)),
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }

    fn current(&self) -> &OwnedFd {
        self.folders.last().map_or(self.root, |(_, folder)| folder)
    }

    fn path_of(&self, name: &OsStr) -> PathBuf {
        self.folders.iter().map(|(name, _)| name.as_os_str()).chain([name]).collect()
    }
}

impl PartFile {
    /// Returns the file's name.
    fn close(mut self) -> OsString {
        self.open_path = None;
        std::mem::take(&mut self.name)
    }
}

impl Drop for PartFile {
    fn drop(&mut self) {
        if let Some(path) = &self.open_path {
            alert(path, "is only a part of its file");
        }
    }
}

/// Unlike a warning, an alert is shown at any log level, and however many there are.
fn alert(path: &Path, event: &str) {
    tracing::error!("{}", notice(path, event));
}

fn notice(path: &Path, event: &str) -> String {
    inert(&format!("the download {:.300} {event}", path.to_string_lossy()))
}
