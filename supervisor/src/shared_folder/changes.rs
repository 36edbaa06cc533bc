//! Reports new and changed files that the host's tools would run or load automatically.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::SHA256;

use super::files::{digest, open_regular, read_start};
use super::git::Repositories;
use super::inventory::Inventory;
use super::notice::path_list;
use super::roots::Roots;

/// The scripts of `package.json` that an install runs.
const INSTALL_SCRIPTS: [&str; 4] = ["preinstall", "install", "postinstall", "prepare"];

/// A larger file is compared by this many bytes and its size.
const MAX_COMPARED_BYTES: u64 = 16 << 20;

/// Fingerprints of the files that tools run or load, at one point in time.
pub(crate) struct Snapshot {
    roots: Roots,
    skipped: Vec<PathBuf>,
    fingerprints: BTreeMap<PathBuf, String>,
}

impl Snapshot {
    pub(super) fn new(
        roots: &Roots,
        skipped: &[PathBuf],
        inventory: &Inventory,
        repositories: &Repositories,
    ) -> Self {
        let programs = repositories.programs();
        let called = repositories.called_by(&programs);
        let files = inventory.autorun.iter().cloned().chain(programs).chain(called);
        let files = files.filter(|path| roots.is_writable_at(path));
        let files = files.filter_map(|path| Some((path.clone(), fingerprint(&path)?)));
        let unsearchable =
            inventory.unsearchable.iter().map(|path| (path.clone(), "unsearchable".into()));
        // git follows a symlink when it writes logs and messages, so one could overwrite any file
        // of the host.
        let links = inventory.links_in_git_folders.iter();
        let links = links.map(|link| (link.clone(), format!("{:?}", link.read_link().ok())));
        let all = links.chain(files).chain(unsearchable).chain(repositories.directives());
        let fingerprints = all.filter(|(path, _)| roots.is_writable_at(path)).collect();
        Self { roots: roots.clone(), skipped: skipped.into(), fingerprints }
    }

    /// Walks the folder again, and reports what is new or changed.
    pub(crate) fn report_changes(&self) {
        let Self { roots, skipped, .. } = self;
        let folder = roots.base();
        let inventory = match Inventory::of(roots.writable(), skipped) {
            Ok(inventory) => inventory,
            Err(error) => return report_unchecked(&error.to_string()),
        };
        let repositories = Repositories::find(roots, &inventory.git_folders, &inventory.work_trees);
        let now = Self::new(roots, skipped, &inventory, &repositories);
        let changed =
            now.fingerprints.iter().filter(|(path, new)| self.fingerprints.get(*path) != Some(new));
        let (unsearchable, mut files): (Vec<_>, Vec<_>) =
            changed.map(|(path, _)| path.as_path()).partition(|path| {
                inventory.unsearchable.iter().any(|unsearchable| unsearchable == path)
            });
        // The list is truncated, so the files nearest to the top come first.
        files.sort_by_key(|path| path.components().count());
        if !files.is_empty() {
            tracing::error!(
                "these files are new or changed, and tools on this machine run or load them automatically. \
                 Read them before you use the folder:{}",
                path_list(folder, &files)
            );
        }
        if !unsearchable.is_empty() {
            tracing::error!(
                "these folders cannot be searched for files that tools run automatically:{}",
                path_list(folder, &unsearchable)
            );
        }
    }
}

pub(crate) fn report_unchecked(reason: &str) {
    tracing::error!(
        "the work folder was not checked for new files that tools run automatically, such as git's hooks: {reason}"
    );
}

/// Returns `None` for a file that has nothing to run.
fn fingerprint(path: &Path) -> Option<String> {
    if path.ends_with("package.json") {
        let content = read_start(path, MAX_COMPARED_BYTES);
        let content = hb_policy::strip_bom(&content);
        // If this fails, npm may still parse the file, so its whole content is compared.
        if let Ok(package) = serde_json::from_slice::<serde_json::Value>(content) {
            let script = |name| Some(format!("{name}={}", package.get("scripts")?.get(name)?));
            let scripts: String = INSTALL_SCRIPTS.into_iter().filter_map(script).collect();
            return Some(scripts).filter(|scripts| !scripts.is_empty());
        }
    }
    let link = path.read_link().ok();
    let found = path.metadata().ok().filter(|found| found.is_file());
    let size_and_mode = found.map(|found| (found.len(), found.mode() & 0o111));
    let content =
        open_regular(path).and_then(|file| digest(&SHA256, b"", file.take(MAX_COMPARED_BYTES)));
    (link.is_some() || size_and_mode.is_some())
        .then(|| format!("{link:?} {size_and_mode:?} {content:?}"))
}
