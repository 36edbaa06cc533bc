//! Reads the proxy's own policy, the logins, the CAs and each client's policy. One that fails holds up no other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;

use super::ClientOptions;
use super::certificates::Authorities;
use super::logins::{LoginHash, Logins};
use super::policies::{Policies, check_not_empty};
use crate::error::Error;
use crate::options::{PolicyOptions, read_pinned};
use crate::refusal::{Code, Refusal};
use crate::stamps::Stamps;
use crate::tenant::Settings;

/// One version of who the clients are, and of their settings.
#[derive(Clone)]
pub(super) struct Roster {
    /// For each client that has no file.
    pub(super) shared: Arc<Settings>,
    pub(super) own: BTreeMap<String, Arc<Settings>>,
    has_policy_folder: bool,
    pub(super) logins: Option<Arc<Logins>>,
    pub(super) authorities: Option<Arc<Authorities>>,
}

/// What a client has shown.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Credential {
    Login(LoginHash),
    /// Its own certificate comes first. The handshake has proved that it has the key.
    Certificates(Arc<[CertificateDer<'static>]>),
}

pub(crate) struct Loader {
    policy: PolicyOptions,
    options: ClientOptions,
    policies: Option<Policies>,
    roster: Arc<Roster>,
    /// Of the files as they were last read, successfully or not.
    versions: Versions,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reread {
    All,
    Changed,
}

#[derive(Default, PartialEq, Eq)]
pub(super) struct Versions {
    shared: Stamps,
    logins: Stamps,
    authorities: Stamps,
    own: BTreeMap<String, Stamps>,
}

impl Credential {
    /// From a `Proxy-Authorization` header.
    pub(crate) fn login(header: &[u8]) -> Self {
        Self::Login(LoginHash::of_header(header))
    }
}

impl Roster {
    pub(super) fn name_of(&self, credential: &Credential) -> Option<String> {
        match credential {
            Credential::Login(hash) => self.logins.as_ref()?.name_of(hash).map(String::from),
            Credential::Certificates(chain) => self.authorities.as_ref()?.name_of(chain),
        }
    }

    pub(super) fn has_login(&self, name: &str) -> bool {
        self.logins.as_ref().is_some_and(|logins| logins.has(name))
    }

    pub(super) fn settings_of(&self, name: &str) -> Arc<Settings> {
        if let Some(own) = self.own.get(name) {
            return own.clone();
        }
        // Such a client is surely meant to have a file, so it must not get `--policy` in its place.
        let fault = if self.has_policy_folder && (name.contains('/') || name.starts_with('.')) {
            "has a slash or begins with a dot, so no policy file can have it"
        } else if self.own.keys().any(|own| own.eq_ignore_ascii_case(name)) {
            "differs from that of a policy file only in case"
        } else {
            return self.shared.clone();
        };
        Settings::refusing(Refusal::new(
            Code::ClientPolicy,
            format!("This client's name, {name}, {fault}."),
            "Ask the proxy's owner to rename the client or its file.",
        ))
    }

    /// Whether the same credentials surely count in both.
    pub(super) fn has_access_of(&self, other: &Self) -> bool {
        let authorities = |roster: &Self| roster.authorities.as_ref().map(Arc::as_ptr);
        self.logins == other.logins && authorities(self) == authorities(other)
    }
}

impl Loader {
    /// Reads all but the clients' own policies, which need the state folder.
    pub(crate) fn new(policy: &PolicyOptions, options: ClientOptions) -> Result<Self, Error> {
        let mut versions = Versions {
            shared: Stamps::of(policy.files()),
            logins: Stamps::of(&options.client_auth),
            authorities: Stamps::of(&options.client_ca),
            own: BTreeMap::new(),
        };
        let roster = Roster {
            logins: options
                .client_auth
                .as_deref()
                .map(Logins::read_some)
                .transpose()?
                .map(Arc::new),
            authorities: options
                .client_ca
                .as_deref()
                .map(Authorities::read)
                .transpose()?
                .map(Arc::new),
            shared: Settings::load(policy)?,
            has_policy_folder: options.policies.is_some(),
            own: BTreeMap::new(),
        };
        versions.shared.extend(&roster.shared.secrets.files);
        Ok(Self {
            policy: policy.clone(),
            options,
            policies: None,
            roster: roster.into(),
            versions,
        })
    }

    pub(crate) fn read_own_policies(&mut self, state: &Path) -> Result<(), Error> {
        let Some(folder) = &self.options.policies else { return Ok(()) };
        let secrets = self.options.client_secrets.as_ref().unwrap_or(folder);
        let policies = self.policies.insert(Policies::open(folder, secrets, state)?);
        self.versions.own = policies.versions([].iter());
        let roster = Arc::make_mut(&mut self.roster);
        for name in self.versions.own.keys() {
            roster.own.insert(name.clone(), policies.read(name, roster));
        }
        Ok(())
    }

    /// The settings of `--policy`.
    pub(crate) fn shared_settings(&self) -> &Settings {
        &self.roster.shared
    }

    pub(super) fn roster(&self) -> Arc<Roster> {
        self.roster.clone()
    }

    /// The files' versions, if any has changed since it was read.
    pub(super) fn changes(&self) -> Option<Versions> {
        Some(self.look()).filter(|versions| *versions != self.versions)
    }

    /// Returns the first failure, and reports any others. What has failed stays as it was.
    pub(super) fn reread(&mut self, which: Reread) -> Result<(), Error> {
        let now = self.look();
        let before = std::mem::replace(&mut self.versions, now);
        let now = &self.versions;
        let is_due = |stamps: fn(&Versions) -> &Stamps| {
            which == Reread::All || stamps(&before) != stamps(now)
        };
        let mut roster = Roster::clone(&self.roster);
        let mut results = Vec::new();
        if is_due(|versions| &versions.shared) {
            let read = self.read_shared();
            roster.shared = read.as_ref().map_or_else(|_| self.with_new_within(), Arc::clone);
            results.push(read.map(drop));
        }
        // Logins that came through a pipe, as with `<(…)`, stay as they are.
        let due = |file: &Option<PathBuf>, stamps| {
            file.clone().filter(|file| is_due(stamps) && check_rereadable(file).is_ok())
        };
        if let Some(file) = due(&self.options.client_auth, |versions| &versions.logins) {
            results.push(Logins::read(&file).map(|read| roster.logins = Some(read.into())));
        }
        if let Some(file) = due(&self.options.client_ca, |versions| &versions.authorities) {
            results
                .push(Authorities::read(&file).map(|read| roster.authorities = Some(read.into())));
        }
        if let Some(policies) = &self.policies {
            let are_all_due =
                which == Reread::All || !Arc::ptr_eq(&roster.shared, &self.roster.shared);
            // This is listed after the logins were read, so a file that came before its login is in it.
            self.versions.own = policies.versions(self.roster.own.keys());
            roster.own.retain(|name, _| self.versions.own.contains_key(name));
            for (name, stamps) in &self.versions.own {
                if are_all_due || before.own.get(name) != Some(stamps) {
                    roster.own.insert(name.clone(), policies.read(name, &roster));
                }
            }
        }
        self.roster = roster.into();
        let mut errors = results.into_iter().filter_map(Result::err);
        let first = errors.next();
        errors.for_each(|error| tracing::error!("the old version stays in force: {error}"));
        first.map_or(Ok(()), Err)
    }

    fn read_shared(&self) -> Result<Arc<Settings>, Error> {
        self.policy.files().try_for_each(check_rereadable)?;
        let settings = Settings::load(&self.policy)?;
        // Only a gateway reads its files unasked.
        if !self.options.are_named() {
            return Ok(settings);
        }
        let (old, new) = (&self.roster.shared.hashes, &settings.hashes);
        for (file, old, new) in [
            (&self.policy.file, &old.policy_sha256, &new.policy_sha256),
            (&self.policy.within, &old.within_sha256, &new.within_sha256),
        ] {
            if let Some((file, sha256)) = file.as_ref().zip(new.as_ref()).filter(|_| old != new) {
                check_not_empty(file, sha256)?;
            }
        }
        Ok(settings)
    }

    /// While `--policy` is unusable, a changed `--within` applies on top of the old one.
    fn with_new_within(&self) -> Arc<Settings> {
        let old = &self.roster.shared;
        let file =
            self.policy.within.as_deref().filter(|file| self.options.are_named() && file.is_file());
        let read = file.and_then(|file| {
            let (within, sha256) = read_pinned(file, None).ok()?;
            check_not_empty(file, &sha256).ok().map(|()| (within, sha256))
        });
        match read.filter(|(_, sha256)| old.hashes.within_sha256.as_ref() != Some(sha256)) {
            Some((within, sha256)) => old.narrowed(within, sha256),
            None => old.clone(),
        }
    }

    fn look(&self) -> Versions {
        let mut shared = Stamps::of(self.policy.files());
        shared.extend(&self.roster.shared.secrets.files);
        let own = self.policies.as_ref().map(|all| all.versions(self.roster.own.keys()));
        Versions {
            shared,
            logins: Stamps::of(&self.options.client_auth),
            authorities: Stamps::of(&self.options.client_ca),
            own: own.unwrap_or_default(),
        }
    }
}

/// A pipe that has been read would be empty the second time.
fn check_rereadable(file: &Path) -> Result<(), Error> {
    if file.exists() && !file.is_file() {
        let cause = format!("{} is not a regular file, so it cannot be read again", file.display());
        return Err(Error::usage(cause, "restart with the new policy"));
    }
    Ok(())
}
