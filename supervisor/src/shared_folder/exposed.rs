//! The paths whose default protection the user has removed.

use std::path::{Path, PathBuf};

use hb_guest::message::WORKSPACE;

use super::roots::{Role, Roots};
use crate::failure::Failure;
use crate::paths::ResolvedPath;

/// What `--expose` and `--expose-dotenv` say.
#[derive(Clone)]
pub(crate) struct Exposures {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) dotenv: bool,
}

/// The same, resolved to real paths.
pub(super) struct Exposed {
    paths: Vec<PathBuf>,
    dotenv: bool,
}

impl Exposed {
    pub(super) fn new(exposures: &Exposures, roots: &Roots) -> Result<Self, Failure> {
        let mut paths = exposures
            .paths
            .iter()
            .map(|given| locate(given, roots))
            .collect::<Result<Vec<_>, _>>()?;
        // It holds only public keys, and whoever mounts it or its folder wants ssh to read it.
        for root in roots.iter().filter(|root| root.role == Role::Mount) {
            let files = [root.path.clone(), root.path.join("known_hosts")];
            paths.extend(files.into_iter().filter(|file| {
                file.ends_with(".ssh/known_hosts") && file.is_file() && !file.is_symlink()
            }));
        }
        Ok(Self { paths, dotenv: exposures.dotenv })
    }

    pub(super) fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Resolves `paths`, and drops those that are exposed under either their given or their real name.
    pub(super) fn resolve_others(&self, paths: impl Iterator<Item = PathBuf>) -> Vec<ResolvedPath> {
        let resolved =
            paths.filter(|path| !self.includes(path)).map(|path| ResolvedPath::of(&path));
        resolved.filter(|path| !self.includes(&path.end)).collect()
    }

    pub(super) fn includes(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.paths.iter().any(|exposed| path.starts_with(exposed))
            || self.dotenv && (name.starts_with(".env") || name.ends_with(".env"))
    }
}

/// Resolves `given` from the current folder, or else from the work folder. Its path in the sandbox
/// works too.
fn locate(given: &Path, roots: &Roots) -> Result<PathBuf, Failure> {
    let resolved_paths =
        [given.into(), roots.base().join(given.strip_prefix(WORKSPACE).unwrap_or(given))];
    let mut resolved_paths = resolved_paths.map(|path: PathBuf| ResolvedPath::of(&path));
    resolved_paths.sort_by_key(|resolved| !(roots.covers(&resolved.end) && resolved.end.exists()));
    let [resolved, _] = resolved_paths;
    // An earlier run may have put a link in place of a file that was exposed to it.
    if let Some(link) =
        resolved.steps.iter().find(|step| roots.is_untrusted(step) && step.is_symlink())
    {
        return Err(Failure::new(
            format!(
                "--expose leads through the link {}, to {}",
                link.display(),
                resolved.end.display()
            ),
            "if you made that link, give the real path",
        ));
    }
    if resolved.end.exists() && !roots.covers(&resolved.end) {
        return Err(Failure::new(
            format!(
                "--expose {}: there is no such path in what the sandbox is shown",
                given.display()
            ),
            "name a path in the work folder, or give it to --mount too",
        ));
    }
    if !resolved.end.exists() {
        return Err(Failure::new(
            format!("--expose {}: there is no such path", given.display()),
            "name a file or folder that is there, or make it first",
        ));
    }
    Ok(resolved.end)
}
