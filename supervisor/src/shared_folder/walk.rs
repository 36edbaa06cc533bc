//! Walks a folder tree without following symlinks, and finds the mount points in it.

use std::ffi::OsString;
use std::fs::{self, DirEntry, FileType};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::roots::{Root, Roots};

/// A folder with a longer path is not entered, since its files' paths could exceed `PATH_MAX`.
const MAX_PATH_BYTES: usize = 3000;

pub(super) struct Entry {
    pub(super) name: OsString,
    pub(super) kind: FileType,
    pub(super) inode: u64,
}

/// Visits each folder except the `skipped` ones, and returns those that cannot be searched.
pub(super) fn walk(
    root: &Path,
    skipped: &[PathBuf],
    mut visit: impl FnMut(&Path, &[Entry]),
) -> io::Result<Vec<PathBuf>> {
    let mut folders = vec![root.to_owned()];
    let mut unsearchable = Vec::new();
    while let Some(folder) = folders.pop() {
        match entries_of(&folder) {
            Ok(entries) => {
                let inner = entries.iter().filter(|entry| entry.kind.is_dir());
                let inner = inner.map(|entry| folder.join(&entry.name));
                folders.extend(inner.filter(|path| !skipped.contains(path)));
                visit(&folder, &entries);
            }
            Err(error) if folder == root => return Err(error),
            Err(_) => unsearchable.push(folder),
        }
    }
    Ok(unsearchable)
}

/// Like [`walk`], for each of `roots`. `visit` gets the root too. A file is visited as the only entry of its folder.
pub(super) fn walk_roots<'a>(
    roots: impl Iterator<Item = &'a Root>,
    skipped: &[PathBuf],
    mut visit: impl FnMut(&Path, &Path, &[Entry]),
) -> io::Result<Vec<PathBuf>> {
    let mut unsearchable = Vec::new();
    for Root { path, is_file, .. } in roots {
        match path.parent().zip(path.file_name()).filter(|_| *is_file) {
            Some((folder, name)) => {
                let file = path.symlink_metadata()?;
                visit(
                    folder,
                    folder,
                    &[Entry { name: name.into(), kind: file.file_type(), inode: file.ino() }],
                );
            }
            None => unsearchable
                .extend(walk(path, skipped, |folder, entries| visit(path, folder, entries))?),
        }
    }
    Ok(unsearchable)
}

/// Everything below `root` except folders.
pub(super) fn files_below(root: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let _ = walk(root, &[], |folder, entries| {
        let found = entries.iter().filter(|entry| !entry.kind.is_dir());
        files.extend(found.map(|entry| folder.join(&entry.name)));
    });
    files
}

fn entries_of(folder: &Path) -> io::Result<Vec<Entry>> {
    if folder.as_os_str().len() > MAX_PATH_BYTES {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    // Root could search this folder, but the guest could not verify the mounts in it.
    if rustix::process::geteuid().is_root() && folder.metadata()?.mode() & 0o100 == 0 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let entry = |found: io::Result<DirEntry>| {
        let found = found?;
        Ok(Entry { name: found.file_name(), kind: found.file_type()?, inode: found.ino() })
    };
    // With the dot, this also fails for a folder that can be listed but not entered.
    fs::read_dir(folder.join("."))?.map(entry).collect()
}

/// Where other file systems are mounted below `roots`.
pub(super) fn mount_points_below(roots: &Roots) -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let points =
        table.split(|byte| *byte == b'\n').filter_map(|row| row.split(|byte| *byte == b' ').nth(4));
    Ok(points
        .map(unescape)
        .filter(|path| roots.nearest(path).is_some_and(|root| root.path != *path))
        .collect())
}

/// The kernel writes a space as `\040`, and so on.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    loop {
        field = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return OsString::from_vec(bytes).into(),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_points_are_unescaped() {
        assert_eq!(unescape(br"/a\040b\134"), Path::new(r"/a b\"));
    }
}
