//! The folder that holds all of hb's state.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hb_browser::{Code, Fault, Result};
use hb_records::Records;

#[derive(Clone)]
pub(crate) struct Home(PathBuf);

/// A short path to a socket. Its own may be longer than the 107 bytes that an address holds.
pub(crate) struct SocketPath {
    path: PathBuf,
    _folder: File,
}

impl Home {
    /// `HB_HOME`, or else the platform's data folder. It is made if it is missing.
    pub(crate) fn find() -> Result<Self> {
        let chosen = std::env::var_os("HB_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let usual = || Some(directories::BaseDirs::new()?.data_dir().join("hb"));
        let path = chosen.or_else(usual).ok_or_else(|| {
            Fault::new(
                Code::System,
                "There is no home folder.",
                "Set HB_HOME to a folder of yours.",
            )
        })?;
        let failed = |error| Fault::system(format_args!("use {}", path.display()), error);
        let daemon = path.join("daemon");
        DirBuilder::new().recursive(true).mode(0o700).create(&daemon).map_err(failed)?;
        let found = daemon.symlink_metadata().map_err(failed)?;
        if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
            let message = format!("{} is a link, or belongs to another user.", daemon.display());
            return Err(Fault::new(Code::System, message, "Set HB_HOME to a folder of yours."));
        }
        if found.mode() & 0o077 != 0 {
            std::fs::set_permissions(&daemon, PermissionsExt::from_mode(0o700)).map_err(failed)?;
        }
        path.canonicalize().map(Self).map_err(failed)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn daemon(&self, name: &str) -> PathBuf {
        self.0.join("daemon").join(name)
    }

    pub(crate) fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    /// The person's own adapters.
    pub(crate) fn sites(&self) -> PathBuf {
        self.0.join("sites")
    }

    /// The clones of repositories of adapters.
    pub(crate) fn sources(&self) -> PathBuf {
        self.0.join("sources")
    }

    /// The Trace Viewers of images, by version.
    pub(crate) fn viewers(&self) -> PathBuf {
        self.0.join("viewers")
    }

    pub(crate) fn routines(&self) -> PathBuf {
        self.0.join("routines")
    }

    /// The state folder of the runs that have no policy.
    pub(crate) fn state_without_policy(&self) -> PathBuf {
        self.0.join("projects/no-policy")
    }

    pub(crate) fn records(&self) -> Result<Records> {
        Records::open(&self.0).map_err(|error| self.unusable_records(error))
    }

    pub(crate) fn unusable_records(&self, error: hb_records::Error) -> Fault {
        let what = format!("open the records in {}", self.0.display());
        Fault { message: Fault::system(what, &error).message, ..unrecorded(error) }
    }
}

impl SocketPath {
    pub(crate) fn to(socket: &Path) -> std::io::Result<Self> {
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

/// Swaps in a whole new file, so that a crash leaves the old one. A link is followed, and a new file is private.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    let replacing = || {
        let folder = real.parent().unwrap_or(&real);
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(bytes)?;
        if let Ok(old) = real.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file().sync_all()?;
        draft.persist(&real)?;
        // Without this, a power cut could bring the old file back. Not every file system can do it.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        std::io::Result::Ok(())
    };
    replacing().map_err(|error| Fault::system(format_args!("write {}", path.display()), error))
}

/// Refuses a pipe or a device, which may never end, and a file of over `most` bytes.
pub(crate) fn read_plain_file(file: &Path, most: u64) -> std::io::Result<Vec<u8>> {
    match file.metadata()? {
        it if it.is_file() && it.len() <= most => std::fs::read(file),
        _ => Err(std::io::Error::other(format!("it is no plain file, or over {} MiB", most >> 20))),
    }
}

/// For `map_err` on what the records give.
pub(crate) fn unrecorded(error: hb_records::Error) -> Fault {
    let next = match error {
        hb_records::Error::Damaged(_) => {
            "Nothing has been removed. Run `hb daemon stop`, and put records.db back from a backup. \
            Or, to start afresh, move `records.db*` and `runs` out of HB_HOME."
        }
        hb_records::Error::Newer(_) => "Upgrade hb.",
        _ => {
            "Check the free space and the permissions in HB_HOME, and that no other program has records.db locked."
        }
    };
    Fault { next: next.into(), ..Fault::system("use hb's records", error) }
}

/// The user that this process runs as, by name and number.
pub(crate) fn person() -> String {
    let uid = rustix::process::getuid().as_raw().to_string();
    let users = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
    let entry = users.lines().find(|line| line.split(':').nth(2) == Some(&uid));
    match entry.and_then(|line| line.split(':').next()) {
        Some(name) => format!("{name} (uid {uid})"),
        None => format!("uid {uid}"),
    }
}

/// Fails unless `name` is fit for a file, a shell and a terminal.
pub(crate) fn check_name(name: &str, what: &str) -> Result<()> {
    let is_plain = |it: char| it.is_alphanumeric() || matches!(it, '-' | '_' | '.');
    if (1..=64).contains(&name.chars().count()) && name.chars().all(is_plain) {
        return Ok(());
    }
    let next = "Use 1 to 64 letters, digits, dots, dashes and underscores.";
    Err(Fault::new(
        Code::Usage,
        format!("\"{}\" is no name for {what}.", hb_browser::clip(name, 70)),
        next,
    ))
}
