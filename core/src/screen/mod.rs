//! Screen tests: which to run, their results and their baseline pictures.

pub(crate) mod baselines;
mod patch;
mod results;

use std::path::{Path, PathBuf};

use hb_browser::{Code, Fault, Result};

pub(crate) use self::patch::{Patch, Sources};
pub(crate) use self::results::{Outcome, Results, Role, counts_in};
use crate::home::Home;
use crate::project::shown;

/// The `feature` of such a run, in the records.
pub(crate) const FEATURE: &str = "test";

/// In the order in which Playwright looks.
const EXTENSIONS: [&str; 6] = ["ts", "js", "mts", "mjs", "cts", "cjs"];

/// The options that hb sets itself, or that need a screen.
const RESERVED: [&str; 10] = [
    "--config",
    "-c",
    "--update-snapshots",
    "-u",
    "--reporter",
    "--output",
    "--ui",
    "--headed",
    "--debug",
    "--",
];

#[derive(Clone)]
pub(crate) struct Suite {
    pub(crate) folder: PathBuf,
    /// The name of its settings file.
    pub(crate) config: Option<String>,
    /// For `playwright test`.
    pub(crate) words: Vec<String>,
    /// What the sandbox's copy gets in place of the project's files.
    pub(crate) patch: Patch,
}

impl Suite {
    /// The tests' code can read all of `dir`, so that must be at or below the client's folder or its project.
    pub(crate) fn find(
        home: &Home,
        from: &Path,
        dir: Option<&str>,
        words: Vec<String>,
    ) -> Result<Self> {
        let wanted = from.join(dir.unwrap_or("."));
        let refuse = |why: &str, next: &str| {
            Fault::new(Code::Usage, format!("Cannot test {}: {why}.", shown(&wanted)), next)
        };
        let next = "Name the folder that has playwright.config.ts.";
        let folder = wanted.canonicalize().map_err(|error| refuse(&error.to_string(), next))?;
        let policy = crate::project::find(from);
        let top = policy.as_deref().and_then(Path::parent).unwrap_or(from);
        if !top.canonicalize().is_ok_and(|top| folder.starts_with(top)) {
            return Err(refuse("it is outside this project", "Run the command in that folder."));
        }
        if home
            .path()
            .canonicalize()
            .is_ok_and(|home| home.starts_with(&folder) || folder.starts_with(home))
        {
            return Err(refuse(
                "the tests could read hb's own folder",
                "Keep the tests and HB_HOME apart.",
            ));
        }
        let config = EXTENSIONS
            .iter()
            .map(|it| format!("playwright.config.{it}"))
            .find(|it| folder.join(it).is_file());
        if config.is_none() && !folder.join("package.json").is_file() {
            return Err(refuse("it has no playwright.config file and no package.json", next));
        }
        if let Some(word) =
            words.iter().filter_map(|it| it.split('=').next()).find(|it| RESERVED.contains(it))
        {
            return Err(refuse(
                &format!("{word} is not for a run in the sandbox"),
                "Leave it out. A baseline is accepted on the page of `hb ui`.",
            ));
        }
        baselines::accepted(&folder)?;
        Ok(Self { folder, config, words, patch: Patch::new() })
    }
}
