//! Who the proxy's clients are, and the tenant of each.
//!
//! Unless clients log in, all of them are one tenant with no name. Otherwise that tenant only serves connections until
//! they have logged in, and each client gets a tenant of its own at its first request.

mod certificates;
mod logins;
mod policies;
mod roster;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use hb_audit::{PolicyEvent, PolicyInForce};
use hb_policy::Host;
use rustls::server::danger::ClientCertVerifier;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::logins::MIN_PASSWORD_BYTES;
pub(crate) use self::roster::{Credential, Loader};
use self::roster::{Reread, Roster};
use crate::audit::AuditLog;
use crate::error::Error;
use crate::hold::{Answers, Board};
use crate::metrics::Metrics;
use crate::outbound::Pool;
use crate::refusal::{Code, Refusal};
use crate::tenant::{Common, Settings, Tenant};
use crate::{lock, state};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Changed files are read once they have stayed the same for this long, or after that many tries.
const SETTLING_TIME: Duration = Duration::from_millis(200);
const SETTLING_TRIES: usize = 5;

/// A CA may give each sandbox a new name. So a client with no login is forgotten when it was not used for this long.
const FORGET_AFTER: Duration = Duration::from_hours(24);

/// How the clients of `hb-proxy serve` are told apart.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[command(group = clap::ArgGroup::new("named").multiple(true))]
pub(crate) struct ClientOptions {
    /// Serve clients that log in with a user:password line of this file
    #[arg(long, value_name = "FILE", group = "named")]
    client_auth: Option<PathBuf>,
    /// Serve clients with a TLS certificate from a CA in this file, which may have CRLs too
    #[arg(long, value_name = "FILE", group = "named")]
    client_ca: Option<PathBuf>,
    /// A name under which clients reach this proxy over TLS. Repeat it for more [default: 127.0.0.1]
    #[arg(long, value_name = "HOST", value_parser = parse_host)]
    pub(crate) tls_name: Vec<Host>,
    /// NAME.toml in this folder is the policy of the client NAME. One with no file has --policy
    #[arg(long, value_name = "DIR", requires = "named")]
    pub(crate) policies: Option<PathBuf>,
    /// The secrets of those policies are the files of NAME/ in this folder [default: --policies]
    #[arg(long, value_name = "DIR", requires = "policies")]
    client_secrets: Option<PathBuf>,
}

pub(crate) struct Clients {
    common: Common,
    anonymous: Arc<Tenant<Pool>>,
    are_named: bool,
    current: Mutex<Current>,
    /// Notified when the logins or the CAs have been read again.
    access_changes: watch::Sender<()>,
    /// Locked for the whole of a reload, so that an older version cannot replace a newer one.
    loader: Mutex<Loader>,
    metrics: Arc<Metrics>,
    /// Where each reload is recorded.
    log: OnceLock<Arc<AuditLog>>,
}

struct Current {
    roster: Arc<Roster>,
    named: HashMap<String, Named>,
}

struct Named {
    tenant: Arc<Tenant<Pool>>,
    last_used: Instant,
    _expiries: AbortOnDropHandle<()>,
}

impl ClientOptions {
    pub(crate) fn are_named(&self) -> bool {
        self.client_auth.is_some() || self.client_ca.is_some()
    }
}

impl Clients {
    /// `answers` are those of the state folder itself.
    pub(crate) fn new(
        loader: Loader,
        common: Common,
        answers: Answers,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        let roster = loader.roster();
        common.shared_limits.set(&roster.shared.limits);
        Arc::new(Self {
            anonymous: Tenant::new(&common, roster.shared.clone(), answers, Pool::new()),
            common,
            are_named: roster.logins.is_some() || roster.authorities.is_some(),
            current: Current { roster, named: HashMap::new() }.into(),
            access_changes: watch::Sender::new(()),
            loader: loader.into(),
            metrics,
            log: OnceLock::new(),
        })
    }

    /// Whether clients must log in.
    pub(crate) fn are_named(&self) -> bool {
        self.are_named
    }

