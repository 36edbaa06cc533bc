//! Finds the git repositories that affect a shared folder, and what their configuration points to.

mod command;
mod config;
mod credentials;
mod index;
mod objects;
mod protect;
mod user_settings;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use self::config::{Config, Setting};
pub(super) use self::index::{IndexMarks, clear_marks, keep_out_of_commits};
pub(super) use self::protect::GitProtector;
pub(crate) use self::user_settings::user_settings;
use super::files::{list, read_start};
use super::roots::Roots;
use super::walk::{Entry, files_below};
use crate::paths::ResolvedPath;

/// The maximum that is read from one of git's files.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The maximum of a hook that is searched for the files that it calls.
const MAX_SCRIPT_BYTES: u64 = 64 << 10;

/// The maximum number of files that are followed from one repository's configuration.
const MAX_CONFIG_FILES: usize = 200;

/// The names of settings whose value is a command that git runs, in any section.
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "askpass", "clean", "cmd", "command", "difffilter", "driver", "editor", "external", "fsmonitor",
    "gitproxy", "helper", "pager", "process", "program", "smudge", "sshcommand", "textconv",
];

/// What `git init`, `git clone` and a first commit need, by section. None of it runs anything.
const PLAIN_SETTINGS: &[(&str, &[&str])] = &[
    ("branch", &["remote", "merge"]),
    (
        "core",
        &[
            "repositoryformatversion",
            "filemode",
            "bare",
            "logallrefupdates",
            "ignorecase",
            "symlinks",
        ],
    ),
    ("extensions", &["objectformat", "refstorage"]),
    ("remote", &["url", "fetch"]),
    ("user", &["name", "email"]),
];

struct Repository {
    git_folder: PathBuf,
    /// Where the configuration, hooks and objects are. For a linked work tree it is another folder.
    common: PathBuf,
    work_trees: BTreeSet<PathBuf>,
    configuration: Configuration,
}

/// Configuration files, and all that they include, whatever the condition of the include.
#[derive(Default)]
struct Configuration {
    /// Each file by the path that git opens. It may be missing.
    files: Vec<(PathBuf, Vec<Setting>)>,
}

pub(super) struct Repositories {
    roots: Roots,
    all: Vec<Repository>,
    /// The user's and the system's configuration.
    global: Configuration,
}

/// Whether git could take `folder` for a git folder. A workload can remove `HEAD` temporarily, so a
/// configuration file is enough.
pub(super) fn is_git_folder(folder: &Path, entries: &[Entry]) -> bool {
    let has = |name: &str| entries.iter().any(|entry| entry.name == name);
    let has_format = || {
        let config = Config::parse(&read_start(&folder.join("config"), 64 << 10));
        config.settings.iter().any(|setting| setting.is("core", "repositoryformatversion"))
    };
    folder.ends_with(".git")
        || has("HEAD") && has("objects") && has("refs")
        || has("commondir") && (has("HEAD") || has("gitdir"))
        || has("config") && has_format()
}

/// The path that a file such as `commondir` holds after `prefix`.
fn path_in(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let content = read_start(file, 8192);
    let mut line = content.strip_prefix(prefix)?;
    while let [start @ .., b'\n' | b'\r'] = line {
        line = start;
    }
    let line = line.split(|byte| *byte == 0).next().filter(|line| !line.is_empty())?;
    Some(file.parent()?.join(OsStr::from_bytes(line)))
}

/// The path by which git gets from a work tree to its git folder.
fn git_folder_of(work_tree: &Path) -> PathBuf {
    let dot_git = work_tree.join(".git");
    path_in(&dot_git, b"gitdir: ").unwrap_or(dot_git)
}

