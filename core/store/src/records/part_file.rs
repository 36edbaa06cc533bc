//! A file that is still being written is named `NAME.part`, and gets its real name only once it is complete.
//!
//! The suffix is there from the first byte, so a crash needs no clean-up and never leaves a truncated file under a
//! real name.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const SUFFIX: &str = ".part";

/// File systems allow 255 bytes, and a number and the suffix may be added.
const MAX_NAME_BYTES: usize = 200;

/// An incomplete file of a run. It keeps its suffix until [`FileTable::complete`](super::FileTable::complete).
pub struct PartFile {
    pub(super) run: String,
    /// The path that the complete file will have, relative to the run's folder.
    pub(super) final_path: String,
    /// The absolute path that is being written.
    pub(super) location: PathBuf,
}

impl PartFile {
    /// Creates the file in `folder` below `run_folder`. If the name is taken, a number is added to it.
    pub(super) fn create(
        run: &str,
        run_folder: &Path,
        folder: &str,
        name: &str,
    ) -> io::Result<(File, Self)> {
        DirBuilder::new().recursive(true).mode(0o700).create(run_folder.join(folder))?;
        let name = safe_file_name(name);
        let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
        for number in 1.. {
            let counter = if number == 1 { String::new() } else { format!("-{number}") };
            let final_path =
                format!("{folder}/{stem}{counter}{extension}").trim_start_matches('/').to_owned();
            let is_taken = || run_folder.join(&final_path).symlink_metadata().is_ok();
            if is_taken() {
                continue;
            }
            // Creating the part file reserves the final name, unless another writer completed it meanwhile.
            let location = run_folder.join(part_name(&final_path));
            match File::options().write(true).create_new(true).mode(0o600).open(&location) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Ok(_) if is_taken() => fs::remove_file(location)?,
                opened => return Ok((opened?, Self { run: run.into(), final_path, location })),
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }

    /// The current path, relative to the run's folder.
    pub fn path(&self) -> String {
        part_name(&self.final_path)
    }

    /// Empties the file, and opens it for writing.
    pub fn truncate(&self) -> io::Result<File> {
        File::options().write(true).truncate(true).open(&self.location)
    }

    /// Call this after a write has failed. If the disk is full it empties the file, since the database needs the space.
    pub fn free_space_after(&self, error: &io::Error) {
        if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) {
            let _ = self.truncate();
        }
    }

    /// Removes the file.
    pub fn discard(self) {
        let _ = fs::remove_file(self.location);
    }
}

/// The name that the file `name` has while it is incomplete.
pub fn part_name(name: &str) -> String {
    format!("{name}{SUFFIX}")
}

/// Whether `name` is that of an incomplete file. No complete file has such a name.
pub(super) fn is_part(name: &str) -> bool {
    name.ends_with(SUFFIX)
}

/// Turns an untrusted name into one that needs no quoting in a shell, is not hidden, and does not look like an
/// option or an incomplete file.
pub fn safe_file_name(name: &str) -> String {
    let is_safe = |letter: char| letter.is_alphanumeric() || matches!(letter, '.' | '-' | '_');
    let name: String =
        name.chars().map(|letter| if is_safe(letter) { letter } else { '_' }).collect();
    let end = name.get(name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..);
    match end.unwrap_or_default().trim_start_matches(['.', '-']) {
        "" => "file".into(),
        name => name.strip_suffix(SUFFIX).map_or(name.into(), |stem| format!("{stem}_part")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_from_a_page_stays_in_its_folder_and_keeps_its_extension() {
        for (name, safe) in [
            ("../../.bashrc", "_.._.bashrc"),
            ("..", "file"),
            ("whole.zip.part", "whole.zip_part"),
            ("-rf $(x).txt", "rf___x_.txt"),
            ("請求書\u{202e}.pdf", "請求書_.pdf"),
        ] {
            assert_eq!(safe_file_name(name), safe);
        }
        let long = safe_file_name(&format!("{}.pdf", "書".repeat(200)));
        assert!(long.len() <= MAX_NAME_BYTES && long.ends_with("書.pdf"));
    }
}