    /// The tenant with no name. It has the settings of `--policy`.
    pub(crate) fn anonymous(&self) -> &Arc<Tenant<Pool>> {
        &self.anonymous
    }

    pub(crate) fn board(&self) -> &Arc<Board> {
        &self.common.board
    }

    /// The tenant of the client that `credential` proves to be.
    pub(crate) fn identify(&self, credential: &Credential) -> Option<Arc<Tenant<Pool>>> {
        let mut roster = self.roster();
        loop {
            // Verifying a certificate is too slow to do under the lock.
            let name = roster.name_of(credential)?;
            let mut current = lock(&self.current);
            if Arc::ptr_eq(&roster, &current.roster) {
                return Some(self.tenant_in(&mut current, name));
            }
            roster = current.roster.clone();
        }
    }

    /// Verifies clients' certificates, if there is a CA for them.
    pub(crate) fn verifier(&self) -> Option<Arc<dyn ClientCertVerifier>> {
        Some(self.roster().authorities.as_ref()?.verifier())
    }

    pub(crate) fn watch_access(&self) -> watch::Receiver<()> {
        self.access_changes.subscribe()
    }

    /// The tenant with this name, if it has been used, or with `None` the one with no name.
    pub(crate) fn tenant(&self, name: Option<&str>) -> Option<Arc<Tenant>> {
        let Some(name) = name else { return Some(self.anonymous.clone()) };
        Some(lock(&self.current).named.get(name)?.tenant.clone())
    }

    /// The same, but a client that has a login gets its tenant now.
    pub(crate) fn tenant_or_new(&self, name: &str) -> Option<Arc<Tenant>> {
        let mut current = lock(&self.current);
        let is_known = current.named.contains_key(name) || current.roster.has_login(name);
        is_known.then(|| self.tenant_in(&mut current, name.into()) as _)
    }

    pub(crate) fn tenants(&self) -> Vec<Arc<Tenant>> {
        let current = lock(&self.current);
        let named = current.named.values().map(|named| &named.tenant);
        named.chain([&self.anonymous]).map(|tenant| tenant.clone() as _).collect()
    }

    /// The answers of every tenant, and those that are saved for clients that have none.
    pub(crate) fn answers(&self) -> std::io::Result<Vec<Arc<Answers>>> {
        let mut all: Vec<_> = self.tenants().iter().map(|tenant| tenant.answers.clone()).collect();
        for name in state::clients(&self.common.state).names()? {
            if self.tenant(Some(&name)).is_none() {
                all.push(self.anonymous.answers.for_client(&self.common.state, &name).into());
            }
        }
        all.sort_by(|a, b| a.client().cmp(&b.client()));
        Ok(all)
    }

    /// The clients whose own policy is broken or gone.
    pub(crate) fn without_usable_policy(&self) -> Vec<String> {
        let roster = self.roster();
        let refused = roster.own.iter().filter(|(_, settings)| settings.refusal.is_some());
        refused.map(|(name, _)| name.clone()).collect()
    }

    /// Records which policies are in force, now and after each reload.
    pub(crate) fn start_logging(&self, audit: Arc<AuditLog>) {
        let _no_reload = lock(&self.loader);
        let _ = self.log.set(audit);
        self.record(PolicyEvent::Start, None, &self.roster());
    }

    /// Reads every file again. A client's own policy that is unusable is no error: only that client is refused.
    pub(crate) async fn reload(self: &Arc<Self>) -> Result<(), Error> {
        self.reread(Reread::All).await
    }

    /// Reads each file again when it has changed. It never returns.
    pub(crate) async fn follow_files(self: Arc<Self>) {
        let look = async || {
            let clients = self.clone();
            tokio::task::spawn_blocking(move || lock(&clients.loader).changes()).await.ok()?
        };
        loop {
            sleep(POLL_INTERVAL).await;
            self.forget_unused();
            let Some(mut seen) = look().await else { continue };
            for _ in 0..SETTLING_TRIES {
                sleep(SETTLING_TIME).await;
                match look().await {
                    Some(newer) if newer != seen => seen = newer,
                    _ => break,
                }
            }
            if let Err(error) = self.reread(Reread::Changed).await {
                tracing::error!("the old version stays in force: {error}");
            }
        }
    }

