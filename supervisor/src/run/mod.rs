//! One run from start to clean-up: a proxy, a sandbox, and the session between them.

mod report;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hb_guest::message::{Access, Start, WORKSPACE};
use hb_proxy::{Calls, Proxy};
use rustix::process::{getegid, geteuid};
use tokio::task::spawn_blocking;

use crate::backend::{Backend, RemovalReason, Started};
use crate::cleanup::{Cleaner, Resource};
use crate::downloads::OutFolder;
use crate::failure::Failure;
use crate::process::current_exe;
use crate::session::{STOPPED_STATUS, Session, SessionEnd};
use crate::shared_folder::{self, Exposures, OwnFiles, ShareRequest, SharedFolder};
use crate::signals::Signals;
use crate::spec::{Limits, SandboxSpec, User};
use crate::{ca, terminal};

/// After a second signal, how long the search for changed files in the work folder may still take.
const FINAL_SCAN_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct RunOptions {
    pub(crate) argv: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) has_terminal: bool,
    pub(crate) work: Option<WorkFolder>,
    /// Where to save the downloads.
    pub(crate) out: Option<PathBuf>,
    pub(crate) limits: Limits,
    pub(crate) proxy: hb_proxy::Options,
}

/// The folder to mount at `/workspace`.
pub(crate) struct WorkFolder {
    pub(crate) path: PathBuf,
    pub(crate) access: Access,
    pub(crate) exposures: Exposures,
}

/// A run whose proxy has started.
struct Run {
    options: RunOptions,
    proxy: Arc<Proxy>,
}

/// Runs a workload in a sandbox of `backend`, and returns the status to exit with.
pub(crate) async fn run(mut options: RunOptions, backend: impl Backend) -> Result<u8, Failure> {
    let mut signals = Signals::watch()?;
    let work = options.work.as_ref().map(|work| work.path.as_path());
    let policy_folders: Vec<_> = [Path::new(".")].into_iter().chain(work).collect();
    options.proxy.policy.heed_nearby(&policy_folders);
    let (proxy, calls) = Proxy::start_for_sandbox(&options.proxy)?;
    let run = Run { options, proxy: Arc::new(proxy) };
    let result = run.supervise(backend, calls, &mut signals).await;
    run.proxy.shutdown().await;
    result
}

impl Run {
    async fn supervise<B: Backend>(
        &self,
        mut backend: B,
        calls: Calls,
        signals: &mut Signals,
    ) -> Result<u8, Failure> {
        let Self { options, proxy } = self;
        // After an early return, the cleaner undoes whatever has been done so far.
        let cleaner = Cleaner::start()?;
        if let Some(path) = &options.proxy.control {
            cleaner.register(Resource::ControlSocket(path.into()));
        }
        let guest = current_exe()?;
        let work = tokio::select! {
            work = self.share_work_folder(&guest, &cleaner) => work?,
            status = self.end_requested(signals) => return Ok(status),
        };
        let spec = self.spec(guest, work.as_ref());
        let out = self.open_out_folder()?;

        // A prompt restores the terminal modes that it found, so this must outlive the last prompt.
        let mut _raw_mode = None;
        let session = async {
            let started = tokio::select! {
                started = backend.start(&spec, &cleaner) => started?,
                status = self.end_requested(signals) => return Ok(SessionEnd::from(Ok(status))),
            };
            // Raised only now, so that the sandbox inherits the usual limit.
            hb_proxy::cli::raise_file_limit();
            let start = self.start_message(work.as_ref(), &started)?;
            if options.has_terminal {
                _raw_mode = terminal::RawMode::enter()?;
            }
            let time_limit = options.limits.time.inspect(|time| cleaner.wake_after(*time));
            let session =
                Session { start, time_limit, proxy, work: work.as_ref(), out: out.as_ref() };
            Ok(session.run(started.pipe, calls, signals).await)
        };
        let end = session.await.unwrap_or_else(|failure| SessionEnd::from(Err(failure)));

        let reason = match end {
            SessionEnd::Finished { .. } => RemovalReason::RunEnded,
            SessionEnd::LinkLost { .. } => RemovalReason::GuestLost,
        };
        let (removed, ()) = tokio::join!(backend.remove(reason), proxy.shutdown());
        if let Some(work) = work {
            release(work, signals).await;
        }
        cleaner.dismiss().await;
        report::conclude::<B>(end, removed, &options.limits, out.as_ref())
    }

