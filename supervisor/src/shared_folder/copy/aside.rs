//! Keeps the sandbox's version of each changed file until it has taken its place. So neither a
//! rejected change nor a crash loses a file that the workload has moved.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use hb_guest::folders::Content;

use super::receive::copy_part;
use super::view::View;
use crate::paths::MAX_PATH_BYTES;

/// A folder that has each file under its whole path, or if that is too long, under the path's hash.
pub(super) struct SetAside<'a>(&'a Path);

impl<'a> SetAside<'a> {
    /// A link is saved as a file that has its destination.
    pub(super) fn save_all(
        folder: &'a Path,
        view: &View,
        changes: &BTreeMap<PathBuf, (Content, u64)>,
        bytes: &File,
    ) -> io::Result<Self> {
        let aside = Self(folder);
        let is_shared =
            |path: &Path| view.shares.iter().any(|share| path.starts_with(&share.target));
        let saved = changes.iter().filter(|(path, _)| is_shared(path)).try_for_each(
            |(path, (content, offset))| {
                let create = || {
                    let place = aside.place_of(path).ok_or(io::ErrorKind::InvalidData)?;
                    DirBuilder::new()
                        .recursive(true)
                        .mode(0o700)
                        .create(place.parent().unwrap_or(folder))?;
                    File::create_new(place)
                };
                match content {
                    Content::File { size, .. } => copy_part(bytes, &create()?, *offset, *size),
                    Content::Link(destination) => create()?.write_all(destination.as_bytes()),
                    _ => Ok(()),
                }
            },
        );
        saved.map(|()| aside)
    }

    pub(super) fn discard(&self, path: &Path) {
        let Some(place) = self.place_of(path).filter(|place| fs::remove_file(place).is_ok()) else {
            return;
        };
        let mut folders = place.ancestors().skip(1).take_while(|folder| folder.starts_with(self.0));
        let _ = folders.try_for_each(fs::remove_dir);
    }

    /// The folder, if anything is left in it.
    pub(super) fn finish(self) -> Option<&'a Path> {
        self.0.exists().then_some(self.0)
    }

    pub(super) fn place_of(&self, path: &Path) -> Option<PathBuf> {
        let below = path.strip_prefix("/").ok()?;
        if self.0.as_os_str().len() + path.as_os_str().len() > MAX_PATH_BYTES {
            return Some(self.0.join(hex::encode(digest(&SHA256, path.as_os_str().as_bytes()))));
        }
        below
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
            .then(|| self.0.join(below))
    }
}
