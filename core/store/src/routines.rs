//! The saved routines, in `routines/NAME/VERSION/` of hb's home. A version never changes, and the highest is current.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hb_api::routine::{RoutineEntry, RoutineInfo, RoutineInput, TestBranch};
use hb_api::{Code, Fault, Language, Result, clip};
use hb_routine::{Inputs, Routine};

use crate::disk::{display_path, read_text_file};
use crate::git;
use crate::hash::sha256;
use crate::home::{Home, check_name};

const FILE_NAME: &str = "routine.json";
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct SavedRoutine {
    pub name: String,
    pub version: u32,
    pub routine: Routine,
    /// The hash of the routine's content, which does not depend on how its file is formatted.
    pub sha256: String,
    folder: PathBuf,
}

impl SavedRoutine {
    /// Reads a routine that hb can replay without a model. Without `version`, it reads the current one.
    pub fn read(home: &Home, name: &str, version: Option<u32>) -> Result<Self> {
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

    /// Like [`read`](Self::read), but also accepts a desktop plan.
    pub fn read_any(home: &Home, name: &str, version: Option<u32>) -> Result<Self> {
        let name = name.trim();
        let routine_folder = folder_of(home, name)?;
        let versions = versions(&routine_folder);
        let found = version.or(versions.last().copied()).filter(|wanted| versions.contains(wanted));
        let version = found.ok_or_else(|| not_found(name, version))?;
        let folder = routine_folder.join(version.to_string());
        let file = folder.join(FILE_NAME);
        let text = read_text_file(&file, MAX_BYTES).map_err(|error| error.to_string());
        let routine = text.and_then(|text| Routine::parse(&text)).map_err(|cause| {
            let message = format!("Cannot use {}: {cause}.", display_path(&file));
            Fault::new(Code::Routine, message, "Fix the file, or save the routine again.")
        })?;
        // Going through `Value` sorts the keys. Approved schedules store this hash, so it must not change.
        let canonical = serde_json::to_value(&routine).unwrap_or_default().to_string();
        Ok(Self {
            name: name.into(),
            version,
            routine,
            sha256: sha256(canonical.as_bytes()),
            folder,
        })
    }

    /// Saves the next version. Its folder appears atomically.
    pub fn add(home: &Home, name: &str, routine: &Routine) -> Result<Self> {
        let version = write_next_version(&folder_of(home, name)?, routine)
            .map_err(|error| Fault::system("save the routine", error))?;
        Self::read_any(home, name, Some(version))
    }

    /// Removes one version, or all of them. Returns the version that is current afterwards.
    pub fn remove(home: &Home, name: &str, version: Option<u32>) -> Result<Option<u32>> {
        let name = name.trim();
        let folder = folder_of(home, name)?;
        let mut to_remove = versions(&folder);
        to_remove.retain(|found| version.is_none_or(|wanted| *found == wanted));
        if to_remove.is_empty() {
            return Err(not_found(name, version));
        }
        for version in to_remove {
            fs::remove_dir_all(folder.join(version.to_string()))
                .map_err(|error| Fault::system("remove the routine", error))?;
        }
        // This fails, as it should, if anything else is in the folder.
        let _ = fs::remove_dir(&folder);
        Ok(versions(&folder).pop())
    }

    pub fn info(&self, language: Language) -> RoutineInfo {
        let routine = &self.routine;
        let input = |(name, default): (&str, Option<&str>)| RoutineInput {
            name: name.into(),
            default: default.map(Into::into),
        };
        RoutineInfo {
            name: self.name.clone(),
            version: self.version,
            task: routine.task.clone().into(),
            from_run: routine.from_run.clone(),
            lines: routine.in_words(language, &Inputs::new()).into_iter().map(Into::into).collect(),
            inputs: routine.inputs().into_iter().map(input).collect(),
            is_plan: !routine.plan.is_empty(),
            sites: routine.sites.iter().cloned().collect(),
            folder: display_path(&self.folder),
        }
    }

    /// Commits the routine as a Playwright test, on a new branch of the git repository at `project`.
    pub async fn commit_as_test(&self, project: &Path) -> Result<TestBranch> {
        let Self { name, version, routine, .. } = self;
        // These are the two folders that Playwright's own setup uses.
        let folder = if project.join("e2e").is_dir() { "e2e" } else { "tests" };
        let branch = format!("hb/test-{name}-v{version}");
        let file = format!("{folder}/{name}.spec.js");
        let files = [(file.clone(), routine.playwright_test(name))].into();
        let subject = format!("Test the routine {name}, version {version}");
        git::commit_on_new_branch(project, &branch, &files, &subject).await.map_err(|cause| {
            let next = "Run this inside a git repository. If the branch exists already, review it, or delete it first.";
            Fault::new(Code::Usage, format!("Cannot make the branch {branch}: {cause}"), next)
        })?;
        let message = format!(
            "Wrote {file} on the new branch {branch}. Your working tree is unchanged. The test contains the routine's URLs and typed values, so read it before you push it."
        );
        Ok(TestBranch { branch, file, message })
    }
}

/// The current version of each routine, sorted by name.
pub fn list(home: &Home, language: Language) -> Vec<RoutineEntry> {
    let folders = fs::read_dir(home.routines()).into_iter().flatten().flatten();
    let mut names: Vec<_> = folders
        .filter(|folder| !versions(&folder.path()).is_empty())
        .map(|folder| display_path(folder.file_name().as_ref()))
        .collect();
    names.sort();
    let entry = |name: String| match SavedRoutine::read_any(home, &name, None) {
        Ok(saved) => RoutineEntry::Readable(saved.info(language)),
        Err(fault) => RoutineEntry::Unreadable { name, error: fault.message.into() },
    };
    names.into_iter().map(entry).collect()
}

fn write_next_version(folder: &Path, routine: &Routine) -> std::io::Result<u32> {
    let in_words = |language| routine.in_words(language, &Inputs::new()).join("\n") + "\n";
    let mut files = vec![
        (FILE_NAME, serde_json::to_string_pretty(routine)? + "\n"),
        ("steps.en.txt", in_words(Language::En)),
        ("steps.ja.txt", in_words(Language::Ja)),
    ];
    files.extend(routine.plan.is_empty().then(|| ("playwright.mjs", routine.playwright())));
    fs::create_dir_all(folder)?;
    let temporary = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(folder)?;
    for (name, text) in files {
        let path = temporary.path().join(name);
        fs::write(&path, text)?;
        // Without the sync, a power cut could leave an empty file as the current version.
        fs::File::open(path)?.sync_all()?;
    }
    let version = versions(folder).last().map_or(1, |latest| latest.saturating_add(1));
    fs::rename(temporary.path(), folder.join(version.to_string()))?;
    Ok(version)
}

fn not_found(name: &str, version: Option<u32>) -> Fault {
    let which = version.map(|number| format!("version {number} of the ")).unwrap_or_default();
    let next =
        "`hb op routine list` lists the routines, and `hb op routine save RUN NAME` creates one.";
    Fault::new(Code::Usage, format!("There is no {which}routine \"{name}\"."), next)
}

fn folder_of(home: &Home, name: &str) -> Result<PathBuf> {
    check_name(name, "a routine")?;
    // The name becomes a folder's name, and part of a git branch's.
    if name.starts_with(['.', '-']) || name.contains("..") {
        let message = format!("\"{}\" is not a valid name for a routine.", clip(name, 70));
        let next = "Start it with a letter or a digit, and do not put two dots in a row.";
        return Err(Fault::new(Code::Usage, message, next));
    }
    Ok(home.routines().join(name))
}

/// The versions in a routine's folder, in ascending order.
fn versions(folder: &Path) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut versions: Vec<_> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    versions.sort_unstable();
    versions
}
