//! The files that are mounted in place of covered ones.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use hb_guest::message::Access;
use hb_policy::inert;
use rustix::fs::OFlags;

use super::files::{is_denied, open, open_exactly, path_of};
use super::leftovers::{Leftover, Leftovers};
use crate::failure::Failure;

pub(super) struct StandIns {
    folder: PathBuf,
    copies: usize,
    writable: Vec<WritableCopy>,
}

/// One of git's logs, which it must be able to write to.
struct WritableCopy {
    path: PathBuf,
    original: File,
    copy: File,
    shown: Vec<u8>,
}

impl StandIns {
    pub(super) fn new(folder: &Path, leftovers: &mut Leftovers) -> Result<Self, Failure> {
        leftovers.add(Leftover::StandIns(folder.into()));
        let stand_ins = Self { folder: folder.into(), copies: 0, writable: Vec::new() };
        let make = || {
            DirBuilder::new().mode(0o700).create(folder)?;
            // The state folder may be in a repository.
            std::fs::write(folder.join(".gitignore"), "*\n")?;
            create(&stand_ins.empty(), 0o444)?;
            create(&stand_ins.unreadable(), 0)
        };
        make().map_err(|error| {
            let cause = format!("cannot write to the state folder: {error}");
            Failure::new(cause, "free disk space, or give another --state")
        })?;
        Ok(stand_ins)
    }

    /// git and cp refuse a device, so `/dev/null` would not do.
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
            match open(&path_of(&open_exactly(path)?), OFlags::WRONLY | OFlags::APPEND) {
                Ok(original) => {
                    let (path, shown) = (path.into(), content.into());
                    self.writable.push(WritableCopy { path, original, copy, shown });
                }
                Err(error) if is_denied(&error) => {
                    copy.set_permissions(Permissions::from_mode(0o444))?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(name)
    }

    /// Carries what the workload wrote to a copy over to its original.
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
        (&self.copy).take(self.shown.len() as u64).read_to_end(&mut start)?;
        if start != self.shown {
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
