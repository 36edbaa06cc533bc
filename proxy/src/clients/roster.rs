//! Reads the proxy's own policy, the logins, the CAs and each client's policy. One that fails holds up no other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;

use super::ClientOptions;
use super::certificates::Authorities;
use super::logins::{LoginHash, Logins};
use super::policies::Policies;
use crate::error::Error;
use crate::options::PolicyOptions;
use crate::stamps::Stamps;
use crate::tenant::Settings;

/// One version of who the clients are, and of their settings.
#[derive(Clone)]
pub(super) struct Roster {
    /// For each client that has no file.
    pub(super) shared: Arc<Settings>,
    pub(super) own: BTreeMap<String, Arc<Settings>>,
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
        self.own.get(name).unwrap_or(&self.shared).clone()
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
            let read = self.policy.files().try_for_each(check_rereadable);
            let read = read.and_then(|()| Settings::load(&self.policy));
            results.push(read.map(|settings| roster.shared = settings));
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
            roster.own.retain(|name, _| now.own.contains_key(name));
            for (name, stamps) in &now.own {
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
