//! What a run does to the host for the sake of a shown folder, and has to undo however it ends.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use hb_policy::inert;
use serde::{Deserialize, Serialize};

use super::{git, placeholder};
use crate::sweeper::{Litter, SweepList};

/// Each can be undone twice, and before it was done. The paths need not be UTF-8.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Leftover {
    Placeholder(OsString),
    StandIns(OsString),
    IndexMarks {
        shown: OsString,
        git_folder: OsString,
        work_tree: OsString,
    },
    /// A link and its destination.
    Link(OsString, OsString),
}

/// Dropping it undoes them, the last first.
pub(super) struct Leftovers {
    all: Vec<Leftover>,
    locks: Vec<File>,
    sweep_list: SweepList,
}

impl Leftover {
    /// No sandbox of this run may be left.
    pub(crate) fn undo(&self) {
        match self {
            Self::Placeholder(path) => placeholder::release(path.as_ref()),
            Self::StandIns(folder) => drop(fs::remove_dir_all(folder)),
            Self::IndexMarks { shown, git_folder, work_tree } => {
                git::clear_marks(shown.as_ref(), git_folder.as_ref(), work_tree.as_ref());
            }
            Self::Link(link, destination) => put_back(link.as_ref(), destination.as_ref()),
        }
    }
}

impl Leftovers {
    pub(super) fn new(sweep_list: SweepList) -> Self {
        Self { all: Vec::new(), locks: Vec::new(), sweep_list }
    }

    /// This comes before the change itself, so that `kill -9` cannot fall between the two.
    pub(super) fn add(&mut self, leftover: Leftover) {
        self.sweep_list.tell(&Litter::InFolder(leftover.clone()));
        self.all.push(leftover);
    }

    pub(super) fn keep_open(&mut self, lock: File) {
        self.locks.push(lock);
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        // A child that is just starting may share the descriptors, so closing is not enough.
        self.locks.drain(..).for_each(|lock| drop(lock.unlock()));
        self.all.iter().rev().for_each(Leftover::undo);
    }
}

/// What has taken the link's place is kept beside it, since the person may have put it there.
fn put_back(link: &Path, destination: &Path) {
    if link.read_link().is_ok_and(|found| found == destination) {
        return;
    }
    let aside = link.with_added_extension(format!("replaced-{}", std::process::id()));
    let kept = match fs::rename(link, &aside) {
        Ok(()) => Ok(format!(". What had taken its place is now {}", aside.display())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(error),
    };
    let restored =
        kept.and_then(|kept| std::os::unix::fs::symlink(destination, link).map(|()| kept));
    let (link, destination) = (link.display(), destination.display());
    let notice = match restored {
        Ok(kept) => format!("the link {link} was put back{kept}"),
        Err(error) => format!(
            "the link {link} has changed, and cannot be put back: {error}. Point it at {destination} before you run git"
        ),
    };
    tracing::error!("{}", inert(&notice));
}
