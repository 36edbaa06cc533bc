//! Names the new and changed files that the host's tools would run, or obey, without being asked to.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::SHA256;

use super::files::{digest, open_plain, read_start};
use super::git::Repositories;
use super::inventory::Inventory;
use super::listed;

/// These count in any folder. A `*` stands for the rest of a name, or for its start.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    // Shells, and tools that act on entering a folder.
    ".envrc*", ".autoenv*", ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile",
    "mise.toml", "mise.local.toml", ".mise.toml", ".mise.local.toml",
    // Editors and debuggers.
    "*.code-workspace", ".devcontainer.json", ".exrc", ".nvim.lua", ".nvimrc", ".vimrc", ".lvimrc",
    ".lazy.lua", ".dir-locals.el", ".gdbinit", ".lldbinit", ".Rprofile", "build.rs",
    // git, and what its hooks call.
    ".gitconfig", ".gitmodules", ".lfsconfig", ".pre-commit-config.y*", "lefthook*", ".lefthook*",
    ".lintstagedrc*", "lint-staged.config.*", ".huskyrc*", ".overcommit.yml",
    // Package managers and interpreters.
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "package.json", "rust-toolchain",
    "rust-toolchain.toml", "sitecustomize.py", "usercustomize.py",
    // Agents, CI and hb.
    ".mcp.json", ".gitlab-ci.yml", "hb-policy.toml",
];

/// The names that count at any depth below a folder.
const BELOW_FOLDERS: &[(&str, &[&str])] = &[
    (".cargo", &["config", "config.toml"]),
    (".claude", &["settings*"]),
    (".claude/hooks", &["*"]),
    (".codex", &["config.toml"]),
    (".cursor", &["mcp.json", "hooks.json"]),
    (".devcontainer", &["*"]),
    (".direnv", &["*.rc"]),
    (".gemini", &["settings.json"]),
    (".githooks", &["*"]),
    (".github/workflows", &["*"]),
    (".hg", &["hgrc"]),
    (".husky", &["*"]),
    (".idea", &["*.xml"]),
    (".vscode", &["tasks.json", "settings.json", "launch.json", "mcp.json"]),
    (".zed", &["settings.json", "tasks.json"]),
    ("site-packages", &["*.pth"]),
];

/// The scripts of `package.json` that an install runs.
const INSTALL_SCRIPTS: [&str; 4] = ["preinstall", "install", "postinstall", "prepare"];

/// Of a larger file, only this much is compared, and its size.
const MAX_COMPARED_BYTES: u64 = 16 << 20;

/// The names that count in one folder.
pub(super) struct Names(Vec<&'static [&'static str]>);

/// What each such file held at one time.
pub(crate) struct Snapshot {
    folder: PathBuf,
    skipped: Vec<PathBuf>,
    fingerprints: BTreeMap<PathBuf, String>,
}

impl Names {
    /// `folder` is relative to the one that is shown.
    pub(super) fn in_folder(folder: &Path) -> Self {
        let folder = format!("/{}/", folder.display());
        // Packages bring their authors' settings, which no tool looks at.
        if folder.contains("/node_modules/") {
            return Self(Vec::new());
        }
        let is_below = |name: &str| {
            let mut found = folder.match_indices(name);
            found.any(|(at, _)| {
                let is_slash = |at| folder.as_bytes().get(at) == Some(&b'/');
                is_slash(at.wrapping_sub(1)) && is_slash(at + name.len())
            })
        };
        let below = BELOW_FOLDERS.iter().filter(|(name, _)| is_below(name));
        Self(below.map(|(_, names)| *names).chain([NAMES]).collect())
    }

    pub(super) fn include(&self, name: &str) -> bool {
        let fits = |pattern: &&str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
            (Some(end), _) => name.ends_with(end),
            (_, Some(start)) => name.starts_with(start),
            _ => name == *pattern,
        };
        // A link in place of such a folder brings in files of any name.
        let is_folder =
            || !self.0.is_empty() && BELOW_FOLDERS.iter().any(|(folder, _)| *folder == name);
        self.0.iter().copied().flatten().any(fits) || is_folder()
    }
}

