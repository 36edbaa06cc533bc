//! Undoes the changes that a run makes to a shared folder, however the run ends.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use hb_policy::inert;

use super::{git, placeholder};
use crate::cleanup::{CleanerSender, FolderChange, Message};

/// The changes that a run has made. Dropping it undoes them in reverse order.
pub(super) struct UndoLog {
    changes: Vec<FolderChange>,
    locks: Vec<File>,
    cleaner: CleanerSender,
}

impl UndoLog {
    pub(super) fn new(cleaner: CleanerSender) -> Self {
        Self { changes: Vec::new(), locks: Vec::new(), cleaner }
    }

    /// Call this before making the change, so that it is undone even after `kill -9`.
    pub(super) fn add(&mut self, change: FolderChange) {
        self.cleaner.send(&Message::FolderChange(change.clone()));
        self.changes.push(change);
    }

    /// Holds a placeholder's lock until the changes are undone.
    pub(super) fn keep_locked(&mut self, lock: File) {
        self.locks.push(lock);
    }
}

impl Drop for UndoLog {
    fn drop(&mut self) {
        // A child that is just starting may share the descriptors, so closing would not unlock them.
        self.locks.drain(..).for_each(|lock| drop(lock.unlock()));
        self.changes.iter().rev().for_each(undo);
    }
}

/// Undoes one change. The run's sandbox must be gone.
pub(crate) fn undo(change: &FolderChange) {
    match change {
        FolderChange::Placeholder(path) => placeholder::release(path.as_ref()),
        FolderChange::Substitutes(folder) => drop(fs::remove_dir_all(folder)),
        FolderChange::IndexMarks { shared, git_folder, work_tree } => {
            let shared: Vec<_> = shared.iter().map(Into::into).collect();
            git::clear_marks(&shared, git_folder.as_ref(), work_tree.as_ref());
        }
        FolderChange::Link { path, destination } => {
            restore_link(path.as_ref(), destination.as_ref())
        }
    }
}

/// Restores a symlink. Whatever replaced it is renamed and kept, since the user may have put it
/// there.
fn restore_link(link: &Path, destination: &Path) {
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