    async fn reread(self: &Arc<Self>, which: Reread) -> Result<(), Error> {
        let clients = self.clone();
        let reading = tokio::task::spawn_blocking(move || {
            let mut loader = lock(&clients.loader);
            let result = loader.reread(which);
            clients.put_in_force(loader.roster());
            result
        });
        let result = reading.await.unwrap_or_else(|error| Err(Error::system(error, "try again")));
        self.metrics.count_reload(&result);
        result
    }

    fn put_in_force(&self, roster: Arc<Roster>) {
        let old = self.roster();
        self.record(PolicyEvent::Reload, Some(&old), &roster);
        self.common.shared_limits.set(&roster.shared.limits);
        self.anonymous.settings.replace(roster.shared.clone());
        let mut current = lock(&self.current);
        current.named.retain(|name, Named { tenant, .. }| {
            // Whether a certificate still counts is decided for each connection.
            let stays = roster.has_login(name) || roster.authorities.is_some();
            tenant.settings.replace(if stays { roster.settings_of(name) } else { removed() });
            stays
        });
        let has_same_access = roster.has_access_of(&old);
        current.roster = roster;
        drop(current);
        if !has_same_access {
            self.access_changes.send_replace(());
        }
    }

    /// Writes a line for each policy of `new` that `old` lacks.
    fn record(&self, event: PolicyEvent, old: Option<&Roster>, new: &Roster) {
        let Some(log) = self.log.get() else { return };
        let write = |client: Option<&String>, settings: &Settings| {
            let (run, client) = (self.common.run.clone(), client.cloned());
            log.write_policy(event, PolicyInForce { run, client, hashes: settings.hashes.clone() });
        };
        if old.is_none_or(|old| !Arc::ptr_eq(&old.shared, &new.shared)) {
            write(None, &new.shared);
        }
        let earlier = old.into_iter().flat_map(|old| old.own.keys());
        for name in new.own.keys().chain(earlier.filter(|name| !new.own.contains_key(*name))) {
            let settings = new.settings_of(name);
            if old.is_none_or(|old| {
                old.own.get(name).map(|own| &own.hashes) != Some(&settings.hashes)
            }) {
                write(Some(name), &settings);
            }
        }
    }

    fn roster(&self) -> Arc<Roster> {
        lock(&self.current).roster.clone()
    }

    fn tenant_in(&self, current: &mut Current, name: String) -> Arc<Tenant<Pool>> {
        let named = current.named.entry(name).or_insert_with_key(|name| {
            let answers = self.anonymous.answers.for_client(&self.common.state, name);
            let settings = current.roster.settings_of(name);
            let tenant = Tenant::new(&self.common, settings, answers, Pool::new());
            let settings = tenant.settings.clone();
            let expiries = tokio::spawn(async move { settings.notify_at_each_expiry().await });
            Named { tenant, last_used: Instant::now(), _expiries: AbortOnDropHandle::new(expiries) }
        });
        named.last_used = Instant::now();
        named.tenant.clone()
    }

    fn forget_unused(&self) {
        let Current { roster, named } = &mut *lock(&self.current);
        named.retain(|name, Named { tenant, last_used, .. }| {
            last_used.elapsed() < FORGET_AFTER
                || Arc::strong_count(tenant) > 1
                || roster.has_login(name)
        });
    }
}

fn removed() -> Arc<Settings> {
    let cause = "This client has been removed.";
    Settings::refusing(Refusal::new(
        Code::ClientPolicy,
        cause,
        "Ask the proxy's owner for a login.",
    ))
}

/// Whether `name` can stand in a message, a label and a file's name.
fn is_usable_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && hb_policy::inert(name) == name
        && !name.contains(char::is_control)
}

fn parse_host(text: &str) -> Result<Host, &'static str> {
    Host::parse(text.trim()).map_err(|_| "write a name or an address, with no port")
}
