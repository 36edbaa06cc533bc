//! The back end that runs this host's programs, and needs no daemon.

mod arguments;

use std::io::{self, PipeReader};
use std::path::PathBuf;
use std::time::Duration;

use hb_guest::message::OwnLimits;
use rustix::process::{Pid, geteuid};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::time::timeout;

use self::arguments::{Arguments, PATH};
use super::cgroup::{self, Cgroups};
use super::{LAST_WORDS_BYTES, Pipe, Plan, Removed, Started};
use crate::failure::Failure;
use crate::owner;
use crate::sweeper::{Litter, Sweeper};

/// Fewer system calls for each byte than with the usual 64 KiB.
const PIPE_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(crate) struct Bubblewrap {
    process: Option<Child>,
    /// The sandbox's first process, named as an owner is.
    first: Option<String>,
    cgroups: Cgroups,
}

impl Bubblewrap {
    /// bubblewrap dies with the thread that started it, so this must run on the main thread.
    pub(super) async fn start(
        &mut self,
        plan: &Plan,
        sweeper: &Sweeper,
    ) -> Result<Started, Failure> {
        let program = find_bwrap()?;
        let failed = |error: io::Error| {
            let cause = format!("cannot start {}: {error}", program.display());
            Failure::new(&cause, help(&cause))
        };
        let ((info, info_end), (gate_end, gate)) =
            (io::pipe().map_err(failed)?, io::pipe().map_err(failed)?);
        let mut arguments =
            Arguments::new(&program, plan, info_end.into(), gate_end.into()).map_err(failed)?;
        // Ctrl-C is for the supervisor, which passes it on.
        let spawned = arguments.command.process_group(sweeper.group()).spawn();
        drop(arguments);
        let process = self.process.insert(spawned.map_err(failed)?);
        let pipes = process.stdout.take().zip(process.stdin.take());
        let (from, to) = pipes.ok_or_else(|| failed(io::ErrorKind::BrokenPipe.into()))?;
        let _ = rustix::pipe::fcntl_setpipe_size(&to, PIPE_BYTES);
        let pipe = Pipe { from: Box::new(from), to: Box::new(to) };
        let Some(first) = first_process(info).await else {
            // With no pipe the link is lost at once, and bubblewrap's own words say why.
            let pipe = Pipe { from: Box::new(tokio::io::empty()), ..pipe };
            return Ok(Started { pipe, own_limits: OwnLimits::default(), env: Vec::new() });
        };
        sweeper.tell(&Litter::Process(self.first.insert(owner::name(first)).clone()));
        let has_user_namespace = !geteuid().is_root();
        if has_user_namespace {
            map_user(first, plan.user).map_err(failed)?;
        }
        drop(gate);
        let kept = self.cgroups.confine(first, &plan.limits, sweeper);
        let has_own_count = has_user_namespace && counts_processes_by_namespace();
        let own_limits = plan.limits.beyond(kept, has_own_count, cgroup::LACK)?;
        Ok(Started { pipe, own_limits, env: Vec::new() })
    }

    pub(super) async fn remove(self, is_lost: bool) -> Removed {
        let mut last_words = Vec::new();
        if let Some(mut process) = self.process {
            if is_lost {
                // It may be about to say why.
                let _ = timeout(Duration::from_millis(300), process.wait()).await;
            }
            // All in its namespace dies with the first process, and bubblewrap ends after that.
            self.first.iter().for_each(|first| owner::kill(first));
            let patience =
                if self.first.is_some() { Duration::from_secs(2) } else { Duration::ZERO };
            if timeout(patience, process.wait()).await.is_err() {
                let _ = process.kill().await;
            }
            if let Some(stderr) = process.stderr.take().filter(|_| is_lost) {
                let mut stderr = stderr.take(LAST_WORDS_BYTES as u64);
                let _ =
                    timeout(Duration::from_millis(500), stderr.read_to_end(&mut last_words)).await;
            }
        }
        Removed { last_words, help, reached: self.cgroups.remove().await }
    }
}

/// A relative entry in the PATH would run whatever a cloned project calls `bwrap`.
pub(crate) fn find_bwrap() -> Result<PathBuf, Failure> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| PATH.into());
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join("bwrap")).find(|program| program.is_file()).ok_or_else(|| {
        let next = "install it (`apt install bubblewrap`, `dnf install bubblewrap`), or use Docker with --image";
        Failure::new("bubblewrap is not installed: there is no bwrap on the PATH", next)
    })
}

/// The next step, for what bubblewrap said.
fn help(said: &str) -> &'static str {
    if ["namespace", "_map", "uid map", "RTM_NEWADDR", "not permitted"]
        .iter()
        .any(|sign| said.contains(sign))
    {
        "bubblewrap needs user namespaces, and they seem to be turned off. Run `hb-supervisor doctor` \
         to see how to turn them on, or use Docker with --image"
    } else {
        "check that `bwrap --version` is 0.8 or later, or use Docker with --image"
    }
}

/// bubblewrap writes one JSON object, and gives none if it fails first.
async fn first_process(info: PipeReader) -> Option<Pid> {
    let (mut info, mut json) = (pipe::Receiver::from_owned_fd(info.into()).ok()?, Vec::new());
    while info.read_buf(&mut json).await.ok()? > 0 {
        if let Ok(object) = serde_json::from_slice::<serde_json::Value>(&json) {
            return Pid::from_raw(object.get("child-pid")?.as_u64()?.try_into().ok()?);
        }
    }
    None
}

/// Left to itself, bubblewrap would nest two user namespaces, and the guest could finish nothing.
fn map_user(process: Pid, (uid, gid): (u32, u32)) -> io::Result<()> {
    let maps = [format!("{uid} {uid} 1"), "deny".into(), format!("{gid} {gid} 1")];
    ["uid_map", "setgroups", "gid_map"].into_iter().zip(maps).try_for_each(|(file, text)| {
        std::fs::write(format!("/proc/{process}/{file}"), text)
            .map_err(|error| io::Error::other(format!("cannot write its {file}: {error}")))
    })
}

/// Linux does so from 5.14 on.
fn counts_processes_by_namespace() -> bool {
    let kernel = rustix::system::uname();
    let release = kernel.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(5), Some(14))
}
