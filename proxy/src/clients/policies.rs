//! The folder of `--policies`. A client whose file is broken or gone is refused, and never gets `--policy` instead.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{DirEntry, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hb_policy::inert;

use super::roster::Roster;
use crate::digest::sha256_hex;
use crate::error::Error;
use crate::lock;
use crate::options::read_pinned;
use crate::refusal::{Code, Refusal};
use crate::stamps::Stamps;
use crate::state::{self, ByClient};
use crate::tenant::{SecretStore, Settings};

pub(super) struct Policies {
    folder: PathBuf,
    secrets: PathBuf,
    /// Remembers who has had a file, so that a restart does not widen the policy of a client whose file is gone.
    marks: ByClient,
    /// Those whose mark could not be made yet, as on a full disk.
    unmarked: Mutex<BTreeSet<String>>,
}

impl Policies {
    pub(super) fn open(folder: &Path, secrets: &Path, state: &Path) -> Result<Self, Error> {
        let marks = state::own_policies(state);
        state::create_private(&marks.0)?;
        for (folder, flag) in
            [(folder, "--policies"), (secrets, "--client-secrets"), (&marks.0, "--state")]
        {
            folder.read_dir().map_err(|error| {
                let cause = format!("cannot read the folder {}: {error}", folder.display());
                Error::usage(cause, format!("check {flag}"))
            })?;
        }
        for file in
            visible_entries(folder).filter(|file| file.is_file() && client_of(file).is_none())
        {
            let file = inert(&file.to_string_lossy());
            tracing::warn!("{file} is no client's policy, since its name does not end in .toml");
        }
        let unmarked = Mutex::default();
        Ok(Self { folder: folder.into(), secrets: secrets.into(), marks, unmarked })
    }

    /// The files of each client that has a policy of its own, or has had one. `known` had one at the last reading.
    pub(super) fn versions<'a>(
        &self,
        known: impl Iterator<Item = &'a String>,
    ) -> BTreeMap<String, Stamps> {
        // Only a mark that is surely gone releases a client.
        let marked: BTreeSet<_> = match self.marks.names() {
            Ok(names) if self.marks.0.is_dir() => names.into_iter().collect(),
            _ => known.cloned().collect(),
        };
        let mut unmarked = lock(&self.unmarked);
        let mut listed: BTreeSet<_> =
            visible_entries(&self.folder).filter_map(|file| client_of(&file)).collect();
        listed.extend(unmarked.iter().cloned());
        unmarked.extend(listed.difference(&marked).cloned());
        // Reading the file reports a mark that cannot be made.
        unmarked.retain(|name| File::create(self.marks.entry(name)).is_err());
        let mut versions = BTreeMap::new();
        for name in listed.into_iter().chain(marked) {
            versions.entry(name).or_insert_with_key(|name: &String| {
                let mut files = Vec::from_iter(visible_entries(&self.secrets.join(name)));
                files.sort();
                Stamps::of(files.into_iter().chain([self.file_of(name)]))
            });
        }
        versions
    }

    pub(super) fn read(&self, name: &str, roster: &Roster) -> Arc<Settings> {
        let shown = inert(name);
        if roster.authorities.is_none() && !roster.has_login(name) && self.file_of(name).exists() {
            tracing::warn!("{shown}.toml is the policy of nobody, since no login has that name");
        }
        self.load(name, &roster.shared).unwrap_or_else(|error| {
            tracing::error!("the client {shown} is refused until this is mended: {error}");
            Settings::refusing(Refusal::new(
                Code::ClientPolicy,
                "This client's policy is broken or gone, so nothing was sent.",
                "Ask the proxy's owner to mend it. The proxy's messages say how.",
            ))
        })
    }

    fn load(&self, name: &str, gateway: &Settings) -> Result<Arc<Settings>, Error> {
        let (file, mark) = (self.file_of(name), self.marks.entry(name));
        let unusable =
            |why: &str, next: &str| Error::usage(format!("{} {why}", file.display()), next);
        if !mark.exists() {
            File::create(&mark).map_err(|error| Error::file("write", &mark, error, "--state"))?;
        }
        // Opening a pipe would wait, and hold up every other client's reload.
        if !file.is_file() {
            let next = format!(
                "restore it. To give this client --policy instead, delete {}",
                mark.display()
            );
            return Err(unusable("is gone, or is not a regular file", &next));
        }
        let (policy, sha256) = read_pinned(&file, None)?;
        check_not_empty(&file, &sha256)?;
        if policy.parent().is_some() {
            return Err(unusable(
                "has [parent]",
                "move that to the file of --policy, whose parent all clients use",
            ));
        }
        gateway.for_client(
            policy,
            sha256,
            &SecretStore::Client { root: &self.secrets, client: name },
        )
    }

    fn file_of(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.toml"))
    }
}

/// An empty file is a valid policy, but more likely the result of a failed write.
pub(super) fn check_not_empty(file: &Path, sha256: &str) -> Result<(), Error> {
    if sha256 == sha256_hex(b"") {
        let cause = format!("{} is empty, as after a failed write", file.display());
        return Err(Error::usage(cause, "write a policy there, or a comment"));
    }
    Ok(())
}

/// Kubernetes and editors keep files of their own under names that begin with a dot.
fn visible_entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_visible = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    folder.read_dir().into_iter().flatten().flatten().filter(is_visible).map(|entry| entry.path())
}

/// `ci.TOML` and `ci.toml.txt` are surely meant for `ci`, who is then refused for lack of `ci.toml`.
fn client_of(file: &Path) -> Option<String> {
    let name = file.file_name()?.to_str()?;
    let endings = [".toml", ".TOML", ".toml.txt"];
    endings.into_iter().find_map(|ending| name.strip_suffix(ending)).map(String::from)
}
