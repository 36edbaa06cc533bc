//! Files that go from the work folder into the sandbox. That folder itself is never in the sandbox.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hb_browser::{Code, Fault, Result, clip};
use hb_policy::mask::is_token;
use hb_policy::secret_files::{SECRET_FILE_PREFIX_BYTES, is_secret_file};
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
        let warning =
            if self.has_secret() { ". IT HAS A TOKEN OR A PRIVATE KEY IN IT" } else { "" };
        format!("{} ({} bytes, SHA-256 {hash:.16}…){warning}", shown(&self.path), self.bytes.len())
    }

    /// A secret file may have been copied or linked under another name.
    fn has_secret(&self) -> bool {
        let start = self.bytes.get(..SECRET_FILE_PREFIX_BYTES as usize).unwrap_or(&self.bytes);
        let text = String::from_utf8_lossy(start);
        let ends_word =
            |character: char| !character.is_ascii_alphanumeric() && !"_-.".contains(character);
        text.contains("PRIVATE KEY-----") || text.split(ends_word).any(is_token)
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
        let start = || bytes.iter().take(SECRET_FILE_PREFIX_BYTES as usize).copied().collect();
        // A remote's URL in git's configuration may have a token in it.
        let is_of_git = inside.iter().any(|part| part == ".git");
        if is_of_git || [&*real, path].into_iter().any(|name| is_secret_file(name, start)) {
            return Err(io::Error::other(
                "files of its kind hold secrets. If this one must go, the person can copy it under another name",
            ));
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
