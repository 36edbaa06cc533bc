//! Finds what must be covered in a host folder that the sandbox sees.
//!
//! A read-only mount does not stop a connection to a Unix socket or a write to a named pipe, and
//! either would be a way out.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirEntryExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

/// A path to cover, relative to the folder that is mounted.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Hidden {
    pub(super) path: PathBuf,
    pub(super) is_folder: bool,
}

/// hb's own files under any name, sockets, pipes, devices, other mounts, and folders that cannot be searched.
pub(super) fn in_work_folder(root: &Path, private_paths: &[PathBuf]) -> io::Result<Vec<Hidden>> {
    let mut covered = mount_points()?;
    covered.extend_from_slice(private_paths);
    covered.retain(|path| path != root && path.starts_with(root));
    let files = private_paths.iter().flat_map(|path| path.metadata());
    let linked: Vec<_> =
        files.filter(|file| file.is_file() && file.nlink() > 1).map(|file| file.ino()).collect();
    let mut found = covered.clone();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let entries = match fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>)
        {
            Ok(entries) => entries,
            Err(error) if folder == root => return Err(error),
            // A folder that cannot be listed may still be entered.
            Err(_) => {
                found.push(folder);
                continue;
            }
        };
        for entry in entries {
            match entry.file_type() {
                Ok(kind)
                    if kind.is_file() && !linked.contains(&entry.ino()) || kind.is_symlink() => {}
                Ok(kind) if kind.is_dir() => {
                    folders.extend(Some(entry.path()).filter(|path| !covered.contains(path)))
                }
                _ => found.push(entry.path()),
            }
        }
    }
    Ok(outermost(root, found))
}

/// hb's own files and listening sockets below `roots`, which are too large to search at each start.
pub(super) fn in_system_folders(roots: &[PathBuf], private_paths: &[PathBuf]) -> Vec<Hidden> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let sockets = table
        .split(|byte| *byte == b'\n')
        .filter_map(|row| row.get(row.iter().position(|byte| *byte == b'/')?..))
        .map(|path| PathBuf::from(OsString::from_vec(path.to_vec())));
    let visible = |path: &PathBuf| roots.iter().any(|root| path.starts_with(root));
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|file| file.file_type().is_socket());
    let sockets =
        sockets.filter_map(|path| path.canonicalize().ok()).filter(visible).filter(is_socket);
    outermost(
        Path::new("/"),
        sockets.chain(private_paths.iter().filter(|path| visible(path)).cloned()).collect(),
    )
}

/// The paths that still exist, without those inside another.
fn outermost(root: &Path, mut paths: Vec<PathBuf>) -> Vec<Hidden> {
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    let hidden = |path: &PathBuf| {
        let is_folder = path.symlink_metadata().ok()?.is_dir();
        Some(Hidden { path: path.strip_prefix(root).ok()?.into(), is_folder })
    };
    paths.iter().filter_map(hidden).collect()
}

fn mount_points() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let points =
        table.split(|byte| *byte == b'\n').filter_map(|row| row.split(|byte| *byte == b' ').nth(4));
    Ok(points.map(unescape).collect())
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
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn listening_sockets_and_private_paths_below_a_system_folder_are_found() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let _listener = UnixListener::bind(root.join("a socket")).unwrap();
        fs::create_dir_all(root.join("state/runs")).unwrap();
        let private = [root.join("state/runs"), root.join("state"), "/elsewhere".into()];
        let found = in_system_folders(std::slice::from_ref(&root), &private);
        let below = |name| root.strip_prefix("/").unwrap().join(name);
        assert_eq!(
            found,
            [
                Hidden { path: below("a socket"), is_folder: false },
                Hidden { path: below("state"), is_folder: true },
            ]
        );
    }

    #[test]
    fn mount_points_are_unescaped() {
        assert_eq!(unescape(br"/a\040b\134"), Path::new(r"/a b\"));
    }
}
