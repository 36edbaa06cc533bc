//! The project's policy: the nearest `hb-policy.toml`, which counts only once the person has accepted it.

use std::io::Read;
use std::path::{Path, PathBuf};

use hb_browser::{Code, Fault, Result};
use hb_policy::{MAX_POLICY_BYTES, Policy, SecretSource, inert};
use hb_records::Records;

use crate::home::unrecorded;

const FILE_NAME: &str = "hb-policy.toml";

/// A policy file as it was read.
pub(crate) struct Project {
    pub(crate) file: PathBuf,
    pub(crate) content: Vec<u8>,
    pub(crate) policy: Policy,
}

/// The policy file at or above `folder`. One that cannot be read still counts.
pub(crate) fn find(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().map(|it| it.join(FILE_NAME)).find(|file| file.symlink_metadata().is_ok())
}

/// The policy that a run from `folder` is under. One that the person has accepted counts even after it is deleted,
/// so that neither a parent folder's nor the lack of one takes its place.
pub(crate) fn governing(folder: &Path, records: &Records) -> Result<Option<PathBuf>> {
    for file in folder.ancestors().map(|above| above.join(FILE_NAME)) {
        if !is_gone(&file) || records.trusted_policy(&file).map_err(unrecorded)?.is_some() {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

pub(crate) fn is_gone(file: &Path) -> bool {
    file.symlink_metadata().is_err()
}

/// Fails if the policy that `governing` gave has been deleted.
pub(crate) fn check_present(file: &Path) -> Result<()> {
    if !is_gone(file) {
        return Ok(());
    }
    Err(Fault::new(
        Code::UntrustedPolicy,
        format!("The accepted policy {} has been deleted, so no run starts there.", shown(file)),
        "Put it back. Or ask the person to run `hb policy trust` in that folder, at a terminal, to go on without it.",
    ))
}

/// The policy file of a project that is named by its folder, which must be in that very folder.
pub(crate) fn in_folder(project: Option<&Path>) -> Result<Option<PathBuf>> {
    let policy = project.and_then(find);
    if policy.as_deref().and_then(Path::parent) != project {
        let next = "Put it back, or ask again in another project.";
        return Err(Fault::new(Code::BadPolicy, "That project's hb-policy.toml is gone.", next));
    }
    Ok(policy)
}

impl Project {
    pub(crate) fn read(file: &Path) -> Result<Self> {
        check_present(file)?;
        let content = content(file)?;
        let policy = Policy::parse(&content).map_err(|error| {
            let place = error.position().map(|(line, column)| format!(":{line}:{column}"));
            let message = format!("{}{}: {error}", shown(file), place.unwrap_or_default());
            Fault::new(Code::BadPolicy, message, "Mend the policy, and run `hb policy trust`.")
        })?;
        Ok(Self { file: file.into(), content, policy })
    }

    /// The same, if the person has accepted this very content.
    pub(crate) fn read_trusted(file: &Path, records: &Records) -> Result<Self> {
        let project = Self::read(file)?;
        let state = match records.trusted_policy(file).map_err(unrecorded)? {
            Some(trusted) if trusted == project.content => return Ok(project),
            Some(_) => "has changed since it was accepted",
            None => "has not been accepted yet",
        };
        Err(Fault::new(
            Code::UntrustedPolicy,
            format!("The policy {} {state}, so no run starts under it.", shown(file)),
            "Ask the person to run `hb policy trust` in that folder, at a terminal.",
        ))
    }

    /// For screen tests, a hash in the settings does as well.
    pub(crate) fn read_for_tests(
        file: &Path,
        records: &Records,
        hashes: &[String],
    ) -> Result<Self> {
        let project = Self::read(file)?;
        let own = hb_records::sha256(&project.content);
        if hashes
            .iter()
            .any(|it| it.split_whitespace().next().is_some_and(|it| it.eq_ignore_ascii_case(&own)))
        {
            return Ok(project);
        }
        Self::read_trusted(file, records).map_err(|fault| Fault {
            next: format!(
                "{} For CI, they add \"{own}\" to `policies` under [ci] in settings.toml.",
                fault.next
            ),
            ..fault
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    pub(crate) fn has_changed(&self) -> bool {
        content(&self.file).map_or(true, |now| now != self.content)
    }

    /// The files that its secrets are read from.
    pub(crate) fn secret_files(&self) -> Vec<PathBuf> {
        let login = self.policy.parent().and_then(|parent| parent.login.as_ref());
        let sources =
            self.policy.secrets().iter().map(|it| &it.source).chain(login.map(|it| &it.1));
        let locate = |source: &SecretSource| match source {
            SecretSource::File(path) => {
                Some(match (path.strip_prefix("~/"), std::env::home_dir()) {
                    (Some(rest), Some(home)) => home.join(rest),
                    _ => self.folder().join(path),
                })
            }
            SecretSource::Env(_) => None,
        };
        sources.filter_map(locate).collect()
    }
}

pub(crate) fn shown(path: &Path) -> String {
    inert(&path.to_string_lossy())
}

fn content(file: &Path) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    // Opening a pipe would wait for a writer.
    let opened = file.metadata().and_then(|found| match found.is_file() {
        true => std::fs::File::open(file),
        false => Err(std::io::Error::other("it is no plain file")),
    });
    let read = opened.and_then(|it| it.take(MAX_POLICY_BYTES as u64 + 1).read_to_end(&mut content));
    read.map(|_| content).map_err(|error| {
        let message = format!("Cannot read the policy {}: {error}.", shown(file));
        Fault::new(Code::BadPolicy, message, "Make it a file that you can read.")
    })
}
