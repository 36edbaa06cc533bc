//! Finds a copy of Playwright's Trace Viewer on this machine.

use std::io;
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use crate::home::Home;
use crate::wire::Environment;

/// Below the package `playwright-core`.
pub(crate) const IN_CORE: &str = "lib/vite/traceViewer";

const MAX_BYTES: u64 = 32 << 20;

/// Takes in the viewer of a sandbox's own Playwright, which is gone with the sandbox.
pub(crate) struct Intake {
    folder: TempDir,
    room: u64,
}

impl Intake {
    pub(crate) fn new(home: &Home) -> io::Result<Self> {
        std::fs::create_dir_all(home.viewers())?;
        Ok(Self { folder: tempfile::tempdir_in(home.viewers())?, room: MAX_BYTES })
    }

    pub(crate) fn create(&mut self, name: &str, size: u64) -> io::Result<std::fs::File> {
        let is_inside = Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
        let room = self.room.checked_sub(size).filter(|_| is_inside);
        self.room =
            room.ok_or_else(|| io::Error::other("it is too large, or a name leads out of it"))?;
        let path = self.folder.path().join(name);
        path.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::File::create_new(path)
    }

    pub(crate) fn keep(self, home: &Home, version: &str) {
        // It fails if another run has brought that version.
        let _ = place(home, version).map(|it| std::fs::rename(self.folder.path(), it));
    }
}

/// That of this version, if a sandbox has brought it.
pub(crate) fn brought(home: &Home, version: &str) -> Option<PathBuf> {
    place(home, version).filter(|it| it.is_dir())
}

/// Any, for a trace that hb has made: of the `playwright` on the PATH, the project's, or the latest that was brought.
pub(crate) fn any(home: &Home, project: Option<&Path>, env: &Environment) -> Option<PathBuf> {
    let path = env.iter().filter(|it| it.0 == "PATH").flat_map(|it| std::env::split_paths(&it.1));
    let programs = path
        .filter(|it| it.is_absolute())
        .filter_map(|it| it.join("playwright").canonicalize().ok());
    let above = programs
        .flat_map(|it| it.ancestors().skip(1).take(4).map(PathBuf::from).collect::<Vec<_>>());
    let installed = above.chain(project.map(PathBuf::from)).flat_map(|it| {
        ["node_modules", "node_modules/playwright/node_modules", "node_modules/.pnpm/node_modules"]
            .map(|modules| it.join(modules).join("playwright-core").join(IN_CORE))
    });
    let mut kept: Vec<_> = home.viewers().read_dir().into_iter().flatten().flatten().collect();
    kept.retain(|it| it.file_name().to_str().is_some_and(|version| place(home, version).is_some()));
    kept.sort_by_key(|it| it.metadata().and_then(|it| it.modified()).ok());
    installed
        .chain(kept.iter().rev().map(|it| it.path()))
        .find(|it| it.join("index.html").is_file())
}

fn place(home: &Home, version: &str) -> Option<PathBuf> {
    let is_plain = version.starts_with(|it: char| it.is_ascii_digit())
        && version.chars().all(|it| it.is_ascii_alphanumeric() || ".-".contains(it));
    is_plain.then(|| home.viewers().join(version))
}
