//! Puts a proxy together, and stops it.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hb_audit::Rotation;
use hb_policy::{Authority, Host, Keep};
use hb_prompt::Terminal;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::admission::{Admission, Gate};
use crate::approvers::streams::{Calls, SandboxCalls};
use crate::approvers::{ApproverTasks, ControlTarget, Powers, UnseenHolds};
use crate::audit::{AuditLog, expiry};
use crate::budget::{RUN_REQUEST_BYTES, SERVICE_REQUEST_BYTES, SharedLimits};
use crate::clients::{ClientOptions, Clients, Loader};
use crate::digest::random_id;
use crate::error::Error;
use crate::hold::{Answers, Approvers, Board};
use crate::inbound::ca::{Ca, CaFiles};
use crate::inbound::{Entrance, Server, tcp};
use crate::lifecycle::Lifecycle;
use crate::machine::ThisMachine;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::outbound::Dialer;
use crate::report::Reporter;
use crate::resolve::Resolver;
use crate::state;
use crate::tenant::{Common, Settings};
use crate::usage::Usage;

/// The default size at which the audit log starts a new file.
const AUDIT_FILE_BYTES: u64 = 64 << 20;

/// The size of a run's log at which requests are refused. Deleting lines instead would let a flood erase receipts.
const RUN_AUDIT_QUOTA_BYTES: u64 = 1 << 30;

/// A running proxy. It listens nowhere by itself: the caller brings the connections.
pub struct Proxy {
    pub(crate) server: Arc<Server>,
    approvers: ApproverTasks,
    sandbox: Option<SandboxCalls>,
    state: PathBuf,
    private_paths: Vec<PathBuf>,
}

/// Whom a proxy serves.
#[derive(Debug)]
pub(crate) enum Role {
    /// One run, which gets its own CA and audit log.
    Run { sandbox: Option<SandboxCalls>, prompt: Prompt },
    /// Whoever connects to one of `ports`. The CA and the audit log survive a restart.
    Service { ports: Vec<u16>, clients: ClientOptions, ca: CaFiles, has_approval_page: bool },
}

/// When holds are asked about at the terminal, if there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompt {
    /// Beside a control socket too, if stdin is the terminal. Otherwise another program is in charge of the run.
    BesideSocket,
    /// Only if there is no control socket.
    WithoutSocket,
    /// Not at all.
    Never,
}

impl Proxy {
    /// Starts a proxy for one run, with a new CA whose key stays in memory.
    ///
    /// It must be called inside a Tokio runtime.
    pub fn start(options: &Options) -> Result<Self, Error> {
        Self::start_as(Role::Run { sandbox: None, prompt: Prompt::WithoutSocket }, options)
    }

    /// The same, with `connect` and `exec` on the control socket.
    #[doc(hidden)]
    pub fn start_for_sandbox(options: &Options, prompt: Prompt) -> Result<(Self, Calls), Error> {
        let (sandbox, calls) = tokio::sync::mpsc::unbounded_channel();
        Ok((Self::start_as(Role::Run { sandbox: Some(sandbox), prompt }, options)?, calls))
    }

    pub(crate) fn start_as(role: Role, options: &Options) -> Result<Self, Error> {
        let metrics = Arc::<Metrics>::default();
        let (clients, request_bytes) = match &role {
            Role::Run { .. } => (ClientOptions::default(), RUN_REQUEST_BYTES),
            Role::Service { clients, .. } => (clients.clone(), SERVICE_REQUEST_BYTES),
        };
        let tls_names = clients.tls_name.clone();
        let mut loader = Loader::new(&options.policy, clients)?;
        let resolver = Arc::new(Resolver::new(&options.resolve, options.dns));
        let dialer =
            Dialer::new(options.upstream_ca.as_deref(), resolver.clone(), metrics.clone())?;
        let state = state::folder(options)?;
        loader.read_own_policies(&state)?;
        let run = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_id(8));
        let audit_path = role.audit_path(options, &state, &run)?;
        let rotation = role.audit_rotation(options);
        let terminal = role.terminal(options);
        let can_ask = role.is_answered_elsewhere(options) || terminal.is_some();
        let (ca, own_ports, sandbox) = match role {
            Role::Run { sandbox, .. } => (Ca::in_memory()?, Vec::new(), sandbox),
            Role::Service { ports, ca, .. } => {
                state::keep_out_of_git(&state)?;
                (ca.load(&state)?, ports, None)
            }
        };
        let keep = if options.audit_query_values { Keep::PlainValues } else { Keep::Names };
        let lifecycle = Lifecycle::default();
        let admission = Admission {
            resolver,
            machine: ThisMachine::new([own_ports, options.closed_port.clone()].concat()),
            audit: AuditLog::open(&audit_path, rotation, keep)?.into(),
            reporter: Reporter::default(),
            stopping: lifecycle.stopping.clone(),
        };

