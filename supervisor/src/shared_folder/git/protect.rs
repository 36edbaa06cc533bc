//! Protects what git on the host would run later, and hides the credentials that git stores.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hb_guest::message::Access;

use super::config::{self, Config};
use super::credentials::{redact_config, redact_urls};
use super::{MAX_FILE_BYTES, Repositories, Repository, git_folder_of, path_in};
use crate::failure::Failure;
use crate::paths::ResolvedPath;
use crate::shared_folder::exposed::Exposed;
use crate::shared_folder::files::{list, read_start};
use crate::shared_folder::placeholder::PlaceholderKind;
use crate::shared_folder::protections::{Protection, Protections};
use crate::shared_folder::roots::{Role, Root};
use crate::shared_folder::walk::files_below;

/// The folders of a git folder whose files can quote a URL.
const LOG_FOLDERS: [&str; 4] = ["logs", "lfs/logs", "remotes", "branches"];

/// A path that decides what git runs.
struct ControlPath {
    path: PathBuf,
    protection: Protection,
    /// The placeholder to create if it is missing and git would read a new one.
    placeholder: Option<PlaceholderKind>,
}

impl ControlPath {
    fn read_only(path: PathBuf, placeholder: Option<PlaceholderKind>) -> Self {
        Self { path, protection: Protection::ReadOnly, placeholder }
    }

    fn pinned(path: PathBuf) -> Self {
        Self { path, protection: Protection::Pinned, placeholder: Some(PlaceholderKind::Folder) }
    }
}

/// Adds the protections that a folder's repositories need.
pub(in crate::shared_folder) struct GitProtector<'a> {
    repositories: &'a Repositories,
    exposed: &'a Exposed,
    protections: &'a mut Protections,
    has_read_only_config: bool,
}

impl<'a> GitProtector<'a> {
    pub(in crate::shared_folder) fn new(
        repositories: &'a Repositories,
        exposed: &'a Exposed,
        protections: &'a mut Protections,
    ) -> Self {
        Self { repositories, exposed, protections, has_read_only_config: false }
    }

    pub(in crate::shared_folder) fn has_read_only_config(&self) -> bool {
        self.has_read_only_config
    }

    /// Makes everything that tells git to run a program read-only, and reserves it if it is missing.
    pub(in crate::shared_folder) fn protect_config_and_hooks(&mut self) -> Result<(), Failure> {
        let roots = &self.repositories.roots;
        let guarded: Vec<_> =
            roots.writable().filter(|root| !self.exposed.includes(&root.path)).collect();
        if guarded.is_empty() {
            return Ok(());
        }
        let repositories = self.repositories;
        let mut all: Vec<_> =
            repositories.all.iter().flat_map(|found| self.control_paths(found)).collect();
        let configs = repositories.config_files().map(|(file, _)| file.clone());
        all.extend(configs.map(|file| ControlPath::read_only(file, Some(PlaceholderKind::Note))));
        let hook_folders = repositories.hook_folders().into_iter();
        all.extend(
            hook_folders
                .map(|folder| ControlPath::read_only(folder, Some(PlaceholderKind::Folder))),
        );
        // A hook may be a link to a script elsewhere, which may be missing on this branch.
        let programs = repositories.programs().into_iter();
        all.extend(
            programs.map(|program| ControlPath::read_only(program, Some(PlaceholderKind::Note))),
        );
        for ControlPath { path, protection, placeholder } in all {
            let resolved = ResolvedPath::of(&path);
            if self.exposed.includes(&resolved.end) {
                continue;
            }
            // A mount of one file can itself be made read-only.
            let is_inside = |root: &&Root| {
                root.path.starts_with(&resolved.end) && !(root.is_file && root.path == resolved.end)
            };
            if protection == Protection::ReadOnly && guarded.iter().any(is_inside) {
                return Err(Failure::new(
                    format!(
                        "git runs what it finds in {}, which the program could write to",
                        resolved.end.display()
                    ),
                    "leave out :rw or, if you mean that, --expose the whole folder",
                ));
            }
            self.has_read_only_config |=
                path.ends_with("config") && roots.is_writable_at(&resolved.end);
            match placeholder {
                Some(kind) => self.protections.reserve(&resolved, protection, kind),
                None if resolved.end.exists() => {
                    self.protections.add_and_pin(&resolved, protection)
                }
                None => {}
            }
        }
        Ok(())
    }

