//! Resolves a path as the kernel does, and records each step. Whoever can replace a step decides
//! where the path leads.

use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

/// The kernel follows no more symlinks than this.
const MAX_LINKS: usize = 40;

/// No system call takes a longer path.
pub(crate) const MAX_PATH_BYTES: usize = 4095;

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

    /// Whether the path leads to or through anything that `is_inside` accepts.
    pub(crate) fn touches(&self, is_inside: impl Fn(&Path) -> bool) -> bool {
        self.steps.iter().chain([&self.end]).any(|step| is_inside(step))
    }

    /// Whether the path grew too long to follow. A loop of links can do that.
    pub(crate) fn is_cut_short(&self) -> bool {
        self.end.as_os_str().len() > MAX_PATH_BYTES
    }

    fn follow(&mut self, path: &Path, links: &mut usize) {
        for component in path.components() {
            if self.is_cut_short() {
                return;
            }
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

/// The real path of the user's home folder.
pub(crate) fn host_home() -> Option<PathBuf> {
    std::env::home_dir()?.canonicalize().ok().filter(|home| home.parent().is_some())
}

/// The real paths of the Unix sockets that are in use. The kernel knows them, so no folder has to be searched.
pub(crate) fn bound_sockets() -> Vec<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let rows = table.split(|byte| *byte == b'\n');
    rows.filter_map(|row| row.get(row.windows(2).position(|pair| pair == b" /")? + 1..))
        .filter_map(|path| std::fs::canonicalize(OsStr::from_bytes(path)).ok())
        .filter(|path| path.metadata().is_ok_and(|file| file.file_type().is_socket()))
        .collect()
}

/// A path that leads to an open file, wherever that is moved.
pub(crate) fn fd_path(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
