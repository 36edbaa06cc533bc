//! Saves the sandbox's downloads folder to `--out`. Every name and size comes from the untrusted guest.
//!
//! Each file and folder is created exclusively, relative to a folder that is held open. So nothing
//! that already exists is followed, entered or replaced.

mod destination;
mod names;
mod receiver;

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use hb_guest::downloads::{MAX_DEPTH, MAX_ENTRIES};
use indicatif::BinaryBytes;
use rustix::fs::{Access, Mode, OFlags};
use tokio::io::{AsyncRead, AsyncWrite};

use self::destination::Destination;
use self::receiver::{Receiver, TransferError};
use crate::failure::Failure;
use crate::paths::ResolvedPath;

pub(crate) struct OutFolder {
    folder: OwnedFd,
    max_bytes: u64,
}

impl OutFolder {
    /// Creates the folder if it is missing, and holds it open, since the workload may be able to move it.
    pub(crate) fn open(
        path: &Path,
        max_bytes: u64,
        private_paths: &[PathBuf],
        shared: &[&Path],
    ) -> Result<Self, Failure> {
        if let Some(link) = untrusted_link(path, shared) {
            let target = link.read_link().unwrap_or_default();
            return Err(Failure::new(
                format!(
                    "--out leads through {}, a link to {}, which an earlier run may have left",
                    link.display(),
                    target.display()
                ),
                "remove the link or, if you made it, give the real path",
            ));
        }
        let open = || {
            std::fs::create_dir_all(path)?;
            rustix::fs::access(path, Access::WRITE_OK | Access::EXEC_OK)?;
            let real = path.canonicalize()?;
            let mut private = private_paths.iter().flat_map(|path| path.canonicalize());
            if private.any(|path| real.starts_with(path)) {
                return Err(io::Error::other("it is inside hb's state"));
            }
            let folder =
                rustix::fs::open(real, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
            Ok(Self { folder, max_bytes })
        };
        open().map_err(|error: io::Error| {
            let cause = format!("cannot use --out {}: {error}", path.display());
            Failure::new(cause, "give a separate folder that you can write to")
        })
    }

    /// Saves what the guest sends on `stream`.
    pub(crate) async fn receive(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<(), Failure> {
        let receiver = Receiver::new(stream, Destination::new(&self.folder), self.max_bytes);
        let Err(error) = receiver.receive_all().await else { return Ok(()) };
        let complete = "The files that have their real names are complete";
        let (cause, help) = match error {
            TransferError::OverLimit => (
                format!(
                    "--out takes {} in {MAX_ENTRIES} files and folders, {MAX_DEPTH} deep",
                    BinaryBytes(self.max_bytes)
                ),
                "raise --scratch for more bytes, or have the program make one archive".into(),
            ),
            TransferError::Disk(error) => (
                error.to_string(),
                format!("check that --out still exists and has room. {complete}"),
            ),
            TransferError::Guest(cause) => (
                cause,
                format!("the sandbox may have been short of --memory or --cpus. {complete}"),
            ),
        };
        Err(Failure::new(format!("not all downloads were saved: {cause}"), &help))
    }
}

/// A symlink that is `path` itself, or lies on the way to it where a workload may have written.
fn untrusted_link(path: &Path, shared: &[&Path]) -> Option<PathBuf> {
    let writable: Vec<_> =
        shared.iter().copied().chain([Path::new(".")]).flat_map(Path::canonicalize).collect();
    let is_untrusted = |step: &PathBuf| {
        step.parent() != Some(Path::new("/"))
            && writable.iter().any(|folder| step.starts_with(folder))
    };
    let steps = ResolvedPath::of(path).steps.into_iter().filter(is_untrusted);
    let itself = path.components().collect::<PathBuf>();
    [itself].into_iter().chain(steps).find(|step| step.is_symlink())
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;

    use hb_guest::downloads::Entry;
    use hb_guest::message;

    use super::*;

    /// The failure, and the names that were saved, when the guest sends `entries` and then five bytes.
    async fn receive(entries: impl IntoIterator<Item = Entry>) -> (String, Vec<OsString>) {
        let mut sent = Vec::new();
        for entry in entries {
            message::send(&mut sent, &entry).await.unwrap();
        }
        sent.extend(b"hello");
        let top = tempfile::tempdir().unwrap();
        let out = OutFolder::open(&top.path().join("out"), 100, &[], &[]).unwrap();
        let stream = tokio::io::join(sent.as_slice(), tokio::io::sink());
        let failure = out.receive(stream).await.unwrap_err();
        assert_eq!(top.path().read_dir().unwrap().count(), 1);
        let saved = top.path().join("out").read_dir().unwrap();
        (failure.to_string(), saved.map(|entry| entry.unwrap().file_name()).collect())
    }

    #[tokio::test]
    async fn invalid_entries_from_the_guest_save_nothing() {
        for (entry, expected) in [
            (Entry::File("../beside".into(), 5), "a path"),
            (Entry::File("/".into(), 5), "a path"),
            (Entry::Enter("..".into()), "a path"),
            (Entry::File("large".into(), 101), "too many bytes"),
            (Entry::File("short".into(), 6), "a truncated file"),
        ] {
            let (failure, saved) = receive([entry]).await;
            assert!(failure.contains(expected) && saved.is_empty(), "{failure} {saved:?}");
        }
        assert!(receive((0..99).map(|_| Entry::Enter("a".into()))).await.0.contains("too deep"));
        let many = (0..=MAX_ENTRIES).map(|_| Entry::Special("a".into()));
        assert!(receive(many).await.0.contains("too many files"));
    }

    #[tokio::test(start_paused = true)]
    async fn guest_that_stalls_times_out() {
        let folder = tempfile::tempdir().unwrap();
        let (ours, _theirs) = tokio::io::duplex(64);
        let out = OutFolder::open(folder.path(), 100, &[], &[]).unwrap();
        assert!(out.receive(ours).await.unwrap_err().to_string().contains("too slowly"));
    }
}
