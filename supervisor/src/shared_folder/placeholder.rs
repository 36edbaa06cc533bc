//! Placeholders: harmless files and folders that occupy a name which the workload must not create.
//!
//! A mount needs an existing target, so a placeholder is created in the host's folder. Removing it
//! would also remove the mount of any other run. So each run holds a shared lock on it, and the
//! last one removes it. It is recognised by its content or mode, so a later run removes one that
//! was left behind.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::Duration;

use rustix::fs::OFlags;
use tempfile::NamedTempFile;

use super::files::{FileId, open, open_exactly, read_start};
use crate::paths::fd_path;

/// git reads this as a comment, both in a configuration file and in a list of ignored files.
pub(super) const NOTE: &[u8] =
    b"# hb keeps this file while a sandbox can write to this folder, and then removes it.\n";

/// As the content of `commondir`, this points to the git folder itself. libgit2 needs the slash.
const THIS_FOLDER: &[u8] = b"./\n";

/// The sticky bit marks the folder, and has no other effect when only its owner can write.
const FOLDER_MODE: u32 = 0o1755;

/// How often to try again, 10 ms apart, while another run removes the same placeholder.
const ATTEMPTS: usize = 500;

#[derive(Clone, Copy, Debug)]
pub(super) enum PlaceholderKind {
    Folder,
    Note,
    CommonDir,
}

pub(super) fn is_at(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| match found.is_dir() {
        true => found.mode() & 0o7777 == FOLDER_MODE,
        false => found.is_file() && [NOTE, THIS_FOLDER].contains(&&*read_start(path, 256)),
    })
}

/// Creates the placeholder if it is missing. It stays for as long as the returned file is open.
pub(super) fn hold(path: &Path, kind: PlaceholderKind) -> io::Result<File> {
    let parent = open_exactly(path.parent().unwrap_or(path))?;
    let path = fd_path(&parent).join(path.file_name().unwrap_or_default());
    for _ in 0..ATTEMPTS {
        match open(&path, OFlags::RDONLY | OFlags::NOFOLLOW) {
            Ok(file) if lock_shared(&file) && is_still_at(&file, &path) => return Ok(file),
            Ok(_) => std::thread::sleep(Duration::from_millis(10)),
            Err(error) if error.kind() == ErrorKind::NotFound => match make(&parent, &path, kind) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            },
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::other("another process keeps it locked"))
}

/// A file system with no locks is used without them.
fn lock_shared(file: &File) -> bool {
    !matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock))
}

fn make(parent: &File, path: &Path, kind: PlaceholderKind) -> io::Result<()> {
    let owner = parent.metadata()?;
    let finish = |file: &File, mode| {
        // Only root can do this, and only root needs to.
        let _ = fchown(file, Some(owner.uid()), Some(owner.gid()));
        let _ = file.set_permissions(Permissions::from_mode(mode));
    };
    let content = match kind {
        PlaceholderKind::Note => NOTE,
        PlaceholderKind::CommonDir => THIS_FOLDER,
        PlaceholderKind::Folder => {
            DirBuilder::new().mode(FOLDER_MODE).create(path)?;
            finish(&open(path, OFlags::DIRECTORY | OFlags::NOFOLLOW)?, FOLDER_MODE);
            return Ok(());
        }
    };
    // The file must appear atomically, since git fails on an empty `commondir`.
    let mut draft = NamedTempFile::with_prefix_in(".hb-", fd_path(parent))?;
    draft.write_all(content)?;
    finish(draft.as_file(), 0o644);
    draft.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
}

/// Takes the exclusive lock on `path`, unless a run still holds a shared one.
pub(super) fn lock_exclusive(path: &Path) -> Option<File> {
    let file = open(path, OFlags::RDONLY | OFlags::NOFOLLOW).ok()?;
    let is_held = matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
    (!is_held && is_still_at(&file, path)).then_some(file)
}

/// Removes the placeholder, unless a run holds it or the user has put something in it.
pub(super) fn release(path: &Path) {
    let Some(file) = is_at(path).then(|| lock_exclusive(path)).flatten() else { return };
    if !path.is_dir() {
        let _ = fs::remove_file(path);
    } else if fs::remove_dir(path).is_err() {
        let _ = file.set_permissions(Permissions::from_mode(0o755));
    }
}

fn is_still_at(file: &File, path: &Path) -> bool {
    let id = |found: io::Result<fs::Metadata>| found.ok().map(|found| FileId::of(&found));
    id(file.metadata()) == id(path.symlink_metadata())
}
