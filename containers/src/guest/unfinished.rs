//! Finds the downloads that their writers never finished.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::message::DOWNLOADS;

/// The inodes of the incomplete downloads.
#[derive(Default)]
pub(super) struct Unfinished(HashSet<u64>);

impl Unfinished {
    /// Records each download that is open for writing. Call it just before processes are signalled.
    pub(super) fn note_open_files(&mut self) {
        let Ok(downloads) = fs::metadata(DOWNLOADS) else { return };
        let descriptors = list(Path::new("/proc")).flat_map(|process| list(&process.join("fd")));
        // The mode of a descriptor's link says how it was opened.
        let writing = descriptors
            .filter(|link| link.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0));
        let files = writing.filter_map(|link| link.metadata().ok());
        self.0.extend(files.filter(|file| file.dev() == downloads.dev()).map(|file| file.ino()));
    }

    /// If the folder is full, the file that was written to last is the one that did not fit.
    pub(super) fn note_file_that_did_not_fit(&mut self) {
        if !rustix::fs::statvfs(DOWNLOADS)
            .is_ok_and(|space| space.f_blocks > 0 && space.f_bavail == 0)
        {
            return;
        }
        let mut folders = vec![PathBuf::from(DOWNLOADS)];
        let mut files = Vec::new();
        while let Some(folder) = folders.pop() {
            for path in list(&folder) {
                match path.symlink_metadata() {
                    Ok(found) if found.is_dir() => folders.push(path),
                    // A write that fails for lack of room ends at the edge of a page.
                    Ok(found) if found.len() % rustix::param::page_size() as u64 == 0 => {
                        files.push((found.len() > 0, found.modified().ok(), found.ino()));
                    }
                    _ => {}
                }
            }
        }
        let filled =
            files.iter().filter(|(has_bytes, ..)| *has_bytes).map(|(_, time, _)| *time).max();
        // Files that were created after that got no bytes at all.
        let cut = files.iter().filter(|(_, time, _)| filled.is_some_and(|filled| *time >= filled));
        self.0.extend(cut.map(|(.., inode)| inode));
    }

    pub(super) fn includes(&self, file: &Metadata) -> bool {
        self.0.contains(&file.ino())
    }
}

fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
