//! Empty files in `daemon/` that record a request to stop until the daemon has carried it out and recorded it.
//!
//! A mark is only a file name, so it needs no free disk space, no database and no daemon.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::hash::sha256;
use crate::home::Home;

/// An empty file that can be renamed to a mark when the disk has no room for another file.
const SPARE: &str = "spare";

#[derive(PartialEq, Eq)]
pub enum StopMark {
    /// Stop all runs, and pause all schedules.
    StopAll,
    /// Stop the runs that have this stop key. A key is a run's id, or a [`name_key`].
    Stop(String),
    /// Pause all schedules.
    Pause,
}

/// The stop key of the runs with this name in this project.
pub fn name_key(project: Option<&Path>, name: &str) -> String {
    let project = project.map(|folder| folder.as_os_str().as_bytes()).unwrap_or_default();
    sha256(&[project, b"\0", name.as_bytes()].concat())
}

/// Creates the spare file, while there is still room for it.
pub fn create_spare(home: &Home) {
    let _ = File::create(home.daemon(SPARE));
}

impl StopMark {
    pub fn all(home: &Home) -> Vec<Self> {
        let files = home.daemon("").read_dir().into_iter().flatten().flatten();
        let mark = |file: fs::DirEntry| match file.file_name().to_str()? {
            "stop" => Some(Self::StopAll),
            "pause" => Some(Self::Pause),
            name => name.strip_prefix("stop.").map(|key| Self::Stop(key.into())),
        };
        files.filter_map(mark).collect()
    }

    pub fn create(&self, home: &Home) -> io::Result<()> {
        let path = self.path(home);
        let created = File::create(&path).map(drop);
        created.or_else(|error| fs::rename(home.daemon(SPARE), &path).map_err(|_| error))
    }

    /// Replaces this mark with `next` atomically, so that a crash leaves one of the two.
    pub fn replace_with(&self, next: &Self, home: &Home) {
        let _ = fs::rename(self.path(home), next.path(home));
    }

    /// The mark's file becomes the spare file.
    pub fn remove(&self, home: &Home) {
        let _ = fs::rename(self.path(home), home.daemon(SPARE));
    }

    /// Whether this mark stops a run that has these stop keys.
    pub fn stops(&self, keys: &[String]) -> bool {
        match self {
            Self::StopAll => true,
            Self::Stop(key) => keys.contains(key),
            Self::Pause => false,
        }
    }

    fn path(&self, home: &Home) -> PathBuf {
        match self {
            Self::StopAll => home.daemon("stop"),
            Self::Stop(key) => home.daemon(&format!("stop.{key}")),
            Self::Pause => home.daemon("pause"),
        }
    }
}
