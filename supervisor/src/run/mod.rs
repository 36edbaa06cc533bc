//! One run from start to clean-up: a proxy, a sandbox, and the session between them.

mod missing_program;
mod provisions;
mod report;
mod variables;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hb_guest::link::Distance;
use hb_guest::message::{Launch, Start};
use hb_proxy::{Calls, Prompt, Proxy};
use rustix::process::{getegid, geteuid};
use tokio::task::spawn_blocking;

use self::provisions::Provisions;
pub(crate) use self::variables::Variable;
use crate::backend::{Backend, RemovalReason, Started};
use crate::cleanup::{Cleaner, Resource};
use crate::downloads::OutFolder;
use crate::failure::Failure;
use crate::home::Home;
use crate::process::current_exe;
use crate::session::{self, Publication, PublishedPort, STOPPED_STATUS, Session, SessionEnd};
use crate::shared_folder::{
    self, Copies, Exposures, OwnFiles, Requested, Roots, ShareRequest, SharedFolders,
};
use crate::signals::Signals;
use crate::spec::{Limits, SandboxSpec, User};
use crate::{ca, guest_program, live_runs, terminal};

/// After a second signal, how long the search for changed files in the work folder may still take.
const FINAL_SCAN_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct RunOptions {
    pub(crate) argv: Vec<OsString>,
    pub(crate) env: Vec<Variable>,
    pub(crate) has_terminal: bool,
    pub(crate) work: Option<Requested>,
    pub(crate) mounts: Vec<Requested>,
    pub(crate) exposures: Exposures,
    pub(crate) shows_tools: bool,
    /// The name of a home that lasts.
    pub(crate) home: Option<String>,
    pub(crate) published: Vec<Publication>,
    /// Where to save the downloads.
    pub(crate) out: Option<PathBuf>,
    pub(crate) limits: Limits,
    pub(crate) prompt: Prompt,
    pub(crate) proxy: hb_proxy::Options,
}

impl RunOptions {
    fn check_for_another_machine(&self) -> Result<(), Failure> {
        let (flag, help) = match self {
            Self { shows_tools: true, .. } => ("--tools", "put the tools in the image"),
            Self { home: Some(_), .. } => {
                ("--home", "keep what must last in a folder of --mount DIR:rw")
            }
            _ => return Ok(()),
        };
        Err(Failure::new(format!("{flag} needs a sandbox on this machine"), help))
    }
}

/// A run whose proxy has started.
struct Run {
    options: RunOptions,
    roots: Roots,
    proxy: Arc<Proxy>,
}

/// Runs a workload in a sandbox of `backend`, and returns the status to exit with.
pub(crate) async fn run(mut options: RunOptions, backend: impl Backend) -> Result<u8, Failure> {
    let mut signals = Signals::watch()?;
    let work = options.work.as_ref().map(|work| work.path.as_path());
    let policy_folders: Vec<_> = [Path::new(".")].into_iter().chain(work).collect();
    options.proxy.policy.heed_nearby(&policy_folders);
    let (proxy, calls) = Proxy::start_for_sandbox(&options.proxy, options.prompt)?;
    let proxy = Arc::new(proxy);
    let result = match Roots::resolve(options.work.as_ref(), &options.mounts) {
        Ok(roots) => {
            Run { options, roots, proxy: proxy.clone() }
                .supervise(backend, calls, &mut signals)
                .await
        }
        Err(failure) => Err(failure),
    };
    proxy.shutdown().await;
    result
}

