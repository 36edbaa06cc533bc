//! hb's own files in a shown folder. No option exposes them.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use hb_guest::message::Access;

use super::covers::Cover;
use super::files::read_start;
use super::inventory::Entry;
use super::survey::Survey;
use super::way::Way;
use crate::failure::Failure;

pub(super) const POLICY: &str = "hb-policy.toml";

/// How the proxy begins the `.gitignore` of a state folder.
const STATE_MARK: &[u8] = b"# hb's state";

/// What a state folder holds, by the start of each name.
const STATE_NAMES: [&str; 4] = ["audit.jsonl", "answers.", "ca-key.pem", "covers-"];

/// The paths are as they were given, since the way to a file counts too.
pub(crate) struct OwnFiles {
    /// State, secrets, logs, the control socket and policies.
    pub(crate) private: Vec<PathBuf>,
    /// What holds no secret, but is trusted by this run or a later one. These may be in `private` too.
    pub(crate) trusted: Vec<PathBuf>,
    pub(crate) audit: Option<PathBuf>,
}

impl OwnFiles {
    /// The real paths of those that no workload may read.
    pub(super) fn unreadable(&self) -> Vec<PathBuf> {
        let secret = self.private.iter().filter(|path| !self.is_trusted(path));
        secret.flat_map(|path| path.canonicalize()).collect()
    }

    fn is_trusted(&self, path: &Path) -> bool {
        path.ends_with(POLICY) || self.trusted.iter().any(|trusted| trusted == path)
    }

    /// Only a state folder can be missing, and the workload is not to be the one who makes it.
    pub(super) fn make_missing_in(&self, folder: &Path) -> std::io::Result<()> {
        for path in self.private.iter().filter(|path| !path.exists()) {
            let way = Way::to(path);
            if way
                .steps
                .iter()
                .chain([&way.end])
                .any(|step| step.starts_with(folder) && step != folder)
            {
                DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            }
        }
        Ok(())
    }
}

impl Survey {
    pub(super) fn cover_own_files(
        &mut self,
        own: &OwnFiles,
        states: &[PathBuf],
    ) -> Result<(), Failure> {
        let audit = own.audit.as_ref().and_then(|audit| audit.canonicalize().ok());
        let mut ways = Vec::new();
        for path in own.private.iter().chain(&own.trusted).chain(states) {
            let way = Way::to(path);
            let cover = match way.end.metadata() {
                Ok(found) if !found.is_file() => Cover::Empty,
                Ok(_) if own.is_trusted(path) => Cover::ReadOnly,
                Ok(_) => Cover::Unreadable,
                Err(_) => continue,
            };
            // The proxy itself replaces a log when that is full, and removes its socket at the end.
            if is_audit_log(&way.end) || Some(&way.end) == audit.as_ref() || is_special(&way.end) {
                self.covers.add_unwatched(&way.end, cover.clone());
            }
            self.covers.add_with_way(&way, cover);
            if let Some(exposed) =
                self.exposed.paths().iter().find(|path| path.starts_with(&way.end))
            {
                return Err(Failure::new(
                    format!(
                        "{} is one of hb's own files, which cannot be exposed",
                        exposed.display()
                    ),
                    "leave out that --expose. If the program needs the content, give it a copy",
                ));
            }
            self.own.push(way.end.clone());
            ways.push(way);
        }
        if self.access == Access::ReadOnly {
            return Ok(());
        }
        if audit.is_some_and(|audit| self.covers.is_visible(&audit)) {
            return Err(Failure::new(
                "the audit log is in the writable work folder, where its later files could be changed",
                "give --audit a path outside it",
            ));
        }
        let mut steps = ways.iter().flat_map(|way| &way.steps);
        match steps.find(|step| step.is_symlink() && self.covers.is_visible(step)) {
            Some(link) => Err(Failure::new(
                format!(
                    "{} is a link to hb's own files, and the program could point it elsewhere",
                    link.display()
                ),
                "name the real file, or make the work folder read-only",
            )),
            None => Ok(()),
        }
    }
}

/// What `folder` has of any proxy's state and logs. It is the folder itself, if that holds nothing else.
pub(super) fn state_in(root: &Path, folder: &Path, entries: &[Entry]) -> Vec<PathBuf> {
    let name_of = |entry: &Entry| entry.name.to_string_lossy().into_owned();
    let files = || entries.iter().filter(|entry| entry.kind.is_file());
    let start = |name: &str| {
        let is_there = files().any(|entry| entry.name == name);
        if is_there { read_start(&folder.join(name), 4096) } else { Vec::new() }
    };
    let logs = files().filter(|entry| entry.name.to_string_lossy().contains(".jsonl"));
    let logs = logs.map(|entry| folder.join(&entry.name));
    let mut found: Vec<_> = logs.filter(|path| is_audit_log(path)).collect();
    // Other tools use this name too, but keep no certificate in the file.
    let has_ca = String::from_utf8_lossy(&start("ca-key.pem")).contains("CERTIFICATE");
    if !has_ca && !start(".gitignore").starts_with(STATE_MARK) {
        return found;
    }
    let is_private =
        |name: &str| name == "runs" || STATE_NAMES.iter().any(|own| name.starts_with(own));
    let is_own = |entry: &Entry| {
        let name = name_of(entry);
        is_private(&name)
            || matches!(&*name, "ca.pem" | ".gitignore" | "blank")
            || name.ends_with(".sock")
    };
    if folder != root && entries.iter().all(is_own) {
        return vec![folder.into()];
    }
    let private =
        entries.iter().filter(|entry| !entry.kind.is_symlink() && is_private(&name_of(entry)));
    found.extend(private.map(|entry| folder.join(&entry.name)));
    found
}

fn is_audit_log(path: &Path) -> bool {
    let start = read_start(path, 64 << 10);
    let rest = start.strip_prefix(b"{\"version\":").and_then(|rest| rest.get(1..));
    rest.is_some_and(|rest| rest.starts_with(b",\"seq\":") || rest.starts_with(b",\"time\":"))
        && String::from_utf8_lossy(&start).contains(",\"event\":\"")
}

fn is_special(path: &Path) -> bool {
    !path.is_file() && !path.is_dir()
}
