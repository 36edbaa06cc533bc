//! Recognises the files that tools on the host run or load without being asked to.

use std::path::Path;

/// Names that match in any folder. A leading or trailing `*` is a wildcard.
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

/// Names that match at any depth below a folder of the given name.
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

/// The name patterns that apply in one folder.
pub(crate) struct AutorunNames(Vec<&'static [&'static str]>);

impl AutorunNames {
    /// `folder` is relative to the top of the tree.
    pub(crate) fn in_folder(folder: &Path) -> Self {
        let folder = format!("/{}/", folder.display());
        // Installed packages include their authors' settings, which no tool loads.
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

    pub(crate) fn include(&self, name: &str) -> bool {
        // Comparing the first byte alone spares nearly every name the rest.
        let matches = |pattern: &&str| match pattern.as_bytes() {
            [b'*', end @ ..] => name.as_bytes().ends_with(end),
            [first, ..] if name.as_bytes().first() != Some(first) => false,
            [start @ .., b'*'] => name.as_bytes().starts_with(start),
            whole => name.as_bytes() == whole,
        };
        // A symlink in place of such a folder can bring in files of any name.
        let is_folder =
            || !self.0.is_empty() && BELOW_FOLDERS.iter().any(|(folder, _)| *folder == name);
        self.0.iter().copied().flatten().any(matches) || is_folder()
    }
}

/// Whether tools would run or load a file at this relative path, judging by the path alone.
pub(crate) fn is_autorun_path(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let folder = path.parent().unwrap_or(path);
    name != "package.json" && AutorunNames::in_folder(folder).include(&name)
        || name == ".git"
        || folder.ends_with(".git") && matches!(&*name, "config" | "commondir")
        || folder.ends_with(".git/hooks") && !name.ends_with(".sample")
}
