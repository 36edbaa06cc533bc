//! The back ends under test, and helpers that the tests share.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use hb_tests::{Finished, Project, Running, binary, machines};

/// Built by `scripts/test`.
pub const IMAGE: &str = "hb-test:4";

pub const CONTROL: [&str; 2] = ["--control", "control.sock"];

/// The folder in a project that hb takes for its user's home. Only some tests make it.
pub const HOST_HOME: &str = "me";

/// The ordinary user that root's test run becomes.
const USER: u32 = 64123;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// bubblewrap, started by an ordinary user.
    Bubblewrap,
    /// bubblewrap, started by root, which sets the sandbox up in another way.
    BubblewrapAsRoot,
    Docker,
    /// The engine of `scripts/second-engine`, over TLS.
    RemoteDocker,
    /// The cluster of `scripts/cluster`.
    Kubernetes,
}

impl Backend {
    /// The slowest comes first. Only root can try both ways of starting bubblewrap.
    pub fn all() -> Vec<Self> {
        let as_root = is_root().then_some(Self::BubblewrapAsRoot);
        [Self::Kubernetes, Self::RemoteDocker, Self::Docker, Self::Bubblewrap]
            .into_iter()
            .chain(as_root)
            .collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bubblewrap => "bubblewrap",
            Self::BubblewrapAsRoot => "bubblewrap_as_root",
            Self::Docker => "docker",
            Self::RemoteDocker => "remote_engine",
            Self::Kubernetes => "kubernetes",
        }
    }

    pub fn is_docker(self) -> bool {
        self == Self::Docker
    }

    pub fn is_plain_bubblewrap(self) -> bool {
        self == Self::Bubblewrap
    }

    pub fn is_bubblewrap(self) -> bool {
        !self.has_image()
    }

    pub fn has_image(self) -> bool {
        self.is_docker() || self.is_remote()
    }

    pub fn is_remote(self) -> bool {
        self.is_kubernetes() || self.is_remote_docker()
    }

    pub fn is_kubernetes(self) -> bool {
        self == Self::Kubernetes
    }

    pub fn is_remote_docker(self) -> bool {
        self == Self::RemoteDocker
    }

    /// The flags that choose it.
    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Kubernetes => &["--image", IMAGE, "--backend", "kubernetes"],
            Self::Docker | Self::RemoteDocker => &["--image", IMAGE],
            Self::Bubblewrap | Self::BubblewrapAsRoot => &[],
        }
    }

    /// Points `command` at its engine or cluster.
    pub fn point_at(self, command: &mut Command) -> &mut Command {
        match self {
            Self::Kubernetes => command.envs(machines::cluster_variables()),
            Self::RemoteDocker => command.envs(machines::engine_variables()),
            _ => command,
        }
    }

    /// Whether hb runs as the user who runs the tests, and so can read that user's toolchains.
    pub fn is_own_bubblewrap(self) -> bool {
        self == if is_root() { Self::BubblewrapAsRoot } else { Self::Bubblewrap }
    }

    /// Why this machine cannot run this back end's tests.
    pub fn missing_requirement(self) -> Option<&'static str> {
        let answers =
            || Command::new("docker").arg("info").output().is_ok_and(|done| done.status.success());
        match self {
            Self::Docker => (!answers()).then_some("no Docker engine answers"),
            Self::RemoteDocker => machines::engine().is_none().then_some(machines::MISSING),
            Self::Kubernetes => machines::cluster().is_none().then_some(machines::MISSING),
            _ => None,
        }
    }

    /// `hb-supervisor run`, started through `wrapper` if there is one, with no flags yet.
    pub fn supervisor(self, project: &Project, wrapper: &[&str]) -> Command {
        let mut command = self.bare(project, wrapper);
        command.arg("run");
        command
    }

    /// Like `supervisor`, with no subcommand.
    pub fn bare(self, project: &Project, wrapper: &[&str]) -> Command {
        let mut words: Vec<String> = wrapper.iter().map(ToString::to_string).collect();
        let mut program = binary("hb-supervisor");
        if self == Self::Bubblewrap && is_root() {
            // The build folder may be closed to other users.
            let copy = project.path("hb-supervisor");
            // The concurrent cases of one test share their project.
            static COPYING: Mutex<()> = Mutex::new(());
            let _copying = COPYING.lock().unwrap();
            if !copy.exists() && std::fs::hard_link(&program, &copy).is_err() {
                assert!(Command::new("cp").arg(&program).arg(&copy).status().unwrap().success());
            }
            std::os::unix::fs::chown(project.folder(), Some(USER), Some(USER)).unwrap();
            let drop_root = format!("setpriv --reuid {USER} --regid {USER} --clear-groups");
            words.splice(..0, drop_root.split(' ').map(String::from));
            program = copy;
        }
        words.push(program.to_str().unwrap().into());
        let mut command = project.command(&words[0]);
        command.env("HOME", project.path(HOST_HOME));
        self.point_at(&mut command).args(&words[1..]);
        command
    }

    /// A run of `workload` in `project`, under its policy.
    pub fn command(self, project: &Project, flags: &[&str], workload: &[&str]) -> Command {
        self.wrapped(project, &[], flags, workload)
    }

    pub fn wrapped(
        self,
        project: &Project,
        wrapper: &[&str],
        flags: &[&str],
        workload: &[&str],
    ) -> Command {
        let mut command = self.supervisor(project, wrapper);
        command.args(self.flags()).args(Project::FLAGS).args(flags).arg("--").args(workload);
        command
    }

    pub fn start(self, project: &Project, flags: &[&str], script: &str) -> Running {
        Running::start(&mut self.command(project, flags, &["sh", "-c", script]))
    }

    #[track_caller]
    pub fn run(self, project: &Project, flags: &[&str], script: &str) -> Finished {
        self.start(project, flags, script).finish()
    }
}

