//! The folder that holds all of hb's state, and its layout.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hb_api::{Code, Fault, Result, clip};

use crate::records::{RUNS_FOLDER, Records, RecordsError};

#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    /// Opens `HB_HOME`, or else `hb` in the platform's data folder.
    pub fn find() -> Result<Self> {
        let chosen = std::env::var_os("HB_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let default = || Some(directories::BaseDirs::new()?.data_dir().join("hb"));
        let path = chosen.or_else(default);
        Self::open(&path.ok_or_else(|| unusable("There is no home folder."))?)
    }

    /// Opens the home at `path`, and creates it if it is missing.
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| Fault::system(format_args!("use {}", path.display()), error);
        // Whoever can reach the daemon's socket can approve requests, so its folder must be private.
        let daemon = path.join("daemon");
        DirBuilder::new().recursive(true).mode(0o700).create(&daemon).map_err(failed)?;
        let metadata = daemon.symlink_metadata().map_err(failed)?;
        if !metadata.is_dir() || metadata.uid() != rustix::process::geteuid().as_raw() {
            let daemon = daemon.display();
            return Err(unusable(format!("{daemon} is a link, or belongs to another user.")));
        }
        if metadata.mode() & 0o077 != 0 {
            std::fs::set_permissions(&daemon, PermissionsExt::from_mode(0o700)).map_err(failed)?;
        }
        path.canonicalize().map(Self).map_err(failed)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A file in the daemon's private folder.
    pub fn daemon(&self, name: &str) -> PathBuf {
        self.0.join("daemon").join(name)
    }

    pub fn runs(&self) -> PathBuf {
        self.0.join(RUNS_FOLDER)
    }

    /// The user's own adapters.
    pub fn sites(&self) -> PathBuf {
        self.0.join("sites")
    }

    /// The clones of git repositories of adapters.
    pub fn sources(&self) -> PathBuf {
        self.0.join("sources")
    }

    /// The proxy's state folder for the runs that have no policy.
    pub fn state_without_policy(&self) -> PathBuf {
        self.0.join("projects/no-policy")
    }

    /// Copies of Playwright's Trace Viewer, by version.
    pub(crate) fn viewers(&self) -> PathBuf {
        self.0.join("viewers")
    }

    pub(crate) fn routines(&self) -> PathBuf {
        self.0.join("routines")
    }

    pub(crate) fn accounts(&self) -> PathBuf {
        self.0.join("accounts")
    }

    /// A copy of each baseline image that was ever accepted, by hash.
    pub(crate) fn baselines(&self) -> PathBuf {
        self.0.join("baselines")
    }

    pub fn records(&self) -> Result<Records> {
        Records::open(&self.0).map_err(|error| self.unusable_records(error))
    }

    /// Opens the records, and reads all of them to check for damage.
    pub fn checked_records(&self) -> Result<Records> {
        let records = self.records()?;
        records.check().map_err(|error| self.unusable_records(error))?;
        Ok(records)
    }

    fn unusable_records(&self, error: RecordsError) -> Fault {
        let attempt = format!("open the records in {}", self.0.display());
        Fault { message: Fault::system(attempt, &error).message, ..error.into() }
    }
}

fn unusable(message: impl Into<String>) -> Fault {
    Fault::new(Code::System, message, "Set HB_HOME to a folder that you own.")
}

/// Fails unless `name` is safe as a file name, in a shell and on a terminal. `what` is, for example, "a run".
pub fn check_name(name: &str, what: &str) -> Result<()> {
    let is_safe = |letter: char| letter.is_alphanumeric() || matches!(letter, '-' | '_' | '.');
    if (1..=64).contains(&name.chars().count()) && name.chars().all(is_safe) {
        return Ok(());
    }
    let message = format!("\"{}\" is not a valid name for {what}.", clip(name, 70));
    Err(Fault::new(
        Code::Usage,
        message,
        "Use 1 to 64 letters, digits, dots, dashes and underscores.",
    ))
}
