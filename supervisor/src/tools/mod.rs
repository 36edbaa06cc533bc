//! Shows the host's toolchains to a sandbox, read-only and without their credentials.
//!
//! `layouts` knows which parts of a toolchain hold programs and libraries. Only those are mounted.

mod layouts;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use hb_guest::message::Access;
use hb_policy::inert;

use self::layouts::Toolchain;
use self::secrets::{secret_scripts_in, secrets_in};
use crate::paths::{ResolvedPath, bound_sockets, host_home};
use crate::projects::is_in_project;
use crate::shared_folder::{Role, Roots};
use crate::spec::{Mount, SYSTEM_FOLDERS, Source};

/// The variable that names the launcher's Chromium.
pub(crate) const CHROMIUM_VARIABLE: &str = "HB_CHROMIUM";

/// What a sandbox gets of the host's programs, besides the system's.
pub(crate) struct Tools<'a> {
    roots: &'a Roots,
    /// hb's own files.
    private: &'a [PathBuf],
    /// The real path of what is shown at each path.
    shown: BTreeMap<PathBuf, PathBuf>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    /// The folders of the host's `PATH` that the sandbox has, in their order.
    pub(crate) program_folders: Vec<PathBuf>,
}

impl<'a> Tools<'a> {
    /// So far, only the programs that `--mount` shows.
    pub(crate) fn new(roots: &'a Roots, private: &'a [PathBuf]) -> Self {
        let is_mounted =
            |folder: &PathBuf| roots.nearest(folder).is_some_and(|root| root.role == Role::Mount);
        let program_folders = host_path()
            .into_iter()
            .filter(|folder| !is_system(folder) && is_mounted(folder))
            .collect();
        Self { roots, private, shown: BTreeMap::new(), variables: Vec::new(), program_folders }
    }

    /// Adds the toolchains that the host's `PATH` leads to.
    pub(crate) fn add_toolchains(&mut self) {
        let path = host_path();
        let trusted: Vec<_> = path.iter().filter(|folder| self.is_trusted(folder)).collect();
        let outside_projects =
            trusted.iter().filter(|folder| !ResolvedPath::of(folder).touches(is_in_project));
        let linked: BTreeSet<_> =
            outside_projects.flat_map(|folder| linked_folders(folder)).collect();
        for folder in trusted.into_iter().chain(&linked) {
            if !is_system(folder) && self.is_trusted(folder) {
                layouts::of_programs_in(folder)
                    .into_iter()
                    .for_each(|toolchain| self.add(toolchain));
            }
        }
        self.add(layouts::playwright_browsers("PLAYWRIGHT_BROWSERS_PATH"));
        self.program_folders =
            path.into_iter().filter(|folder| !is_system(folder) && self.has(folder)).collect();
    }

    /// Adds the Chromium that the user has `named`, or else those that the launcher looks for outside the system's folders.
    pub(crate) fn add_browsers(&mut self, named: Option<&OsStr>) {
        let Some(named) = named.map(Path::new) else {
            self.add(layouts::playwright_browsers("HB_BROWSERS"));
            return self.add(layouts::chromium("/opt/google/chrome/chrome".as_ref()));
        };
        if let Some(program) =
            named.canonicalize().ok().filter(|_| named.is_absolute() && self.is_trusted(named))
        {
            self.add(layouts::chromium(&program));
            if !self.has(named) && !is_system(named) && self.has(&program) {
                self.variables.push((CHROMIUM_VARIABLE.into(), program.into()));
            }
        }
    }

    /// Whether the sandbox has the host's `path`, outside the system's folders.
    pub(crate) fn has(&self, path: &Path) -> bool {
        self.roots.covers(path) || path.ancestors().any(|above| self.shown.contains_key(above))
    }

    /// The mounts that show the tools, and those that hide what is secret in them or a way out.
    pub(crate) fn mounts(&self) -> Vec<Mount> {
        let mut mounts = Vec::new();
        let sockets = if self.shown.is_empty() { Vec::new() } else { bound_sockets() };
        let is_outermost =
            |target: &Path| !target.ancestors().skip(1).any(|above| self.shown.contains_key(above));
        let scripts = self.scripts_to_hide();
        for (target, source) in self.shown.iter().filter(|(target, _)| is_outermost(target)) {
            mounts.push(Mount::read_only(source, target));
            let secrets = secrets_in(source).into_iter().chain(scripts.iter().cloned());
            for hidden in secrets.chain(sockets.iter().chain(self.private).cloned()) {
                let Ok(below) = hidden.strip_prefix(source) else { continue };
                let cover = if hidden.is_dir() {
                    Source::EmptyFolder
                } else {
                    Source::Bind("/dev/null".into(), Access::ReadOnly)
                };
                mounts.push(Mount::new(target.join(below), cover));
            }
        }
        mounts
    }

