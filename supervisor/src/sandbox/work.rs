//! The work folder, and what keeps a workload from hb's own files in it.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hb_guest::message::Access;
use rustix::fs::{Mode, OFlags};

use super::hidden::{self, Hidden};
use crate::failure::Failure;

const GLANCE: Duration = Duration::from_millis(20);

/// Each is a mount, and bubblewrap takes only so many arguments.
const MAX_HIDDEN: usize = 2000;

pub(super) struct Work {
    pub(super) folder: PathBuf,
    pub(super) access: Access,
    pub(super) hidden: Vec<Hidden>,
    /// Folders on the way to hb's files, outermost first. Each is mounted, so that it cannot be moved.
    pub(super) pinned: Vec<PathBuf>,
    /// Held open, so that nothing new gets the same inode.
    watched: Vec<(PathBuf, File)>,
}

impl Work {
    /// `private` and `audit` are as they were given, since the way to a file counts too.
    pub(super) fn new(
        given: &Path,
        access: Access,
        private: &[PathBuf],
        audit: Option<&Path>,
    ) -> Result<Self, Failure> {
        let unusable = |error| {
            Failure::new(
                format!("cannot use --work {}: {error}", given.display()),
                "give a folder that you can read",
            )
        };
        let folder = given.canonicalize().map_err(unusable)?;
        folder.read_dir().map_err(unusable)?;
        let mut steps = BTreeSet::new();
        for path in private.iter().filter(|_| access == Access::Writable) {
            let mut way = BTreeSet::new();
            trace(path, &mut way);
            // Only a state folder can be missing, and the workload is not to be the one who makes it.
            if !path.exists() && way.iter().any(|step| step.starts_with(&folder) && *step != folder)
            {
                DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unusable)?;
            }
            trace(path, &mut steps);
        }
        let private: Vec<_> = private.iter().flat_map(|path| path.canonicalize()).collect();
        if let Some(private) = private.iter().find(|private| folder.starts_with(private)) {
            let cause =
                format!("the work folder is, or is inside, hb's state in {}", private.display());
            return Err(Failure::new(cause, "give --work or --state another folder"));
        }
        let hidden = hidden::in_work_folder(&folder, &private).map_err(unusable)?;
        if let Some(one) = hidden.get(MAX_HIDDEN) {
            let cause = format!(
                "the work folder has over {MAX_HIDDEN} sockets, pipes or closed folders to cover, such as {}",
                one.path.display()
            );
            return Err(Failure::new(cause, "remove them, or give --work a smaller folder"));
        }
        let mut work = Self { folder, access, hidden, pinned: Vec::new(), watched: Vec::new() };
        if access == Access::Writable {
            work.guard(steps, audit)?;
        }
        Ok(work)
    }

    /// A cover goes with its file. So if the host replaces that, the workload can write to the new one.
    pub(super) async fn until_uncovered(&self) -> Failure {
        while !self.watched.is_empty() {
            let inode = |file: std::io::Result<std::fs::Metadata>| file.ok().map(|file| file.ino());
            let is_replaced = |(path, held): &&(PathBuf, File)| {
                inode(path.symlink_metadata()) != inode(held.metadata())
            };
            if let Some((path, _)) = self.watched.iter().find(is_replaced) {
                return Failure::new(
                    format!(
                        "the run was ended, because {} was replaced or can no longer be seen, and may be open to the program",
                        path.display()
                    ),
                    "check its content. To edit it during a run, keep it outside a writable work folder",
                );
            }
            tokio::time::sleep(GLANCE).await;
        }
        std::future::pending().await
    }

    fn guard(&mut self, steps: BTreeSet<PathBuf>, audit: Option<&Path>) -> Result<(), Failure> {
        let audit = audit.and_then(|audit| audit.canonicalize().ok());
        if audit
            .as_deref()
            .and_then(Path::parent)
            .is_some_and(|parent| self.shown(parent).is_some())
        {
            return Err(Failure::new(
                "the audit log is in the writable work folder, where its later files could be changed",
                "give --audit a path outside it",
            ));
        }
        for step in steps {
            let inside = step.strip_prefix(&self.folder).ok().filter(|_| step != self.folder);
            let (Some(inside), Ok(found)) = (inside, step.symlink_metadata()) else { continue };
            let is_shown = self.shown(&step).is_some();
            if is_shown && found.is_symlink() {
                return Err(Failure::new(
                    format!(
                        "{} is a link to hb's own files, and the program could point it elsewhere",
                        step.display()
                    ),
                    "name the real file, or make the work folder read-only",
                ));
            } else if is_shown {
                self.pinned.push(inside.into());
            }
            // The control socket goes when the run does, and refuses a sandbox by itself.
            let is_mount = is_shown || self.hidden.iter().any(|hidden| hidden.path == inside);
            if is_mount && !found.file_type().is_socket() {
                let held = rustix::fs::open(&step, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
                self.watched.extend(held.map(|held| (step, held.into())));
            }
        }
        Ok(())
    }

    /// Where the workload sees `path`, if it does.
    fn shown<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let inside = path.strip_prefix(&self.folder).ok()?;
        self.hidden.iter().all(|hidden| !inside.starts_with(&hidden.path)).then_some(inside)
    }
}

/// Adds each file, folder and link that the kernel passes on its way to `path`.
pub(crate) fn trace(path: &Path, steps: &mut BTreeSet<PathBuf>) {
    for step in std::path::absolute(path).iter().flat_map(|path| path.ancestors()) {
        let parent = step.parent().and_then(|parent| parent.canonicalize().ok());
        let Some((parent, name)) = parent.zip(step.file_name()) else { continue };
        if steps.insert(parent.join(name))
            && let Ok(target) = step.read_link()
        {
            trace(&parent.join(target), steps);
        }
    }
}