/// The git folder that the linked work tree `folder` shares with its main one.
///
/// A workload can write `.git`. So that counts only if it names the place where a real repository
/// keeps a work tree's state, and that state names `folder` in turn. The repository must also be named
/// as one, or a workload could dress up any folder that it was once given.
pub(super) fn repository_of_linked_work_tree(folder: &Path) -> Option<PathBuf> {
    let dot_git = folder.join(".git");
    dot_git.symlink_metadata().ok().filter(|found| found.is_file())?;
    let git_folder = path_in(&dot_git, b"gitdir: ")?.canonicalize().ok()?;
    let common = git_folder.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
    let leads_to = |name: &str, expected: &Path| {
        let file = git_folder.join(name);
        !file.is_symlink()
            && path_in(&file, b"").is_some_and(|path| ResolvedPath::of(&path).end == expected)
    };
    let is_named_so = |name: &OsStr| name.as_bytes().ends_with(b".git") || name == ".bare";
    let is_repository = common.iter().any(is_named_so)
        && common.join("HEAD").is_file()
        && ["objects", "refs"].iter().all(|name| common.join(name).is_dir());
    (is_repository
        && !folder.starts_with(common)
        && leads_to("gitdir", &dot_git)
        && leads_to("commondir", common))
    .then(|| common.into())
}

impl Configuration {
    fn read(roots: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut pending = Vec::from_iter(roots);
        let mut files = Vec::new();
        while let Some(file) = pending.pop().filter(|_| files.len() < MAX_CONFIG_FILES) {
            let settings = Config::parse(&read_start(&file, MAX_FILE_BYTES)).settings;
            let includes = settings
                .iter()
                .filter(|found| found.is("include", "path") || found.is("includeif", "path"));
            pending.extend(includes.filter_map(|include| include.path_from(file.parent()?)));
            files.push((file, settings));
        }
        Self { files }
    }

    fn global() -> Self {
        let variable =
            |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let in_home = |path| std::env::home_dir().map(|home| home.join(path));
        let files = [
            Some("/etc/gitconfig".into()),
            variable("GIT_CONFIG_SYSTEM"),
            variable("GIT_CONFIG_GLOBAL"),
            variable("XDG_CONFIG_HOME")
                .or(in_home(".config"))
                .map(|folder| folder.join("git/config")),
            in_home(".gitconfig"),
        ];
        Self::read(files.into_iter().flatten())
    }

    fn settings(&self) -> impl Iterator<Item = &Setting> + Clone {
        self.files.iter().flat_map(|(_, settings)| settings)
    }
}

impl Repository {
    fn at(git_folder: &Path) -> Self {
        let common = path_in(&git_folder.join("commondir"), b"");
        let common = common.map_or(git_folder.into(), |common| ResolvedPath::of(&common).end);
        let configuration =
            Configuration::read([common.join("config"), git_folder.join("config.worktree")]);
        Self { git_folder: git_folder.into(), common, work_trees: BTreeSet::new(), configuration }
    }

    /// Where git runs hooks and other commands.
    fn working_folders(&self) -> impl Iterator<Item = &Path> {
        self.work_trees.iter().chain([&self.git_folder]).map(PathBuf::as_path)
    }

    /// The work tree that `core.worktree` names.
    fn configured_work_tree(&self) -> Option<PathBuf> {
        let setting =
            self.configuration.settings().filter(|setting| setting.is("core", "worktree")).last();
        let path =
            setting.filter(|_| self.common == self.git_folder)?.path_from(&self.git_folder)?;
        Some(ResolvedPath::of(&path).end)
    }
}

impl Repositories {
    /// Those in `roots`, those that they are work trees of, and those above them.
    pub(super) fn find(roots: &Roots, git_folders: &[PathBuf], work_trees: &[PathBuf]) -> Self {
        let mut all: BTreeMap<_, _> =
            git_folders.iter().map(|path| (path.clone(), Repository::at(path))).collect();
        let above = || roots.iter().flat_map(|root| root.path.ancestors().skip(1));
        for git_folder in
            above().filter(|above| above.join("HEAD").is_file() && above.join("objects").is_dir())
        {
            all.insert(git_folder.into(), Repository::at(git_folder));
        }
        let above = above().filter(|above| above.join(".git").exists());
        for work_tree in work_trees.iter().map(PathBuf::as_path).chain(above) {
            let git_folder = ResolvedPath::of(&git_folder_of(work_tree)).end;
            let repository = all.entry(git_folder).or_insert_with_key(|path| Repository::at(path));
            repository.work_trees.insert(work_tree.into());
        }
        Self {
            roots: roots.clone(),
            all: all.into_values().collect(),
            global: Configuration::global(),
        }
    }