    /// The paths that lead git to a repository's configuration and hooks.
    fn control_paths(&self, repository: &Repository) -> Vec<ControlPath> {
        let Repository { git_folder, common, work_trees, .. } = repository;
        let mut paths = Vec::new();
        for work_tree in work_trees {
            let dot_git = work_tree.join(".git");
            paths.extend(dot_git.is_file().then(|| ControlPath::read_only(dot_git, None)));
            paths.push(ControlPath::pinned(git_folder_of(work_tree)));
        }
        // With a `commondir`, git ignores `core.worktree`, and would take another folder for the work tree.
        let is_elsewhere = |tree: PathBuf| {
            tree.exists() && ResolvedPath::of(&git_folder_of(&tree)).end != *git_folder
        };
        let is_submodule = git_folder.ancestors().any(|above| above.ends_with("modules"));
        if !is_submodule && repository.configured_work_tree().is_some_and(is_elsewhere) {
            paths.push(ControlPath::read_only(git_folder.clone(), None));
        }
        // Any git folder that has this file takes its configuration and hooks from where that says.
        let commondir = git_folder.join("commondir");
        paths.extend(path_in(&commondir, b"").map(ControlPath::pinned));
        paths.push(ControlPath::read_only(commondir, Some(PlaceholderKind::CommonDir)));
        paths.push(ControlPath::read_only(git_folder.join("gitdir"), None));
        // git in the sandbox cannot see this work tree, and would prune its state.
        if common != git_folder
            && !work_trees.iter().any(|tree| self.protections.roots().covers(tree))
        {
            paths.push(ControlPath::read_only(
                git_folder.join("locked"),
                Some(PlaceholderKind::Note),
            ));
        }
        // git writes a new configuration to its lock file, and renames that. The workload could
        // change it in between, and the rename would remove the mount. While the lock file exists,
        // git refuses to start that.
        for config in [common.join("config"), git_folder.join("config.worktree")] {
            let config = ResolvedPath::of(&config).end;
            if !self.exposed.includes(&config) {
                paths.push(ControlPath::read_only(
                    config.with_added_extension("lock"),
                    Some(PlaceholderKind::Note),
                ));
            }
        }
        paths
    }

    /// Keeps the sandbox from changing what the other work trees of a linked one's repository have checked out.
    pub(in crate::shared_folder) fn protect_other_work_trees(&mut self) {
        let roots = &self.repositories.roots;
        for Repository { git_folder, work_trees, .. } in &self.repositories.all {
            let is_brought_along =
                roots.nearest(git_folder).is_some_and(|root| root.role == Role::Repository);
            if is_brought_along && !work_trees.iter().any(|tree| roots.covers(tree)) {
                // git on the host replaces these all the time.
                let files = ["HEAD", "index"].map(|name| git_folder.join(name));
                for file in files.iter().filter(|file| file.is_file() && !file.is_symlink()) {
                    self.protections.add_unwatched(file, Protection::ReadOnly);
                }
            }
        }
    }

    /// Removes `core.worktree` where git does not need it, since `git submodule update` would try
    /// to rewrite it.
    pub(in crate::shared_folder) fn drop_work_tree_settings(&mut self) {
        let without_work_tree = |text: &[u8]| {
            let mut settings = Config::parse(text).settings;
            settings.retain(|setting| !setting.is("core", "worktree"));
            config::write(&settings)
        };
        for repository in &self.repositories.all {
            if repository
                .configured_work_tree()
                .is_some_and(|tree| repository.work_trees.contains(&tree))
            {
                self.protections.edit(&repository.git_folder.join("config"), without_work_tree);
            }
        }
    }

