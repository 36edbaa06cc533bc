//! What is to be mounted over which path of a shown folder.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use hb_guest::message::Access;

use super::files::read_start;
use super::placeholder::{self, Kind};
use super::way::Way;
use crate::failure::Failure;

const MAX_EDITED_BYTES: u64 = 1 << 20;

/// Whatever is mounted on can be neither moved nor removed. Of two covers for one path, the later variant wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cover {
    /// Itself, still writable.
    Pinned,
    /// Itself, writable although a folder above it is not.
    Exposed,
    ReadOnly,
    /// A file with this content.
    Copy(Vec<u8>, Access),
    /// An empty file or folder.
    Empty,
    /// A file that gives an error when it is opened.
    Unreadable,
}

/// All paths are the host's, and lead through no link.
pub(super) struct Covers {
    folder: PathBuf,
    access: Access,
    covers: BTreeMap<PathBuf, Cover>,
    placeholders: BTreeMap<PathBuf, Kind>,
    /// Each link that must stay, with its destination.
    links: BTreeMap<PathBuf, PathBuf>,
    /// Covers that may go when the host replaces their file.
    unwatched: BTreeSet<PathBuf>,
}

impl Cover {
    pub(super) fn hides(&self) -> bool {
        matches!(self, Self::Copy(..) | Self::Empty | Self::Unreadable)
    }
}

impl Covers {
    pub(super) fn new(folder: &Path, access: Access) -> Self {
        Self {
            folder: folder.into(),
            access,
            covers: BTreeMap::new(),
            placeholders: BTreeMap::new(),
            links: BTreeMap::new(),
            unwatched: BTreeSet::new(),
        }
    }

    /// Whether `path` is below the folder.
    pub(super) fn contains(&self, path: &Path) -> bool {
        path != self.folder && path.starts_with(&self.folder)
    }

    pub(super) fn add(&mut self, path: &Path, cover: Cover) {
        let is_needed = cover.hides() || self.access == Access::Writable;
        let is_stronger = self.covers.get(path).is_none_or(|present| *present < cover);
        if self.contains(path) && is_needed && is_stronger {
            self.covers.insert(path.into(), cover);
        }
    }

    pub(super) fn add_unwatched(&mut self, path: &Path, cover: Cover) {
        self.add(path, cover);
        self.unwatched.insert(path.into());
    }

    /// Covers the end of `way`, and keeps every step to it in place.
    pub(super) fn add_with_way(&mut self, way: &Way, cover: Cover) {
        self.pin(way);
        if way.end.symlink_metadata().is_ok_and(|end| !end.is_symlink()) {
            self.add(&way.end, cover);
        }
    }

    /// The same, and if the end is missing, the workload cannot make it.
    pub(super) fn reserve(&mut self, way: &Way, cover: Cover, kind: Kind) {
        self.add_with_way(way, cover.clone());
        if self.access == Access::ReadOnly {
            return;
        }
        let steps = way.steps.iter().map(|step| (step, Cover::Pinned, Kind::Folder));
        for (path, cover, kind) in steps.chain([(&way.end, cover, kind)]) {
            let is_missing =
                path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
            if self.contains(path) && (is_missing || placeholder::is_at(path)) {
                self.placeholders.entry(path.clone()).or_insert(kind);
                self.add(path, cover);
            }
        }
    }

    fn pin(&mut self, way: &Way) {
        // The end is a link only if the links form a loop.
        for step in way.steps.iter().chain([&way.end]) {
            if !self.contains(step) {
                continue;
            } else if let Ok(destination) = step.read_link() {
                self.links.insert(step.clone(), destination);
            } else if *step != way.end && step.exists() {
                self.add(step, Cover::Pinned);
            }
        }
    }

    /// Makes the folder of a missing `path` read-only in its place. It says whether that can be done.
    pub(super) fn close_parent_of(&mut self, path: &Path) -> bool {
        let Some(parent) = path.parent().filter(|parent| self.contains(parent)) else {
            return false;
        };
        self.add(parent, Cover::ReadOnly);
        true
    }

    fn above<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Cover> {
        path.ancestors().skip(1).filter_map(|folder| self.covers.get(folder))
    }

    /// Whether the sandbox has anything at `path`.
    pub(super) fn is_visible(&self, path: &Path) -> bool {
        self.contains(path) && !self.above(path).any(Cover::hides)
    }

    /// Whether the workload could replace `path` if that had no cover of its own.
    pub(super) fn is_writable(&self, path: &Path) -> bool {
        let nearest = self.above(path).find(|cover| **cover != Cover::Pinned);
        self.access == Access::Writable
            && self.is_visible(path)
            && nearest.is_none_or(|cover| *cover == Cover::Exposed)
    }

    /// Whether the workload can neither change nor replace `path`.
    pub(super) fn is_fixed(&self, path: &Path) -> bool {
        let mut covers = self.covers.get(path).into_iter().chain(self.above(path));
        covers.find(|cover| **cover != Cover::Pinned).is_some_and(|cover| *cover != Cover::Exposed)
    }

    /// Shows the file at `path` read-only, with what `edit` makes of the content that it would have had.
    pub(super) fn edit(&mut self, path: &Path, edit: impl FnOnce(&[u8]) -> Vec<u8>) {
        match self.covers.get_mut(path) {
            Some(Cover::Copy(content, _)) => *content = edit(content),
            Some(cover @ Cover::ReadOnly) => {
                *cover = Cover::Copy(edit(&read_start(path, MAX_EDITED_BYTES)), Access::ReadOnly);
            }
            _ => {}
        }
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.covers.contains_key(path)
    }

    pub(super) fn is_watched(&self, path: &Path) -> bool {
        !self.unwatched.contains(path)
    }

    pub(super) fn is_placeholder(&self, path: &Path) -> bool {
        self.placeholders.contains_key(path)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&Path, &Cover)> {
        self.covers.iter().map(|(path, cover)| (path.as_path(), cover))
    }

    /// Those that need a mount, outermost first.
    pub(super) fn in_effect(&self) -> impl Iterator<Item = (&Path, &Cover)> {
        self.all().filter(|(path, cover)| match cover {
            Cover::Pinned | Cover::ReadOnly => self.is_writable(path),
            Cover::Exposed => self.is_visible(path) && !self.is_writable(path),
            _ if self.is_placeholder(path) => self.is_writable(path),
            _ => self.is_visible(path),
        })
    }

    /// Outermost first.
    pub(super) fn placeholders(&self) -> Vec<(PathBuf, Kind)> {
        self.placeholders.clone().into_iter().collect()
    }

    pub(super) fn links(&self) -> impl Iterator<Item = (&Path, &Path)> {
        let links = self.links.iter().filter(|(link, _)| self.is_writable(link));
        links.map(|(link, destination)| (link.as_path(), destination.as_path()))
    }

    pub(super) fn check_count(&self, most: usize) -> Result<(), Failure> {
        let Some((one, _)) = self.in_effect().nth(most) else { return Ok(()) };
        Err(Failure::new(
            format!(
                "{} has over {most} sockets, secret files, parts of repositories or closed folders to cover, such as {}",
                self.folder.display(),
                one.display()
            ),
            "show a smaller folder, remove them, or --expose a folder that holds many",
        ))
    }
}
