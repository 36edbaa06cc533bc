//! A sandbox with no network, from either back end, whose first process is the guest.

mod bubblewrap;
mod docker;
mod hidden;
mod loader;

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hb_proxy::Proxy;
use rustix::process::{getegid, geteuid};
use tokio::io::{AsyncRead, AsyncWrite, Join};

use self::bubblewrap::Bubblewrap;
use self::docker::Container;
pub(crate) use self::docker::{RUN_LABEL, remove_container};
use self::hidden::Hidden;
use crate::failure::Failure;

/// The guest's stdout and stdin.
pub(crate) type Pipe = Join<Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>>;

/// Where the guest's binary is, inside the sandbox.
const GUEST: &str = "/.hb/hb-supervisor";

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
    work: Option<Work>,
    private_paths: Vec<PathBuf>,
    state: PathBuf,
    blank: Option<PathBuf>,
}

struct Work {
    folder: PathBuf,
    hidden: Vec<Hidden>,
}

pub(crate) enum Sandbox {
    Bubblewrap(Bubblewrap),
    Docker(Container),
}

/// What a sandbox wrote to stderr before it went.
pub(crate) struct Removed {
    last_words: Vec<u8>,
    help: fn(&str) -> &'static str,
}

impl Plan {
    pub(crate) fn new(proxy: &Proxy, work: Option<&Path>) -> Result<Self, Failure> {
        let guest = std::env::current_exe().map_err(|error| {
            Failure::new(
                format!("cannot find this program's own file: {error}"),
                "check that /proc is mounted",
            )
        })?;
        // What does not exist cannot be shown.
        let private_paths: Vec<_> =
            proxy.private_paths().iter().filter_map(|path| path.canonicalize().ok()).collect();
        let work = work.map(|folder| Work::new(folder, &private_paths)).transpose()?;
        let owner = work.as_ref().and_then(|work| work.folder.metadata().ok());
        let not_root = |id: u32| if id == 0 { NOBODY } else { id };
        let user = match (geteuid().as_raw(), owner) {
            (0, Some(owner)) => (not_root(owner.uid()), not_root(owner.gid())),
            (0, None) => (NOBODY, NOBODY),
            (uid, _) => (uid, getegid().as_raw()),
        };
        let state = proxy.state_folder().to_owned();
        let blank = work.as_ref().and_then(|_| blank_file(&state));
        Ok(Self { run: proxy.run().to_owned(), guest, user, work, private_paths, state, blank })
    }

    /// What covers a hidden file. git and cp refuse a device, so it is an empty file if one can be had.
    fn blank(&self) -> &Path {
        self.blank.as_deref().unwrap_or(Path::new("/dev/null"))
    }
}

/// It stays in the state folder, so that a killed run leaves nothing anywhere else.
fn blank_file(state: &Path) -> Option<PathBuf> {
    let path = state.join("blank");
    let readable = std::fs::Permissions::from_mode(0o444);
    let _ = std::fs::File::create_new(&path).and_then(|file| file.set_permissions(readable));
    path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == 0).then_some(path)
}

impl Work {
    fn new(given: &Path, private_paths: &[PathBuf]) -> Result<Self, Failure> {
        let unusable = |error| {
            Failure::new(
                format!("cannot use --work {}: {error}", given.display()),
                "give a folder that you can read",
            )
        };
        let folder = given.canonicalize().map_err(unusable)?;
        folder.read_dir().map_err(unusable)?;
        if let Some(private) = private_paths.iter().find(|private| folder.starts_with(private)) {
            let cause =
                format!("the work folder is, or is inside, hb's state in {}", private.display());
            return Err(Failure::new(cause, "give --work or --state another folder"));
        }
        let hidden = hidden::in_work_folder(&folder, private_paths).map_err(unusable)?;
        Ok(Self { folder, hidden })
    }
}

impl Sandbox {
    pub(crate) fn new(image: Option<&str>) -> Self {
        image.map_or_else(
            || Self::Bubblewrap(Bubblewrap::default()),
            |image| Self::Docker(Container::new(image)),
        )
    }

    /// Starts the guest. Whether this succeeds, fails or is cancelled, `remove` must follow.
    pub(crate) async fn start(&mut self, plan: &Plan) -> Result<Pipe, Failure> {
        match self {
            Self::Bubblewrap(sandbox) => sandbox.start(plan),
            Self::Docker(container) => container.start(plan).await,
        }
    }

    /// Kills all that is in the sandbox, and waits until it has gone.
    pub(crate) async fn remove(self) -> Removed {
        match self {
            Self::Bubblewrap(sandbox) => {
                Removed { last_words: sandbox.remove().await, help: bubblewrap::help }
            }
            Self::Docker(container) => {
                Removed { last_words: container.remove().await, help: docker::help }
            }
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
            let next = "check whether something killed it, such as the kernel for lack of memory";
            return Failure::new(format!("the sandbox ended while the program ran: {said}"), next);
        }
        let cause =
            format!("the sandbox could not be set up, so the program was not started: {said}");
        Failure::new(cause, (self.help)(said))
    }
}
