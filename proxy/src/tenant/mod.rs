//! Everything that belongs to one client of the proxy: its policy, secrets, answers, holds and connections.

mod refusals;
mod secrets;
mod settings;
mod takeover;

use std::path::Path;
use std::sync::Arc;

use self::refusals::RecentRefusals;
pub(crate) use self::refusals::Refused;
pub(crate) use self::secrets::read_credentials;
pub(crate) use self::settings::{Changes, LiveSettings, Settings};
use self::takeover::Takeover;
use crate::hold::{Answers, Approvers, Attributor, Holds, LfsUploads, SpoolStore, WithheldWrites};

/// A connection's tenant is chosen once, when the connection is accepted. Today a proxy has one tenant.
///
/// `P` is the pool of connections to origin servers. `outbound` defines it, and uses `Tenant<Pool>`. That coerces to
/// plain `Tenant`, through which `admission` and the approvers cannot reach a connection.
pub(crate) struct Tenant<P: ?Sized = dyn Send + Sync> {
    /// The `run` of this tenant's audit lines and holds.
    pub(crate) label: String,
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
    pub(crate) pool: P,
}

impl<P> Tenant<P> {
    /// Large held bodies are kept in the `state` folder.
    pub(crate) fn new(
        label: String,
        settings: LiveSettings,
        answers: Answers,
        approvers: Approvers,
        state: &Path,
        pool: P,
    ) -> Arc<Self> {
        let answers = Arc::new(answers);
        let limits = settings.current().limits;
        Arc::new(Self {
            holds: Holds::new(label.clone(), answers.clone(), approvers, &limits),
            label,
            settings: settings.into(),
            answers,
            attributor: Attributor::default(),
            withheld: WithheldWrites::default(),
            lfs_uploads: Arc::default(),
            refusals: RecentRefusals::default(),
            spools: SpoolStore::new(state),
            takeover: Takeover::default(),
            pool,
        })
    }
}
