//! Walks a folder tree without following symlinks, and finds the mount points in it.

use std::ffi::OsString;
use std::fs::{self, DirEntry, FileType};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::roots::{Root, Roots};

/// A folder with a longer path is not entered, since its files' paths could exceed `PATH_MAX`.
const MAX_FOLDER_PATH_BYTES: usize = 3000;

/// Fewer are listed in less time than a thread takes to start.
const FOLDERS_FOR_A_THREAD: usize = 16;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(8)));

pub(super) struct Entry {
    pub(super) name: OsString,
    pub(super) kind: FileType,
    pub(super) inode: u64,
}

pub(super) struct Walked<T> {
    /// What each thread has gathered.
    pub(super) parts: Vec<T>,
    pub(super) unsearchable: Vec<PathBuf>,
}

/// Visits each folder of `roots` except the `skipped` ones, with its root and its entries, in no certain order. A
/// root that is a file is visited as the only entry of its folder.
pub(super) fn walk_roots<'a, T: Default + Send>(
    roots: impl Iterator<Item = &'a Root>,
    skipped: &[PathBuf],
    visit: impl Fn(&mut T, &Path, &Path, &[Entry]) + Sync,
) -> io::Result<Walked<T>> {
    let mut walked = Walked { parts: Vec::new(), unsearchable: Vec::new() };
    for Root { path, is_file, .. } in roots {
        match path.parent().zip(path.file_name()).filter(|_| *is_file) {
            Some((folder, name)) => {
                let file = path.symlink_metadata()?;
                let entry = Entry { name: name.into(), kind: file.file_type(), inode: file.ino() };
                visit(walked.parts.push_mut(T::default()), folder, folder, &[entry]);
            }
            None => walked.add_tree(path, skipped, |part, folder, entries| {
                visit(part, path, folder, entries)
            })?,
        }
    }
    walked.unsearchable.sort();
    Ok(walked)
}

/// Everything below `root` except folders.
pub(super) fn files_below(root: &Path) -> Vec<PathBuf> {
    let mut walked = Walked { parts: Vec::new(), unsearchable: Vec::new() };
    let _ = walked.add_tree(root, &[], |files: &mut Vec<_>, folder, entries| {
        let found = entries.iter().filter(|entry| !entry.kind.is_dir());
        files.extend(found.map(|entry| folder.join(&entry.name)));
    });
    let mut files = walked.parts.concat();
    files.sort();
    files
}

impl<T: Default + Send> Walked<T> {
    /// Goes one level deeper at a time. The folders of a large level are divided among the cores.
    fn add_tree(
        &mut self,
        root: &Path,
        skipped: &[PathBuf],
        visit: impl Fn(&mut T, &Path, &[Entry]) + Sync,
    ) -> io::Result<()> {
        let enter = |folder: &Path, part: &mut T, below: &mut Vec<PathBuf>| {
            let entries = entries_of(folder)?;
            let inner = entries.iter().filter(|entry| entry.kind.is_dir());
            let inner = inner.map(|entry| folder.join(&entry.name));
            below.extend(inner.filter(|path| !skipped.contains(path)));
            visit(part, folder, &entries);
            io::Result::Ok(())
        };
        let mut level = Vec::new();
        enter(root, self.parts.push_mut(T::default()), &mut level)?;
        while !level.is_empty() {
            let next = AtomicUsize::new(0);
            let work = || {
                let (mut part, mut below, mut failed) = (T::default(), Vec::new(), Vec::new());
                while let Some(folder) = level.get(next.fetch_add(1, Relaxed)) {
                    failed
                        .extend(enter(folder, &mut part, &mut below).err().map(|_| folder.clone()));
                }
                (part, below, failed)
            };
            let threads = (level.len() / FOLDERS_FOR_A_THREAD).min(*THREADS);
            let results = thread::scope(|scope| {
                // If no thread can start, this one does it all.
                let start = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
                let others: Vec<_> = (1..threads).filter_map(start).collect();
                let own = work();
                others.into_iter().map(|other| other.join()).chain([Ok(own)]).collect::<Vec<_>>()
            });
            level.clear();
            for result in results {
                let (part, below, failed) = result.unwrap_or_else(|panic| resume_unwind(panic));
                self.parts.push(part);
                self.unsearchable.extend(failed);
                level.extend(below);
            }
        }
        Ok(())
    }
}

fn entries_of(folder: &Path) -> io::Result<Vec<Entry>> {
    if folder.as_os_str().len() > MAX_FOLDER_PATH_BYTES {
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
