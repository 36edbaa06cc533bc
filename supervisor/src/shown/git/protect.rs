//! Covers what git on the host would run later, and the credentials that git keeps.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hb_guest::message::Access;

use super::config::{self, Config};
use super::credentials::{redact_config, redact_urls};
use super::{MAX_FILE_BYTES, Repository, git_folder_of, path_in};
use crate::failure::Failure;
use crate::shown::covers::Cover;
use crate::shown::files::{list, read_start};
use crate::shown::inventory::files_below;
use crate::shown::placeholder::Kind;
use crate::shown::survey::Survey;
use crate::shown::way::Way;

/// The folders of a git folder whose files can quote a URL.
const LOG_FOLDERS: [&str; 4] = ["logs", "lfs/logs", "remotes", "branches"];

/// A path that git takes orders from.
struct Guarded {
    path: PathBuf,
    cover: Cover,
    /// What takes its name while it is missing, if git would obey a new one.
    placeholder: Option<Kind>,
}

impl Guarded {
    fn read_only(path: PathBuf, placeholder: Option<Kind>) -> Self {
        Self { path, cover: Cover::ReadOnly, placeholder }
    }

    fn pinned(path: PathBuf) -> Self {
        Self { path, cover: Cover::Pinned, placeholder: Some(Kind::Folder) }
    }
}

impl Survey {
    pub(in crate::shown) fn cover_what_git_runs(&mut self) -> Result<(), Failure> {
        if self.access == Access::ReadOnly {
            return Ok(());
        }
        let repositories = &self.repositories;
        let mut all: Vec<_> =
            repositories.all.iter().flat_map(|found| self.guarded_in(found)).collect();
        let configs = repositories.config_files().map(|(file, _)| file.clone());
        all.extend(configs.map(|file| Guarded::read_only(file, Some(Kind::Note))));
        let hook_folders = repositories.hook_folders().into_iter();
        all.extend(hook_folders.map(|folder| Guarded::read_only(folder, Some(Kind::Folder))));
        // A hook may be a link to a script elsewhere, which may be missing on this branch.
        let programs = repositories.programs().into_iter();
        all.extend(programs.map(|program| Guarded::read_only(program, Some(Kind::Note))));
        for Guarded { path, cover, placeholder } in all {
            let way = Way::to(&path);
            if self.exposed.includes(&way.end) || self.exposed.includes(&self.folder) {
                continue;
            }
            if cover == Cover::ReadOnly && self.folder.starts_with(&way.end) {
                return Err(Failure::new(
                    format!(
                        "git runs what it finds in {}, which the program could write to",
                        way.end.display()
                    ),
                    "leave out :rw or, if you mean that, --expose the whole folder",
                ));
            }
            self.has_read_only_git_config |=
                path.ends_with("config") && self.covers.contains(&way.end);
            match placeholder {
                Some(kind) => self.covers.reserve(&way, cover, kind),
                None if way.end.exists() => self.covers.add_with_way(&way, cover),
                None => {}
            }
        }
        Ok(())
    }

