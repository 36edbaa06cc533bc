//! Opens files in a folder that a workload may have prepared, where any name can be a symlink or a
//! FIFO.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};

use crate::paths::fd_path;

/// Distinguishes a file from a later one at its path, even if that reuses the inode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FileId {
    device: u64,
    inode: u64,
    created: Option<SystemTime>,
}

impl FileId {
    pub(super) fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino(), created: file.created().ok() }
    }

    pub(super) fn inode(self) -> (u64, u64) {
        (self.device, self.inode)
    }
}

/// Opens without blocking, even if the path is a FIFO.
pub(super) fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(path, flags | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// An `O_PATH` handle for `path`. It fails if the path or any of its ancestors is a symlink.
pub(super) fn open_exactly(path: &Path) -> io::Result<File> {
    let file = open(path, OFlags::PATH | OFlags::NOFOLLOW)?;
    if file.metadata()?.is_symlink() || fd_path(&file).read_link()? != path {
        return Err(io::Error::other("it has become a link, or been moved"));
    }
    Ok(file)
}

/// Opens a regular file for reading. A device is never opened, since that alone can have an effect.
pub(super) fn open_regular(path: &Path) -> Option<File> {
    let handle = open(path, OFlags::PATH).ok()?;
    handle.metadata().ok().filter(Metadata::is_file)?;
    open(&fd_path(&handle), OFlags::RDONLY).ok()
}

/// The first `limit` bytes of a regular file. It is empty after any error.
pub(super) fn read_start(path: &Path, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = open_regular(path).map(|file| file.take(limit).read_to_end(&mut bytes));
    bytes
}

/// The paths in a folder. There are none after an error.
pub(super) fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(super) fn is_denied(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

/// The digest of `prefix` and then the rest of `file`.
pub(super) fn digest(
    algorithm: &'static aws_lc_rs::digest::Algorithm,
    prefix: &[u8],
    mut file: impl Read,
) -> Option<String> {
    let mut context = aws_lc_rs::digest::Context::new(algorithm);
    context.update(prefix);
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = file.read(&mut buffer).ok()? {
        context.update(buffer.get(..length)?);
    }
    Some(context.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}
