//! What all connections of one proxy share.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use hb_policy::{Cleared, Permit, Policy, Reason};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::audit::Audit;
use crate::ca::Ca;
use crate::error::Error;
use crate::hold::Holds;
use crate::lock;
use crate::machine::ThisMachine;
use crate::options::PolicyOptions;
use crate::refusal::{Code, Refusal};
use crate::resolve::Resolver;
use crate::upstream::Upstream;

pub(crate) struct Gateway {
    pub(crate) policy_source: PolicyOptions,
    pub(crate) policy: Mutex<Arc<Policy>>,
    pub(crate) ca: Ca,
    pub(crate) resolver: Resolver,
    pub(crate) machine: ThisMachine,
    pub(crate) holds: Arc<Holds>,
    pub(crate) upstream: Upstream,
    pub(crate) audit: Arc<Audit>,
    pub(crate) clients: Tasks,
    /// Approved writes, which go on when their client leaves.
    pub(crate) writes: Tasks,
    pub(crate) stop_request: CancellationToken,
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
    pub(crate) fn policy(&self) -> Arc<Policy> {
        lock(&self.policy).clone()
    }

    /// Reads the policy again. If that fails, the one in force stays.
    pub(crate) fn reload(&self) -> Result<(), Error> {
        // A pipe that has been read gives an empty policy the second time.
        if let Some(file) = self.policy_source.files().find(|file| file.exists() && !file.is_file())
        {
            let cause =
                format!("{} is no regular file, so it cannot be read again", file.display());
            return Err(Error::usage(cause, "restart with the new policy"));
        }
        let policy = Arc::new(self.policy_source.load_to_enforce()?);
        *lock(&self.policy) = policy;
        Ok(())
    }

    /// Judges `addresses` against the policy and this machine as they are now.
    pub(crate) fn permit(
        &self,
        cleared: &Cleared,
        addresses: &[IpAddr],
    ) -> Result<Permit, Refusal> {
        let machine = self.machine.now().map_err(|error| {
            let cause = format!("The proxy cannot list this machine's own addresses: {error}.");
            Refusal::new(Code::Overloaded, cause, "Try again in a moment.")
        })?;
        Ok(self.policy().permit(cleared, addresses, &machine)?)
    }

    /// Tells the person of a refusal, once for each cause.
    pub(crate) fn tell(&self, refusal: &Refusal, addresses: &[IpAddr]) {
        const REMEMBERED: usize = 1024;
        let fate_of_write = matches!(refusal.code, Code::NotSent | Code::OutcomeUnknown);
        if refusal.code == Code::Denied {
            return;
        }
        let mut told = lock(&self.told);
        if told.len() >= REMEMBERED {
            told.clear();
        }
        if fate_of_write {
            tracing::error!("{}: {} {}", refusal.code.name(), refusal.cause, refusal.next);
        } else if told.insert(refusal.cause.clone()) {
            // The client is not told what a name resolves to, but the person needs it to open it.
            let found = match refusal.code {
                Code::Policy(Reason::PrivateAddress) if !addresses.is_empty() => {
                    format!(" It resolves to {addresses:?}.")
                }
                _ => String::new(),
            };
            tracing::warn!("{}: {}{found} {}", refusal.code.name(), refusal.cause, refusal.next);
        }
    }
}

impl Tasks {
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<T>> {
        self.tracker.spawn(self.cancel.clone().run_until_cancelled_owned(task))
    }

    /// Gives the tasks `grace` to end by themselves, then ends them, and waits until all are gone.
    pub(crate) async fn end(&self, grace: std::time::Duration) {
        self.tracker.close();
        if !grace.is_zero() {
            let _ = tokio::time::timeout(grace, self.tracker.wait()).await;
        }
        self.cancel.cancel();
        self.tracker.wait().await;
    }
}
