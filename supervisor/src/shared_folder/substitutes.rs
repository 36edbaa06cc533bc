//! The files that are mounted over protected ones.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use hb_guest::message::Access;
use hb_policy::inert;
use rustix::fs::OFlags;

use super::files::{is_denied, open, open_exactly};
use crate::paths::fd_path;

pub(super) struct Substitutes {
    folder: PathBuf,
    copies: usize,
    writable: Vec<WritableCopy>,
}

/// A redacted copy of one of git's logs, which git must be able to write to.
struct WritableCopy {
    path: PathBuf,
    original: File,
    copy: File,
    initial_content: Vec<u8>,
}

impl Substitutes {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(folder)?;
        let substitutes = Self { folder: folder.canonicalize()?, copies: 0, writable: Vec::new() };
        // The state folder may be in a repository.
        std::fs::write(folder.join(".gitignore"), "*\n")?;
        create(&substitutes.empty(), 0o444)?;
        create(&substitutes.unreadable(), 0)?;
        Ok(substitutes)
    }

    /// An empty regular file. git and cp refuse a device, so `/dev/null` would not work.
    pub(super) fn empty(&self) -> PathBuf {
        self.folder.join("empty")
    }

    pub(super) fn unreadable(&self) -> PathBuf {
        self.folder.join("unreadable")
    }

    /// A file with `content`, and the owner and mode of the `original` at `path`.
    pub(super) fn copy(
        &mut self,
        path: &Path,
        original: &Metadata,
        content: &[u8],
        access: Access,
    ) -> io::Result<PathBuf> {
        self.copies += 1;
        let name = self.folder.join(self.copies.to_string());
        let mut copy = create(&name, original.mode() & 0o666)?;
        // Only root can do this, and only root needs to.
        let _ = fchown(&copy, Some(original.uid()), Some(original.gid()));
        copy.write_all(content)?;
        if access == Access::Writable {
            match open(&fd_path(&open_exactly(path)?), OFlags::WRONLY | OFlags::APPEND) {
                Ok(original) => {
                    self.writable.push(WritableCopy {
                        path: path.into(),
                        original,
                        copy,
                        initial_content: content.into(),
                    });
                }
                Err(error) if is_denied(&error) => {
                    copy.set_permissions(Permissions::from_mode(0o444))?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(name)
    }

    /// Applies what the workload wrote to each copy to its original.
    pub(super) fn write_back(self) {
        for mut log in self.writable {
            if let Err(error) = log.write_back() {
                let path = inert(&log.path.to_string_lossy());
                tracing::error!("what git added to {path} in the sandbox is lost: {error}");
            }
        }
    }
}

impl WritableCopy {
    fn write_back(&mut self) -> io::Result<()> {
        let mut start = Vec::new();
        self.copy.rewind()?;
        (&self.copy).take(self.initial_content.len() as u64).read_to_end(&mut start)?;
        if start != self.initial_content {
            self.copy.rewind()?;
            self.original.set_len(0)?;
        }
        io::copy(&mut self.copy, &mut self.original).map(drop)
    }
}

fn create(path: &Path, mode: u32) -> io::Result<File> {
    let file = File::create_new(path)?;
    file.set_permissions(Permissions::from_mode(mode)).map(|()| file)
}