    /// The repository that would track `path`, with its work tree.
    fn tracking<'a>(&self, path: &'a Path) -> Option<(&Repository, &'a Path)> {
        let owner = |folder: &'a Path| {
            Some((
                self.all.iter().find(|repository| repository.work_trees.contains(folder))?,
                folder,
            ))
        };
        let (repository, work_tree) = path.ancestors().skip(1).find_map(owner)?;
        (!path.starts_with(work_tree.join(".git"))).then_some((repository, work_tree))
    }

    /// Each setting that applies to a repository, once for each folder that its paths may be
    /// relative to.
    fn placed_settings(&self) -> impl Iterator<Item = (&Setting, &Path)> {
        let of_repositories = self.all.iter().flat_map(|repository| {
            let settings = repository.configuration.settings().chain(self.global.settings());
            settings
                .flat_map(|setting| repository.working_folders().map(move |base| (setting, base)))
        });
        // Relative to `/dev/null`, only an absolute path resolves.
        of_repositories
            .chain(self.global.settings().map(|setting| (setting, Path::new("/dev/null"))))
    }

    fn config_files(&self) -> impl Iterator<Item = &(PathBuf, Vec<Setting>)> {
        let all = self.all.iter().map(|repository| &repository.configuration).chain([&self.global]);
        all.flat_map(|configuration| &configuration.files)
    }

    /// The folders that git may run hooks from. They may be missing.
    fn hook_folders(&self) -> BTreeSet<PathBuf> {
        let usual = self.all.iter().filter(|repository| repository.common.is_dir());
        let mut folders: BTreeSet<_> =
            usual.map(|repository| repository.common.join("hooks")).collect();
        for (setting, base) in self.placed_settings() {
            if setting.is("init", "templatedir") {
                folders.extend(setting.path_from(Path::new("/dev/null")));
            } else if let Some(folder) =
                setting.is("core", "hookspath").then(|| setting.path_from(base)).flatten()
            {
                // Each hook in husky's `_` only calls the script of its name in the folder above.
                let above = folder.parent().filter(|above| folder.ends_with("_") && *above != base);
                folders.extend(above.map(Path::to_owned));
                folders.insert(folder);
            }
        }
        folders
    }

    /// The hooks, and the files that commands in the configuration name.
    pub(super) fn programs(&self) -> BTreeSet<PathBuf> {
        let mut hooks = Vec::new();
        for folder in self.hook_folders() {
            let real = ResolvedPath::of(&folder).end;
            // Some hooks run every file in a subfolder. Outside the shared folder the tree may be
            // of any size, so only its top is listed.
            if self.roots.covers(&real) {
                hooks.extend(files_below(&real));
            } else {
                hooks.extend(list(&folder));
            }
        }
        let hooks = hooks.into_iter().filter(|hook| hook.extension() != Some("sample".as_ref()));
        let commands = self.placed_settings().filter(|(setting, _)| {
            setting.section == "pager"
                || COMMANDS.iter().any(|name| setting.name.eq_ignore_ascii_case(name))
        });
        let named = commands.flat_map(|(setting, base)| {
            files_named_in(setting.value.as_deref().unwrap_or_default(), base)
        });
        hooks.chain(named).collect()
    }

    /// The files that `programs` and aliases name. They are often the project's own code, and stay writable.
    pub(super) fn called_by(&self, programs: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let aliases = self
            .placed_settings()
            .filter(|(setting, _)| setting.section == "alias" && setting.text().starts_with('!'));
        let mut called: BTreeSet<_> = aliases
            .flat_map(|(alias, base)| files_named_in(alias.text().as_bytes(), base))
            .collect();
        for program in programs {
            let script = read_start(program, MAX_SCRIPT_BYTES);
            // A hook from outside the folder runs in each work tree.
            let work_trees = self.all.iter().flat_map(|repository| &repository.work_trees);
            let work_trees =
                work_trees.filter(|tree| program.starts_with(tree) || !self.roots.covers(program));
            for base in work_trees
                .map(PathBuf::as_path)
                .chain(program.parent())
                .filter(|_| !script.contains(&0))
            {
                called.extend(files_named_in(&script, base));
            }
        }
        called
            .iter()
            .map(|path| ResolvedPath::of(path).end)
            .filter(|path| self.roots.covers(path))
            .collect()
    }

    /// Whether the work folder belongs to a repository that the sandbox lacks, as a submodule does.
    pub(super) fn is_git_folder_elsewhere(&self) -> bool {
        let git_folder =
            self.roots.work().map(|work| ResolvedPath::of(&git_folder_of(&work.path)).end);
        git_folder.is_some_and(|git_folder| !self.roots.covers(&git_folder))
    }

    /// Each file that tells git to run something or to look elsewhere, with the part of it that does.
    pub(super) fn directives(&self) -> Vec<(PathBuf, String)> {
        let mut found = Vec::new();
        for (file, settings) in self.config_files() {
            let notable: Vec<_> = settings.iter().filter(|setting| !is_plain(setting)).collect();
            let unread =
                file.metadata().map_or(0, |file| file.len().saturating_sub(MAX_FILE_BYTES));
            if !notable.is_empty() || unread > 0 {
                found.push((ResolvedPath::of(file).end, format!("{notable:?} {unread}")));
            }
        }
        for Repository { git_folder, common, work_trees, .. } in &self.all {
            if common != git_folder && git_folder.parent() != Some(&common.join("worktrees")) {
                found.push((git_folder.join("commondir"), format!("{common:?}")));
            }
            let pointers =
                work_trees.iter().map(|tree| tree.join(".git")).filter(|path| path != git_folder);
            found.extend(pointers.map(|pointer| (pointer, format!("{git_folder:?}"))));
            // With these, the host's git would copy in the objects of any repository that it can read.
            let alternates = git_folder.join("objects/info/alternates");
            let others = String::from_utf8_lossy(&read_start(&alternates, 64 << 10)).into_owned();
            found.extend((!others.is_empty()).then_some((alternates, others)));
            let todo = git_folder.join("rebase-merge/git-rebase-todo");
            let steps = String::from_utf8_lossy(&read_start(&todo, MAX_FILE_BYTES)).into_owned();
            let runs = |line: &&str| matches!(line.split_whitespace().next(), Some("x" | "exec"));
            let commands: String = steps.lines().filter(runs).collect();
            found.extend((!commands.is_empty()).then_some((todo, commands)));
        }
        found
    }

    /// The files that the configuration takes credentials from.
    pub(super) fn credential_files(&self) -> Vec<PathBuf> {
        let file = |(setting, base): (&Setting, &Path)| {
            if setting.is("http", "cookiefile") || setting.is("http", "sslkey") {
                return setting.path_from(base);
            }
            let helper = setting.is("credential", "helper").then(|| setting.text())?;
            let path = helper.split_once("--file")?.1.trim_matches([' ', '=', '"', '\'']);
            config::path_from(base, path.as_bytes())
        };
        self.placed_settings().filter_map(file).collect()
    }
}

/// The files that the words of a command or script name, when it runs in `base`.
fn files_named_in(command: &[u8], base: &Path) -> Vec<PathBuf> {
    let words: BTreeSet<_> =
        command.split(|byte| b" \t\r\n\"'`!;&|=(){}".contains(byte)).chain([command]).collect();
    // In `$(git rev-parse --show-toplevel)/tool` and `$ROOT/tool`, the rest is most likely relative
    // to `base`.
    let rests = words.iter().filter(|word| matches!(word.first(), Some(b'/' | b'$')));
    let rests = rests.filter_map(|word| word.splitn(2, |byte| *byte == b'/').nth(1));
    let paths = words.iter().copied().chain(rests).filter_map(|word| config::path_from(base, word));
    paths.filter(|path| path.is_file()).collect()
}

fn is_plain(setting: &Setting) -> bool {
    let is_listed =
        |(section, names): &(&str, &[&str])| names.iter().any(|name| setting.is(section, name));
    // A URL such as `ext::COMMAND` names a program.
    PLAIN_SETTINGS.iter().any(is_listed) && !setting.text().contains("::")
}
