//! The files of one log: `audit.jsonl`, and before it `audit.jsonl.000001` and so on.

use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

/// The name of a log in a state folder.
pub(crate) const NAME: &str = "audit.jsonl";

/// No line that hb writes is as long as this, so a reader need not hold more.
const MAX_LINE_BYTES: u64 = 8 << 20;

/// The rotated files of the log at `path`, oldest first, each with its number.
pub(crate) fn rotated(path: &Path) -> Vec<(u64, PathBuf)> {
    let prefix = format!("{}.", path.file_name().unwrap_or_default().to_string_lossy());
    let entries = std::fs::read_dir(folder_of(path)).into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| {
        let name = entry.file_name();
        let number = name.to_string_lossy().strip_prefix(&prefix)?.parse().ok()?;
        let file = numbered(path, number);
        (file.file_name() == Some(&name)).then_some((number, file))
    });
    let mut found: Vec<_> = numbers.collect();
    found.sort();
    found
}

/// All files of the log at `path`, oldest first.
pub(crate) fn all(path: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = rotated(path).into_iter().map(|(_, file)| file).collect();
    // A crash in the middle of a rotation leaves no current file.
    if files.is_empty() || path.exists() {
        files.push(path.into());
    }
    files
}

pub(super) fn numbered(path: &Path, number: u64) -> PathBuf {
    path.with_added_extension(format!("{number:06}"))
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Adds the rest of a line to `line`, and says whether its end was reached.
pub(super) fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    reader.take(MAX_LINE_BYTES - line.len() as u64).read_until(b'\n', line)?;
    Ok(line.ends_with(b"\n") || line.len() as u64 == MAX_LINE_BYTES)
}
