//! Finds what must be covered in the host's system folders.
//!
//! A read-only mount does not stop a connection to a Unix socket or a write to a named pipe, and
//! either would be a way out.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// A path to cover, relative to the folder that is mounted.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Hidden {
    pub(super) path: PathBuf,
    pub(super) is_folder: bool,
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
}
