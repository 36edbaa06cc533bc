//! Copies files from the project, or from the user's browser, into the sandbox. The project's folder is never mounted there.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::browser::ChosenFile;
use hb_api::{Code, Fault, Result, clip, random_hex};
use hb_policy::mask::is_token;
use hb_policy::secret_files::{SECRET_FILE_PREFIX_BYTES, is_secret_file};
use hb_store::disk::display_path;
use hb_store::home::Home;
use hb_store::project::Project;
use hb_store::sha256;
use rustix::fs::{Mode, OFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::supervisor::Control;

/// The limits of one command. By default, a held request's body may be just as large.
const MAX_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 20;

/// A file's content at the moment that the user was asked, so that it cannot change afterwards.
pub(crate) struct Upload {
    /// Below the project's folder, with links resolved.
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Upload {
    /// Reads the files of one command. Their `paths` are relative to `client_folder`.
    pub(crate) fn read_all(
        home: &Home,
        project: &Project,
        client_folder: &Path,
        paths: &[String],
    ) -> Result<Vec<Self>> {
        check_count(paths.len())?;
        let mut room = MAX_BYTES;
        let read = |path: &String| {
            let upload =
                Self::read(home, project, &client_folder.join(path), room).map_err(|error| {
                    let message = format!("\"{}\" cannot be uploaded: {error}.", clip(path, 200));
                    let next = format!(
                        "Uploads come only from files in {}.",
                        display_path(project.folder())
                    );
                    Fault::new(Code::WrongTarget, message, next)
                })?;
            room -= upload.bytes.len() as u64;
            Ok(upload)
        };
        paths.iter().map(read).collect()
    }

    /// The files that the user has chosen on the card page.
    pub(crate) fn chosen(files: Vec<ChosenFile>) -> Result<Vec<Self>> {
        check_count(files.len())?;
        let decode = |ChosenFile { name, base64 }| {
            let bytes = BASE64_STANDARD
                .decode(base64)
                .map_err(|error| Fault::system("read the file", error))?;
            Ok(Self { path: name.into(), bytes })
        };
        let uploads = files.into_iter().map(decode).collect::<Result<Vec<_>>>()?;
        if uploads.iter().map(|upload| upload.bytes.len() as u64).sum::<u64>() > MAX_BYTES {
            return Err(Fault::new(Code::Usage, "An upload may be 64 MiB in all.", "Choose less."));
        }
        Ok(uploads)
    }

    fn read(home: &Home, project: &Project, path: &Path, room: u64) -> io::Result<Self> {
        // O_PATH opens no device and waits on no pipe. The kernel then says which file it found, so
        // no link can be swapped between the check and the read.
        let handle =
            File::from(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        let by_handle = format!("/proc/self/fd/{}", handle.as_raw_fd());
        let real_path = std::fs::read_link(&by_handle)?;
        let found = handle.metadata()?;
        let inside = real_path.strip_prefix(project.folder());
        let inside = inside.map_err(|_| io::Error::other("it is outside the work folder"))?;
        let is_same_file = |other: &PathBuf| {
            other
                .metadata()
                .is_ok_and(|other| (other.dev(), other.ino()) == (found.dev(), found.ino()))
        };
        if real_path.starts_with(home.path())
            || is_same_file(&project.file)
            || project.secret_files().iter().any(is_same_file)
        {
            let why = "it is hb's policy, a secret of that policy, or one of hb's records";
            return Err(io::Error::other(why));
        }
        if !found.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        if found.len() > room
            || File::open(by_handle)?.take(room + 1).read_to_end(&mut bytes)? as u64 > room
        {
            return Err(io::Error::other("an upload may be 64 MiB in all"));
        }
        let upload = Self { path: inside.into(), bytes };
        // A remote's URL in git's configuration may contain a token.
        let is_in_git = inside.iter().any(|part| part == ".git");
        let is_secret = |name| is_secret_file(name, || upload.prefix().to_vec());
        if is_in_git || is_secret(&real_path) || is_secret(path) {
            return Err(io::Error::other(
                "files of its kind hold secrets. If this one must go, the user can copy it under another name",
            ));
        }
        Ok(upload)
    }

    /// One line for the user who is asked.
    pub(crate) fn describe(&self) -> String {
        let hash = sha256(&self.bytes);
        let warning =
            if self.has_secret() { ". IT HAS A TOKEN OR A PRIVATE KEY IN IT" } else { "" };
        format!(
            "{} ({} bytes, SHA-256 {hash:.16}…){warning}",
            display_path(&self.path),
            self.bytes.len()
        )
    }

    /// Returns the files' paths in the sandbox.
    pub(crate) async fn copy_all_into_sandbox(
        uploads: &[Self],
        control: &Control,
    ) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for upload in uploads {
            paths.push(upload.copy_into_sandbox(control).await?);
        }
        Ok(paths)
    }

    async fn copy_into_sandbox(&self, control: &Control) -> Result<String> {
        let folder = format!("/tmp/upload-{}", random_hex(12));
        let path = format!("{folder}/{}", self.path.file_name().unwrap_or_default().display());
        let script = r#"mkdir "$1" && cat >"$2" && echo whole"#;
        let mut stream = control.exec(script, &[&folder, &path]).await?;
        let copying = async {
            let mut reply = String::new();
            stream.write_all(&self.bytes).await?;
            stream.shutdown().await?;
            stream.take(16).read_to_string(&mut reply).await?;
            if reply == "whole\n" {
                Ok(path)
            } else {
                Err(io::Error::other("the sandbox has no room"))
            }
        };
        copying.await.map_err(|error| Fault::system("copy the file into the sandbox", error))
    }

    /// Looks at the content, since a secret file may have been copied or linked under another name.
    fn has_secret(&self) -> bool {
        let text = String::from_utf8_lossy(self.prefix());
        let ends_word =
            |character: char| !character.is_ascii_alphanumeric() && !"_-.".contains(character);
        text.contains("PRIVATE KEY-----") || text.split(ends_word).any(is_token)
    }

    fn prefix(&self) -> &[u8] {
        self.bytes.get(..SECRET_FILE_PREFIX_BYTES as usize).unwrap_or(&self.bytes)
    }
}

fn check_count(files: usize) -> Result<()> {
    if (1..=MAX_FILES).contains(&files) {
        return Ok(());
    }
    Err(Fault::new(
        Code::Usage,
        format!("An upload has 1 to {MAX_FILES} files."),
        "Give that many.",
    ))
}
