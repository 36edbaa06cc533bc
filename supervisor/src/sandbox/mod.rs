//! A sandbox with no network, from either back end, whose first process is the guest.

mod bubblewrap;
pub(crate) mod cgroup;
mod docker;
mod hidden;
mod loader;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hb_guest::message::{OwnLimits, WORKSPACE};
use hb_guest::reached::Reached;
use hb_proxy::Proxy;
use rustix::process::{getegid, geteuid};
use tokio::io::{AsyncRead, AsyncWrite};

use self::bubblewrap::Bubblewrap;
pub(crate) use self::bubblewrap::find_bwrap;
use self::docker::Container;
pub(crate) use self::docker::{RUN_LABEL, remove_container};
pub(crate) use self::loader::Portable;
use crate::cli::Run;
use crate::failure::Failure;
use crate::limits::Limits;
use crate::shown::{OwnFiles, Request, Shown};
use crate::sweeper::Sweeper;

/// Where the guest's binary is, inside the sandbox.
pub(crate) const GUEST: &str = "/.hb/hb-supervisor";

/// How much of the back end's and the guest's stderr is kept.
const LAST_WORDS_BYTES: usize = 2048;

const NOBODY: u32 = 65534;

/// What both back ends are to set up.
pub(crate) struct Plan {
    run: String,
    /// This very program.
    guest: PathBuf,
    /// The user and group of the guest and the workload. It is never root.
    user: (u32, u32),
    pub(crate) work: Option<Shown>,
    pub(crate) limits: Limits,
    private_paths: Vec<PathBuf>,
    state: PathBuf,
}

pub(crate) enum Sandbox {
    Bubblewrap(Bubblewrap),
    Docker(Container),
}

/// A sandbox whose guest waits for its first message.
pub(crate) struct Started {
    pub(crate) pipe: Pipe,
    pub(crate) own_limits: OwnLimits,
    /// Variables of the image that are for the workload, and were kept from the guest.
    pub(crate) env: Vec<(OsString, OsString)>,
}

/// The guest's stdout and stdin.
pub(crate) struct Pipe {
    pub(crate) from: Box<dyn AsyncRead + Send + Unpin>,
    pub(crate) to: Box<dyn AsyncWrite + Send + Unpin>,
}

/// What is known of a sandbox that has gone.
pub(crate) struct Removed {
    /// What it wrote to stderr.
    last_words: Vec<u8>,
    help: fn(&str) -> &'static str,
    pub(crate) reached: Reached,
}

impl Plan {
    /// It takes as long as a walk of the work folder, and can be cancelled.
    pub(crate) async fn new(
        options: &Run,
        proxy: &Proxy,
        sweeper: &Sweeper,
    ) -> Result<Self, Failure> {
        let guest = this_program()?;
        let (request, sweep_list) = (work_request(options, proxy, &guest), sweeper.list());
        let show = move || request.map(|request| Shown::new(&request, sweep_list)).transpose();
        let work = tokio::task::spawn_blocking(show).await.map_err(|error| {
            Failure::new(format!("cannot look through the work folder: {error}"), "try again")
        })??;
        let owner = work.as_ref().and_then(|work| work.folder.metadata().ok());
        let not_root = |id: u32| if id == 0 { NOBODY } else { id };
        let user = match (geteuid().as_raw(), owner) {
            (0, Some(owner)) => (not_root(owner.uid()), not_root(owner.gid())),
            (0, None) => (NOBODY, NOBODY),
            (uid, _) => (uid, getegid().as_raw()),
        };
        let state = proxy.state_folder().to_owned();
        Ok(Self {
            run: proxy.run().to_owned(),
            guest,
            user,
            limits: options.limits.clone(),
            // What does not exist cannot be shown.
            private_paths: proxy
                .private_paths()
                .iter()
                .flat_map(|path| path.canonicalize())
                .collect(),
            work,
            state,
        })
    }

    /// Waits until something in the work folder is no longer safe from the workload.
    pub(crate) async fn until_uncovered(&self) -> Failure {
        match &self.work {
            Some(work) => work.until_uncovered().await,
            None => std::future::pending().await,
        }
    }
}

fn work_request(options: &Run, proxy: &Proxy, guest: &Path) -> Option<Request> {
    let (folder, access) = options.work.clone()?;
    let hb_proxy::Options { policy, upstream_ca, audit, .. } = &options.proxy;
    let trusted = [&policy.file, &policy.within, upstream_ca].into_iter().flatten().cloned();
    Some(Request {
        folder,
        target: WORKSPACE.into(),
        access,
        expose: options.expose.clone(),
        expose_dotenv: options.expose_dotenv,
        own: OwnFiles {
            private: proxy.private_paths().to_vec(),
            trusted: trusted.chain([guest.into()]).collect(),
            audit: audit.clone(),
        },
        stand_ins: proxy.state_folder().join(format!("covers-{}", proxy.run())),
    })
}

pub(crate) fn this_program() -> Result<PathBuf, Failure> {
    std::env::current_exe().map_err(|error| {
        Failure::new(
            format!("cannot find this program's own file: {error}"),
            "check that /proc is mounted",
        )
    })
}

impl Sandbox {
    pub(crate) fn new(image: Option<&str>) -> Self {
        image.map_or_else(
            || Self::Bubblewrap(Bubblewrap::default()),
            |image| Self::Docker(Container::new(image)),
        )
    }

    /// Starts the guest. Whether this succeeds, fails or is cancelled, `remove` must follow.
    pub(crate) async fn start(
        &mut self,
        plan: &Plan,
        sweeper: &Sweeper,
    ) -> Result<Started, Failure> {
        match self {
            Self::Bubblewrap(sandbox) => sandbox.start(plan, sweeper).await,
            Self::Docker(container) => container.start(plan, sweeper).await,
        }
    }

    /// Kills all that is in the sandbox, and waits until it has gone. It looks for the cause if the guest `is_lost`.
    pub(crate) async fn remove(self, is_lost: bool) -> Removed {
        match self {
            Self::Bubblewrap(sandbox) => sandbox.remove(is_lost).await,
            Self::Docker(container) => container.remove(is_lost).await,
        }
    }
}

impl Removed {
    /// Why the sandbox went before its time.
    pub(crate) fn explain(&self, workload_started: bool) -> Failure {
        let said = String::from_utf8_lossy(&self.last_words);
        let said = said.trim().replace('\n', "; ");
        let said = if said.is_empty() { "it gave no reason" } else { &said };
        if workload_started {
            let next = "check whether something killed it";
            return Failure::new(format!("the sandbox ended while the program ran: {said}"), next);
        }
        let cause =
            format!("the sandbox could not be set up, so the program was not started: {said}");
        Failure::new(cause, (self.help)(said))
    }
}
