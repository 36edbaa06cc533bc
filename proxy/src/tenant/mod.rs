//! Everything that belongs to one client of the proxy: its policy, secrets, answers, holds and connections.

mod refusals;
mod secret_values;
mod secrets;
mod settings;
mod takeover;

use std::path::PathBuf;
use std::sync::Arc;

use self::refusals::RecentRefusals;
pub(crate) use self::refusals::Refused;
pub(crate) use self::secret_values::{MAX_SECRET_BYTES, SecretStore, read_credentials};
pub(crate) use self::settings::{Changes, LiveSettings, Settings};
use self::takeover::Takeover;
use crate::budget::{Budget, SharedLimits};
use crate::hold::{Answers, Attributor, Board, Holds, LfsUploads, SpoolStore, WithheldWrites};
use crate::metrics::RequestCounts;

/// A proxy has one tenant, or else one for each client that logs in.
///
/// `P` is the pool of connections to origin servers. `outbound` defines it, and uses `Tenant<Pool>`. That coerces to
/// plain `Tenant`, through which `admission` and the approvers cannot reach a connection.
pub(crate) struct Tenant<P: ?Sized = dyn Send + Sync> {
    /// The `run` of this tenant's audit lines and holds.
    pub(crate) run: String,
    pub(crate) settings: Arc<LiveSettings>,
    pub(crate) answers: Arc<Answers>,
    pub(crate) holds: Holds,
    pub(crate) attributor: Attributor,
    pub(crate) withheld: WithheldWrites,
    pub(crate) lfs_uploads: Arc<LfsUploads>,
    pub(crate) refusals: RecentRefusals,
    /// The bodies of held requests.
    pub(crate) spools: SpoolStore,
    pub(crate) takeover: Takeover,
    pub(crate) budget: Arc<Budget>,
    pub(crate) counts: RequestCounts,
    pub(crate) pool: P,
}

/// What all tenants of a proxy have in common.
pub(crate) struct Common {
    pub(crate) run: String,
    /// The state folder, in which large held bodies are kept too.
    pub(crate) state: PathBuf,
    pub(crate) board: Arc<Board>,
    /// The memory for requests that are under way.
    pub(crate) request_bytes: u64,
    pub(crate) shared_limits: SharedLimits,
}

impl<P> Tenant<P> {
    /// The tenant is the client that `answers` belong to.
    pub(crate) fn new(
        common: &Common,
        settings: Arc<Settings>,
        answers: Answers,
        pool: P,
    ) -> Arc<Self> {
        let shared = answers.client().map(|_| &common.shared_limits);
        let answers = Arc::new(answers);
        Arc::new(Self {
            run: common.run.clone(),
            holds: Holds::new(common.run.clone(), answers.clone(), common.board.clone(), shared),
            settings: LiveSettings::new(settings).into(),
            answers,
            attributor: Attributor::default(),
            withheld: WithheldWrites::default(),
            lfs_uploads: Arc::default(),
            refusals: RecentRefusals::default(),
            spools: SpoolStore::new(&common.state, shared),
            takeover: Takeover::default(),
            budget: Budget::new(common.request_bytes, shared),
            counts: RequestCounts::default(),
            pool,
        })
    }
}

impl<P: ?Sized> Tenant<P> {
    /// The client's name, if clients log in.
    pub(crate) fn client(&self) -> Option<&str> {
        self.answers.client()
    }
}
