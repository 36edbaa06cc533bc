//! Empty files in `daemon/` that keep a stop until the daemon has acted on it and recorded it.
//!
//! A mark is only a name, so it needs no free space, no database and no daemon.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::home::Home;

/// An empty file that can be renamed to a mark when the disk has no room for another file.
const SPARE: &str = "spare";

#[derive(PartialEq, Eq)]
pub(crate) enum Mark {
    /// All runs are to stop, and all schedules to pause.
    StopAll,
    /// The runs with this stop key are to stop. A key is a run's id, or a [`name_key`].
    Stop(String),
    /// All schedules are to pause.
    Pause,
}

/// The stop key of the runs with this name in this project.
pub(crate) fn name_key(project: Option<&Path>, name: &str) -> String {
    let project = project.map(|folder| folder.as_os_str().as_bytes()).unwrap_or_default();
    hb_records::sha256(&[project, b"\0", name.as_bytes()].concat())
}

pub(crate) fn keep_spare(home: &Home) {
    let _ = File::create(home.daemon(SPARE));
}

impl Mark {
    pub(crate) fn all(home: &Home) -> Vec<Self> {
        let files = home.daemon("").read_dir().into_iter().flatten().flatten();
        let mark = |file: fs::DirEntry| match file.file_name().to_str()? {
            "stop" => Some(Self::StopAll),
            "pause" => Some(Self::Pause),
            name => name.strip_prefix("stop.").map(|key| Self::Stop(key.into())),
        };
        files.filter_map(mark).collect()
    }

    pub(crate) fn leave(&self, home: &Home) -> io::Result<()> {
        let path = self.path(home);
        let created = File::create(&path).map(drop);
        created.or_else(|error| fs::rename(home.daemon(SPARE), &path).map_err(|_| error))
    }

    /// Puts `next` in its place in one step, so that a crash leaves one of the two.
    pub(crate) fn turn_into(&self, next: &Self, home: &Home) {
        let _ = fs::rename(self.path(home), next.path(home));
    }

    pub(crate) fn remove(&self, home: &Home) {
        let _ = fs::rename(self.path(home), home.daemon(SPARE));
    }

    /// Whether it stops a run that has these stop keys.
    pub(crate) fn stops(&self, keys: &[String]) -> bool {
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