    /// The real paths of the user's own scripts that have a secret.
    ///
    /// Names each one to the user, who would otherwise miss a program.
    fn scripts_to_hide(&self) -> BTreeSet<PathBuf> {
        let mut hidden = BTreeSet::new();
        for (target, source) in
            self.shown.iter().filter(|(target, _)| target.ends_with(".local/bin"))
        {
            for script in secret_scripts_in(target) {
                let Some(name) = script.file_name().filter(|_| !self.roots.covers(&script)) else {
                    continue;
                };
                if hidden.insert(source.join(name)) {
                    tracing::warn!(
                        "--tools hides {}, because a secret is written in it. To show it anyway, name it with --mount",
                        inert(&script.to_string_lossy())
                    );
                }
            }
        }
        hidden
    }

    fn add(&mut self, Toolchain { parts, variables }: Toolchain) {
        let count = self.shown.len();
        parts.iter().for_each(|part| self.show(part));
        let is_shown =
            self.shown.len() > count || parts.iter().any(|part| self.has(part) && part.exists());
        let present = variables.into_iter().filter(|(_, folder)| is_shown && folder.exists());
        self.variables.extend(present.map(|(name, folder)| (name.into(), folder.into())));
    }

    /// Shows `part` at its own path, and also at its real one, which programs may have recorded.
    fn show(&mut self, part: &Path) {
        let Ok(real) = part.canonicalize() else { return };
        let is_too_wide = host_home().is_some_and(|home| home.starts_with(&real));
        let is_private = self.private.iter().any(|private| real.starts_with(private));
        if !self.is_trusted(part) || is_too_wide || is_private || !(real.is_dir() || real.is_file())
        {
            return;
        }
        for target in [part, &real] {
            let is_alias = self
                .roots
                .iter()
                .flat_map(|root| &root.aliases)
                .any(|alias| target.starts_with(alias) || alias.starts_with(target));
            if !is_system(target)
                && !self.roots.covers(target)
                && !is_alias
                && self.roots.is_free(target)
            {
                self.shown.insert(target.into(), real.clone());
            }
        }
    }

    /// A workload could point a link in its own folders at anything, and so could an earlier one in another project.
    fn is_trusted(&self, path: &Path) -> bool {
        let resolved = ResolvedPath::of(path);
        let leaves_its_folder = |step: &PathBuf| {
            step.is_symlink()
                && !step.parent().is_some_and(|folder| resolved.end.starts_with(folder))
        };
        !resolved.touches(|step| self.roots.is_untrusted(step))
            && !resolved.steps.iter().any(|step| leaves_its_folder(step) && is_in_project(step))
    }
}

/// Warns of each folder on the host's `PATH` that a mount lets the workload write to.
pub(crate) fn warn_of_writable_programs(roots: &Roots) {
    for folder in host_path() {
        let root = folder.canonicalize().ok().and_then(|real| roots.nearest(&real));
        if root.is_some_and(|root| root.role == Role::Mount && root.access == Access::Writable) {
            tracing::warn!(
                "{} is on your PATH, so this machine will run what the sandbox writes there, and --tools ignores it. \
                 Mount it without :rw, and keep caches with --home",
                inert(&folder.to_string_lossy())
            );
        }
    }
}

/// The folders on the host's `PATH`, each once.
fn host_path() -> Vec<PathBuf> {
    let mut seen = BTreeSet::new();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders =
        std::env::split_paths(&path).map(|folder| folder.components().collect::<PathBuf>());
    let is_plain =
        |folder: &PathBuf| folder.is_absolute() && !folder.iter().any(|part| part == "..");
    folders.filter(|folder| is_plain(folder) && seen.insert(folder.clone())).collect()
}

/// The program `name` on the host's `PATH`.
pub(crate) fn find_on_host(name: &str) -> Option<PathBuf> {
    host_path().into_iter().map(|folder| folder.join(name)).find(|program| program.is_file())
}

pub(crate) fn is_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// The folders of the programs that the symlinks in `folder` lead to, as from `/usr/local/bin` into `/opt`.
fn linked_folders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.filter_map(|link| Some(link.path().canonicalize().ok()?.parent()?.to_owned()))
}
