//! Asks git whether it already has the content of a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use super::command::Git;
use super::config::Setting;
use super::{Repositories, Repository};
use crate::shared_folder::files::{digest, open_regular};

/// Paths grouped by work tree, and relative to it.
type ByWorkTree<'a> = BTreeMap<&'a Path, (&'a Repository, Vec<&'a Path>)>;

impl Repositories {
    pub(super) fn by_work_tree<'a>(
        &'a self,
        paths: impl IntoIterator<Item = &'a Path>,
    ) -> ByWorkTree<'a> {
        let mut groups = ByWorkTree::new();
        for path in paths {
            if let Some((repository, work_tree)) = self.tracking(path) {
                let (_, inside) = groups.entry(work_tree).or_insert((repository, Vec::new()));
                inside.extend(path.strip_prefix(work_tree));
            }
        }
        groups
    }

    /// Those of `files` whose bytes are among git's objects, as when they were once staged or stashed.
    pub(in crate::shared_folder) fn stored(&self, files: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let mut stored = BTreeSet::new();
        for (work_tree, (repository, inside)) in
            self.by_work_tree(files.iter().map(PathBuf::as_path))
        {
            let is_sha256 = |setting: &Setting| {
                setting.is("extensions", "objectformat") && setting.text() == "sha256"
            };
            let digits = if repository.configuration.settings().any(is_sha256) { 64 } else { 40 };
            let paths = inside.iter().map(|path| work_tree.join(path));
            let ids: Vec<_> =
                paths.filter_map(|path| Some((blob_id(&path, digits)?, path))).collect();
            let git = Git::new(repository, work_tree, &self.roots.paths()).ok();
            let git = git.filter(|_| self.roots.covers(&repository.common));
            let found = git
                .and_then(|git| git.describe_objects(ids.iter().map(|(id, _)| id)).ok())
                .unwrap_or_default();
            stored.extend(
                ids.into_iter()
                    .filter(|(id, _)| found.contains(&format!("{id} blob")))
                    .map(|(_, path)| path),
            );
        }
        stored
    }

    /// Those of `files` whose exact content is at HEAD, under one of their paths or of the
    /// `templates`.
    ///
    /// If git fails, a repository's files count as not committed.
    pub(in crate::shared_folder) fn committed(
        &self,
        files: &BTreeSet<&Path>,
        templates: &[PathBuf],
    ) -> BTreeSet<PathBuf> {
        let templates = self.by_work_tree(templates.iter().map(PathBuf::as_path));
        let mut committed = BTreeSet::new();
        for (work_tree, (repository, inside)) in self.by_work_tree(files.iter().copied()) {
            let asked =
                [inside.as_slice(), templates.get(work_tree).map_or(&[], |(_, paths)| paths)]
                    .concat();
            let rows = Git::new(repository, work_tree, &self.roots.paths())
                .and_then(|git| git.list(&["ls-tree", "-z", "HEAD"], &asked));
            let rows = rows
                .inspect_err(|error| tracing::debug!("cannot read HEAD: {error}"))
                .unwrap_or_default();
            let blobs: BTreeSet<_> = rows.iter().filter_map(|row| row.fields.get(2)).collect();
            let Some(digits) = blobs.first().map(|id| id.len()) else { continue };
            let is_committed =
                |file: &PathBuf| blob_id(file, digits).is_some_and(|id| blobs.contains(&id));
            committed.extend(inside.iter().map(|path| work_tree.join(path)).filter(is_committed));
        }
        committed
    }
}

/// The object id that git would give to the file's content. `digits` selects SHA-1 or SHA-256.
pub(super) fn blob_id(path: &Path, digits: usize) -> Option<String> {
    let file = open_regular(path)?;
    let algorithm = if digits == 64 { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY };
    digest(algorithm, format!("blob {}\0", file.metadata().ok()?.len()).as_bytes(), file)
}