    /// What leads git to a repository's configuration and hooks.
    fn guarded_in(&self, repository: &Repository) -> Vec<Guarded> {
        let Repository { git_folder, common, work_trees, .. } = repository;
        let mut guarded = Vec::new();
        for work_tree in work_trees {
            let dot_git = work_tree.join(".git");
            guarded.extend(dot_git.is_file().then(|| Guarded::read_only(dot_git, None)));
            guarded.push(Guarded::pinned(git_folder_of(work_tree)));
        }
        // With a `commondir`, git ignores `core.worktree`, and would take another folder for the work tree.
        let is_elsewhere =
            |tree: PathBuf| tree.exists() && Way::to(&git_folder_of(&tree)).end != *git_folder;
        let is_submodule = git_folder.ancestors().any(|above| above.ends_with("modules"));
        if !is_submodule && repository.configured_work_tree().is_some_and(is_elsewhere) {
            guarded.push(Guarded::read_only(git_folder.clone(), None));
        }
        // Any git folder that has this file takes its configuration and hooks from where that says.
        let commondir = git_folder.join("commondir");
        guarded.extend(path_in(&commondir, b"").map(Guarded::pinned));
        guarded.push(Guarded::read_only(commondir, Some(Kind::CommonDir)));
        guarded.push(Guarded::read_only(git_folder.join("gitdir"), None));
        // git in the sandbox cannot see this work tree, and would prune its state.
        if common != git_folder && !work_trees.iter().any(|tree| tree.starts_with(&self.folder)) {
            guarded.push(Guarded::read_only(git_folder.join("locked"), Some(Kind::Note)));
        }
        // git writes a new configuration to its lock file, and renames that. The workload could change it
        // in between, and the renaming would drop the cover. With the lock taken, git refuses to begin.
        for config in [common.join("config"), git_folder.join("config.worktree")] {
            let config = Way::to(&config).end;
            if !self.exposed.includes(&config) {
                guarded.push(Guarded::read_only(
                    config.with_added_extension("lock"),
                    Some(Kind::Note),
                ));
            }
        }
        guarded
    }

    /// `git submodule update` rewrites `core.worktree` if that is set, and git does not need it.
    pub(in crate::shown) fn let_submodules_update(&mut self) {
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
                self.covers.edit(&repository.git_folder.join("config"), without_work_tree);
            }
        }
    }

    /// A linked work tree and its git folder name each other by the host's paths. The sandbox gets its own.
    pub(in crate::shown) fn move_git_pointers_to(&mut self, target: &Path) {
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
                if let Ok(inside) = Way::to(&path).end.strip_prefix(&self.folder)
                    && !self.exposed.includes(&file)
                {
                    let content =
                        [prefix, target.join(inside).as_os_str().as_bytes(), b"\n"].concat();
                    self.covers.add(&file, Cover::Copy(content, Access::ReadOnly));
                }
            }
        }
    }

    /// `others` are further files in the syntax of git's configuration.
    pub(in crate::shown) fn cover_git_credentials(&mut self, others: &[PathBuf]) {
        let repositories = &self.repositories;
        let mut configs: BTreeSet<_> =
            repositories.config_files().map(|(file, _)| file).chain(others).cloned().collect();
        let mut logs = Vec::new();
        let git_folders = repositories.all.iter().map(|repository| &repository.git_folder);
        for git_folder in git_folders.filter(|folder| folder.starts_with(&self.folder)) {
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
        let configs =
            configs.iter().filter_map(|file| self.redacted(file, redact_config, Access::ReadOnly));
        let logs = logs.iter().filter_map(|file| self.redacted(file, redact_log, self.access));
        let copies: Vec<_> = configs.chain(logs).collect();
        let files = copies.iter().map(|(way, _)| way.end.as_path()).collect();
        let committed = repositories.committed(&files, &[]);
        for (way, cover) in copies.into_iter().filter(|(way, _)| !committed.contains(&way.end)) {
            self.covers.add_with_way(&way, cover);
            self.redacted.insert(way.end);
        }
    }

    /// The cover for a file of which `redact` leaves something out.
    fn redacted(
        &self,
        file: &Path,
        redact: impl Fn(&[u8]) -> Option<Vec<u8>>,
        access: Access,
    ) -> Option<(Way, Cover)> {
        let content = redact(&read_start(file, MAX_FILE_BYTES))?;
        let way = Way::to(file);
        let is_shown = self.covers.is_visible(&way.end) && !self.exposed.includes(&way.end);
        // A link or a second name could make a log of a file that must stay read-only.
        let is_guarded = !self.covers.is_writable(&way.end) || self.covers.has(&way.end);
        let access = if is_guarded { Access::ReadOnly } else { access };
        is_shown.then_some((way, Cover::Copy(content, access)))
    }
}