impl Run {
    async fn supervise<B: Backend>(
        &self,
        mut backend: B,
        calls: Calls,
        signals: &mut Signals,
    ) -> Result<u8, Failure> {
        let Self { options, roots, proxy } = self;
        let distance = tokio::select! {
            distance = backend.locate() => distance?,
            status = self.end_requested(signals) => return Ok(status),
        };
        if distance == Distance::Far {
            options.check_for_another_machine()?;
            signals.can_suspend = false;
        }
        // After an early return, the cleaner undoes whatever has been done so far.
        let cleaner = Cleaner::start()?;
        if let Some(path) = &options.proxy.control {
            cleaner.register(Resource::ControlSocket(path.into()));
        }
        let published = PublishedPort::open_all(&options.published, &session::listed_ports(proxy))?;
        // A path that does not exist needs no hiding. A new home may be the first thing in HB_HOME.
        let home = options
            .home
            .as_ref()
            .map(|name| Home::open(name, &self.project(), self.user()))
            .transpose()?;
        let private: Vec<_> =
            proxy.private_paths().iter().flat_map(|path| path.canonicalize()).collect();
        let prepared = async {
            tokio::try_join!(
                self.share_folders(&cleaner),
                Provisions::gather::<B>(self, home, &private)
            )
        };
        let (work, provisions) = tokio::select! {
            prepared = prepared => prepared?,
            status = self.end_requested(signals) => return Ok(status),
        };
        let spec = self.spec(work.as_ref(), &provisions, &private);
        let mounted = work.as_ref().filter(|_| distance == Distance::Near);
        let copies = match work.is_some() && mounted.is_none() {
            true => Some(Copies::plan(&spec).await?),
            false => None,
        };
        let out = self.open_out_folder()?;
        if !options.proxy.policy.for_browser {
            proxy.listen_for_commands(&live_runs::socket_name(&self.project(), proxy.run()))?;
        }

        // A prompt restores the terminal modes that it found, so this must outlive the last prompt.
        let mut _raw_mode = None;
        let session = async {
            let started = tokio::select! {
                started = backend.start(&spec, &cleaner) => started?,
                status = self.end_requested(signals) => return Ok(SessionEnd::from(Ok(status))),
            };
            // Raised only now, so that the sandbox inherits the usual limit.
            hb_proxy::cli::raise_file_limit();
            let mut start = self.start_message(work.as_ref(), &provisions, &started);
            match mounted {
                Some(work) => start.mounts = work.expected_mounts().into(),
                None => {
                    start.copied_folders =
                        spec.outermost_shares().map(|share| share.target.clone().into()).collect()
                }
            }
            if options.has_terminal {
                _raw_mode = terminal::RawMode::enter()?;
            }
            let time_limit = options.limits.time.inspect(|time| cleaner.wake_after(*time));
            let session = Session {
                start,
                time_limit,
                proxy,
                distance,
                work: mounted,
                copies: copies.as_ref(),
                out: out.as_ref(),
            };
            Ok(session.run(started.pipe, calls, published, signals).await)
        };
        let end = session.await.unwrap_or_else(|failure| SessionEnd::from(Err(failure)));

        let reason = match end {
            SessionEnd::Finished { .. } => RemovalReason::RunEnded,
            SessionEnd::LinkLost { .. } => RemovalReason::GuestLost,
        };
        let (removed, ()) = tokio::join!(backend.remove(reason), proxy.shutdown());
        let applied = match copies {
            Some(copies) => copies.apply().await,
            None => Ok(()),
        };
        if let Some(work) = work {
            release(work, signals).await;
        }
        cleaner.dismiss().await;
        let result =
            match (report::conclude::<B>(end, removed, &options.limits, out.as_ref()), applied) {
                (Err(first), Err(second)) => {
                    tracing::error!("{second}");
                    Err(first)
                }
                (result, applied) => applied.and(result),
            };
        let status = result.as_ref().map_or_else(Failure::status, |status| *status);
        let may_have_missed = B::RUNS_HOST_PROGRAMS && status == missing_program::NOT_FOUND_STATUS;
        match (
            may_have_missed
                .then(|| missing_program::advice(&options.argv, &provisions.tools, roots, &private))
                .flatten(),
            result,
        ) {
            (Some(advice), Err(failure)) => Err(failure.with_help(&advice)),
            (advice, result) => {
                advice.inspect(|advice| tracing::warn!("{}", hb_policy::inert(advice)));
                result
            }
        }
    }

    /// Waits until a signal or the control socket asks the run to end, and returns the exit status.
    async fn end_requested(&self, signals: &mut Signals) -> u8 {
        tokio::select! {
            status = signals.end_requested() => status,
            () = self.proxy.stop_requested() => STOPPED_STATUS,
        }
    }

    /// The work folder, or else the current one.
    fn project(&self) -> PathBuf {
        self.roots
            .work()
            .map_or_else(|| std::env::current_dir().unwrap_or_default(), |work| work.path.clone())
    }

