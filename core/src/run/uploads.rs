//! Files that go from the work folder into the sandbox. That folder itself is never in the sandbox.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hb_browser::{Code, Fault, Result, clip};
use rustix::fs::{Mode, OFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Run;
use crate::project::{Project, shown};
use crate::random_hex;

/// Of one command. A held request's body may be as large, by default.
const MAX_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 20;

/// A file as it was when the person was asked.
pub(super) struct Upload {
    /// Below the work folder, with links followed.
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Upload {
    pub(super) fn line(&self) -> String {
        let hash = hb_records::sha256(&self.bytes);
        format!("{} ({} bytes, SHA-256 {hash:.16}…)", shown(&self.path), self.bytes.len())
    }
}

impl Run {
    pub(super) fn read_uploads(
        &self,
        project: &Project,
        from: &Path,
        typed: &[String],
    ) -> Result<Vec<Upload>> {
        if !(1..=MAX_FILES).contains(&typed.len()) {
            let message = format!("An upload has 1 to {MAX_FILES} files.");
            return Err(Fault::new(Code::Usage, message, "Give that many."));
        }
        let mut room = MAX_BYTES;
        let read = |typed: &String| {
            let upload = self.read_upload(project, &from.join(typed), room).map_err(|error| {
                let message = format!("\"{}\" cannot be uploaded: {error}.", clip(typed, 200));
                let next = format!("Uploads come only from files in {}.", shown(project.folder()));
                Fault::new(Code::WrongTarget, message, next)
            })?;
            room -= upload.bytes.len() as u64;
            Ok(upload)
        };
        typed.iter().map(read).collect()
    }

    fn read_upload(&self, project: &Project, path: &Path, room: u64) -> io::Result<Upload> {
        // This opens no device and waits on no pipe. The kernel then says what it found, so no
        // link can be swapped between the check and the read.
        let handle =
            File::from(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        let by_handle = format!("/proc/self/fd/{}", handle.as_raw_fd());
        let (real, found) = (std::fs::read_link(&by_handle)?, handle.metadata()?);
        let inside = real.strip_prefix(project.folder());
        let inside = inside.map_err(|_| io::Error::other("it is outside the work folder"))?;
        let is_same = |other: &PathBuf| {
            other.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (found.dev(), found.ino()))
        };
        if real.starts_with(self.daemon.home.path())
            || is_same(&project.file)
            || project.secret_files().iter().any(is_same)
        {
            return Err(io::Error::other(
                "it is hb's policy, a secret of it, or one of hb's records",
            ));
        } else if !found.is_file() {
            return Err(io::Error::other("it is no plain file"));
        }
        let mut bytes = Vec::new();
        if found.len() > room
            || File::open(by_handle)?.take(room + 1).read_to_end(&mut bytes)? as u64 > room
        {
            return Err(io::Error::other("an upload may be 64 MiB in all"));
        }
        Ok(Upload { path: inside.into(), bytes })
    }

    /// Copies a file into the sandbox, and gives its path there.
    pub(super) async fn hand_in(&self, upload: &Upload) -> Result<String> {
        let folder = format!("/tmp/upload-{}", random_hex(12));
        let path =
            format!("{folder}/{}", upload.path.file_name().unwrap_or_default().to_string_lossy());
        let mut stream =
            self.exec(r#"mkdir "$1" && cat >"$2" && echo whole"#, &[&folder, &path]).await?;
        let copying = async {
            let mut said = String::new();
            stream.write_all(&upload.bytes).await?;
            stream.shutdown().await?;
            stream.take(16).read_to_string(&mut said).await?;
            if said == "whole\n" {
                Ok(path)
            } else {
                Err(io::Error::other("the sandbox has no room"))
            }
        };
        copying.await.map_err(|error| Fault::system("copy the file into the sandbox", error))
    }
}
