//! Finds a copy of Playwright's Trace Viewer on this machine, and keeps the copies that sandboxes send.

use std::io;
use std::path::{Component, Path, PathBuf};

use hb_api::request::Environment;
use tempfile::TempDir;

use crate::home::Home;

/// The viewer's folder in the package `playwright-core`.
pub(crate) const FOLDER_IN_PACKAGE: &str = "lib/vite/traceViewer";

const MAX_BYTES: u64 = 32 << 20;

/// Where package managers put `playwright-core`.
const MODULE_FOLDERS: [&str; 3] =
    ["node_modules", "node_modules/playwright/node_modules", "node_modules/.pnpm/node_modules"];

/// Receives the viewer of a sandbox's own Playwright, which would otherwise be lost with the sandbox.
pub struct ViewerImport {
    folder: TempDir,
    bytes_left: u64,
}

impl ViewerImport {
    pub fn new(home: &Home) -> io::Result<Self> {
        std::fs::create_dir_all(home.viewers())?;
        Ok(Self { folder: tempfile::tempdir_in(home.viewers())?, bytes_left: MAX_BYTES })
    }

    /// Creates one file of the viewer. `name` is untrusted.
    pub fn create(&mut self, name: &str, size: u64) -> io::Result<std::fs::File> {
        let is_inside =
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        let bytes_left = self.bytes_left.checked_sub(size).filter(|_| is_inside);
        self.bytes_left = bytes_left.ok_or_else(|| {
            io::Error::other("it is too large, or a file name leads out of its folder")
        })?;
        let path = self.folder.path().join(name);
        path.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::File::create_new(path)
    }

    /// Stores the received viewer as this version, unless another run has stored that version already.
    pub fn keep(self, home: &Home, version: &str) {
        if let Some(folder) = version_folder(home, version) {
            let _ = std::fs::rename(self.folder.path(), folder);
        }
    }
}

/// The viewer of this version, if a sandbox has sent it.
pub fn imported(home: &Home, version: &str) -> Option<PathBuf> {
    version_folder(home, version).filter(|folder| folder.is_dir())
}

/// Any viewer, for a trace that hb wrote: that of the `playwright` on the PATH, the project's, or the latest import.
pub fn any(home: &Home, project: Option<&Path>, env: &Environment) -> Option<PathBuf> {
    let search_path = env.iter().filter(|(name, _)| name == "PATH");
    let programs = search_path
        .flat_map(|(_, value)| std::env::split_paths(value))
        .filter(|folder| folder.is_absolute())
        .filter_map(|folder| folder.join("playwright").canonicalize().ok());
    let roots = programs.flat_map(|program| {
        program.ancestors().skip(1).take(4).map(PathBuf::from).collect::<Vec<_>>()
    });
    let installed = roots.chain(project.map(PathBuf::from)).flat_map(|root| {
        MODULE_FOLDERS
            .map(|modules| root.join(modules).join("playwright-core").join(FOLDER_IN_PACKAGE))
    });
    let mut imports: Vec<_> = home.viewers().read_dir().into_iter().flatten().flatten().collect();
    imports.retain(|entry| entry.file_name().to_str().is_some_and(is_version));
    imports.sort_by_key(|entry| entry.metadata().and_then(|metadata| metadata.modified()).ok());
    installed
        .chain(imports.iter().rev().map(|entry| entry.path()))
        .find(|viewer| viewer.join("index.html").is_file())
}

/// `None` unless `version`, which comes from a sandbox, is safe as a folder name.
fn version_folder(home: &Home, version: &str) -> Option<PathBuf> {
    is_version(version).then(|| home.viewers().join(version))
}

fn is_version(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter))
}
