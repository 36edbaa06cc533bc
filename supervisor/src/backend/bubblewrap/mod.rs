//! The back end that runs the host's own programs. It needs no daemon.

mod arguments;
pub(crate) mod cgroup;
mod etc;
mod host;

use std::io::{self, PipeReader};
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::Duration;

use hb_guest::limits::GuestLimits;
use hb_guest::link::Distance;
use rustix::process::{Pid, geteuid};
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use self::arguments::Arguments;
use self::cgroup::Cgroups;
use super::{Backend, MAX_STDERR_BYTES, Pipe, RemovalReason, Removed, Started};
use crate::cleanup::{Cleaner, Resource};
use crate::failure::Failure;
use crate::process::{ProcessId, current_exe};
use crate::spec::{Enforcement, Root, SandboxSpec, User, plan_mounts};

/// A larger pipe than the usual 64 KiB takes fewer system calls for the same data.
const PIPE_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(crate) struct Bubblewrap {
    bwrap: Option<Child>,
    guest: Option<ProcessId>,
    cgroups: Cgroups,
}

/// The host's `bwrap`.
struct Program {
    path: PathBuf,
    /// Whether it knows `--size`, as it does from version 0.7 on.
    can_size_tmpfs: bool,
}

impl Program {
    async fn find(spec: &SandboxSpec) -> Result<Self, Failure> {
        let shared = spec.shares.iter().map(|share| share.source.clone());
        // The work folder may be `/` or `/usr`.
        let shared: Vec<_> =
            shared.filter(|folder| !std::path::Path::new("/usr/bin").starts_with(folder)).collect();
        let path = find_bwrap(&shared)?;
        // It reads its options in order, and exits at `--version`.
        let mut probe = Command::new(&path);
        probe
            .args(["--size", "1", "--tmpfs", "/", "--version"])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let is_unknown = |done: Output| {
            !done.status.success() && String::from_utf8_lossy(&done.stderr).contains("--size")
        };
        Ok(Self { can_size_tmpfs: !probe.output().await.is_ok_and(is_unknown), path })
    }
}

impl Backend for Bubblewrap {
    const RUNS_HOST_PROGRAMS: bool = true;

    async fn locate(&mut self) -> Result<Distance, Failure> {
        Ok(Distance::Near)
    }

    /// bubblewrap dies with the thread that started it, so this must run on the main thread.
    async fn start(&mut self, spec: &SandboxSpec, cleaner: &Cleaner) -> Result<Started, Failure> {
        // The program answers while the host is inspected.
        let (program, system) =
            tokio::join!(biased; Program::find(spec), async { host::inspect(&spec.private_paths) });
        let program = program?;
        let failed = |error: io::Error| {
            let cause = format!("cannot start {}: {error}", program.path.display());
            Failure::new(&cause, Self::help_for(&cause))
        };
        // A user namespace would map root's workload to the real root, who owns /dev/null and much
        // of /proc. So root gets none, and its guest changes to the sandbox's user instead.
        let has_user_namespace = !geteuid().is_root();
        let (info, info_writer) = io::pipe().map_err(failed)?;
        let (map_done_reader, map_done) = io::pipe().map_err(failed)?;
        let map_done_reader = has_user_namespace.then(|| map_done_reader.into());
        // This program has the guest in it, and the sandbox has the libraries that it needs.
        let mounts = plan_mounts(spec, &current_exe()?, &Root::Host(&system));
        let mut arguments =
            Arguments::new(&program, spec, &mounts, info_writer.into(), map_done_reader)
                .map_err(failed)?;
        // Another process group, so that Ctrl-C reaches only the supervisor, which forwards it.
        let spawned = arguments.command.process_group(cleaner.process_group()).spawn();
        drop(arguments);
        let bwrap = self.bwrap.insert(spawned.map_err(failed)?);
        let pipes = bwrap.stdout.take().zip(bwrap.stdin.take());
        let (stdout, stdin) = pipes.ok_or_else(|| failed(io::ErrorKind::BrokenPipe.into()))?;
        let _ = rustix::pipe::fcntl_setpipe_size(&stdin, PIPE_BYTES);
        let pipe = Pipe { from_guest: Box::new(stdout), to_guest: Box::new(stdin) };

        let Some(pid) = read_child_pid(info).await else {
            // bubblewrap has failed. A closed pipe makes the caller report its stderr.
            let pipe = Pipe { from_guest: Box::new(tokio::io::empty()), ..pipe };
            let guest_limits = GuestLimits::default();
            return Ok(Started { pipe, guest_limits });
        };
        cleaner.register(Resource::Process(self.guest.insert(ProcessId::of(pid)).clone()));
        if has_user_namespace {
            map_user(pid, spec.user).map_err(failed)?;
        }
        drop(map_done);

        let enforcement = Enforcement {
            can_use_rlimit: has_user_namespace && counts_processes_by_namespace(),
            ..self.cgroups.confine(pid, &spec.limits, cleaner)
        };
        let guest_limits = spec.limits.for_guest(enforcement).map_err(|flag| {
            Failure::new(
                format!("{flag} cannot be enforced: this user may not create a cgroup for it here"),
                "start hb through `systemd-run --user --scope -p CPUWeight=100`, or use Docker with --image",
            )
        })?;
        Ok(Started { pipe, guest_limits })
    }

