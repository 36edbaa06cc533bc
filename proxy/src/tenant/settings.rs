//! A tenant's policy together with the secrets that it refers to. A reload replaces all of it, or none.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hb_audit::PolicyHashes;
use hb_policy::{Limits, Policy};
use tokio::sync::watch;

use super::secret_values::SecretStore;
use super::secrets::Secrets;
use crate::error::Error;
use crate::options::PolicyOptions;
use crate::refusal::Refusal;

/// A sleep does not count the time that a machine is suspended, so the wall clock is read this often.
const EXPIRY_POLL_INTERVAL: Duration = Duration::from_secs(10);

/// One version of the policy and its secrets.
pub(crate) struct Settings {
    pub(crate) policy: Policy,
    pub(crate) limits: Limits,
    pub(crate) has_uninspected_sites: bool,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) hashes: PolicyHashes,
    /// Set for a client that has no usable policy, or has been removed. All of its traffic gets this.
    pub(crate) refusal: Option<Refusal>,
}

/// The settings in force.
pub(crate) struct LiveSettings {
    current: watch::Sender<Arc<Settings>>,
}

/// Notified whenever a verdict may have changed.
pub(crate) type Changes = watch::Receiver<Arc<Settings>>;

impl Settings {
    pub(crate) fn load(options: &PolicyOptions) -> Result<Arc<Self>, Error> {
        let (policy, hashes) = options.load()?;
        let folder = options.file.as_deref().filter(|file| file.is_file()).and_then(Path::parent);
        let secrets = Secrets::load(&policy, &SecretStore::Machine { folder }, None)?;
        Ok(Self::new(policy, hashes, secrets).into())
    }

    /// The settings of a client whose own `policy` has this hash. `self` are the gateway's.
    pub(crate) fn for_client(
        &self,
        mut policy: Policy,
        policy_sha256: String,
        store: &SecretStore<'_>,
    ) -> Result<Arc<Self>, Error> {
        policy.place_under(&self.policy);
        let secrets = Secrets::load(&policy, store, Some(&self.secrets))?;
        let hashes = PolicyHashes { policy_sha256: Some(policy_sha256), ..self.hashes.clone() };
        Ok(Self::new(policy, hashes, secrets).into())
    }

    /// The same settings under one more `--within`, which has this hash.
    pub(crate) fn narrowed(&self, within: Policy, sha256: String) -> Arc<Self> {
        let mut policy = self.policy.clone();
        policy.narrow(within);
        let hashes = PolicyHashes { within_sha256: Some(sha256), ..self.hashes.clone() };
        Self::new(policy, hashes, self.secrets.clone()).into()
    }

    pub(crate) fn refusing(refusal: Refusal) -> Arc<Self> {
        let empty = Self::new(Policy::default(), PolicyHashes::default(), Secrets::default());
        Arc::new(Self { refusal: Some(refusal), ..empty })
    }

    fn new(policy: Policy, hashes: PolicyHashes, secrets: impl Into<Arc<Secrets>>) -> Self {
        Self {
            limits: policy.limits(),
            has_uninspected_sites: policy.has_uninspected_sites(),
            policy,
            secrets: secrets.into(),
            hashes,
            refusal: None,
        }
    }

    /// `text` with every secret hidden, for a log or a message.
    pub(crate) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.secrets.redactor.redact(text)
    }
}

impl LiveSettings {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self { current: watch::Sender::new(settings) }
    }

    pub(crate) fn current(&self) -> Arc<Settings> {
        self.current.borrow().clone()
    }

    pub(crate) fn subscribe(&self) -> Changes {
        self.current.subscribe()
    }

    /// Has all open traffic judged again, as after an answer is revoked.
    pub(crate) fn notify_change(&self) {
        self.current.send_modify(|_| {});
    }

    /// Has all open traffic judged again, unless these settings are in force already.
    pub(crate) fn replace(&self, settings: Arc<Settings>) {
        self.current.send_if_modified(|current| {
            !Arc::ptr_eq(&std::mem::replace(current, settings), current)
        });
    }

    /// Notifies the subscribers each time that a policy entry expires. It never returns.
    pub(crate) async fn notify_at_each_expiry(&self) {
        let mut changes = self.subscribe();
        loop {
            let settings = changes.borrow_and_update().clone();
            let expired = async {
                let Some(end) = settings.policy.next_expiry(SystemTime::now()) else {
                    return std::future::pending().await;
                };
                while let Ok(left) = end.duration_since(SystemTime::now()) {
                    tokio::time::sleep(left.min(EXPIRY_POLL_INTERVAL)).await;
                }
            };
            tokio::select! {
                () = expired => self.notify_change(),
                _ = changes.changed() => {}
            }
        }
    }
}