/// Whether a file at this relative path is of such a kind, by its name alone.
pub(crate) fn runs_by_itself(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let folder = path.parent().unwrap_or(path);
    name != "package.json" && Names::in_folder(folder).include(&name)
        || name == ".git"
        || folder.ends_with(".git") && matches!(&*name, "config" | "commondir")
        || folder.ends_with(".git/hooks") && !name.ends_with(".sample")
}

impl Snapshot {
    pub(super) fn new(
        folder: &Path,
        skipped: &[PathBuf],
        inventory: &Inventory,
        repositories: &Repositories,
    ) -> Self {
        let programs = repositories.programs();
        let called = repositories.called_by(&programs);
        let files = inventory.autorun.iter().cloned().chain(programs).chain(called);
        let files = files.filter(|path| path.starts_with(folder));
        let files = files.filter_map(|path| Some((path.clone(), fingerprint(&path)?)));
        let closed = inventory.closed.iter().map(|path| (path.clone(), "closed".into()));
        // git writes its logs and messages through a link, into any file of the host.
        let links = inventory.links_in_git_folders.iter();
        let links = links.map(|link| (link.clone(), format!("{:?}", link.read_link().ok())));
        let all = links.chain(files).chain(closed).chain(repositories.instructions());
        let fingerprints = all.filter(|(path, _)| path.starts_with(folder)).collect();
        Self { folder: folder.into(), skipped: skipped.into(), fingerprints }
    }

    /// Walks the folder again, and names what is new or changed.
    pub(crate) fn tell_changes(&self) {
        let Self { folder, skipped, .. } = self;
        let inventory = match Inventory::of(folder, skipped) {
            Ok(inventory) => inventory,
            Err(error) => return tell_unchecked(&error.to_string()),
        };
        let now = Self::new(folder, skipped, &inventory, &Repositories::find(folder, &inventory));
        let changed =
            now.fingerprints.iter().filter(|(path, new)| self.fingerprints.get(*path) != Some(new));
        let (closed, mut files): (Vec<_>, Vec<_>) = changed
            .map(|(path, _)| path.as_path())
            .partition(|path| inventory.closed.iter().any(|closed| closed == path));
        // Whatever else there is, what is nearest to the top gets named.
        files.sort_by_key(|path| path.components().count());
        if !files.is_empty() {
            tracing::error!(
                "these files are new or changed, and tools on this machine run or obey them unasked. \
                 Read them before you use the folder:{}",
                listed(folder, &files)
            );
        }
        if !closed.is_empty() {
            tracing::error!(
                "these folders cannot be searched for files that tools run unasked:{}",
                listed(folder, &closed)
            );
        }
    }
}

pub(crate) fn tell_unchecked(reason: &str) {
    tracing::error!(
        "the work folder was not checked for new files that tools run unasked, such as git's hooks: {reason}"
    );
}

/// There is none for a file that has nothing to run.
fn fingerprint(path: &Path) -> Option<String> {
    if path.ends_with("package.json") {
        let content = read_start(path, MAX_COMPARED_BYTES);
        let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content);
        // npm may be able to read what this cannot.
        if let Ok(package) = serde_json::from_slice::<serde_json::Value>(content) {
            let script = |name| Some(format!("{name}={}", package.get("scripts")?.get(name)?));
            let scripts: String = INSTALL_SCRIPTS.into_iter().filter_map(script).collect();
            return Some(scripts).filter(|scripts| !scripts.is_empty());
        }
    }
    let link = path.read_link().ok();
    let found = path.metadata().ok().filter(|found| found.is_file());
    let about = found.map(|found| (found.len(), found.mode() & 0o111));
    let content =
        open_plain(path).and_then(|file| digest(&SHA256, b"", file.take(MAX_COMPARED_BYTES)));
    (link.is_some() || about.is_some()).then(|| format!("{link:?} {about:?} {content:?}"))
}