    async fn remove(self, reason: RemovalReason) -> Removed {
        let is_lost = reason == RemovalReason::GuestLost;
        let mut stderr = Vec::new();
        if let Some(mut bwrap) = self.bwrap {
            if is_lost {
                // bubblewrap may be about to print the cause.
                let _ = timeout(Duration::from_millis(300), bwrap.wait()).await;
            }
            // Killing PID 1 kills its whole namespace, and bubblewrap exits after that.
            self.guest.iter().for_each(ProcessId::kill);
            let wait = if self.guest.is_some() { Duration::from_secs(2) } else { Duration::ZERO };
            if timeout(wait, bwrap.wait()).await.is_err() {
                let _ = bwrap.kill().await;
            }
            if let Some(pipe) = bwrap.stderr.take().filter(|_| is_lost) {
                let mut pipe = pipe.take(MAX_STDERR_BYTES as u64);
                let _ = timeout(Duration::from_millis(500), pipe.read_to_end(&mut stderr)).await;
            }
        }
        Removed { stderr, limits_hit: self.cgroups.remove().await }
    }

    fn help_for(error: &str) -> &'static str {
        let signs = ["namespace", "_map", "uid map", "RTM_NEWADDR", "not permitted"];
        if signs.iter().any(|sign| error.contains(sign)) {
            "bubblewrap needs user namespaces, and they seem to be turned off. Run `hb-supervisor doctor` \
             to see how to turn them on, or use Docker with --image"
        } else {
            "check that `bwrap --version` is 0.6 or later, or use Docker with --image"
        }
    }
}

/// It is never one in the `shared` folders.
pub(crate) fn find_bwrap(shared: &[PathBuf]) -> Result<PathBuf, Failure> {
    crate::projects::find_program("bwrap", shared).ok_or_else(|| {
        let help = "install it (`apt install bubblewrap`, `dnf install bubblewrap`), or use Docker with --image";
        Failure::new("bubblewrap is not installed: there is no bwrap on the PATH, outside a project", help)
    })
}

/// Reads the JSON object that bubblewrap writes to `--info-fd`. There is none if it fails first.
async fn read_child_pid(info: PipeReader) -> Option<Pid> {
    #[derive(Deserialize)]
    struct Info {
        #[serde(rename = "child-pid")]
        child_pid: u32,
    }
    let mut info = pipe::Receiver::from_owned_fd(info.into()).ok()?;
    let mut json = Vec::new();
    while info.read_buf(&mut json).await.ok()? > 0 {
        if let Ok(Info { child_pid }) = serde_json::from_slice(&json) {
            return Pid::from_raw(child_pid.try_into().ok()?);
        }
    }
    None
}

/// Writes the id maps from outside. If bubblewrap wrote them, it would nest two user namespaces,
/// and the guest's capabilities would not apply to the sandbox's mounts.
fn map_user(process: Pid, User { uid, gid }: User) -> io::Result<()> {
    let maps = [format!("{uid} {uid} 1"), "deny".into(), format!("{gid} {gid} 1")];
    ["uid_map", "setgroups", "gid_map"].into_iter().zip(maps).try_for_each(|(file, text)| {
        std::fs::write(format!("/proc/{process}/{file}"), text)
            .map_err(|error| io::Error::other(format!("cannot write its {file}: {error}")))
    })
}

/// Whether `RLIMIT_NPROC` is counted for each user namespace, as it is from Linux 5.14 on.
fn counts_processes_by_namespace() -> bool {
    let kernel = rustix::system::uname();
    let release = kernel.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(5), Some(14))
}
