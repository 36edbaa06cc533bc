//! The saved routines: `routines/NAME/VERSION/` in hb's home. A version is never changed, and the highest counts.

mod command;
mod draft;
pub(crate) mod ending;
pub(crate) mod making;
pub(crate) mod plan;
pub(crate) mod secrets;

use std::fs;
use std::path::PathBuf;

use hb_browser::{Code, Fault, Result, clip};
use hb_routine::{Inputs, Language, Routine};
use serde_json::{Value, json};

pub(crate) use self::command::{RoutineCommand, carry_out, read_input};
pub(crate) use self::draft::write_test;
use crate::home::{Home, check_name, read_plain_file};
use crate::project::shown;

/// The `feature` of a routine's run, in the records.
pub(crate) const FEATURE: &str = "routine";

const FILE_NAME: &str = "routine.json";
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(crate) struct Saved {
    pub(crate) name: String,
    pub(crate) version: u32,
    pub(crate) routine: Routine,
    /// Of what it says, however its file is laid out.
    pub(crate) sha256: String,
    folder: PathBuf,
}

impl Saved {
    /// One whose steps can be repeated with no model.
    pub(crate) fn read(home: &Home, name: &str, version: Option<u32>) -> Result<Self> {
        let saved = Self::read_any(home, name, version)?;
        if saved.routine.plan.is_empty() {
            return Ok(saved);
        }
        let message = format!(
            "The routine {} is a desktop's plan, which a model follows. It has no code, schedule or repair.",
            saved.name
        );
        Err(Fault::new(Code::Usage, message, "Use `hb op routine run`."))
    }

    /// The same, or a plan.
    pub(crate) fn read_any(home: &Home, name: &str, version: Option<u32>) -> Result<Self> {
        let name = name.trim();
        let versions = versions(&folder_of(home, name)?);
        let Some(version) = version.or(versions.last().copied()).filter(|it| versions.contains(it))
        else {
            return Err(missing(name, version));
        };
        let folder = folder_of(home, name)?.join(version.to_string());
        let file = folder.join(FILE_NAME);
        let reading = || {
            let bytes = read_plain_file(&file, MAX_BYTES).map_err(|error| error.to_string())?;
            Routine::parse(&hb_policy::saved_text(&bytes).ok_or("it is not text")?)
        };
        let routine = reading().map_err(|why| {
            Fault::new(
                Code::Routine,
                format!("Cannot use {}: {why}.", shown(&file)),
                "Mend the file, or save the routine again.",
            )
        })?;
        let sha256 = hb_records::sha256(json!(routine).to_string().as_bytes());
        Ok(Self { name: name.into(), version, routine, sha256, folder })
    }

    /// Saves the next version. It appears whole, or not at all.
    pub(crate) fn add(home: &Home, name: &str, routine: &Routine) -> Result<Self> {
        let folder = folder_of(home, name)?;
        let list = |language| routine.in_words(language, &Inputs::new()).join("\n") + "\n";
        let saving = || {
            fs::create_dir_all(&folder)?;
            let draft = tempfile::Builder::new()
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
                .tempdir_in(&folder)?;
            for (name, text) in [
                (FILE_NAME, serde_json::to_string_pretty(routine)? + "\n"),
                ("steps.en.txt", list(Language::En)),
                ("steps.ja.txt", list(Language::Ja)),
            ] {
                write_durably(&draft.path().join(name), &text)?;
            }
            if routine.plan.is_empty() {
                write_durably(&draft.path().join("playwright.mjs"), &routine.playwright())?;
            }
            let version = versions(&folder).last().map_or(1, |it| it.saturating_add(1));
            fs::rename(draft.path(), folder.join(version.to_string())).map(|()| version)
        };
        Self::read_any(
            home,
            name,
            Some(saving().map_err(|error| Fault::system("save the routine", error))?),
        )
    }

    /// Removes one version, or all. Gives the one that counts now.
    pub(crate) fn remove(home: &Home, name: &str, version: Option<u32>) -> Result<Option<u32>> {
        let (name, folder) = (name.trim(), folder_of(home, name.trim())?);
        let mut all = versions(&folder);
        all.retain(|it| version.is_none_or(|wanted| *it == wanted));
        if all.is_empty() {
            return Err(missing(name, version));
        }
        for version in all {
            fs::remove_dir_all(folder.join(version.to_string()))
                .map_err(|error| Fault::system("remove the routine", error))?;
        }
        // It stays if anything else is in it.
        let _ = fs::remove_dir(&folder);
        Ok(versions(&folder).pop())
    }

    pub(crate) fn describe(&self, language: Language) -> Value {
        let inputs = self
            .routine
            .inputs()
            .into_iter()
            .map(|(name, typed)| json!({ "name": name, "default": typed }));
        json!({
            "name": self.name, "version": self.version, "task": self.routine.task, "from_run": self.routine.from_run,
            "lines": self.routine.in_words(language, &Inputs::new()), "inputs": inputs.collect::<Vec<_>>(),
            "is_plan": !self.routine.plan.is_empty(), "sites": self.routine.sites, "folder": shown(&self.folder),
        })
    }
}

/// The latest version of each. One that cannot be read has its `error`.
pub(crate) fn list(home: &Home, language: Language) -> Vec<Value> {
    let inside = fs::read_dir(home.routines()).into_iter().flatten().flatten();
    let mut names: Vec<_> = inside
        .filter(|it| !versions(&it.path()).is_empty())
        .map(|it| shown(it.file_name().as_ref()))
        .collect();
    names.sort();
    let describe = |name: String| match Saved::read_any(home, &name, None) {
        Ok(saved) => saved.describe(language),
        Err(fault) => json!({ "name": name, "error": fault.message }),
    };
    names.into_iter().map(describe).collect()
}

/// That of the person's locale.
pub(crate) fn usual_language() -> Language {
    let mut set =
        ["LC_ALL", "LC_MESSAGES", "LANG"].into_iter().filter_map(|name| std::env::var(name).ok());
    if set.find(|it| !it.is_empty()).is_some_and(|it| it.starts_with("ja")) {
        Language::Ja
    } else {
        Language::En
    }
}

/// Without the sync, a power cut could leave an empty file as the newest version.
fn write_durably(path: &std::path::Path, text: &str) -> std::io::Result<()> {
    fs::write(path, text)?;
    fs::File::open(path)?.sync_all()
}

fn missing(name: &str, version: Option<u32>) -> Fault {
    let which = version.map(|it| format!("version {it} of the ")).unwrap_or_default();
    let next = "`hb op routine list` has them all, and `hb op routine save RUN NAME` makes one.";
    Fault::new(Code::Usage, format!("There is no {which}routine \"{name}\"."), next)
}

fn folder_of(home: &Home, name: &str) -> Result<PathBuf> {
    check_name(name, "a routine")?;
    // It is a folder's name, and part of a git branch's.
    if name.starts_with(['.', '-']) || name.contains("..") {
        let message = format!("\"{}\" is no name for a routine.", clip(name, 70));
        return Err(Fault::new(
            Code::Usage,
            message,
            "Begin it with a letter or a digit, and have no two dots in a row.",
        ));
    }
    Ok(home.routines().join(name))
}

fn versions(folder: &std::path::Path) -> Vec<u32> {
    let inside = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut all: Vec<_> = inside.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    all.sort_unstable();
    all
}
