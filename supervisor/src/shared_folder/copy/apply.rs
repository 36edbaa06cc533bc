//! Makes the sandbox's changes on the host, where they are allowed and the host has not changed too.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, lchown, symlink};
use std::path::{Path, PathBuf};

use hb_guest::folders::{Content, Stamp};
use rustix::fs::OFlags;
use tempfile::NamedTempFile;

use super::receive::Changes;
use super::view::{View, WRITE};
use super::without_links;
use crate::failure::Failure;
use crate::shared_folder::files;
use crate::shared_folder::notice::path_list;

/// Why a change was not made.
enum Rejection {
    Protected,
    LeadsOutside,
    /// The host has changed there too, or cannot take it.
    Conflict,
}

impl From<io::Error> for Rejection {
    fn from(_: io::Error) -> Self {
        Self::Conflict
    }
}

struct Applier<'a> {
    view: &'a View,
    /// What each path must still be for a change to apply. A path that is not here must not exist.
    expected: HashMap<PathBuf, Stamp>,
    bytes: File,
    /// The inodes that have lost one of their hard links to an earlier change.
    unlinked: HashSet<u64>,
}

pub(super) fn apply(
    view: &View,
    sent: HashMap<PathBuf, Stamp>,
    Changes { by_path, bytes }: Changes,
    set_aside: &Path,
) -> Result<(), Failure> {
    let mut applier = Applier { view, expected: sent, bytes, unlinked: HashSet::new() };
    let [mut protected, mut outside, mut conflicts] = [const { BTreeSet::new() }; 3];
    let mut note = |path: &PathBuf, rejection| match rejection {
        Rejection::Protected => protected.insert(path.clone()),
        Rejection::LeadsOutside => outside.insert(path.clone()),
        Rejection::Conflict => conflicts.insert(path.clone()),
    };
    // A folder's content goes before the folder, and what is in the way before what replaces it.
    for (path, (content, _)) in by_path.iter().rev() {
        if let Err(rejection) = applier.clear(path, content) {
            note(path, rejection);
        }
    }
    let mut lost = 0;
    for (path, (content, offset)) in &by_path {
        if let Err(rejection) = applier.create(path, content, *offset) {
            let is_kept = !matches!(rejection, Rejection::Conflict)
                || applier.set_aside(set_aside, path, content, *offset).is_ok();
            lost += usize::from(!is_kept);
            note(path, rejection);
        }
    }
    let base = view.shares.first().map_or(Path::new("/"), |share| &share.target);
    let list = |paths: &BTreeSet<PathBuf>| path_list(base, &Vec::from_iter(paths));
    for (paths, why) in [
        (
            &protected,
            "these paths are protected or read-only, so the sandbox's changes to them were dropped",
        ),
        (&outside, "these links lead out of the folder, so they were not brought back"),
    ] {
        if !paths.is_empty() {
            tracing::warn!("{why}:{}", list(paths));
        }
    }
    if conflicts.is_empty() {
        return Ok(());
    }
    tracing::error!("these paths keep your version:{}", list(&conflicts));
    let cause = "some of the sandbox's changes were not made, because those paths changed here too, or cannot be written";
    let lost = if lost > 0 { format!(". {lost} could not be saved there") } else { String::new() };
    Err(Failure::new(cause, &format!("the sandbox's files are in {}{lost}", set_aside.display())))
}

impl Applier<'_> {
    /// Removes what was sent as `path`, if it is gone or has become something else.
    fn clear(&mut self, path: &Path, content: &Content) -> Result<(), Rejection> {
        let Some(was_folder) = self.expected.get(path).map(|stamp| *stamp == Stamp::Folder) else {
            return Ok(());
        };
        match content {
            Content::TooLarge => return Ok(()),
            Content::Folder { .. } if was_folder => return Ok(()),
            Content::File { .. } if !was_folder => return Ok(()),
            Content::Link(destination) if !self.view.stays_inside(path, destination.as_ref()) => {
                return Ok(());
            }
            _ if self.view.is_mount_point(path) => return Err(Rejection::Protected),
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

    fn create(&mut self, path: &Path, content: &Content, offset: u64) -> Result<(), Rejection> {
        match content {
            Content::Removed => Ok(()),
            Content::TooLarge => self.reach(path).and(Err(Rejection::Conflict)),
            Content::Folder { .. } if self.expected.get(path) == Some(&Stamp::Folder) => Ok(()),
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
                if !self.view.stays_inside(path, destination.as_ref()) {
                    return Err(Rejection::LeadsOutside);
                }
                symlink(destination, &reached)?;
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
                    return Ok(self.copy_to(&file, offset, *size)?);
                }
                let draft = NamedTempFile::with_prefix_in(".hb-", crate::paths::fd_path(&parent))?;
                let file = draft.as_file();
                self.copy_to(file, offset, *size)?;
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
        let is_in_known_folder =
            path.parent().is_some_and(|parent| self.expected.get(parent) == Some(&Stamp::Folder));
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

    /// Only a `path` that is in a share comes here, so it has no `..`.
    fn set_aside(
        &self,
        folder: &Path,
        path: &Path,
        content: &Content,
        offset: u64,
    ) -> io::Result<()> {
        let size = match content {
            Content::File { size, .. } => *size,
            Content::TooLarge => return Err(ErrorKind::FileTooLarge.into()),
            _ => return Ok(()),
        };
        let place = folder.join(path.strip_prefix("/").map_err(io::Error::other)?);
        DirBuilder::new().recursive(true).mode(0o700).create(place.parent().unwrap_or(folder))?;
        self.copy_to(&File::create_new(place)?, offset, size)
    }

    fn copy_to(&self, mut file: &File, offset: u64, size: u64) -> io::Result<()> {
        (&self.bytes).seek(SeekFrom::Start(offset))?;
        io::copy(&mut (&self.bytes).take(size), &mut file).map(drop)
    }

    fn give_to_user(&self, path: &Path) -> io::Result<()> {
        self.view.stranger.map_or(Ok(()), |user| lchown(path, Some(user.uid), Some(user.gid)))
    }
}
