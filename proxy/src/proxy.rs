//! Starts and stops a proxy.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_policy::Keep;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

use crate::access::Logins;
use crate::audit::{Audit, Rotation, expiry, files};
use crate::budget::Budget;
use crate::ca::Ca;
use crate::client::{self, Stream};
use crate::control::Control;
use crate::control::inward::{Calls, Door};
use crate::digest::random_id;
use crate::error::Error;
use crate::gateway::{Gateway, Tasks};
use crate::hold::Holds;
use crate::machine::ThisMachine;
use crate::metrics::{Gauge, Metrics};
use crate::options::Options;
use crate::refusal::Refusal;
use crate::resolve::Resolver;
use crate::settings::Settings;
use crate::upstream::Upstream;
use crate::{console, state};

/// The size at which the audit log begins a new file, unless another is given.
const AUDIT_BYTES: u64 = 64 << 20;

/// The size at which a run takes no further request. Deleting lines instead would let a flood erase receipts.
const RUN_AUDIT_BYTES: u64 = 1 << 30;

/// The clients that are being told why they are not served. More are just dropped.
const MAX_TURNING_AWAY: usize = 256;

/// How long an approved write may take to finish once the proxy is told to stop.
const WRITE_GRACE: Duration = Duration::from_secs(2);

/// A running proxy. It listens nowhere by itself: the caller brings the connections.
pub struct Proxy {
    pub(crate) gateway: Arc<Gateway>,
    control: Control,
    /// What runs beside the clients, and holds up no stop.
    chores: Tasks,
    turning_away: Gauge,
    run: String,
    state: PathBuf,
    private_paths: Vec<PathBuf>,
}

/// Whom a proxy serves.
#[derive(Debug)]
pub(crate) enum Role {
    /// One run, which gets a CA and a log of its own.
    Run { door: Option<Door> },
    /// Whoever connects to a port. The CA and the log last from start to start.
    Service { ports: Vec<u16>, logins: Option<Logins> },
}

impl Proxy {
    /// Starts a proxy for one run, with a new CA whose key stays in memory.
    ///
    /// It must be called inside a Tokio runtime.
    pub fn start(options: &Options) -> Result<Self, Error> {
        Self::start_as(Role::Run { door: None }, options)
    }

    /// The same, with `connect` and `exec` on the control socket.
    #[doc(hidden)]
    pub fn start_for_sandbox(options: &Options) -> Result<(Self, Calls), Error> {
        let (door, calls) = tokio::sync::mpsc::unbounded_channel();
        Ok((Self::start_as(Role::Run { door: Some(door) }, options)?, calls))
    }

