//! Hides secret files from the workload, unless their exact content is committed anyway.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use hb_policy::secret_files::{
    SECRET_FILE_PREFIX_BYTES, SecretNames, is_private_key, is_script_with_secret, is_secret_file,
};
use hb_policy::{MAX_POLICY_BYTES, Policy, SecretSource};

use super::files::read_start;
use super::git::Repositories;
use super::protections::{Protection, Protections};
use crate::paths::ResolvedPath;

/// Whether `path` is of a kind that holds secrets.
pub(crate) fn looks_secret(path: &Path) -> bool {
    is_secret_file(path, || read_start(path, SECRET_FILE_PREFIX_BYTES)) && !is_branch(path)
}

/// The same for each file of `folder`, by its name and that name as text.
///
/// A private key can have any name, but only the files near the top are few enough to read.
pub(super) fn detector(folder: &Path, is_near_top: bool) -> impl Fn(&OsStr, &str) -> bool {
    let names = SecretNames::in_folder(folder);
    move |name, text| {
        let start = |bytes| read_start(&folder.join(name), bytes);
        let is_key = || is_private_key(&String::from_utf8_lossy(&start(4096)));
        names.include(text, || start(SECRET_FILE_PREFIX_BYTES)) && !is_branch(&folder.join(name))
            || is_near_top && Path::new(name).extension().is_none() && is_key()
    }
}

/// Whether `path` is a script with a secret written into it.
pub(crate) fn is_secret_script(path: &Path) -> bool {
    read_start(path, 2) == b"#!"
        && is_script_with_secret(&String::from_utf8_lossy(&read_start(
            path,
            SECRET_FILE_PREFIX_BYTES,
        )))
}

/// A branch named like `prod.env` has a ref and a reflog of that name. Both begin with a hash.
fn is_branch(path: &Path) -> bool {
    let is_hash = |start: Vec<u8>| start.len() == 40 && start.iter().all(u8::is_ascii_hexdigit);
    let is_in =
        |kind| path.ancestors().any(|folder| folder.ends_with(Path::new("refs").join(kind)));
    ["heads", "remotes", "tags"].into_iter().any(is_in) && is_hash(read_start(path, 40))
}

/// Makes the `candidates` unreadable, except those whose content is committed. Returns the hidden ones.
///
/// A file also counts as committed if it is a copy of one of the committed `templates`.
pub(super) fn hide(
    mut candidates: Vec<ResolvedPath>,
    templates: &[PathBuf],
    repositories: &Repositories,
    protections: &mut Protections,
) -> BTreeSet<PathBuf> {
    candidates.retain(|ResolvedPath { end, .. }| {
        protections.is_visible(end)
            && end.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
    });
    let files = candidates.iter().map(|path| path.end.as_path()).collect();
    let committed = repositories.committed(&files, templates);
    candidates.retain(|path| !committed.contains(&path.end));
    for path in &candidates {
        // If a file is recognised only by its folder or by a link to it, those are pinned, or a later
        // run would miss it. Other folders are not, since `git mv` cannot move a file out of a pinned one.
        let name = Path::new(path.end.file_name().unwrap_or_default());
        if is_secret_file(name, || read_start(&path.end, SECRET_FILE_PREFIX_BYTES)) {
            protections.add(&path.end, Protection::Unreadable);
        } else {
            protections.add_and_pin(path, Protection::Unreadable);
        }
    }
    candidates.into_iter().map(|path| path.end).collect()
}

/// The files that a policy reads secrets from, even if this run does not use that policy.
pub(super) fn named_by_policy(file: &Path) -> Vec<PathBuf> {
    let Ok(policy) = Policy::parse(&read_start(file, MAX_POLICY_BYTES as u64)) else {
        return Vec::new();
    };
    let login = policy.parent().and_then(|parent| parent.login.as_ref());
    let sources = policy.secrets().iter().map(|secret| &secret.source);
    let path = |source: &SecretSource| match source {
        SecretSource::File(path) => Some(match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => file.with_file_name(path),
        }),
        SecretSource::Env(_) => None,
    };
    sources.chain(login.map(|(_, password)| password)).filter_map(path).collect()
}
