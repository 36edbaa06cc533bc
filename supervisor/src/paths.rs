//! Resolves a path as the kernel does, and records each step. Whoever can replace a step decides
//! where the path leads.

use std::os::fd::AsRawFd;
use std::path::{Component, Path, PathBuf};

/// The kernel follows no more symlinks than this.
const MAX_LINKS: usize = 40;

/// None of these paths has a symlink among its ancestors, and any of them may be missing.
pub(crate) struct ResolvedPath {
    /// The folders and symlinks that resolution passes through, in order.
    pub(crate) steps: Vec<PathBuf>,
    pub(crate) end: PathBuf,
}

impl ResolvedPath {
    pub(crate) fn of(path: &Path) -> Self {
        let mut resolved = Self { steps: Vec::new(), end: "/".into() };
        resolved.follow(&std::path::absolute(path).unwrap_or_default(), &mut 0);
        resolved.steps.retain(|step| *step != resolved.end);
        resolved
    }

    fn follow(&mut self, path: &Path, links: &mut usize) {
        for component in path.components() {
            match component {
                Component::RootDir => self.end = "/".into(),
                Component::ParentDir => drop(self.end.pop()),
                Component::CurDir | Component::Prefix(_) => {}
                Component::Normal(name) => {
                    self.end.push(name);
                    self.steps.push(self.end.clone());
                    if let Some(destination) =
                        self.end.read_link().ok().filter(|_| *links < MAX_LINKS)
                    {
                        *links += 1;
                        self.end.pop();
                        self.follow(&destination, links);
                    }
                }
            }
        }
    }
}

/// A path that leads to an open file, wherever that is moved.
pub(crate) fn fd_path(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
