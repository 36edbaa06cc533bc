//! Opens files in a folder that a workload may have arranged, where any name can be a link or a pipe.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};

/// Tells a file from a later one at its path, which may get the same inode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Identity {
    device: u64,
    inode: u64,
    created: Option<SystemTime>,
}

impl Identity {
    pub(super) fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino(), created: file.created().ok() }
    }

    pub(super) fn inode(self) -> (u64, u64) {
        (self.device, self.inode)
    }
}

/// It never waits, as an open of a named pipe would.
pub(super) fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(path, flags | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// A handle of what is at `path`, unless that or a folder above it is a link.
pub(super) fn open_exactly(path: &Path) -> io::Result<File> {
    let file = open(path, OFlags::PATH | OFlags::NOFOLLOW)?;
    if file.metadata()?.is_symlink() || path_of(&file).read_link()? != path {
        return Err(io::Error::other("it has become a link, or been moved"));
    }
    Ok(file)
}

/// A path that leads to `file`, wherever that is moved.
pub(super) fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A plain file, to read. A device is never opened, since that alone can have an effect.
pub(super) fn open_plain(path: &Path) -> Option<File> {
    let handle = open(path, OFlags::PATH).ok()?;
    handle.metadata().ok().filter(Metadata::is_file)?;
    open(&path_of(&handle), OFlags::RDONLY).ok()
}

/// The first `most` bytes of a plain file, or nothing.
pub(super) fn read_start(path: &Path, most: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = open_plain(path).map(|file| file.take(most).read_to_end(&mut bytes));
    bytes
}

/// The paths in a folder, or none.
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
