//! Recognises a toolchain by a folder of its programs, and lists the parts of it that hold no credentials.

use std::path::{Path, PathBuf};

/// The parts of an installation that follows the usual layout, as those of Node, conda, uv's
/// Pythons and JDKs do. `etc`, `conda-meta` and the rest of `conf` can have tokens.
#[rustfmt::skip]
const PREFIX: &[&str] = &[
    "bin", "sbin", "condabin", "include", "lib", "lib64", "libexec", "share", "pyvenv.cfg",
    "etc/profile.d/conda.sh", "ssl/cacert.pem", "ssl/openssl.cnf", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu",
    "boot", "conf/logging", "conf/logging.properties", "conf/security", "jmods", "jre", "release",
];

const GO: &[&str] = &["bin", "api", "lib", "misc", "pkg", "src", "go.env", "VERSION"];
const PYENV: &[&str] =
    &["bin", "completions", "libexec", "plugins", "pyenv.d", "shims", "version", "versions"];
const RUSTUP: &[&str] = &["settings.toml", "toolchains", "update-hashes"];

/// Where installers keep the programs that they link from `~/.local/bin`, below the user's data folder.
const USER_DATA: &[&str] =
    &["claude/versions", "pipx/shared", "pipx/venvs", "uv/python", "uv/tools"];

#[derive(Default)]
pub(super) struct Toolchain {
    /// Any of them may be missing.
    pub(super) parts: Vec<PathBuf>,
    /// The sandbox has another home folder, so a tool must be told where its own folders are.
    pub(super) variables: Vec<(&'static str, PathBuf)>,
}

impl Toolchain {
    fn of(root: &Path, parts: &[&str]) -> Self {
        Self { parts: parts.iter().map(|part| root.join(part)).collect(), variables: Vec::new() }
    }

    fn only(folder: &Path) -> Self {
        Self { parts: vec![folder.into()], variables: Vec::new() }
    }

    fn with(mut self, variable: &'static str, folder: PathBuf) -> Self {
        self.variables.push((variable, folder));
        self
    }
}

/// The toolchains that `folder` has the programs of. There are none if it is not a known one.
pub(super) fn of_programs_in(folder: &Path) -> Vec<Toolchain> {
    let Some(prefix) = folder.parent() else { return Vec::new() };
    let is_pyenv = |root: &&Path| root.join("shims").is_dir() && root.join("versions").is_dir();
    let is_in = |manager: &str| prefix.parent().is_some_and(|parent| parent.ends_with(manager));
    let is_bin = ["bin", "sbin", "condabin"].iter().any(|name| folder.ends_with(name));
    let is_in_opt = folder.starts_with("/opt") && folder != Path::new("/opt");
    let mut found = Vec::new();
    if folder.ends_with(".local/bin") {
        found.extend(user_programs(prefix));
    } else if folder.join("rustup").is_file() || folder.ends_with(".cargo/bin") {
        found.push(Toolchain::only(folder));
    } else if let Some(root) = folder.ancestors().take(4).find(is_pyenv) {
        found.push(Toolchain::of(root, PYENV).with("PYENV_ROOT", root.into()));
    } else if is_bin && prefix.join("pkg/tool").is_dir() {
        found.push(Toolchain::of(prefix, GO));
    } else if is_bin
        && (is_in_opt
            || ["versions/node", "toolchains", "uv/python"].into_iter().any(is_in)
            || ["conda-meta", "pyvenv.cfg", "lib/modules"]
                .iter()
                .any(|mark| prefix.join(mark).exists()))
    {
        found.push(Toolchain::of(prefix, PREFIX));
    } else if is_in_opt || folder.ends_with("go/bin") {
        found.push(Toolchain::only(folder));
    }
    if folder.join("rustup").is_file() {
        let home = configured("RUSTUP_HOME", ".rustup");
        found.push(Toolchain::of(&home, RUSTUP).with("RUSTUP_HOME", home));
    }
    if folder.join("uv").is_file() {
        let pythons =
            variable("UV_PYTHON_INSTALL_DIR").unwrap_or_else(|| data_folder().join("uv/python"));
        found.push(Toolchain::only(&pythons).with("UV_PYTHON_INSTALL_DIR", pythons));
    }
    found
}

/// The rest of `~/.local` has key rings, and hb's own state.
fn user_programs(local: &Path) -> [Toolchain; 2] {
    let mut programs = Toolchain::of(local, &["bin", "lib", "pipx/shared", "pipx/venvs"]);
    let mut libraries = local.join("lib").read_dir().into_iter().flatten().flatten();
    if libraries.any(|entry| entry.file_name().to_string_lossy().starts_with("python")) {
        programs = programs.with("PYTHONUSERBASE", local.into());
    }
    [programs, Toolchain::of(&data_folder(), USER_DATA)]
}

/// The browsers that Playwright has downloaded. The variable `name` gets their folder.
pub(super) fn playwright_browsers(name: &'static str) -> Toolchain {
    let folder = variable("PLAYWRIGHT_BROWSERS_PATH")
        .unwrap_or_else(|| configured("XDG_CACHE_HOME", ".cache").join("ms-playwright"));
    // Beside them, Playwright's MCP server keeps a profile with the user's logins.
    let is_browser = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        ["chromium", "ffmpeg-", "firefox-", "webkit-"].iter().any(|start| name.starts_with(start))
    };
    let entries = folder.read_dir().into_iter().flatten().flatten();
    Toolchain {
        parts: entries.map(|entry| entry.path()).filter(is_browser).collect(),
        variables: Vec::new(),
    }
    .with(name, folder)
}

/// A Chromium needs the files beside its program. Any other program gets nothing but itself.
pub(super) fn chromium(program: &Path) -> Toolchain {
    let folder = program.parent().filter(|folder| folder.join("icudtl.dat").is_file());
    Toolchain::only(folder.unwrap_or(program))
}

fn data_folder() -> PathBuf {
    configured("XDG_DATA_HOME", ".local/share")
}

/// The folder that the variable `name` gives, or else the `usual` one in the home folder.
fn configured(name: &str, usual: &str) -> PathBuf {
    variable(name).unwrap_or_else(|| std::env::home_dir().unwrap_or("/".into()).join(usual))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|folder| folder.is_absolute())
}