    fn user(&self) -> User {
        let caller = User { uid: geteuid().as_raw(), gid: getegid().as_raw() };
        let first = self.roots.iter().next().and_then(|root| root.path.metadata().ok());
        User::for_sandbox(caller, first.map(|first| User { uid: first.uid(), gid: first.gid() }))
    }

    /// This takes as long as a walk of the folders, and can be cancelled.
    async fn share_folders(&self, cleaner: &Cleaner) -> Result<Option<SharedFolders>, Failure> {
        if self.roots.iter().next().is_none() {
            return Ok(None);
        }
        let hb_proxy::Options { policy, upstream_ca, audit, .. } = &self.options.proxy;
        let trusted = [&policy.file, &policy.within, upstream_ca].into_iter().flatten().cloned();
        let request = ShareRequest {
            roots: self.roots.clone(),
            exposures: self.options.exposures.clone(),
            own_files: OwnFiles {
                private: self.proxy.private_paths().to_vec(),
                trusted: trusted.chain([current_exe()?, guest_program::path()?]).collect(),
                audit: audit.clone(),
            },
            substitutes_folder: self
                .proxy
                .state_folder()
                .join(format!("covers-{}", self.proxy.run())),
        };
        let cleaner = cleaner.sender();
        let shared = spawn_blocking(move || SharedFolders::new(&request, cleaner)).await;
        let crashed =
            |error| Failure::new(format!("cannot scan the work folder: {error}"), "try again");
        shared.map_err(crashed)?.map(Some)
    }

    fn spec(
        &self,
        work: Option<&SharedFolders>,
        provisions: &Provisions<'_>,
        private: &[PathBuf],
    ) -> SandboxSpec {
        SandboxSpec {
            run_id: self.proxy.run().to_owned(),
            user: provisions.user,
            shares: work.map(|work| work.shares().to_vec()).unwrap_or_default(),
            tools: provisions.tools.mounts(),
            home: provisions.home.as_ref().map(Home::files),
            trust_stores: ca::system_stores(&self.proxy, &provisions.ca),
            limits: self.options.limits,
            private_paths: private.into(),
            state_folder: self.proxy.state_folder().to_owned(),
        }
    }

    fn open_out_folder(&self) -> Result<Option<OutFolder>, Failure> {
        let RunOptions { out, limits, .. } = &self.options;
        let shared: Vec<_> = self
            .roots
            .iter()
            .map(|root| root.path.as_path())
            .filter(|path| self.roots.is_untrusted(path))
            .collect();
        let open =
            |path| OutFolder::open(path, limits.scratch_bytes, self.proxy.private_paths(), &shared);
        out.as_deref().map(open).transpose()
    }

    fn start_message(
        &self,
        work: Option<&SharedFolders>,
        provisions: &Provisions<'_>,
        started: &Started,
    ) -> Start {
        let Self { options, roots, proxy } = self;
        let mut env = work.map(SharedFolders::git_variables).unwrap_or_default();
        env.extend(options.has_terminal.then(terminal::variable));
        env.extend(provisions.env.iter().cloned());
        Start {
            workload: Launch {
                argv: options.argv.clone(),
                env,
                terminal: options.has_terminal.then(terminal::size),
            },
            work: roots.work().map(|work| (work.target.clone().into(), work.access)),
            mounts: Vec::new(),
            program_folders: provisions.tools.program_folders.iter().map(Into::into).collect(),
            home_links: roots
                .in_host_home()
                .into_iter()
                .map(|(name, path)| (name.into(), path.into()))
                .collect(),
            git_settings: provisions.git_settings.clone(),
            copied_folders: Vec::new(),
            ca: provisions.ca.clone(),
            ports: session::listed_ports(proxy),
            guest_limits: started.guest_limits,
            needs_downloads: options.out.is_some(),
        }
    }
}

/// Undoes hb's changes to the work folder, and reports new files that the host's tools would run.
async fn release(work: SharedFolders, signals: &mut Signals) {
    let Ok(Some(snapshot)) = spawn_blocking(|| work.release()).await else { return };
    let interrupted = async {
        signals.second_end_request().await;
        tokio::time::sleep(FINAL_SCAN_TIMEOUT).await;
    };
    tokio::select! {
        _ = spawn_blocking(move || snapshot.report_changes()) => {}
        () = interrupted => shared_folder::report_unchecked("a second signal interrupted the check"),
    }
}
