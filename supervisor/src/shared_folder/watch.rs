//! Detects a lost protection. A mount is attached to a file, so it disappears if the host replaces
//! that file.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::OFlags;

use super::files::{FileId, open};
use super::protections::Protection;
use crate::failure::Failure;
use crate::paths::fd_path;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The interval grows by this for each path, so that the watch stays a small part of one CPU.
const PER_PATH: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(super) struct Watch {
    files: Vec<Watched>,
    links: Vec<(PathBuf, PathBuf)>,
}

struct Watched {
    path: PathBuf,
    id: FileId,
    /// Whether the workload could do harm by making a new file there.
    must_stay: bool,
}

impl Watch {
    pub(super) fn add(&mut self, path: &Path, id: FileId, protection: &Protection) {
        let must_stay = matches!(protection, Protection::ReadOnly | Protection::Copy(..));
        self.files.push(Watched { path: path.into(), id, must_stay });
    }

    pub(super) fn add_link(&mut self, link: &Path, destination: &Path) {
        self.links.push((link.into(), destination.into()));
    }

    pub(super) async fn protection_lost(&self) -> Failure {
        if self.files.is_empty() && self.links.is_empty() {
            return std::future::pending().await;
        }
        let hold = |path: &Path| open(path, OFlags::PATH | OFlags::NOFOLLOW).ok();
        // While these are open, their inodes cannot be reused.
        let _held: Vec<_> = self.files.iter().filter_map(|file| hold(&file.path)).collect();
        // The workload may move a folder that is not pinned, and the mounts in it move with it.
        let folders = self.files.iter().filter_map(|file| file.path.parent());
        let folders: HashMap<_, _> =
            folders.filter_map(|folder| Some((folder, hold(folder)?))).collect();
        loop {
            let is_changed = |(link, destination): &&(PathBuf, PathBuf)| {
                link.read_link().ok().as_ref() != Some(destination)
            };
            if let Some((link, _)) = self.links.iter().find(is_changed) {
                return Failure::new(
                    format!("the run was ended, because the link {} was changed", link.display()),
                    "if that was not you, do not trust the program",
                );
            }
            if let Some(file) = self.files.iter().find(|file| file.is_unprotected(&folders)) {
                return Failure::new(
                    format!(
                        "the run was ended, because {} was replaced or can no longer be seen, and may no longer be protected from the program",
                        file.path.display()
                    ),
                    "check its content. To edit it during a run, save it in place or keep it outside the work folder",
                );
            }
            tokio::time::sleep(POLL_INTERVAL + PER_PATH * self.files.len() as u32).await;
        }
    }
}

impl Watched {
    fn is_unprotected(&self, folders: &HashMap<&Path, File>) -> bool {
        let folder = self.path.parent().and_then(|folder| folders.get(folder));
        let place =
            folder.zip(self.path.file_name()).map(|(folder, name)| fd_path(folder).join(name));
        match place.as_ref().unwrap_or(&self.path).symlink_metadata() {
            Ok(found) => FileId::of(&found) != self.id,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                let is_removed =
                    |folder: &File| folder.metadata().is_ok_and(|folder| folder.nlink() == 0);
                self.must_stay && !folder.is_some_and(is_removed)
            }
            Err(_) => true,
        }
    }
}
