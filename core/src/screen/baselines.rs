//! The pictures that tests compare with. They are kept in the project, with a log of who accepted each version.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use hb_browser::{Code, Fault, Result};
use hb_records::{Records, sha256};
use serde::{Deserialize, Serialize};

use super::Results;
use crate::home::{Home, person, read_plain_file, replace_file, unrecorded};
use crate::project::shown;

pub(crate) const FOLDER: &str = "hb-baselines";

const LOG: &str = "accepted.jsonl";
const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

/// The SHA-256 of each baseline, by its name.
pub(crate) type Accepted = BTreeMap<String, String>;

/// A line of the log.
#[derive(Serialize, Deserialize)]
pub(crate) struct Version {
    format: u32,
    name: String,
    version: u32,
    sha256: String,
    by: String,
    at: jiff::Timestamp,
    run: String,
}

/// Whether it is a path of a picture that stays in the folder.
pub(super) fn is_name(name: &str) -> bool {
    let is_plain =
        |part: &str| !["", ".", "..", ".git"].contains(&part) && !part.contains(char::is_control);
    name.len() < 1000 && name.ends_with(".png") && name.split('/').all(is_plain)
}

pub(crate) fn accepted(project: &Path) -> Result<Accepted> {
    Ok(latest(project)?.into_iter().map(|(name, it)| (name, it.sha256)).collect())
}

pub(super) fn latest(project: &Path) -> Result<BTreeMap<String, Version>> {
    let read = |(at, line): (usize, &str)| {
        let wrong = |why: &str| unusable(project, &format!("its line {} {why}", at + 1));
        match serde_json::from_str::<Version>(line) {
            Ok(it) if it.format == FORMAT => Ok((it.name.clone(), it)),
            Ok(_) => Err(wrong("is of a later format, so upgrade hb")),
            Err(_) if line.starts_with("<<<<<<<") => Err(wrong("begins a merge conflict")),
            Err(_) => Err(wrong("is not one that hb wrote")),
        }
    };
    read_log(project)?.lines().enumerate().filter(|it| !it.1.trim().is_empty()).map(read).collect()
}

/// Makes a picture that `run` took the next version of its baseline. hb's home keeps a copy of each version.
pub(crate) fn accept(home: &Home, records: &Records, run: &str, actual: &str) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = crate::lock(&TURN);
    let again = |why: &str| Fault::new(Code::Usage, why, "Run the tests again.");
    let results =
        Results::read(&records.folder(run)).ok_or_else(|| again("That run's results are gone."))?;
    let (Some(name), Some(file)) =
        (results.baseline_for(actual), records.file(run, actual).map_err(unrecorded)?)
    else {
        return Err(again("That run has no such picture."));
    };
    let bytes = read(&file).map_err(|error| Fault::system("read the picture", error))?;
    if !bytes.starts_with(PNG) || !is_name(name) {
        return Err(again("That file is no PNG picture."));
    }
    let (project, sha256) = (&results.folder, sha256(&bytes));
    let last = latest(project)?.remove(name);
    if last.as_ref().map(|it| &it.sha256) != results.accepted.get(name) {
        return Err(again("Another picture has been accepted since that run."));
    }
    let (copy, target) =
        (home.path().join("baselines").join(format!("{sha256}.png")), place(project, name)?);
    let version = last.map_or(1, |it| it.version.saturating_add(1));
    let line = Version {
        format: FORMAT,
        name: name.into(),
        version,
        sha256,
        by: person(),
        at: jiff::Timestamp::now(),
        run: run.into(),
    };
    let line =
        serde_json::to_string(&line).map_err(|error| Fault::system("note the baseline", error))?;
    let log: String =
        read_log(project)?.lines().chain([&*line]).map(|it| format!("{it}\n")).collect();
    for (path, bytes) in
        [(copy, &*bytes), (target, &*bytes), (place(project, LOG)?, log.as_bytes())]
    {
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .map_err(|error| Fault::system("keep the baseline", error))?;
        replace_file(&path, bytes)?;
        // It is the project's file, and a sandbox may run as another user.
        let _ = fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o644));
    }
    Ok(())
}

/// A link on the way could lead anywhere.
fn place(project: &Path, name: &str) -> Result<PathBuf> {
    let path = project.join(FOLDER).join(name);
    match path.ancestors().take_while(|it| *it != project).find(|it| it.is_symlink()) {
        Some(link) => Err(Fault::new(
            Code::Usage,
            format!("{} is a link.", shown(link)),
            "Put what it leads to in its place.",
        )),
        None => Ok(path),
    }
}

fn read_log(project: &Path) -> Result<String> {
    match read(&place(project, LOG)?) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(unusable(project, &error.to_string())),
        Ok(bytes) => {
            hb_policy::saved_text(&bytes).ok_or_else(|| unusable(project, "it is not text"))
        }
    }
}

pub(super) fn read(file: &Path) -> std::io::Result<Vec<u8>> {
    read_plain_file(file, MAX_BYTES)
}

fn unusable(project: &Path, why: &str) -> Fault {
    let message = format!("Cannot use {}: {why}.", shown(&project.join(FOLDER).join(LOG)));
    Fault::new(Code::Usage, message, "Mend it. Of two lines for one picture, the later counts.")
}