        let mut private_paths: Vec<_> = options.policy.files().map(Path::to_owned).collect();
        private_paths.extend(options.control.clone().into_iter().chain(state::home()));
        private_paths.extend_from_slice(&loader.shared_settings().secrets.files);
        private_paths.extend(hb_audit::files(&audit_path));
        private_paths.push(state.clone());

        let approvers = if can_ask { Approvers::Available } else { Approvers::None };
        let answers = Answers::new(&state, options.answer_days);
        let common = Common {
            run,
            state: state.clone(),
            board: Board::new(approvers, &loader.shared_settings().limits).into(),
            request_bytes,
            shared_limits: SharedLimits::default(),
        };
        let server = Arc::new(Server {
            clients: Clients::new(loader, common, answers, metrics.clone()),
            admission: admission.into(),
            dialer: dialer.into(),
            ca,
            tls_names,
            metrics,
            lifecycle,
            turning_away: Usage::default(),
            strangers: Default::default(),
            shows_refusals: sandbox.is_some() && !options.policy.for_browser,
        });
        let proxy =
            Self { server, approvers: ApproverTasks::default(), sandbox, state, private_paths };
        if let Some(path) = &options.control {
            let unseen_holds =
                if terminal.is_some() { UnseenHolds::Ignore } else { UnseenHolds::Warn };
            proxy.approvers.listen(proxy.control_target(Powers::All), path, unseen_holds)?;
        }
        if let Some(terminal) = terminal {
            proxy.approvers.prompt(proxy.control_target(Powers::All), terminal)?;
        }
        proxy.start_background_tasks(options);
        Ok(proxy)
    }

    /// Serves a client that knows that it speaks to a proxy. The client gets a task of its own.
    pub fn serve(&self, client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        self.server.serve(client, Entrance::Proxy);
    }

    /// Serves a client that believes it has connected to `port` of the origin server.
    pub fn serve_direct(
        &self,
        client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        port: u16,
    ) {
        self.server.serve(client, Entrance::Origin(port));
    }

    /// The id that this proxy's holds and audit lines carry.
    pub fn run(&self) -> &str {
        &self.server.clients.anonymous().run
    }

    /// The certificate that clients must trust, in PEM.
    pub fn ca_pem(&self) -> &str {
        self.server.ca.pem()
    }

    /// The Base64 SHA-256 of that certificate's public key.
    pub fn ca_spki(&self) -> String {
        self.server.ca.spki_hash()
    }

    /// The ports of this machine's loopback that the policy opens.
    pub fn loopback_ports(&self) -> Vec<u16> {
        self.settings().policy.loopback_ports(std::time::SystemTime::now())
    }

    /// Whether the policy marks any site `inspect = false`.
    #[doc(hidden)]
    pub fn has_uninspected_sites(&self) -> bool {
        self.settings().has_uninspected_sites
    }

    /// The sites that the policy lists under `[[tcp]]`.
    #[doc(hidden)]
    pub fn tcp_sites(&self) -> Vec<Authority> {
        self.settings().policy.tcp_sites(std::time::SystemTime::now())
    }

    /// Logs and reports that a program in the sandbox found no listener for `host`.
    #[doc(hidden)]
    pub fn report_unlisted_tcp(&self, host: Host, port: Option<u16>) {
        let Server { admission, clients, .. } = &*self.server;
        let gate = Gate::new(admission.clone(), clients.anonymous().clone());
        tcp::report_unlisted(&gate, &self.settings(), host, port);
    }

    /// The variables that stand in for secrets in the sandbox.
    #[doc(hidden)]
    pub fn placeholder_names(&self) -> Vec<String> {
        self.settings().secrets.placeholder_names().map(String::from).collect()
    }

    /// Whether `text` has one of the secrets that the proxy adds.
    #[doc(hidden)]
    pub fn has_secret(&self, text: &str) -> bool {
        self.settings().redact(text) != text
    }

    /// Serves `hb-supervisor exec` and `reload`, and nothing else, on the abstract Unix socket `name`.
    #[doc(hidden)]
    pub fn listen_for_commands(&self, name: &str) -> Result<(), Error> {
        let path = &PathBuf::from(format!("\0{name}"));
        self.approvers.listen(
            self.control_target(Powers::AttachAndReload),
            path,
            UnseenHolds::Ignore,
        )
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
        self.server.lifecycle.stop_request.cancelled().await;
    }

    /// Closes every connection, settles every hold and removes the control socket.
    pub async fn shutdown(&self) {
        self.server.lifecycle.end().await;
        self.server.clients.board().close_events();
        self.approvers.end().await;
    }

    /// Those of `--policy`.
    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.server.clients.anonymous().settings.current()
    }

    pub(crate) fn control_target(&self, powers: Powers) -> Arc<ControlTarget> {
        Arc::new(ControlTarget {
            clients: self.server.clients.clone(),
            sandbox: self.sandbox.clone(),
            stop_request: self.server.lifecycle.stop_request.clone(),
            powers,
        })
    }

    fn start_background_tasks(&self, options: &Options) {
        let background = &self.server.lifecycle.background;
        let settings = self.server.clients.anonymous().settings.clone();
        background.spawn(async move { settings.notify_at_each_expiry().await });
        if self.server.clients.are_named() {
            background.spawn(self.server.clients.clone().follow_files());
        }
        let admission = self.server.admission.clone();
        background.spawn(async move { admission.audit.retry_while_failing().await });
        let days = options.audit_days.unwrap_or(expiry::DEFAULT_DAYS);
        background.spawn(expiry::daily(self.state.clone(), days));
    }
}

