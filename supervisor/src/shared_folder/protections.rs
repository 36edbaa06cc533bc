//! The table of what to mount over which path of the shared folders.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use hb_guest::message::Access;

use super::files::read_start;
use super::placeholder::{self, PlaceholderKind};
use super::roots::Roots;
use crate::failure::Failure;
use crate::paths::ResolvedPath;

const MAX_EDITED_BYTES: u64 = 1 << 20;

/// What the sandbox sees at a path. A mount point can be neither moved nor removed. If a path gets
/// two protections, the later variant wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Protection {
    /// The original, still writable, but not movable.
    Pinned,
    /// The original, writable although a folder above it is not.
    Exposed,
    ReadOnly,
    /// A file with this content.
    Copy(Vec<u8>, Access),
    /// An empty file or folder.
    Empty,
    /// A file that gives an error when it is opened.
    Unreadable,
}

/// All paths are real paths on the host.
pub(super) struct Protections {
    roots: Roots,
    by_path: BTreeMap<PathBuf, Protection>,
    placeholders: BTreeMap<PathBuf, PlaceholderKind>,
    /// The symlinks that must not change, each with its destination.
    links: BTreeMap<PathBuf, PathBuf>,
    /// The paths that the host may replace during a run without ending it.
    unwatched: BTreeSet<PathBuf>,
}

impl Protection {
    pub(super) fn hides(&self) -> bool {
        matches!(self, Self::Copy(..) | Self::Empty | Self::Unreadable)
    }
}

impl Protections {
    pub(super) fn new(roots: &Roots) -> Self {
        Self {
            roots: roots.clone(),
            by_path: BTreeMap::new(),
            placeholders: BTreeMap::new(),
            links: BTreeMap::new(),
            unwatched: BTreeSet::new(),
        }
    }

    pub(super) fn roots(&self) -> &Roots {
        &self.roots
    }

    /// Whether `path` is below a shared folder, or is a shared file.
    pub(super) fn contains(&self, path: &Path) -> bool {
        self.roots.nearest(path).is_some_and(|root| root.is_file || root.path != path)
    }

    pub(super) fn add(&mut self, path: &Path, protection: Protection) {
        let is_needed = protection.hides() || self.roots.is_writable_at(path);
        let is_stronger = self.by_path.get(path).is_none_or(|present| *present < protection);
        if self.contains(path) && is_needed && is_stronger {
            self.by_path.insert(path.into(), protection);
        }
    }

    pub(super) fn add_unwatched(&mut self, path: &Path, protection: Protection) {
        self.add(path, protection);
        self.unwatched.insert(path.into());
    }

    /// Protects the end of `resolved`, and pins each folder and symlink on the way to it.
    pub(super) fn add_and_pin(&mut self, resolved: &ResolvedPath, protection: Protection) {
        self.pin(resolved);
        if resolved.end.symlink_metadata().is_ok_and(|end| !end.is_symlink()) {
            self.add(&resolved.end, protection);
        }
    }

    /// Like [`add_and_pin`](Self::add_and_pin), and uses placeholders so that the workload cannot
    /// create what is missing.
    pub(super) fn reserve(
        &mut self,
        resolved: &ResolvedPath,
        protection: Protection,
        kind: PlaceholderKind,
    ) {
        self.add_and_pin(resolved, protection.clone());
        let steps =
            resolved.steps.iter().map(|step| (step, Protection::Pinned, PlaceholderKind::Folder));
        for (path, protection, kind) in steps.chain([(&resolved.end, protection, kind)]) {
            let is_missing =
                path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
            if self.contains(path)
                && self.roots.is_writable_at(path)
                && (is_missing || placeholder::is_at(path))
            {
                self.placeholders.entry(path.clone()).or_insert(kind);
                self.add(path, protection);
            }
        }
    }

    pub(super) fn pin(&mut self, resolved: &ResolvedPath) {
        // The end is a link only if the links form a loop.
        for step in resolved.steps.iter().chain([&resolved.end]) {
            if !self.contains(step) {
                continue;
            } else if let Ok(destination) = step.read_link() {
                self.links.insert(step.clone(), destination);
            } else if *step != resolved.end && step.exists() {
                self.add(step, Protection::Pinned);
            }
        }
    }

