//! Recognises the folders of projects, where some sandbox may have written.
//!
//! The user's `PATH` often has one, such as `.venv/bin`. hb knows this run's folders, but not an earlier
//! run's, so it goes by what a project looks like.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::paths::{ResolvedPath, host_home};

/// Whether `path` is below a git work tree, a virtual environment or `node_modules`.
///
/// The home folder is no project, even if git tracks it. Nor are its hidden folders, where toolchains
/// keep their own clones and environments.
pub(crate) fn is_in_project(path: &Path) -> bool {
    let home = host_home().unwrap_or("/".into());
    let is_hidden = |name: &OsStr| name.as_encoded_bytes().starts_with(b".");
    if path.strip_prefix(&home).is_ok_and(|below| below.iter().next().is_some_and(is_hidden)) {
        return false;
    }
    // A workload can remove `pyvenv.cfg`, but not this variable.
    let active = std::env::var_os("VIRTUAL_ENV").map(PathBuf::from);
    let mut above = path.ancestors().skip(1).take_while(|folder| !home.starts_with(folder));
    above.any(|folder| {
        Some(folder) == active.as_deref()
            || folder.ends_with("node_modules")
            || [".git", "pyvenv.cfg"].iter().any(|name| folder.join(name).exists())
    })
}

/// Finds a program that hb itself runs, on the `PATH` but outside any project and the `shared` folders.
pub(crate) fn find_program(name: &str, shared: &[PathBuf]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(|program| is_trusted_program(program, shared))
}

pub(crate) fn is_trusted_program(program: &Path, shared: &[PathBuf]) -> bool {
    let may_be_planted =
        |step: &Path| shared.iter().any(|folder| step.starts_with(folder)) || is_in_project(step);
    program.is_file() && !ResolvedPath::of(program).touches(may_be_planted)
}