impl Role {
    fn terminal(&self, options: &Options) -> Option<Terminal> {
        let may_prompt = match self {
            Self::Run { prompt: Prompt::Never, .. } => false,
            Self::Run { prompt: Prompt::BesideSocket, .. } if std::io::stdin().is_terminal() => {
                true
            }
            _ => !self.is_answered_elsewhere(options),
        };
        may_prompt.then(Terminal::open).flatten()
    }

    fn is_answered_elsewhere(&self, options: &Options) -> bool {
        options.control.is_some() || matches!(self, Self::Service { has_approval_page: true, .. })
    }

    fn audit_path(&self, options: &Options, state: &Path, run: &str) -> Result<PathBuf, Error> {
        match (&options.audit, self) {
            (Some(path), _) => Ok(path.clone()),
            (None, Self::Service { .. }) => Ok(state.join(hb_audit::FILE_NAME)),
            (None, Self::Run { .. }) => {
                let folder = state.join("runs").join(run);
                state::create_private(&folder)?;
                Ok(folder.join(hb_audit::FILE_NAME))
            }
        }
    }

    fn audit_rotation(&self, options: &Options) -> Rotation {
        let default_quota = match (self, options.audit_keep) {
            (Self::Run { .. }, None) => RUN_AUDIT_QUOTA_BYTES,
            _ => u64::MAX,
        };
        Rotation {
            file_bytes: options.audit_bytes.unwrap_or(AUDIT_FILE_BYTES),
            kept_files: options.audit_keep,
            quota_bytes: options.audit_max_bytes.unwrap_or(default_quota),
        }
    }
}
