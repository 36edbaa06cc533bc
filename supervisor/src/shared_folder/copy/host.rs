//! Makes one of the sandbox's changes on the host, if it is allowed and the host has not changed there too.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, lchown, symlink};
use std::path::{Path, PathBuf};

use hb_guest::folders::{Content, Stamp};
use rustix::fs::OFlags;
use tempfile::NamedTempFile;

use super::receive::copy_part;
use super::view::{View, WRITE};
use super::without_links;
use crate::shared_folder::{files, walk};

/// Why a change was not made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rejection {
    Protected,
    LeadsOutside,
    /// The host has changed there too, or cannot take it.
    Conflict,
    RepositoryChanged,
    TooLarge,
    MayHaveMoved,
}

impl Rejection {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Protected => {
                "these paths are protected or read-only, so the sandbox's changes to them were dropped"
            }
            Self::LeadsOutside => {
                "these links may lead out of the folder, so they were not brought back. For a virtual environment, \
                 use `venv --copies`"
            }
            Self::Conflict => {
                "these paths have changed here too, or cannot be written, so they keep your version"
            }
            Self::RepositoryChanged => {
                "not all of a repository could come back, as when git was used here too. So it keeps your state, \
                 and gains only the sandbox's objects. `git fsck --lost-found` names its commits. These are as you left them"
            }
            Self::TooLarge => {
                "these files are lost, because they were over --scratch, which counts holes and each hard link"
            }
            Self::MayHaveMoved => {
                "a lost file may have been moved from any other, so these were neither deleted nor replaced"
            }
        }
    }
}

impl From<io::Error> for Rejection {
    fn from(_: io::Error) -> Self {
        Self::Conflict
    }
}

pub(super) struct Host<'a> {
    view: &'a View,
    /// What each path must still be for a change to apply. A path that is not here must not exist.
    expected: HashMap<PathBuf, Stamp>,
    bytes: File,
    /// The inodes that have lost one of their hard links to an earlier change.
    unlinked: HashSet<u64>,
}

impl<'a> Host<'a> {
    /// `bytes` has the content of the sandbox's files.
    pub(super) fn new(view: &'a View, sent: HashMap<PathBuf, Stamp>, bytes: File) -> Self {
        Self { view, expected: sent, bytes, unlinked: HashSet::new() }
    }

    pub(super) fn has_sent(&self, path: &Path) -> bool {
        self.expected.contains_key(path)
    }

    pub(super) fn has_sent_folder(&self, path: &Path) -> bool {
        self.expected.get(path) == Some(&Stamp::Folder)
    }

    /// Counts what is at `path` now as unchanged, if `is_same` says so of its place on the host.
    pub(super) fn forgive(&mut self, path: &Path, is_same: impl FnOnce(&Path) -> bool) {
        if let Some(on_host) = self.view.writable_on_host(path)
            && let Ok(found) = on_host.symlink_metadata()
            && is_same(&on_host)
        {
            self.expected.insert(path.into(), Stamp::of(&found));
        }
    }

    /// Like [`create`](Self::create), for one of git's objects or a folder for those.
    pub(super) fn add_object(
        &mut self,
        path: &Path,
        content: &Content,
        offset: u64,
    ) -> Result<(), Rejection> {
        // git removes a folder when it has packed the objects in it, and deletes a pack when it makes a new one.
        for place in path.parent().into_iter().chain([path]) {
            if self.is_gone(place) && self.expected.remove(place) == Some(Stamp::Folder) {
                self.create(place, &Content::Folder { mode: 0o755 }, 0)?;
            }
        }
        // An object's name is the hash of its content.
        if matches!(content, Content::File { .. }) && self.reach(path)?.1.is_file() {
            return Ok(());
        }
        self.create(path, content, offset)
    }

