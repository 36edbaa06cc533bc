//! A project's policy: the nearest `hb-policy.toml`. It takes effect only once the user has accepted its content.

use std::path::{Path, PathBuf};

use hb_api::{Code, Fault, Result};
use hb_policy::{MAX_POLICY_BYTES, Policy, SecretSource};

use crate::disk::{display_path, read_prefix};
use crate::hash::sha256;
use crate::records::Records;

const FILE_NAME: &str = "hb-policy.toml";

/// A policy file, as it was when it was read.
pub struct Project {
    pub file: PathBuf,
    pub content: Vec<u8>,
    pub policy: Policy,
}

/// The nearest policy file at or above `folder`, even if it cannot be read.
pub fn find(folder: &Path) -> Option<PathBuf> {
    candidates(folder).find(|file| !is_missing(file))
}

/// The policy file that applies to a run from `folder`.
///
/// An accepted policy still applies after it is deleted. Otherwise deleting it would put the run under a parent
/// folder's policy, or under none.
pub fn governing(folder: &Path, records: &Records) -> Result<Option<PathBuf>> {
    for file in candidates(folder) {
        if !is_missing(&file) || records.policies.trusted_content(&file)?.is_some() {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

pub fn is_missing(file: &Path) -> bool {
    file.symlink_metadata().is_err()
}

/// Fails if the file that [`governing`] returned has been deleted.
pub fn check_present(file: &Path) -> Result<()> {
    if !is_missing(file) {
        return Ok(());
    }
    Err(Fault::new(
        Code::UntrustedPolicy,
        format!(
            "The accepted policy {} has been deleted, so no run starts there.",
            display_path(file)
        ),
        "Restore it. Or ask the user to run `hb policy trust` in that folder, at a terminal, to continue without it.",
    ))
}

/// The policy file of a project that is identified by its folder. Fails unless the file is in exactly that folder.
pub fn in_folder(project: Option<&Path>) -> Result<Option<PathBuf>> {
    let policy = project.and_then(find);
    if policy.as_deref().and_then(Path::parent) != project {
        let next = "Restore it, or try again in another project.";
        return Err(Fault::new(Code::BadPolicy, "That project's hb-policy.toml is gone.", next));
    }
    Ok(policy)
}

impl Project {
    /// Reads a policy, accepted or not.
    pub fn read(file: &Path) -> Result<Self> {
        check_present(file)?;
        let content = read_content(file)?;
        let policy = Policy::parse(&content).map_err(|error| {
            let position = error.position().map(|(line, column)| format!(":{line}:{column}"));
            let message =
                format!("{}{}: {error}", display_path(file), position.unwrap_or_default());
            Fault::new(Code::BadPolicy, message, "Fix the policy, and run `hb policy trust`.")
        })?;
        Ok(Self { file: file.into(), content, policy })
    }

    /// Reads a policy, and fails unless the user has accepted exactly this content.
    pub fn read_trusted(file: &Path, records: &Records) -> Result<Self> {
        let project = Self::read(file)?;
        let problem = match records.policies.trusted_content(file)? {
            Some(trusted) if trusted == project.content => return Ok(project),
            Some(_) => "changed since it was accepted",
            None => "not been accepted yet",
        };
        Err(Fault::new(
            Code::UntrustedPolicy,
            format!("The policy {} has {problem}, so no run starts under it.", display_path(file)),
            "Ask the user to run `hb policy trust` in that folder, at a terminal.",
        ))
    }

    /// Like [`read_trusted`](Self::read_trusted), but a policy whose hash is in `trusted_hashes` counts as accepted.
    /// This lets Playwright tests run in CI, where there is no terminal.
    pub fn read_for_tests(
        file: &Path,
        records: &Records,
        trusted_hashes: &[String],
    ) -> Result<Self> {
        let project = Self::read(file)?;
        let hash = sha256(&project.content);
        // An entry may be a whole line of `sha256sum`'s output.
        let mut listed = trusted_hashes.iter().filter_map(|line| line.split_whitespace().next());
        if listed.any(|trusted| trusted.eq_ignore_ascii_case(&hash)) {
            return Ok(project);
        }
        Self::read_trusted(file, records).map_err(|mut fault| {
            fault.next +=
                &format!(" For CI, they add \"{hash}\" to `policies` under [ci] in settings.toml.");
            fault
        })
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Whether the file has changed, or has become unreadable, since it was read.
    pub fn has_changed(&self) -> bool {
        read_content(&self.file).map_or(true, |current| current != self.content)
    }

    /// The files from which the policy's secrets are read.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        let parent_login = self.policy.parent().and_then(|parent| parent.login.as_ref());
        let secrets = self.policy.secrets().iter().map(|secret| &secret.source);
        let locate = |source: &SecretSource| match source {
            SecretSource::File(path) => {
                Some(match (path.strip_prefix("~/"), std::env::home_dir()) {
                    (Some(rest), Some(home)) => home.join(rest),
                    _ => self.folder().join(path),
                })
            }
            SecretSource::Env(_) => None,
        };
        secrets.chain(parent_login.map(|(_, password)| password)).filter_map(locate).collect()
    }
}

fn candidates(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.ancestors().map(|ancestor| ancestor.join(FILE_NAME))
}

/// Reads one byte more than the limit, so that the parser reports a file that is too large.
fn read_content(file: &Path) -> Result<Vec<u8>> {
    read_prefix(file, MAX_POLICY_BYTES as u64 + 1).map_err(|error| {
        let message = format!("Cannot read the policy {}: {error}.", display_path(file));
        Fault::new(Code::BadPolicy, message, "Make it a file that you can read.")
    })
}
