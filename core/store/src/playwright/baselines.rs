//! The images with which tests compare their screenshots.
//!
//! They are kept in the project, together with a log of who accepted each version.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use hb_api::test_report::BaselineVersion;
use hb_api::{Code, Fault, Result};

use crate::disk::{display_path, read_regular_file, read_text_file, replace_file};
use crate::hash::sha256;
use crate::home::Home;
use crate::sync::lock;
use crate::user::current_user;

/// The folder of baselines, in the tests' folder.
pub const FOLDER: &str = "hb-baselines";

const LOG: &str = "accepted.jsonl";
const FORMAT: u32 = 1;
const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

pub(super) const MAX_FILE_BYTES: u64 = 64 << 20;

/// The SHA-256 of each baseline, by its name.
pub type BaselineHashes = BTreeMap<String, String>;

/// A screenshot that is to become the next version of a baseline.
pub(super) struct Candidate<'a> {
    pub(super) project: &'a Path,
    pub(super) name: &'a str,
    pub(super) file: &'a Path,
    /// The run that took the screenshot.
    pub(super) run: &'a str,
    /// The hash that the baseline had when that run began.
    pub(super) compared_with: Option<&'a String>,
}

/// Whether `name` is the path of a PNG file that cannot leave the folder of baselines.
pub(super) fn is_valid_name(name: &str) -> bool {
    let is_safe =
        |part: &str| !["", ".", "..", ".git"].contains(&part) && !part.contains(char::is_control);
    name.len() < 1000 && name.ends_with(".png") && name.split('/').all(is_safe)
}

/// The hash of the current version of each baseline.
pub fn accepted(project: &Path) -> Result<BaselineHashes> {
    Ok(current(project)?.into_iter().map(|(name, version)| (name, version.sha256)).collect())
}

/// The current version of each baseline, by name.
pub(super) fn current(project: &Path) -> Result<BTreeMap<String, BaselineVersion>> {
    let parse = |(index, line): (usize, &str)| {
        let invalid =
            |cause: &str| unusable_log(project, &format!("its line {} {cause}", index + 1));
        match serde_json::from_str::<BaselineVersion>(line) {
            Ok(version) if version.format == FORMAT => Ok((version.name.clone(), version)),
            Ok(_) => Err(invalid("is of a later format, so upgrade hb")),
            Err(_) if line.starts_with("<<<<<<<") => Err(invalid("begins a merge conflict")),
            Err(_) => Err(invalid("is not one that hb wrote")),
        }
    };
    let log = read_log(project)?;
    log.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()).map(parse).collect()
}

/// Adds a version. hb's home keeps a copy of each one.
pub(super) fn add_version(home: &Home, candidate: &Candidate<'_>) -> Result<()> {
    // Two callers must not both extend the same old log.
    static LOG_LOCK: Mutex<()> = Mutex::new(());
    let _guard = lock(&LOG_LOCK);
    let &Candidate { project, name, file, run, compared_with } = candidate;
    let image = read_regular_file(file, MAX_FILE_BYTES)
        .map_err(|error| Fault::system("read the picture", error))?;
    if !image.starts_with(PNG_SIGNATURE) || !is_valid_name(name) {
        return Err(needs_new_run("That file is not a PNG picture."));
    }
    let previous = current(project)?.remove(name);
    if previous.as_ref().map(|version| &version.sha256) != compared_with {
        return Err(needs_new_run("Another picture has been accepted since that run."));
    }
    let version = BaselineVersion {
        format: FORMAT,
        name: name.into(),
        version: previous.map_or(1, |previous| previous.version.saturating_add(1)),
        sha256: sha256(&image),
        by: current_user(),
        at: jiff::Timestamp::now(),
        run: run.into(),
    };
    let entry = serde_json::to_string(&version)
        .map_err(|error| Fault::system("log the baseline", error))?;
    let log: String =
        read_log(project)?.lines().chain([&*entry]).map(|line| format!("{line}\n")).collect();
    for (path, bytes) in [
        (home.baselines().join(format!("{}.png", version.sha256)), &*image),
        (path_without_links(project, name)?, &*image),
        (path_without_links(project, LOG)?, log.as_bytes()),
    ] {
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .map_err(|error| Fault::system("save the baseline", error))?;
        replace_file(&path, bytes)?;
        // The file belongs to the project, and a sandbox may run as another user.
        let _ = fs::set_permissions(&path, PermissionsExt::from_mode(0o644));
    }
    Ok(())
}

pub(super) fn needs_new_run(message: &str) -> Fault {
    Fault::new(Code::Usage, message, "Run the tests again.")
}

/// The path of a file in the folder of baselines. Fails if it passes through a symlink, which could point anywhere.
fn path_without_links(project: &Path, name: &str) -> Result<PathBuf> {
    let path = project.join(FOLDER).join(name);
    match path.ancestors().take_while(|part| *part != project).find(|part| part.is_symlink()) {
        Some(link) => {
            let message = format!("{} is a link.", display_path(link));
            Err(Fault::new(Code::Usage, message, "Replace it with what it points to."))
        }
        None => Ok(path),
    }
}

fn read_log(project: &Path) -> Result<String> {
    match read_text_file(&path_without_links(project, LOG)?, MAX_FILE_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => text.map_err(|error| unusable_log(project, &error.to_string())),
    }
}

fn unusable_log(project: &Path, cause: &str) -> Fault {
    let message = format!("Cannot use {}: {cause}.", display_path(&project.join(FOLDER).join(LOG)));
    Fault::new(Code::Usage, message, "Fix it. If two lines name one picture, the later one counts.")
}