    /// Removes a link that was just made, if others have since changed where it leads.
    pub(super) fn check_link(&self, path: &Path, destination: &Path) -> Result<(), Rejection> {
        if self.view.link_on_host(path, destination).is_some() {
            return Ok(());
        }
        let (_parent, reached) = self.reach(path)?;
        fs::remove_file(reached)?;
        Err(Rejection::LeadsOutside)
    }

    /// Removes what was sent as `path`, if it is gone or has become something else.
    pub(super) fn clear(&mut self, path: &Path, content: &Content) -> Result<(), Rejection> {
        let Some(was_folder) = self.expected.get(path).map(|stamp| *stamp == Stamp::Folder) else {
            return Ok(());
        };
        match content {
            Content::TooLarge => return Ok(()),
            Content::Folder { .. } if was_folder => return Ok(()),
            Content::File { .. } if !was_folder => return Ok(()),
            Content::Link(destination)
                if self.view.link_on_host(path, destination.as_ref()).is_none() =>
            {
                return Ok(());
            }
            _ if self.view.has_mount_point(path) => return Err(Rejection::Protected),
            _ => {}
        }
        let (_parent, reached) = match self.reach(path) {
            Err(Rejection::Conflict) if self.is_gone(path) => return Ok(()),
            reached => reached?,
        };
        match self.check_unchanged(path, &reached) {
            Ok(Some(_)) if was_folder => fs::remove_dir(reached)?,
            Ok(Some(found)) => {
                fs::remove_file(reached)?;
                self.unlinked.insert(found.ino());
            }
            _ if self.is_gone(path) => {}
            _ => return Err(Rejection::Conflict),
        }
        self.expected.remove(path);
        Ok(())
    }

