//! Bounded reads and atomic writes of files, and paths in messages.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use hb_api::{Fault, Result};
use hb_policy::inert;

/// A short path to a Unix socket, through `/proc/self/fd`. The real path may exceed the 107 bytes of an address.
pub struct SocketPath {
    path: PathBuf,
    _folder: File,
}

impl SocketPath {
    pub fn to(socket: &Path) -> io::Result<Self> {
        let folder = File::open(socket.parent().unwrap_or(socket))?;
        let path = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string());
        Ok(Self { path: path.join(socket.file_name().unwrap_or_default()), _folder: folder })
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// Replaces a file atomically, so that a crash leaves the old content. Follows a symlink. A new file is private.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    let replace = || {
        let folder = real.parent().unwrap_or(&real);
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        temporary.write_all(bytes)?;
        if let Ok(old) = real.metadata() {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        temporary.as_file().sync_all()?;
        temporary.persist(&real)?;
        // Without this, a power cut could bring the old file back. Some file systems cannot sync a folder.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        io::Result::Ok(())
    };
    replace().map_err(|error| Fault::system(format_args!("write {}", path.display()), error))
}

/// Reads a regular file of at most `max_bytes`.
pub fn read_regular_file(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let bytes = read_prefix(path, max_bytes + 1)?;
    if bytes.len() as u64 > max_bytes {
        return Err(io::Error::other(format!("it is larger than {} MiB", max_bytes >> 20)));
    }
    Ok(bytes)
}

/// Reads a regular text file of at most `max_bytes`, in any encoding that hb accepts.
pub(crate) fn read_text_file(path: &Path, max_bytes: u64) -> io::Result<String> {
    let text = hb_policy::decode_text(&read_regular_file(path, max_bytes)?);
    text.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// Reads the first `length` bytes of a regular file. A pipe or a device is refused, since it could block for ever.
pub(crate) fn read_prefix(path: &Path, length: u64) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A path for a message, with control characters escaped.
pub fn display_path(path: &Path) -> String {
    inert(&path.to_string_lossy())
}
