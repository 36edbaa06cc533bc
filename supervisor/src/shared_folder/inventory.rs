//! Classifies a shared folder's files in one walk, to find all that may need protection or a mention.

use std::io;
use std::mem::take;
use std::path::{Path, PathBuf};

use super::roots::Root;
use super::walk::{Entry, Walked, walk_roots};
use super::{git, own_files, secrets};
use crate::autorun::AutorunNames;

#[derive(Default)]
pub(super) struct Inventory {
    /// Sockets, FIFOs and devices. They would be a way out even on a read-only mount.
    pub(super) special: Vec<PathBuf>,
    /// Folders that hb cannot search, but that the workload might be able to open.
    pub(super) unsearchable: Vec<PathBuf>,
    /// Files and links that look as if they hold secrets.
    pub(super) secrets: Vec<PathBuf>,
    /// Files such as `.env.example`. A secret file that is only a copy of one is not hidden.
    pub(super) templates: Vec<PathBuf>,
    pub(super) git_folders: Vec<PathBuf>,
    /// Each folder that has a `.git` of any kind.
    pub(super) work_trees: Vec<PathBuf>,
    /// Files in the syntax of git's configuration, whether or not a repository includes them.
    pub(super) git_settings: Vec<PathBuf>,
    pub(super) policies: Vec<PathBuf>,
    /// The state and the logs of other proxies.
    pub(super) proxy_state: Vec<PathBuf>,
    pub(super) autorun: Vec<PathBuf>,
    pub(super) links_in_git_folders: Vec<PathBuf>,
}

impl Inventory {
    /// The folders in `skipped` are not entered.
    pub(super) fn of<'a>(
        roots: impl Iterator<Item = &'a Root>,
        skipped: &[PathBuf],
    ) -> io::Result<Self> {
        let Walked { parts, unsearchable } = walk_roots(roots, skipped, Self::add)?;
        let mut parts: Vec<Self> = parts;
        let mut gather = |field: fn(&mut Self) -> &mut Vec<PathBuf>| {
            let mut paths: Vec<_> = parts.iter_mut().flat_map(|part| take(field(part))).collect();
            paths.sort();
            paths
        };
        let git_folders = gather(|part| &mut part.git_folders);
        let is_in_git = |link: &PathBuf| git_folders.iter().any(|git| link.starts_with(git));
        Ok(Self {
            unsearchable,
            special: gather(|part| &mut part.special),
            secrets: gather(|part| &mut part.secrets),
            templates: gather(|part| &mut part.templates),
            work_trees: gather(|part| &mut part.work_trees),
            git_settings: gather(|part| &mut part.git_settings),
            policies: gather(|part| &mut part.policies),
            proxy_state: gather(|part| &mut part.proxy_state),
            autorun: gather(|part| &mut part.autorun),
            links_in_git_folders: Vec::from_iter(
                parts.into_iter().flat_map(|part| part.links_in_git_folders).filter(is_in_git),
            ),
            git_folders,
        })
    }

    fn add(&mut self, root: &Path, folder: &Path, entries: &[Entry]) {
        if git::is_git_folder(folder, entries) {
            self.git_folders.push(folder.into());
        }
        self.proxy_state.extend(own_files::state_in(root, folder, entries));
        // The root's own name counts, as that of `--mount ~/.cargo` does.
        let named = root.parent().and_then(|above| folder.strip_prefix(above).ok());
        let autorun_names = AutorunNames::in_folder(named.unwrap_or(folder));
        let looks_secret =
            secrets::detector(folder, folder == root || folder.parent() == Some(root));
        for Entry { name, kind, .. } in entries {
            if name == ".git" {
                self.work_trees.push(folder.into());
            }
            if kind.is_dir() {
                continue;
            }
            let path = || folder.join(name);
            if !kind.is_file() && !kind.is_symlink() {
                self.special.push(path());
                continue;
            }
            if kind.is_symlink() {
                // Another thread may have seen the git folder, so these are sorted out at the end.
                self.links_in_git_folders.push(path());
            }
            let text = name.to_string_lossy();
            if autorun_names.include(&text) {
                self.autorun.push(path());
            }
            match &*text {
                own_files::POLICY => self.policies.push(path()),
                ".gitconfig" | ".gitmodules" | ".lfsconfig" => self.git_settings.push(path()),
                _ if looks_secret(name, &text) => self.secrets.push(path()),
                text if text.starts_with(".env") => self.templates.push(path()),
                _ => {}
            }
        }
    }
}
