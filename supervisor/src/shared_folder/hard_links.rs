//! Protects the other names of protected files, since a hard link would bypass the mount on one name.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::exposed::Exposed;
use super::protections::{Protection, Protections};
use super::walk::walk_roots;

/// The protected files that have more than one name, by inode.
pub(super) struct HardLinks(HashMap<u64, Original>);

struct Original {
    path: PathBuf,
    device: u64,
    is_hidden: bool,
    /// Whether it is one of hb's own files, which `--expose` does not affect.
    is_own: bool,
}

impl HardLinks {
    /// `own` are hb's own files, which may be outside the folder. The `private` ones must be hidden.
    pub(super) fn of_protected_files(
        protections: &Protections,
        own: &[PathBuf],
        private: &[PathBuf],
    ) -> Self {
        let protected =
            protections.all().filter(|(_, protection)| **protection != Protection::Pinned);
        let protected = protected.map(|(path, protection)| (path.to_owned(), protection.hides()));
        let mut files: Vec<_> = protected
            .chain(own.iter().map(|path| (path.clone(), private.contains(path))))
            .collect();
        files
            .retain(|(_, is_hidden)| *is_hidden || protections.roots().writable().next().is_some());
        // If two names share an inode, the one with the stronger protection comes later, and wins.
        files.sort_by_key(|(path, is_hidden)| (*is_hidden, own.contains(path)));
        let linked = files.into_iter().filter_map(|(path, is_hidden)| {
            let file = path.metadata().ok().filter(|file| file.is_file() && file.nlink() > 1)?;
            let is_own = own.contains(&path);
            Some((file.ino(), Original { path, device: file.dev(), is_hidden, is_own }))
        });
        Self(linked.collect())
    }

    /// Searches the folder for the other names, and returns those that were hidden as secret files.
    pub(super) fn protect(
        &self,
        skipped: &[PathBuf],
        exposed: &Exposed,
        protections: &mut Protections,
    ) -> io::Result<Vec<PathBuf>> {
        let mut secret_files = Vec::new();
        if self.0.is_empty() {
            return Ok(secret_files);
        }
        let roots = protections.roots().clone();
        let walked =
            walk_roots(roots.iter(), skipped, |found: &mut Vec<_>, _, folder, entries| {
                let files = entries.iter().filter(|entry| entry.kind.is_file());
                found.extend(files.filter_map(|entry| {
                    Some((self.0.get(&entry.inode)?, folder.join(&entry.name)))
                }));
            })?;
        for (original, path) in walked.parts.into_iter().flatten() {
            let is_link = path != original.path
                && path.metadata().is_ok_and(|file| file.dev() == original.device);
            if !is_link || exposed.includes(&path) && !original.is_own {
                continue;
            }
            if original.is_hidden {
                protections.add(&path, Protection::Unreadable);
                secret_files.extend((!original.is_own).then_some(path));
            } else {
                protections.add(&path, Protection::ReadOnly);
            }
        }
        Ok(secret_files)
    }
}
