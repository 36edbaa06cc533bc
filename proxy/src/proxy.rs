//! Starts and stops a proxy.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use crate::audit::Audit;
use crate::ca::Ca;
use crate::control::Control;
use crate::digest::random_id;
use crate::error::Error;
use crate::gateway::Gateway;
use crate::hold::{Answers, Holds};
use crate::machine::ThisMachine;
use crate::options::Options;
use crate::resolve::Resolver;
use crate::upstream::Upstream;
use crate::{client, console, state};

/// How long an approved write may take to finish once the proxy is told to stop.
const WRITE_GRACE: Duration = Duration::from_secs(2);

/// A running proxy. It listens nowhere by itself: the caller brings the connections.
pub struct Proxy {
    pub(crate) gateway: Arc<Gateway>,
    control: Control,
    run: String,
    state: PathBuf,
    private_paths: Vec<PathBuf>,
}

/// Whom a proxy serves.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Role {
    /// One run, which gets a CA and a log of its own.
    Run,
    /// Whoever connects to this port. The CA and the log last from start to start.
    Service { port: u16 },
}

impl Proxy {
    /// Starts a proxy for one run, with a new CA whose key stays in memory.
    ///
    /// It must be called inside a Tokio runtime.
    pub fn start(options: &Options) -> Result<Self, Error> {
        Self::start_as(Role::Run, options)
    }

    pub(crate) fn start_as(role: Role, options: &Options) -> Result<Self, Error> {
        let policy = options.policy.load_to_enforce()?;
        let upstream = Upstream::new(options.upstream_ca.as_deref())?;
        let state = state::folder(options)?;
        let run = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_id(8));
        let audit = match (&options.audit, role) {
            (Some(path), _) => path.clone(),
            (None, Role::Service { .. }) => state.join("audit.jsonl"),
            (None, Role::Run) => {
                let folder = state.join("runs").join(&run);
                state::make_private(&folder)?;
                folder.join("audit.jsonl")
            }
        };
        let (ca, proxy_ports) = match role {
            Role::Run => (Ca::in_memory()?, Vec::new()),
            Role::Service { port } => (Ca::kept(&state, &ca_path(&state))?, vec![port]),
        };
        let terminal = options.control.is_none().then(console::Terminal::open).flatten();
        let attended = options.control.is_some() || terminal.is_some();
        let gateway = Arc::new(Gateway {
            policy_source: options.policy.clone(),
            policy: Mutex::new(Arc::new(policy)),
            ca,
            resolver: Resolver::new(&options.resolve, options.dns),
            machine: ThisMachine::new(proxy_ports),
            holds: Holds::new(run.clone(), Answers::new(&state), attended),
            upstream,
            audit: Audit::open(&audit, &run)?,
            clients: Default::default(),
            writes: Default::default(),
            stop_request: Default::default(),
            told: Mutex::default(),
        });
        let control = Control::start(&gateway, options.control.as_deref(), terminal)?;
        let mut private_paths: Vec<_> = options.policy.files().map(Path::to_owned).collect();
        private_paths.extend(options.control.clone().into_iter().chain(state::home()));
        private_paths.extend([state.clone(), audit]);
        Ok(Self { gateway, control, run, state, private_paths })
    }

    /// Serves, in a task of its own, a client that knows it speaks to a proxy.
    pub fn serve(&self, client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        self.gateway.clients.spawn(client::serve_proxied(self.gateway.clone(), Box::new(client)));
    }

    /// Serves a client that takes this connection for one to `port` of the origin.
    pub fn serve_direct(
        &self,
        client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        port: u16,
    ) {
        let gateway = self.gateway.clone();
        self.gateway.clients.spawn(client::serve_tunnel(gateway, Box::new(client), None, port));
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
        self.gateway.policy().loopback_ports(std::time::SystemTime::now())
    }

    /// The state folder.
    pub fn state_folder(&self) -> &Path {
        &self.state
    }

    /// The files and folders that a workload must not reach: policy, state, log and control socket.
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
        self.control.end().await;
    }

    /// Where a service's CA certificate is.
    pub(crate) fn ca_path(&self) -> PathBuf {
        ca_path(&self.state)
    }
}

fn ca_path(state: &Path) -> PathBuf {
    state.join("ca.pem")
}
