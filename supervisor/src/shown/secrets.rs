//! Keeps the workload from secret files, unless git has their very bytes anyway.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hb_policy::secret_files::{SECRET_FILE_PREFIX_BYTES, is_private_key, is_secret_file};
use hb_policy::{MAX_POLICY_BYTES, Policy, SecretSource};

use super::covers::Cover;
use super::files::read_start;
use super::inventory::Inventory;
use super::survey::Survey;
use super::way::Way;

/// A key can have any name, but only files near the top are few enough to be read for one.
pub(super) fn looks_secret(path: &Path, is_near_top: bool) -> bool {
    let start = || read_start(path, SECRET_FILE_PREFIX_BYTES);
    let is_key = || is_private_key(&String::from_utf8_lossy(&read_start(path, 4096)));
    is_secret_file(path, start) && !is_branch(path)
        || is_near_top && path.extension().is_none() && is_key()
}

/// A branch such as `prod.env` has two files of that name, which begin with a hash.
fn is_branch(path: &Path) -> bool {
    let is_hash = |start: Vec<u8>| start.len() == 40 && start.iter().all(u8::is_ascii_hexdigit);
    let is_in =
        |kind| path.ancestors().any(|folder| folder.ends_with(Path::new("refs").join(kind)));
    ["heads", "remotes", "tags"].into_iter().any(is_in) && is_hash(read_start(path, 40))
}

impl Survey {
    /// `named` are further files that hold secrets.
    pub(super) fn cover_secrets(&mut self, inventory: &Inventory, named: Vec<PathBuf>) {
        let of_policies = inventory.policies.iter().flat_map(|policy| secret_files_of(policy));
        let all = inventory.secrets.iter().cloned().chain(named).chain(of_policies);
        let ways = all.filter(|path| !self.exposed.includes(path)).map(|path| Way::to(&path));
        let ways: Vec<_> = ways
            .filter(|way| self.covers.is_visible(&way.end) && !self.exposed.includes(&way.end))
            .filter(|way| !self.own.contains(&way.end))
            .filter(|way| way.end.metadata().is_ok_and(|file| file.is_file() && file.len() > 0))
            .collect();
        let files: BTreeSet<_> = ways.iter().map(|way| way.end.as_path()).collect();
        let committed = self.repositories.committed(&files, &inventory.templates);
        for way in ways.iter().filter(|way| !committed.contains(&way.end)) {
            // A later run would not know it in a folder of another name, or without its link. Other
            // folders stay free, since `git mv` cannot move a file out of one that is pinned.
            let name = Path::new(way.end.file_name().unwrap_or_default());
            if is_secret_file(name, || read_start(&way.end, SECRET_FILE_PREFIX_BYTES)) {
                self.covers.add(&way.end, Cover::Unreadable);
            } else {
                self.covers.add_with_way(way, Cover::Unreadable);
            }
            self.secrets.insert(way.end.clone());
        }
    }
}

/// The files that a policy takes secrets from, also if this run does not use it.
fn secret_files_of(file: &Path) -> Vec<PathBuf> {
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
