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

/// The options that hb sets itself, that need a screen, or with which a run would pass unchecked.
const RESERVED: [&str; 9] = [
    "--update-snapshots",
    "--ignore-snapshots",
    "--list",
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
    /// Its settings file, below `folder`.
    pub(crate) config: Option<String>,
    /// As they were given.
    pub(crate) words: Vec<String>,
    /// Those for `playwright test`.
    pub(crate) arguments: Vec<String>,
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
        let (named, arguments) = take_config(&words);
        let place = folder.join(named.unwrap_or("."));
        let usual = EXTENSIONS.iter().map(|it| place.join(format!("playwright.config.{it}")));
        let file = [place.clone()].into_iter().chain(usual).find(|it| it.is_file());
        let config = file.and_then(|it| {
            Some(it.canonicalize().ok()?.strip_prefix(&folder).ok()?.to_str()?.to_owned())
        });
        if config.is_none() && (named.is_some() || !folder.join("package.json").is_file()) {
            return Err(refuse("no playwright.config file is there, inside that folder", next));
        }
        let is_reserved = |word: &&str| {
            RESERVED.contains(word)
                || word
                    .strip_prefix('-')
                    .is_some_and(|it| it.trim_start_matches('x').starts_with(['u', 'c']))
        };
        if let Some(word) = arguments.iter().filter_map(|it| it.split('=').next()).find(is_reserved)
        {
            return Err(refuse(
                &format!("{} is not for a run in the sandbox", hb_browser::clip(word, 60)),
                "Leave it out.",
            ));
        }
        baselines::accepted(&folder)?;
        Ok(Self { folder, config, words, arguments, patch: Patch::new() })
    }
}

/// The value of `--config`, and the other words.
fn take_config(words: &[String]) -> (Option<&str>, Vec<String>) {
    let (mut config, mut others, mut rest) = (None, Vec::new(), words.iter());
    while let Some(word) = rest.next() {
        match (&**word, word.strip_prefix("--config=")) {
            ("--config" | "-c", _) => config = Some(rest.next().map_or("", String::as_str)),
            (_, Some(value)) => config = Some(value),
            _ => others.push(word.clone()),
        }
    }
    (config, others)
}
