//! The paths whose default protections the person has lifted.

use std::path::{Path, PathBuf};

use super::Request;
use super::way::Way;
use crate::failure::Failure;

pub(super) struct Exposed {
    paths: Vec<PathBuf>,
    dotenv: bool,
}

impl Exposed {
    /// `folder` is the real path of the request's.
    pub(super) fn new(request: &Request, folder: &Path) -> Result<Self, Failure> {
        let paths = request.expose.iter().map(|given| locate(given, folder, &request.target));
        Ok(Self { paths: paths.collect::<Result<_, _>>()?, dotenv: request.expose_dotenv })
    }

    pub(super) fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub(super) fn includes(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.paths.iter().any(|exposed| path.starts_with(exposed))
            || self.dotenv && (name.starts_with(".env") || name.ends_with(".env"))
    }
}

/// A path counts from the current folder, or else from the shown one. The sandbox's path will do too.
fn locate(given: &Path, folder: &Path, target: &Path) -> Result<PathBuf, Failure> {
    let ways = [given.into(), folder.join(given.strip_prefix(target).unwrap_or(given))];
    let mut ways = ways.map(|path: PathBuf| Way::to(&path));
    ways.sort_by_key(|way| !(way.end.starts_with(folder) && way.end.exists()));
    let [way, _] = ways;
    // An earlier run may have put a link in place of a file that was exposed to it.
    if let Some(link) = way.steps.iter().find(|step| step.starts_with(folder) && step.is_symlink())
    {
        return Err(Failure::new(
            format!("--expose leads through the link {}, to {}", link.display(), way.end.display()),
            "if you made that link, give the real path",
        ));
    }
    if !way.end.starts_with(folder) || !way.end.exists() {
        return Err(Failure::new(
            format!("--expose {}: there is no such path in {}", given.display(), folder.display()),
            "name a file or folder that is there, or make it first",
        ));
    }
    Ok(way.end)
}