pub fn lacks_chromium(backend: Backend) -> Option<&'static str> {
    let installed = backend.has_image() || Path::new("/usr/bin/chromium-headless-shell").exists();
    (!installed).then_some("chromium-headless-shell is not installed")
}

/// Gives the whole project to an ordinary user, since no sandbox writes as root.
pub fn make_writable(project: &Project) {
    if is_root() {
        let script = format!("find . ! -name hb-supervisor -exec chown -h {USER}:{USER} {{}} +");
        shell(project, &script);
    }
}

/// Runs a script on the host, in the project, and gives its stdout.
#[track_caller]
pub fn shell(project: &Project, script: &str) -> String {
    let done = Running::start(project.command("sh").args(["-ec", script])).finish();
    done.assert_says(0, &[]);
    done.stdout
}

/// Installs `script` as `bwrap`, and returns the `PATH=…` that finds it first.
pub fn fake_bwrap(project: &Project, script: &str) -> String {
    project.write("bwrap.txt", script);
    // A file that this process wrote may still be open in another test's child, and then cannot run.
    shell(project, "install -D -m 755 bwrap.txt bin/bwrap");
    format!("PATH={}:/usr/bin:/bin", project.path("bin").display())
}

/// A size from the status of a process on the host, such as `VmHWM:`, in MiB.
pub fn mib(pid: u32, key: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    value.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}

/// The folder of the project's one run.
pub fn run_folder(project: &Project) -> std::path::PathBuf {
    let runs: Vec<_> =
        project.path("state/runs").read_dir().unwrap().map(|run| run.unwrap().path()).collect();
    assert_eq!(runs.len(), 1);
    runs[0].clone()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Runs `check` on all `cases` at once, for cases that mostly wait.
pub fn concurrently<T: Send>(cases: impl IntoIterator<Item = T>, check: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            let check = &check;
            scope.spawn(move || check(case));
        }
    });
}

/// Calls `attempt` with a `--timeout` that doubles until it returns a result.
///
/// The time limit counts from the sandbox's start, so on a busy machine it can expire before the
/// workload has reached the state under test. `attempt` returns `None` only for that.
pub fn with_time_limit<T>(attempt: impl FnMut(&str) -> Option<T>) -> T {
    let mut limits = ["1", "2", "4", "8", "16", "32"].into_iter();
    limits.find_map(attempt).expect("the workload never got ready within its time limit")
}