    pub(crate) fn start_as(role: Role, options: &Options) -> Result<Self, Error> {
        let settings = Arc::new(Settings::load(&options.policy)?);
        let resolver = Arc::new(Resolver::new(&options.resolve, options.dns));
        let metrics = Arc::<Metrics>::default();
        let is_run = matches!(role, Role::Run { .. });
        let budget = if is_run { Budget::for_run() } else { Budget::for_service() };
        let extra_ca = options.upstream_ca.as_deref();
        let upstream = Upstream::new(extra_ca, resolver.clone(), metrics.clone(), budget.clone())?;
        let state = state::folder(options)?;
        let run = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_id(8));
        let audit = match (&options.audit, &role) {
            (Some(path), _) => path.clone(),
            (None, Role::Service { .. }) => state.join(files::NAME),
            (None, Role::Run { .. }) => {
                let folder = state.join("runs").join(&run);
                state::make_private(&folder)?;
                folder.join(files::NAME)
            }
        };
        let (ca, proxy_ports, logins, door) = match role {
            Role::Run { door } => (Ca::in_memory()?, Vec::new(), None, door),
            Role::Service { ports, logins } => {
                state::keep_out_of_git(&state)?;
                (Ca::kept(&state, &ca_path(&state))?, ports, logins, None)
            }
        };
        let terminal = options.control.is_none().then(console::Terminal::open).flatten();
        let attended = options.control.is_some() || terminal.is_some();
        let rotation =
            Rotation {
                bytes: options.audit_bytes.unwrap_or(AUDIT_BYTES),
                keep: options.audit_keep,
                most: options.audit_max_bytes.unwrap_or(
                    if is_run && options.audit_keep.is_none() { RUN_AUDIT_BYTES } else { u64::MAX },
                ),
            };
        let keep = if options.audit_query_values { Keep::PlainValues } else { Keep::Names };
        let gateway = Arc::new(Gateway {
            policy_source: Mutex::new(options.policy.clone()),
            settings: watch::Sender::new(settings.clone()),
            logins,
            ca,
            resolver,
            machine: ThisMachine::new([proxy_ports, options.closed_port.clone()].concat()),
            holds: Holds::new(run.clone(), &state, attended, &settings.limits, options.answer_days),
            login: Default::default(),
            upstream,
            budget,
            audit: Audit::open(&audit, rotation, keep, &run, metrics.clone())?,
            metrics,
            clients: Default::default(),
            writes: Default::default(),
            door,
            stop_request: Default::default(),
            stopping: Default::default(),
            told: Mutex::default(),
        });
        let control = Control::start(&gateway, options.control.as_deref(), terminal)?;
        let (chores, watching) = (Tasks::default(), gateway.clone());
        chores.spawn(async move { watching.watch_expiry().await });
        let log = gateway.audit.clone();
        chores.spawn(async move { log.retry_while_failing().await });
        chores.spawn(expiry::daily(
            state.clone(),
            options.audit_days.unwrap_or(expiry::DEFAULT_DAYS),
        ));
        let mut private_paths: Vec<_> = options.policy.files().map(Path::to_owned).collect();
        private_paths.extend(options.control.clone().into_iter().chain(state::home()));
        private_paths.extend(settings.secret_files.iter().cloned().chain(files::all(&audit)));
        private_paths.push(state.clone());
        Ok(Self {
            gateway,
            control,
            chores,
            turning_away: Gauge::default(),
            run,
            state,
            private_paths,
        })
    }

    /// Serves, in a task of its own, a client that knows it speaks to a proxy.
    pub fn serve(&self, client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        self.admit(client, client::serve_proxied);
    }

    /// Serves a client that takes this connection for one to `port` of the origin.
    pub fn serve_direct(
        &self,
        client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        port: u16,
    ) {
        self.admit(client, |gateway, client| client::serve_direct(gateway, client, port));
    }

    /// The id that this proxy's holds and audit lines carry.
    pub fn run(&self) -> &str {
        &self.run
    }

    /// The certificate that clients must trust, in PEM.
    pub fn ca_pem(&self) -> &str {
        self.gateway.ca.pem()
    }

    /// The Base64 SHA-256 of that certificate's public key.
    pub fn ca_spki(&self) -> String {
        self.gateway.ca.spki_hash()
    }

    /// The ports of this machine's loopback that the policy opens.
    pub fn loopback_ports(&self) -> Vec<u16> {
        self.gateway.settings().policy.loopback_ports(std::time::SystemTime::now())
    }

    /// Whether the policy marks any site `inspect = false`.
    #[doc(hidden)]
    pub fn has_uninspected_sites(&self) -> bool {
        self.gateway.settings().has_uninspected_sites
    }

    /// The state folder.
    pub fn state_folder(&self) -> &Path {
        &self.state
    }

    /// The files and folders that a workload must not reach: policy, secrets, state, log and control socket.
    pub fn private_paths(&self) -> &[PathBuf] {
        &self.private_paths
    }

    /// Waits until a client of the control socket asks for a stop.
    pub async fn stop_requested(&self) {
        self.gateway.stop_request.cancelled().await;
    }

    /// Closes every connection, settles every hold and removes the control socket.
    pub async fn shutdown(&self) {
        self.gateway.clients.end(Duration::ZERO).await;
        self.gateway.writes.end(WRITE_GRACE).await;
        self.gateway.holds.close();
        self.chores.end(Duration::ZERO).await;
        self.control.end().await;
    }

    /// Takes no more requests, refuses those that are held, and gives the rest `stop_seconds` to end.
    pub(crate) async fn drain(&self) {
        let Gateway { stopping, clients, writes, .. } = &*self.gateway;
        stopping.cancel();
        let finished = async { tokio::join!(clients.finished(), writes.finished()) };
        let _ = tokio::time::timeout(self.gateway.settings().limits.stop_time, finished).await;
    }

    /// Tells a client why it is not served.
    pub(crate) fn turn_away(&self, client: impl Stream + 'static, refusal: Refusal) {
        self.gateway.note_turned_away(&refusal);
        if let Some(counted) = self.turning_away.admit(MAX_TURNING_AWAY) {
            self.chores.spawn(async move {
                client::turn_away(client, refusal).await;
                drop(counted);
            });
        }
    }

    fn admit<S: Stream + 'static, F: Future<Output = ()> + Send + 'static>(
        &self,
        client: S,
        serve: impl FnOnce(Arc<Gateway>, S) -> F,
    ) {
        let most = self.gateway.settings().limits.connections;
        let Some(counted) = self.gateway.metrics.connections.admit(most) else {
            return self.turn_away(
                client,
                Refusal::crowded(&format!("The proxy has the {most} that `connections` allows")),
            );
        };
        let serving = serve(self.gateway.clone(), client);
        self.gateway.clients.spawn(async move {
            serving.await;
            drop(counted);
        });
    }

    /// Where a service's CA certificate is.
    pub(crate) fn ca_path(&self) -> PathBuf {
        ca_path(&self.state)
    }
}

fn ca_path(state: &Path) -> PathBuf {
    state.join("ca.pem")
}
