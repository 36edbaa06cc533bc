//! What an adapter's sandbox may reach, as a policy that narrows the project's.
//!
//! While the page loads, it may read any site that the project allows, so that it gets its scripts.
//! Before the adapter's code runs, that is narrowed to its own sites and its grants.

use std::sync::Mutex;

use hb_api::request::site::Grant;
use hb_api::{Code, Fault, Result, clip};
use hb_policy::{ListingKind, PolicyBuilder, Target, Tier, Unlisted};
use hb_run::Run;
use hb_store::adapter::grants::{self, Readable};
use hb_store::lock;

use super::job::AdapterJob;

pub(super) struct SiteAccess {
    state: Mutex<AccessState>,
    /// Held while the proxy reloads, so that an older policy cannot replace a newer one.
    reloading: tokio::sync::Mutex<()>,
}

#[derive(Clone, Default)]
struct AccessState {
    has_account: bool,
    /// The grants that the latest policy was made from.
    grants: Vec<Grant>,
    /// The sites that need no grant: the adapter's domain, and the site that this has redirected to.
    own_sites: Vec<String>,
    is_confined: bool,
}

impl SiteAccess {
    pub(super) fn new(job: &AdapterJob) -> Self {
        let state = AccessState {
            own_sites: job.adapter.domain().into_iter().collect(),
            ..AccessState::default()
        };
        Self { state: Mutex::new(state), reloading: tokio::sync::Mutex::default() }
    }

    pub(super) fn note_account(&self) {
        lock(&self.state).has_account = true;
    }

    pub(super) fn own_sites(&self) -> Vec<String> {
        lock(&self.state).own_sites.clone()
    }

    pub(super) fn has_applied(&self, grants: &[Grant]) -> bool {
        lock(&self.state).grants == grants
    }

    /// The narrowing policy for the present grants. `None` if the project's policy alone applies.
    pub(super) fn policy(&self, job: &AdapterJob, run: &Run) -> Result<Option<String>> {
        let grants = job.grants(run.records())?;
        let state = {
            let mut state = lock(&self.state);
            state.grants = grants;
            state.clone()
        };
        let readable =
            if state.is_confined { Readable::Only(&state.own_sites) } else { Readable::AnySite };
        let policy = match job.adapter.is_read_only {
            true => Some(grants::narrowing(&state.grants, readable, &run.info.policy())),
            false => state.has_account.then(|| login_policy(run, readable)),
        };
        Ok(policy.map(|policy| policy.to_toml()))
    }

    /// Has the proxy apply the present grants.
    pub(super) async fn apply(&self, job: &AdapterJob, run: &Run) -> Result<()> {
        let _reloading = self.reloading.lock().await;
        match self.policy(job, run)? {
            Some(policy) => run.control.narrow(&policy).await,
            None => Ok(()),
        }
    }

    /// Checks that the loaded page, at `url`, belongs to the adapter. Then it closes the other sites.
    pub(super) async fn confine(&self, job: &AdapterJob, run: &Run, url: &str) -> Result<()> {
        let site = Target::parse(url).ok().map(|url| url.host_header());
        let is_granted = |site: &String| {
            lock(&self.state)
                .grants
                .iter()
                .any(|grant| grant.kind == Grant::HOST && grant.target == *site)
        };
        let is_own = site.as_ref().is_some_and(|site| job.adapter.serves(site) || is_granted(site));
        if job.adapter.start.is_some() && !is_own {
            let site = clip(site.as_deref().unwrap_or(url), 300);
            let message = format!("Its domain led to {site}, so the adapter did not run.");
            let next = "If that is a login, give --account. If the site has moved, change the adapter's domain.";
            return Err(Fault::new(Code::WrongTarget, message, next));
        }
        {
            let mut state = lock(&self.state);
            state.own_sites.extend(site);
            state.is_confined = true;
        }
        self.apply(job, run).await
    }
}

/// For an adapter that may write and has an account. A remembered approval of an unlisted site does not
/// count under it, so the login cannot be carried there without a new question.
fn login_policy(run: &Run, readable: Readable<'_>) -> PolicyBuilder {
    let (unlisted, own_sites) = match readable {
        Readable::Only(sites) if run.login.asks_about_unlisted_sites() => (Unlisted::Ask, sites),
        Readable::Only(sites) => (Unlisted::ReadOnly, sites),
        Readable::AnySite => (Unlisted::ReadOnly, &[][..]),
    };
    let project = run.info.policy();
    let now = jiff::Timestamp::now();
    let listings = project.listings().into_iter();
    let listed = listings
        .filter(|listing| listing.kind != ListingKind::Tier(Tier::Blocked) && listing.is_live(now));
    let login_sites =
        run.login.hosts().into_iter().flatten().flat_map(|host| [format!("*.{host}"), host]);
    let mut policy = PolicyBuilder::new(unlisted);
    for site in
        listed.map(|listing| listing.site).chain(own_sites.iter().cloned()).chain(login_sites)
    {
        // A narrowing policy opens nothing, so this only leaves the site's writes to the project's policy.
        // A name that no policy can list, such as `*.` before an address, stays unlisted.
        let _ = policy.list(Tier::Writable, &site);
    }
    policy.open_addresses_of(&project);
    policy
}
