//! A tenant's policy together with the secrets that it refers to. A reload replaces all of it, or none.

use std::borrow::Cow;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use hb_audit::{PolicyEvent, PolicyHashes};
use hb_policy::{Limits, Policy};
use tokio::sync::watch;

use super::secrets::Secrets;
use crate::audit::AuditLog;
use crate::error::Error;
use crate::lock;
use crate::metrics::Metrics;
use crate::options::PolicyOptions;

/// A sleep does not count the time that a machine is suspended, so the wall clock is read this often.
const EXPIRY_POLL_INTERVAL: Duration = Duration::from_secs(10);

/// One version of the policy and its secrets.
pub(crate) struct Settings {
    pub(crate) policy: Policy,
    pub(crate) limits: Limits,
    pub(crate) has_uninspected_sites: bool,
    pub(crate) secrets: Secrets,
    hashes: PolicyHashes,
}

/// The settings in force.
pub(crate) struct LiveSettings {
    /// Locked for the whole of a reload, so that an older version cannot replace a newer one.
    source: Mutex<PolicyOptions>,
    current: watch::Sender<Arc<Settings>>,
    metrics: Arc<Metrics>,
    /// Where each reload is recorded, and under which run.
    log: OnceLock<(Arc<AuditLog>, String)>,
}

/// Notified whenever a verdict may have changed.
pub(crate) type Changes = watch::Receiver<Arc<Settings>>;

impl Settings {
    fn load(options: &PolicyOptions) -> Result<Arc<Self>, Error> {
        let (policy, hashes) = options.load()?;
        let folder = options.file.as_deref().filter(|file| file.is_file()).and_then(Path::parent);
        Ok(Arc::new(Self {
            secrets: Secrets::load(&policy, folder)?,
            limits: policy.limits(),
            has_uninspected_sites: policy.has_uninspected_sites(),
            policy,
            hashes,
        }))
    }

    /// `text` with every secret hidden, for a log or a message.
    pub(crate) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.secrets.redactor.redact(text)
    }
}

impl LiveSettings {
    pub(crate) fn load(source: &PolicyOptions, metrics: Arc<Metrics>) -> Result<Self, Error> {
        let current = watch::Sender::new(Settings::load(source)?);
        Ok(Self { source: Mutex::new(source.clone()), current, metrics, log: OnceLock::new() })
    }

    /// Records which policy is in force, now and after each reload.
    pub(crate) fn start_logging(&self, audit: Arc<AuditLog>, run: &str) {
        let _no_reload = lock(&self.source);
        audit.write_policy(PolicyEvent::Start, run, self.current().hashes.clone());
        let _ = self.log.set((audit, run.into()));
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

    /// Reads the policy and its secrets again. If that fails, the current settings stay in force.
    pub(crate) async fn reload(self: &Arc<Self>) -> Result<(), Error> {
        let live = self.clone();
        let reloading = tokio::task::spawn_blocking(move || {
            let source = lock(&live.source);
            // A pipe that has been read would give an empty policy the second time.
            if let Some(file) = source.files().find(|file| file.exists() && !file.is_file()) {
                let cause =
                    format!("{} is not a regular file, so it cannot be read again", file.display());
                return Err(Error::usage(cause, "restart with the new policy"));
            }
            let settings = Settings::load(&source)?;
            if let Some((audit, run)) = live.log.get() {
                audit.write_policy(PolicyEvent::Reload, run, settings.hashes.clone());
            }
            live.current.send_replace(settings);
            Ok(())
        });
        let result = reloading.await.unwrap_or_else(|error| Err(Error::system(error, "try again")));
        self.metrics.count_reload(&result);
        result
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