    /// A linked work tree and its git folder point to each other by host paths. If the work
    /// folder is at another path in the sandbox, this gives it copies with that.
    pub(in crate::shared_folder) fn rewrite_absolute_pointers(&mut self) {
        let Some(Root { path: folder, target, .. }) =
            self.repositories.roots.work().filter(|work| work.target != work.path)
        else {
            return;
        };
        for Repository { git_folder, work_trees, .. } in &self.repositories.all {
            let pointers =
                work_trees.iter().map(|tree| (tree.join(".git"), b"gitdir: ".as_slice()));
            for (file, prefix) in pointers.chain([(git_folder.join("gitdir"), b"".as_slice())]) {
                let is_absolute = read_start(&file, 16).starts_with(&[prefix, b"/"].concat());
                let Some(path) =
                    path_in(&file, prefix).filter(|_| is_absolute && !file.is_symlink())
                else {
                    continue;
                };
                if let Ok(inside) = ResolvedPath::of(&path).end.strip_prefix(folder)
                    && !self.exposed.includes(&file)
                {
                    let content =
                        [prefix, target.join(inside).as_os_str().as_bytes(), b"\n"].concat();
                    self.protections.add(&file, Protection::Copy(content, Access::ReadOnly));
                }
            }
        }
    }

    /// Substitutes redacted copies for configuration files and logs, and returns their paths.
    /// `others` are further files in the syntax of git's configuration.
    pub(in crate::shared_folder) fn redact_credentials(
        &mut self,
        others: &[PathBuf],
    ) -> BTreeSet<PathBuf> {
        let repositories = self.repositories;
        let mut configs: BTreeSet<_> =
            repositories.config_files().map(|(file, _)| file).chain(others).cloned().collect();
        let mut logs = Vec::new();
        let git_folders = repositories.all.iter().map(|repository| &repository.git_folder);
        for git_folder in git_folders.filter(|folder| repositories.roots.covers(folder)) {
            // Such as `config.bak`.
            let is_config = |path: &PathBuf| {
                path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("config"))
            };
            configs.extend(list(git_folder).filter(is_config));
            logs.push(git_folder.join("FETCH_HEAD"));
            let folders = LOG_FOLDERS.map(|name| git_folder.join(name));
            logs.extend(
                folders
                    .iter()
                    .filter(|folder| !folder.is_symlink())
                    .flat_map(|folder| files_below(folder)),
            );
        }
        let redact_log = |log: &[u8]| {
            let has_url = String::from_utf8_lossy(log).contains("://");
            has_url.then(|| redact_urls(log)).filter(|redacted| redacted != log)
        };
        let configs = configs
            .iter()
            .filter_map(|file| self.redacted_copy(file, redact_config, Access::ReadOnly));
        let logs =
            logs.iter().filter_map(|file| self.redacted_copy(file, redact_log, Access::Writable));
        let copies: Vec<_> = configs.chain(logs).collect();
        let files = copies.iter().map(|(resolved, _)| resolved.end.as_path()).collect();
        let committed = repositories.committed(&files, &[]);
        let mut redacted = BTreeSet::new();
        for (resolved, protection) in
            copies.into_iter().filter(|(resolved, _)| !committed.contains(&resolved.end))
        {
            self.protections.add_and_pin(&resolved, protection);
            redacted.insert(resolved.end);
        }
        redacted
    }

    /// The protection for a file that `redact` removes something from.
    fn redacted_copy(
        &self,
        file: &Path,
        redact: impl Fn(&[u8]) -> Option<Vec<u8>>,
        access: Access,
    ) -> Option<(ResolvedPath, Protection)> {
        let content = redact(&read_start(file, MAX_FILE_BYTES))?;
        let resolved = ResolvedPath::of(file);
        let is_visible =
            self.protections.is_visible(&resolved.end) && !self.exposed.includes(&resolved.end);
        // A symlink or a hard link could make a file that must stay read-only pass for a log.
        let is_protected =
            !self.protections.is_writable(&resolved.end) || self.protections.has(&resolved.end);
        let access = if is_protected { Access::ReadOnly } else { access };
        is_visible.then_some((resolved, Protection::Copy(content, access)))
    }
}
