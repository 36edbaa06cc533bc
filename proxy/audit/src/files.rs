//! The files of one log: `audit.jsonl`, preceded by `audit.jsonl.000001` and so on.

use std::io::{self, BufRead, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The name of a log in a state folder or a run's folder.
pub const FILE_NAME: &str = "audit.jsonl";

/// hb never writes a line this long, so a reader need not buffer more.
const MAX_LINE_BYTES: u64 = 8 << 20;

/// The files of the log at `path` that exist, oldest first.
pub fn files(path: &Path) -> Vec<PathBuf> {
    let mut files = rotated_files(path);
    // A crash in the middle of a rotation leaves no current file.
    files.extend(path.exists().then(|| path.into()));
    files
}

/// The same, without the current file.
pub fn rotated_files(path: &Path) -> Vec<PathBuf> {
    rotation_numbers(path).into_iter().map(|number| rotated_path(path, number)).collect()
}

/// The numbers of the log's rotated files, in ascending order.
pub(crate) fn rotation_numbers(path: &Path) -> Vec<u64> {
    let prefix = format!("{}.", path.file_name().unwrap_or_default().to_string_lossy());
    let entries = std::fs::read_dir(folder_of(path)).into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| {
        let name = entry.file_name();
        let number = name.to_string_lossy().strip_prefix(&prefix)?.parse().ok()?;
        (rotated_path(path, number).file_name() == Some(&name)).then_some(number)
    });
    let mut numbers: Vec<_> = numbers.collect();
    numbers.sort_unstable();
    numbers
}

pub(crate) fn rotated_path(path: &Path, number: u64) -> PathBuf {
    path.with_added_extension(format!("{number:06}"))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Appends the rest of a line to `line`, and returns whether the line is now complete.
pub(crate) fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    reader.take(MAX_LINE_BYTES - line.len() as u64).read_until(b'\n', line)?;
    Ok(line.ends_with(b"\n") || line.len() as u64 == MAX_LINE_BYTES)
}

/// Tells a file from all others, whatever its name is now.
pub(crate) fn identity(file: std::fs::Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}
