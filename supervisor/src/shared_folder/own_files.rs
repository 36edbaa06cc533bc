//! Protects hb's own files in a shared folder. `--expose` does not apply to them.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::exposed::Exposed;
use super::files::read_start;
use super::protections::{Protection, Protections};
use super::roots::Roots;
use super::walk::Entry;
use crate::failure::Failure;
use crate::paths::ResolvedPath;

pub(super) const POLICY: &str = "hb-policy.toml";

/// How the proxy begins the `.gitignore` of a state folder.
const STATE_MARK: &[u8] = b"# hb's state";

/// What a state folder holds, by the start of each name.
const STATE_NAMES: [&str; 5] = ["audit.jsonl", "answers.", "ca-key.pem", "covers-", "mount-"];

/// The paths are not resolved, because the symlinks that lead to a file need protection too.
pub(crate) struct OwnFiles {
    /// State, secrets, logs, the control socket and policies.
    pub(crate) private: Vec<PathBuf>,
    /// Files that hold no secret, but that this run or a later one trusts. They may be in `private`
    /// too.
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

    /// Creates the missing state folders that are in a writable root, so that the workload cannot
    /// create them.
    pub(super) fn create_missing_in(&self, roots: &Roots) -> std::io::Result<()> {
        for path in self.private.iter().filter(|path| !path.exists()) {
            let is_writable =
                |step: &Path| step.parent().is_some_and(|parent| roots.is_writable_at(parent));
            if ResolvedPath::of(path).touches(is_writable) {
                DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            }
        }
        Ok(())
    }

    /// Protects these files and the `other_state` of other proxies, and returns their real paths.
    pub(super) fn protect(
        &self,
        other_state: &[PathBuf],
        exposed: &Exposed,
        protections: &mut Protections,
    ) -> Result<Vec<PathBuf>, Failure> {
        let audit = self.audit.as_ref().and_then(|audit| audit.canonicalize().ok());
        let mut resolved_paths = Vec::new();
        for path in self.private.iter().chain(&self.trusted).chain(other_state) {
            let resolved = ResolvedPath::of(path);
            let protection = match resolved.end.metadata() {
                Ok(found) if !found.is_file() => Protection::Empty,
                Ok(_) if self.is_trusted(path) => Protection::ReadOnly,
                Ok(_) => Protection::Unreadable,
                Err(_) => continue,
            };
            // The proxy itself replaces a log when that is full, and removes its socket at the end.
            if is_audit_log(&resolved.end)
                || Some(&resolved.end) == audit.as_ref()
                || is_special(&resolved.end)
            {
                protections.add_unwatched(&resolved.end, protection.clone());
            }
            protections.add_and_pin(&resolved, protection);
            if let Some(exposed) =
                exposed.paths().iter().find(|path| path.starts_with(&resolved.end))
            {
                return Err(Failure::new(
                    format!(
                        "{} is one of hb's own files, which cannot be exposed",
                        exposed.display()
                    ),
                    "leave out that --expose. If the program needs the content, give it a copy",
                ));
            }
            resolved_paths.push(resolved);
        }
        let real_paths = resolved_paths.iter().map(|resolved| resolved.end.clone()).collect();
        let is_changeable =
            |path: &Path| protections.is_visible(path) && protections.roots().is_writable_at(path);
        if audit.is_some_and(|audit| is_changeable(&audit)) {
            return Err(Failure::new(
                "the audit log is in the writable work folder, where its later files could be changed",
                "give --audit a path outside it",
            ));
        }
        let mut steps = resolved_paths.iter().flat_map(|resolved| &resolved.steps);
        match steps.find(|step| step.is_symlink() && is_changeable(step)) {
            Some(link) => Err(Failure::new(
                format!(
                    "{} is a link to hb's own files, and the program could point it elsewhere",
                    link.display()
                ),
                "name the real file, or make the work folder read-only",
            )),
            None => Ok(real_paths),
        }
    }
}

/// The state files and audit logs of any proxy in `folder`. If it holds nothing else, the result is
/// the folder itself.
pub(super) fn state_in(root: &Path, folder: &Path, entries: &[Entry]) -> Vec<PathBuf> {
    let name_of = |entry: &Entry| entry.name.to_string_lossy().into_owned();
    let files = || entries.iter().filter(|entry| entry.kind.is_file());
    let start = |name: &str| {
        let is_there = files().any(|entry| entry.name == name);
        if is_there { read_start(&folder.join(name), 4096) } else { Vec::new() }
    };
    let logs = files()
        .filter(|entry| entry.name.as_encoded_bytes().windows(6).any(|part| part == b".jsonl"));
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