    /// Protects a missing `path` by making its parent read-only. Returns false if the parent is the
    /// shared folder itself.
    pub(super) fn make_parent_read_only(&mut self, path: &Path) -> bool {
        let Some(parent) = path.parent().filter(|parent| self.contains(parent)) else {
            return false;
        };
        self.add(parent, Protection::ReadOnly);
        true
    }

    fn above<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Protection> {
        let above =
            path.ancestors().take_while(|inner| self.roots.iter().all(|root| root.path != *inner));
        above.filter_map(Path::parent).filter_map(|folder| self.by_path.get(folder))
    }

    /// Whether the sandbox has anything at `path`.
    pub(super) fn is_visible(&self, path: &Path) -> bool {
        self.contains(path) && !self.above(path).any(Protection::hides)
    }

    /// Whether the workload could replace `path` if that had no protection of its own.
    pub(super) fn is_writable(&self, path: &Path) -> bool {
        let nearest = self.above(path).find(|protection| **protection != Protection::Pinned);
        self.roots.is_writable_at(path)
            && self.is_visible(path)
            && nearest.is_none_or(|protection| *protection == Protection::Exposed)
    }

    /// Whether the workload can neither change nor replace `path`.
    pub(super) fn is_immutable(&self, path: &Path) -> bool {
        let mut nearest_first = self.by_path.get(path).into_iter().chain(self.above(path));
        nearest_first
            .find(|protection| **protection != Protection::Pinned)
            .is_some_and(|protection| *protection != Protection::Exposed)
    }

    /// If the file at `path` is read-only or a copy, gives the sandbox a copy whose content `edit`
    /// has changed.
    pub(super) fn edit(&mut self, path: &Path, edit: impl FnOnce(&[u8]) -> Vec<u8>) {
        match self.by_path.get_mut(path) {
            Some(Protection::Copy(content, _)) => *content = edit(content),
            Some(protection @ Protection::ReadOnly) => {
                *protection =
                    Protection::Copy(edit(&read_start(path, MAX_EDITED_BYTES)), Access::ReadOnly);
            }
            _ => {}
        }
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.by_path.contains_key(path)
    }

    pub(super) fn is_watched(&self, path: &Path) -> bool {
        !self.unwatched.contains(path)
    }

    pub(super) fn is_placeholder(&self, path: &Path) -> bool {
        self.placeholders.contains_key(path)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&Path, &Protection)> {
        self.by_path.iter().map(|(path, protection)| (path.as_path(), protection))
    }

    /// The protections that need a mount, outermost first.
    pub(super) fn to_mount(&self) -> impl Iterator<Item = (&Path, &Protection)> {
        self.all().filter(|(path, protection)| match protection {
            Protection::Pinned | Protection::ReadOnly => self.is_writable(path),
            Protection::Exposed => self.is_visible(path) && !self.is_writable(path),
            _ if self.is_placeholder(path) => self.is_writable(path),
            _ => self.is_visible(path),
        })
    }

    /// Outermost first.
    pub(super) fn placeholders(&self) -> Vec<(PathBuf, PlaceholderKind)> {
        self.placeholders.clone().into_iter().collect()
    }

    pub(super) fn links(&self) -> impl Iterator<Item = (&Path, &Path)> {
        let links = self.links.iter().filter(|(link, _)| self.is_writable(link));
        links.map(|(link, destination)| (link.as_path(), destination.as_path()))
    }

    pub(super) fn check_count(&self, limit: usize) -> Result<(), Failure> {
        let Some((one, _)) = self.to_mount().nth(limit) else { return Ok(()) };
        Err(Failure::new(
            format!(
                "{} has over {limit} sockets, secret files, parts of repositories or unsearchable folders to protect, such as {}",
                self.roots.nearest(one).map_or(one, |root| &root.path).display(),
                one.display()
            ),
            "show a smaller folder, remove them, or --expose a folder that holds many",
        ))
    }
}
