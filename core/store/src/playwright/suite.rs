//! Decides which Playwright tests a command names, and refuses what must not run in a sandbox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hb_api::{Code, Fault, Result, clip};

use super::baselines;
use crate::disk::display_path;
use crate::home::Home;
use crate::project;

/// The extensions of `playwright.config`, in the order in which Playwright tries them.
const EXTENSIONS: [&str; 6] = ["ts", "js", "mts", "mjs", "cts", "cjs"];

/// The options that hb sets itself, that need a display, or that would let a run pass without checking anything.
const RESERVED_OPTIONS: [&str; 9] = [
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

/// The new text of each changed file, by its path below the tests' folder.
pub type Patch = BTreeMap<String, String>;

#[derive(Clone)]
pub struct TestSuite {
    pub folder: PathBuf,
    /// The Playwright configuration file, relative to `folder`.
    pub config: Option<String>,
    /// The command's arguments, as they were given.
    pub words: Vec<String>,
    /// The arguments for `playwright test`, without `--config`.
    pub arguments: Vec<String>,
    /// The files that differ in the sandbox's copy of the project.
    pub patch: Patch,
}

impl TestSuite {
    /// Finds the tests in `dir`, relative to the client's folder `from`.
    ///
    /// Test code can read everything in `dir`, so `dir` must be inside the client's folder or its project.
    pub fn find(home: &Home, from: &Path, dir: Option<&str>, words: Vec<String>) -> Result<Self> {
        let wanted = from.join(dir.unwrap_or("."));
        let refuse = |cause: &str, next: &str| {
            Fault::new(
                Code::Usage,
                format!("Cannot test {}: {cause}.", display_path(&wanted)),
                next,
            )
        };
        let next = "Name the folder that has playwright.config.ts.";
        let folder = wanted.canonicalize().map_err(|error| refuse(&error.to_string(), next))?;
        let policy = project::find(from);
        let root = policy.as_deref().and_then(Path::parent).unwrap_or(from);
        if !root.canonicalize().is_ok_and(|root| folder.starts_with(root)) {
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
        let config = find_config(&folder, named.unwrap_or("."));
        if config.is_none() && (named.is_some() || !folder.join("package.json").is_file()) {
            return Err(refuse("no playwright.config file is there, inside that folder", next));
        }
        let mut options = arguments.iter().filter_map(|word| word.split('=').next());
        if let Some(word) = options.find(|option| is_reserved(option)) {
            return Err(refuse(
                &format!("{} is not for a run in the sandbox", clip(word, 60)),
                "Leave it out.",
            ));
        }
        baselines::accepted(&folder)?;
        Ok(Self { folder, config, words, arguments, patch: Patch::new() })
    }
}

/// The configuration at `named`, which is a file or its folder. `None` unless it is inside `folder`.
fn find_config(folder: &Path, named: &str) -> Option<String> {
    let named = folder.join(named);
    let defaults = EXTENSIONS.map(|extension| named.join(format!("playwright.config.{extension}")));
    let file = [named].into_iter().chain(defaults).find(|file| file.is_file())?;
    Some(file.canonicalize().ok()?.strip_prefix(folder).ok()?.to_str()?.to_owned())
}

fn is_reserved(option: &str) -> bool {
    // `-u` updates snapshots and `-c` names a configuration. Either may follow `-x` in the same word.
    let short_options = option.strip_prefix('-').unwrap_or_default();
    RESERVED_OPTIONS.contains(&option)
        || short_options.trim_start_matches('x').starts_with(['u', 'c'])
}

/// Splits the value of `--config` from the other words.
fn take_config(words: &[String]) -> (Option<&str>, Vec<String>) {
    let mut config = None;
    let mut others = Vec::new();
    let mut rest = words.iter();
    while let Some(word) = rest.next() {
        match (&**word, word.strip_prefix("--config=")) {
            ("--config" | "-c", _) => config = Some(rest.next().map_or("", String::as_str)),
            (_, Some(value)) => config = Some(value),
            _ => others.push(word.clone()),
        }
    }
    (config, others)
}