    pub(super) fn create(
        &mut self,
        path: &Path,
        content: &Content,
        offset: u64,
    ) -> Result<(), Rejection> {
        match content {
            Content::Removed => Ok(()),
            Content::TooLarge => self.reach(path).and(Err(Rejection::TooLarge)),
            // This stood in for a hidden file, and was moved.
            Content::File { mode: 0, size: 0, .. } if !self.expected.contains_key(path) => Ok(()),
            Content::Folder { .. } if self.has_sent_folder(path) => Ok(()),
            Content::Folder { mode } => {
                let (parent, reached) = self.reach(path)?;
                match DirBuilder::new().mode(mode & 0o755 | 0o700).create(&reached) {
                    // Both sides made it. Where case is ignored, a folder of another spelling may be a protected one.
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                        let mut names = files::list(&crate::paths::fd_path(&parent));
                        if !reached.symlink_metadata()?.is_dir()
                            || !names.any(|name| name == reached)
                        {
                            return Err(Rejection::Conflict);
                        }
                    }
                    created => created.and_then(|()| self.give_to_user(&reached))?,
                }
                self.expected.insert(path.into(), Stamp::Folder);
                Ok(())
            }
            Content::Link(destination) => {
                let (_parent, reached) = self.reach(path)?;
                let destination = self.view.link_on_host(path, destination.as_ref());
                symlink(destination.ok_or(Rejection::LeadsOutside)?, &reached)?;
                Ok(self.give_to_user(&reached)?)
            }
            Content::File { mode, size, modified } => {
                let (parent, reached) = self.reach(path)?;
                let old = self.check_unchanged(path, &reached)?;
                if old.as_ref().is_some_and(Metadata::is_dir) {
                    return Err(Rejection::Conflict);
                } else if self.view.is_mount_point(path) {
                    let file =
                        files::open(&reached, OFlags::WRONLY | OFlags::TRUNC | OFlags::NOFOLLOW)?;
                    return Ok(copy_part(&self.bytes, &file, offset, *size)?);
                }
                let draft = NamedTempFile::with_prefix_in(".hb-", crate::paths::fd_path(&parent))?;
                let file = draft.as_file();
                copy_part(&self.bytes, file, offset, *size)?;
                let shared_writing =
                    old.as_ref().filter(|old| old.is_file()).map_or(0, |old| old.mode() & 0o022);
                file.set_permissions(Permissions::from_mode(mode & (0o755 | shared_writing)))?;
                // The other machine's clock may be ahead.
                file.set_modified(std::time::SystemTime::now().min(*modified))?;
                if let Some(user) = self.view.stranger {
                    fchown(file, Some(user.uid), Some(user.gid))?;
                }
                // Copying took time.
                match self.check_unchanged(path, &reached)? {
                    Some(old) => {
                        self.unlinked.insert(old.ino());
                        draft.persist(reached)
                    }
                    None => draft.persist_noclobber(reached),
                }
                .map_err(|failed| failed.error)?;
                Ok(())
            }
        }
    }

    /// A way to the host's place for `path`, if the workload may change that.
    fn reach(&self, path: &Path) -> Result<(File, PathBuf), Rejection> {
        let on_host = self.view.writable_on_host(path).ok_or(Rejection::Protected)?;
        let is_mount_point = self.view.is_mount_point(path);
        let is_in_known_folder = path.parent().is_some_and(|parent| self.has_sent_folder(parent));
        if !is_mount_point && !is_in_known_folder {
            return Err(Rejection::Conflict);
        }
        let (parent, reached) = without_links(&on_host)?;
        let decisive =
            if is_mount_point { reached.symlink_metadata()? } else { parent.metadata()? };
        // In a sticky folder, only a file's owner may replace it.
        let is_anothers = decisive.mode() & 0o1000 != 0
            && reached.symlink_metadata().is_ok_and(|found| !self.view.permits(&found, 0o7));
        if !self.view.permits(&decisive, WRITE) || is_anothers {
            return Err(Rejection::Conflict);
        }
        Ok((parent, reached))
    }

    /// What the host has there, provided that it is what was sent.
    fn check_unchanged(&self, path: &Path, reached: &Path) -> Result<Option<Metadata>, Rejection> {
        let is_same =
            |found: &Metadata, expected: &Stamp| match self.unlinked.contains(&found.ino()) {
                true => Stamp::of(found).apart_from_links() == expected.apart_from_links(),
                false => Stamp::of(found) == *expected,
            };
        match (reached.symlink_metadata(), self.expected.get(path)) {
            (Ok(found), Some(expected)) if is_same(&found, expected) => Ok(Some(found)),
            (Err(error), None) if error.kind() == ErrorKind::NotFound => Ok(None),
            _ => Err(Rejection::Conflict),
        }
    }

    fn is_gone(&self, path: &Path) -> bool {
        let found = self.view.on_host(path).map(|(on_host, _)| on_host.symlink_metadata());
        matches!(found, Some(Err(error)) if error.kind() == ErrorKind::NotFound)
    }

    /// Whether the host has changed a path that the workload was allowed to change too.
    pub(super) fn would_clash(&self, path: &Path, content: &Content) -> bool {
        let Some(on_host) = self.view.writable_on_host(path) else { return false };
        let has_lost_folder = |folder| self.has_sent_folder(folder) && self.is_gone(folder);
        let is_unsent = |inner: PathBuf| {
            !inner.strip_prefix(&on_host).is_ok_and(|below| self.has_sent(&path.join(below)))
        };
        match content {
            Content::TooLarge => true,
            Content::Removed if self.is_gone(path) => false,
            _ if path.parent().is_some_and(has_lost_folder) => true,
            Content::Folder { .. } => false,
            Content::File { .. } | Content::Link(_) if self.has_sent_folder(path) => {
                walk::files_below(&on_host).into_iter().any(is_unsent)
            }
            _ => self.check_unchanged(path, &on_host).is_err(),
        }
    }

    fn give_to_user(&self, path: &Path) -> io::Result<()> {
        self.view.stranger.map_or(Ok(()), |user| lchown(path, Some(user.uid), Some(user.gid)))
    }
}
