//! Looks for secrets in a part of a toolchain, where people keep settings. The whole is too large to
//! search at each start, and its test files would look like keys.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use crate::shared_folder::{is_secret_script, looks_secret};

/// Folders of programs and libraries. Only the top of one is searched, and only if it is the part itself.
#[rustfmt::skip]
const BULK: [&str; 13] = [
    ".git", "bin", "include", "lib", "lib64", "libexec", "misc", "node_modules", "pkg", "pkgs", "share", "src", "test",
];

/// conda records there the URL of each package, with the channel's token.
const CONDA_RECORDS: &str = "conda-meta";

/// Enough for `versions/3.12/envs/NAME/etc` in pyenv.
const MAX_DEPTH: usize = 4;
const MAX_FOLDERS: usize = 200;

/// The scripts that have a secret written into them.
pub(super) fn secret_scripts_in(folder: &Path) -> Vec<PathBuf> {
    let files = folder.read_dir().into_iter().flatten().flatten();
    let files = files.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    files.map(|entry| entry.path()).filter(|path| is_secret_script(path)).collect()
}

/// The files and folders to hide.
pub(super) fn secrets_in(part: &Path) -> Vec<PathBuf> {
    let is_bulk = |folder: &Path| BULK.iter().any(|name| folder.ends_with(name));
    let mut secrets = Vec::new();
    let mut pending =
        VecDeque::from([(part.to_owned(), if is_bulk(part) { 0 } else { MAX_DEPTH })]);
    for _ in 0..MAX_FOLDERS {
        let Some((folder, depth)) = pending.pop_front() else { break };
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            if kind.is_file() && looks_secret(&path)
                || kind.is_dir() && path.ends_with(CONDA_RECORDS)
            {
                secrets.push(path);
            } else if kind.is_dir() && depth > 0 && !is_bulk(&path) {
                pending.push_back((path, depth - 1));
            }
        }
    }
    secrets
}
