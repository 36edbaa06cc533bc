//! Decides which of the sandbox's changes are tried, and in which order, so that a failure at any point loses nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use hb_guest::folders::Content;

use super::aside::SetAside;
use super::git::{GitFolders, index_entries};
use super::host::{Host, Rejection};
use super::receive::Changes;
use super::send::Sent;
use super::view::View;
use crate::failure::Failure;
use crate::shared_folder::notice::path_list;

struct Applier<'a> {
    host: Host<'a>,
    git: GitFolders,
    /// Whether every file has arrived. One that has not may be one that was moved.
    is_whole: bool,
    /// The git folders that take no more changes.
    held_back: HashSet<&'a Path>,
    rejected: BTreeMap<Rejection, BTreeSet<&'a Path>>,
}

pub(super) fn apply(
    view: &View,
    Sent { stamps, indexes, git_folders }: Sent,
    Changes { mut by_path, bytes }: Changes,
    set_aside: &Path,
) -> Result<(), Failure> {
    let aside = SetAside::save_all(set_aside, view, &by_path, &bytes).map_err(|error| {
        let cause =
            format!("cannot save the sandbox's changes, so your folders are as they were: {error}");
        Failure::new(cause, "free disk space, or give another --state")
    })?;
    let mut host = Host::new(view, stamps, bytes);
    // `git status` rewrites the index with new times, which is no change on either side.
    for (path, staged) in &indexes {
        let is_same = |index: &Path| index_entries(index).as_ref() == Some(staged);
        host.forgive(path, is_same);
        if aside.place_of(path).is_some_and(|returned| is_same(&returned)) {
            by_path.remove(path);
            aside.discard(path);
        }
    }
    let mut applier = Applier {
        host,
        git: git_folders,
        is_whole: !by_path.values().any(|(content, _)| matches!(content, Content::TooLarge)),
        held_back: HashSet::new(),
        rejected: BTreeMap::new(),
    };
    applier.apply_all(&by_path);
    let rejected = applier.rejected;
    let is_made = |path: &&Path| rejected.values().all(|paths| !paths.contains(path));
    by_path.keys().map(AsRef::as_ref).filter(is_made).for_each(|path| aside.discard(path));
    report(view, &rejected, aside.finish())
}

impl<'a> Applier<'a> {
    fn apply_all(&mut self, changes: &'a BTreeMap<PathBuf, (Content, u64)>) {
        let mut others = Vec::new();
        for (path, (content, offset)) in changes {
            // Those of a new repository need its folder, and so come with the rest.
            let has_folder = path.parent().is_some_and(|folder| self.host.has_sent_folder(folder));
            if has_folder && self.git.adds_object(path, content) {
                let added = self.host.add_object(path, content, *offset);
                self.note(path, added);
            } else {
                others.push((path.as_path(), content, *offset));
            }
        }
        let clashing = others
            .iter()
            .filter(|(path, content, _)| !self.is_whole || self.host.would_clash(path, content));
        self.held_back.extend(clashing.filter_map(|(path, ..)| self.git.around(path)));

        let is_replaced = |folder: &Path| {
            matches!(changes.get(folder), Some((Content::File { .. } | Content::Link(_), _)))
        };
        // git deletes a ref or a pack only once another file has its content.
        let (last, first): (Vec<_>, Vec<_>) = others.into_iter().partition(|(path, content, _)| {
            matches!(content, Content::Removed)
                && self.git.around(path).is_some()
                && !path.ancestors().any(is_replaced)
        });
        // A folder's content goes before the folder, and what is in the way before what replaces it.
        for (path, content, _) in first.iter().rev() {
            self.attempt(path, content, |host| host.clear(path, content));
        }
        let mut links = Vec::new();
        for (path, content, offset) in first {
            if self.attempt(path, content, |host| host.create(path, content, offset))
                && let Content::Link(destination) = content
            {
                links.push((path, destination));
            }
        }
        for (path, content, _) in last.into_iter().rev() {
            self.attempt(path, content, |host| host.clear(path, content));
        }
        for (path, destination) in links {
            self.note(path, self.host.check_link(path, destination.as_ref()));
        }
    }

    /// Returns whether the change was made.
    fn attempt(
        &mut self,
        path: &'a Path,
        content: &Content,
        change: impl FnOnce(&mut Host<'a>) -> Result<(), Rejection>,
    ) -> bool {
        let takes_away = match content {
            Content::TooLarge => false,
            Content::Folder { .. } if self.host.has_sent_folder(path) => false,
            _ => self.host.has_sent(path),
        };
        let result = if self.git.around(path).is_some_and(|folder| self.held_back.contains(folder))
        {
            Err(Rejection::RepositoryChanged)
        } else if takes_away && !self.is_whole {
            Err(Rejection::MayHaveMoved)
        } else {
            change(&mut self.host)
        };
        self.note(path, result);
        result.is_ok()
    }

    fn note(&mut self, path: &'a Path, result: Result<(), Rejection>) {
        let Err(rejection) = result else { return };
        self.rejected.entry(rejection).or_default().insert(path);
        // A folder that cannot be removed, because the host has put something there, splits nothing.
        if rejection == Rejection::Conflict && !self.host.has_sent_folder(path) {
            self.held_back.extend(self.git.around(path));
        }
    }
}

/// `aside` has the sandbox's versions of what was rejected.
fn report(
    view: &View,
    rejected: &BTreeMap<Rejection, BTreeSet<&Path>>,
    aside: Option<&Path>,
) -> Result<(), Failure> {
    let base = view.shares.first().map_or(Path::new("/"), |share| &share.target);
    for (rejection, paths) in rejected {
        tracing::warn!("{}:{}", rejection.describe(), path_list(base, &Vec::from_iter(paths)));
    }
    let place = aside.map(|folder| format!("the sandbox's versions are in {}", folder.display()));
    if rejected
        .keys()
        .all(|rejection| matches!(rejection, Rejection::Protected | Rejection::LeadsOutside))
    {
        place.inspect(|place| tracing::warn!("{}", hb_policy::inert(place)));
        return Ok(());
    }
    let help = place.unwrap_or_else(|| "see the paths above".into());
    Err(Failure::new("some of the sandbox's changes were not made", &help))
}