    /// Waits until a signal or the control socket asks the run to end, and returns the exit status.
    async fn end_requested(&self, signals: &mut Signals) -> u8 {
        tokio::select! {
            status = signals.end_requested() => status,
            () = self.proxy.stop_requested() => STOPPED_STATUS,
        }
    }

    /// This takes as long as a walk of the folder, and can be cancelled.
    async fn share_work_folder(
        &self,
        guest: &Path,
        cleaner: &Cleaner,
    ) -> Result<Option<SharedFolder>, Failure> {
        let Some(work) = &self.options.work else { return Ok(None) };
        let hb_proxy::Options { policy, upstream_ca, audit, .. } = &self.options.proxy;
        let trusted = [&policy.file, &policy.within, upstream_ca].into_iter().flatten().cloned();
        let request = ShareRequest {
            folder: work.path.clone(),
            target: WORKSPACE.into(),
            access: work.access,
            exposures: work.exposures.clone(),
            own_files: OwnFiles {
                private: self.proxy.private_paths().to_vec(),
                trusted: trusted.chain([guest.into()]).collect(),
                audit: audit.clone(),
            },
            substitutes_folder: self
                .proxy
                .state_folder()
                .join(format!("covers-{}", self.proxy.run())),
        };
        let cleaner = cleaner.sender();
        let shared = spawn_blocking(move || SharedFolder::new(&request, cleaner)).await;
        let crashed =
            |error| Failure::new(format!("cannot scan the work folder: {error}"), "try again");
        shared.map_err(crashed)?.map(Some)
    }

    fn spec(&self, guest: PathBuf, work: Option<&SharedFolder>) -> SandboxSpec {
        let caller = User { uid: geteuid().as_raw(), gid: getegid().as_raw() };
        let work_folder = work.and_then(|work| work.share().source.metadata().ok());
        let work_owner = work_folder.map(|folder| User { uid: folder.uid(), gid: folder.gid() });
        // A path that does not exist needs no hiding.
        let private_paths = self.proxy.private_paths().iter().flat_map(|path| path.canonicalize());
        SandboxSpec {
            run_id: self.proxy.run().to_owned(),
            guest,
            user: User::for_sandbox(caller, work_owner),
            shares: work.iter().map(|work| work.share().clone()).collect(),
            limits: self.options.limits,
            private_paths: private_paths.collect(),
            state_folder: self.proxy.state_folder().to_owned(),
        }
    }

    fn open_out_folder(&self) -> Result<Option<OutFolder>, Failure> {
        let RunOptions { out, work, limits, .. } = &self.options;
        let work = work.as_ref().map(|work| work.path.as_path());
        let open =
            |path| OutFolder::open(path, limits.scratch_bytes, self.proxy.private_paths(), work);
        out.as_deref().map(open).transpose()
    }

    fn start_message(
        &self,
        work: Option<&SharedFolder>,
        started: &Started,
    ) -> Result<Start, Failure> {
        let Self { options, proxy } = self;
        let mut env = started.workload_env.clone();
        env.extend(work.into_iter().flat_map(SharedFolder::git_variables));
        if options.has_terminal {
            env.push(("TERM".into(), std::env::var_os("TERM").unwrap_or_else(|| "xterm".into())));
        }
        env.extend(options.env.iter().cloned());
        Ok(Start {
            argv: options.argv.clone(),
            env,
            work: work.map(|work| work.share().access),
            mounts: work.map(|work| work.expected_mounts().to_vec()).unwrap_or_default(),
            terminal: options.has_terminal.then(terminal::size),
            ca: ca::bundle(proxy)?,
            direct_ports: proxy.loopback_ports(),
            guest_limits: started.guest_limits,
            needs_downloads: options.out.is_some(),
        })
    }
}

/// Undoes hb's changes to the work folder, and reports new files that the host's tools would run.
async fn release(work: SharedFolder, signals: &mut Signals) {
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
