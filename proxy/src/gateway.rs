//! What all connections of one proxy share.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use hb_policy::{Cleared, Permit, Reason};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::Logins;
use crate::audit::{Audit, Record};
use crate::budget::Budget;
use crate::ca::Ca;
use crate::control::inward::Door;
use crate::error::Error;
use crate::hold::{Holds, LoginGuard};
use crate::lock;
use crate::machine::ThisMachine;
use crate::metrics::Metrics;
use crate::options::PolicyOptions;
use crate::refusal::{Code, Refusal};
use crate::resolve::Resolver;
use crate::seldom::seldom;
use crate::settings::Settings;
use crate::upstream::Upstream;

pub(crate) struct Gateway {
    /// Locked for the length of a reload, so that an older reading cannot land after a newer.
    pub(crate) policy_source: Mutex<PolicyOptions>,
    /// Its watchers are woken whenever a verdict may have changed.
    pub(crate) settings: watch::Sender<Arc<Settings>>,
    pub(crate) logins: Option<Logins>,
    pub(crate) ca: Ca,
    pub(crate) resolver: Arc<Resolver>,
    pub(crate) machine: ThisMachine,
    pub(crate) holds: Arc<Holds>,
    pub(crate) login: LoginGuard,
    pub(crate) upstream: Upstream,
    pub(crate) budget: Arc<Budget>,
    pub(crate) audit: Arc<Audit>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) clients: Tasks,
    /// Writes that go on when their client leaves.
    pub(crate) writes: Tasks,
    /// The way into the sandbox, if there is one.
    pub(crate) door: Option<Door>,
    pub(crate) stop_request: CancellationToken,
    /// Cancelled when no new request is taken, and those under way are to finish.
    pub(crate) stopping: CancellationToken,
    /// The refusals that the person has been told of.
    pub(crate) told: Mutex<HashSet<String>>,
}

/// Tasks that end together.
#[derive(Debug, Default)]
pub(crate) struct Tasks {
    tracker: TaskTracker,
    cancel: CancellationToken,
}

impl Gateway {
    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    /// Reads the policy and its secrets again. If that fails, those in force stay.
    pub(crate) async fn reload(self: &Arc<Self>) -> Result<(), Error> {
        let gateway = self.clone();
        let reloading = tokio::task::spawn_blocking(move || {
            let source = lock(&gateway.policy_source);
            // A pipe that has been read gives an empty policy the second time.
            if let Some(file) = source.files().find(|file| file.exists() && !file.is_file()) {
                let cause =
                    format!("{} is no regular file, so it cannot be read again", file.display());
                return Err(Error::usage(cause, "restart with the new policy"));
            }
            gateway.settings.send_replace(Arc::new(Settings::load(&source)?));
            Ok(())
        });
        let result = reloading.await.unwrap_or_else(|error| Err(Error::system(error, "try again")));
        self.metrics.count_reload(result.is_ok());
        result
    }

    /// Has all that is open judged again.
    pub(crate) fn rejudge(&self) {
        self.settings.send_modify(|_| {});
    }

    /// Does that each time that an entry expires. It never ends.
    pub(crate) async fn watch_expiry(&self) {
        // A sleep does not count the time that a machine is suspended, so the clock is read often.
        const GLANCE: Duration = Duration::from_secs(10);
        let mut changes = self.settings.subscribe();
        loop {
            let settings = changes.borrow_and_update().clone();
            let expired = async {
                let Some(end) = settings.policy.next_expiry(SystemTime::now()) else {
                    return std::future::pending().await;
                };
                while let Ok(left) = end.duration_since(SystemTime::now()) {
                    tokio::time::sleep(left.min(GLANCE)).await;
                }
            };
            tokio::select! {
                () = expired => self.rejudge(),
                _ = changes.changed() => {}
            }
        }
    }

    /// Judges `addresses` against `settings` and this machine as it is now.
    pub(crate) fn permit(
        &self,
        settings: &Settings,
        cleared: &Cleared,
        addresses: &[IpAddr],
    ) -> Result<Permit, Refusal> {
        let machine = self.machine.now().map_err(|error| {
            let cause = format!("The proxy cannot list this machine's own addresses: {error}.");
            Refusal::new(Code::Overloaded, cause, "Try again in a moment.")
        })?;
        Ok(settings.policy.permit(cleared, addresses, &machine)?)
    }

    /// Records a refusal, and tells the person.
    pub(crate) fn refuse(&self, mut record: Record, refusal: &Refusal) {
        record.refused(refusal);
        self.tell(refusal, &record.addresses);
    }

    /// Counts and tells of a client that was not let in. A stranger does not get to fill the log.
    pub(crate) fn note_turned_away(&self, refusal: &Refusal) {
        self.metrics.count_turned_away(refusal.code.name());
        self.tell(refusal, &[]);
    }

    /// Tells the person of a refusal, once for each cause.
    pub(crate) fn tell(&self, refusal: &Refusal, addresses: &[IpAddr]) {
        const REMEMBERED: usize = 1024;
        let fate_of_write = matches!(refusal.code, Code::NotSent | Code::OutcomeUnknown);
        if refusal.code == Code::Denied {
            return;
        }
        // A cause may quote the request, or an origin's last words.
        let cause = self.settings().redact(&refusal.cause);
        let next = self.settings().redact(&refusal.next);
        let mut told = lock(&self.told);
        if told.len() >= REMEMBERED {
            told.clear();
        }
        if fate_of_write {
            tracing::error!("{}: {cause} {next}", refusal.code.name());
        } else if told.insert(cause.clone()) {
            // The client is not told what a name resolves to, but the person needs it to open it.
            let found = match refusal.code {
                Code::Policy(Reason::PrivateAddress) if !addresses.is_empty() => {
                    format!(" It resolves to {addresses:?}.")
                }
                _ => String::new(),
            };
            tracing::warn!("{}: {cause}{found} {next}", refusal.code.name());
        }
    }
}

impl Tasks {
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<T>> {
        let cancelled = seldom(self.cancel.child_token().cancelled_owned());
        let task = Box::pin(task);
        self.tracker.spawn(async move {
            tokio::select! {
                biased;
                () = cancelled => None,
                output = task => Some(output),
            }
        })
    }

    pub(crate) fn is_ending(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Waits until the tasks have ended by themselves.
    pub(crate) async fn finished(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }

    /// Gives the tasks `grace` to end by themselves, then ends them, and waits until all are gone.
    pub(crate) async fn end(&self, grace: Duration) {
        if !grace.is_zero() {
            let _ = tokio::time::timeout(grace, self.finished()).await;
        }
        self.cancel.cancel();
        self.finished().await;
    }
}
