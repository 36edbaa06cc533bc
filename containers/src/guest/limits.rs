//! Records which limits the sandbox hits, and enforces by polling those that no cgroup enforces.

use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, setrlimit};

use super::processes::signal_all;
use crate::limits::{GuestLimits, LimitsHit};
use crate::message::{DOWNLOADS, SCRATCH};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Where a container sees its own cgroup, under cgroup v2 and v1.
const CGROUPS: [&str; 3] = ["/sys/fs/cgroup", "/sys/fs/cgroup/memory", "/sys/fs/cgroup/pids"];

pub(super) struct LimitMonitor {
    limits: GuestLimits,
    limits_hit: LimitsHit,
}

impl LimitMonitor {
    pub(super) fn new(limits: GuestLimits) -> io::Result<Self> {
        if let Some(pids) = limits.pids.filter(|_| limits.can_use_rlimit) {
            let present = rustix::process::getrlimit(Resource::Nproc).maximum;
            // The guest itself counts as one process.
            let limit = Some(present.unwrap_or(u64::MAX).min(pids + 1));
            setrlimit(Resource::Nproc, Rlimit { current: limit, maximum: limit })?;
        }
        Ok(Self { limits, limits_hit: LimitsHit::default() })
    }

    /// Kills the workload whenever it exceeds a limit. This never returns.
    pub(super) async fn watch(&mut self) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            if self.is_over(0) {
                signal_all(Signal::KILL);
            }
        }
    }

    /// Takes the final measurement. Call it after the workload was reaped, but before its remaining
    /// processes are killed.
    pub(super) fn finish(mut self, status: u8) -> LimitsHit {
        // A process whose `fork` failed has often exited by now, along with its parents.
        self.is_over(1 + self.limits.pids.unwrap_or(0) / 100);
        // The guest cannot see a refused `fork`, so it reports the limit only if the workload
        // failed.
        self.limits_hit.pids &= status != 0;
        CGROUPS.iter().for_each(|folder| self.limits_hit.add_cgroup(Path::new(folder)));
        self.limits_hit
    }

    /// Measures usage, and returns whether a limit is exceeded. `exited` is how many processes are
    /// assumed to have just exited.
    fn is_over(&mut self, exited: u64) -> bool {
        let mut in_files = 0;
        for folder in SCRATCH.into_iter().chain([DOWNLOADS]) {
            let Ok(space) = rustix::fs::statvfs(folder) else { continue };
            in_files += (space.f_blocks - space.f_bfree) * space.f_frsize;
            if space.f_blocks > 0 && space.f_bavail == 0 {
                self.limits_hit.scratch = Some(folder.into());
            }
        }
        let GuestLimits { memory, pids, .. } = self.limits;
        if memory.or(pids).is_none() {
            return false;
        }
        let (tasks, bytes) = total_usage();
        let is_over_memory = memory.is_some_and(|limit| bytes + in_files > limit);
        self.limits_hit.memory |= is_over_memory;
        self.limits_hit.pids |= pids.is_some_and(|limit| tasks + exited >= limit);
        is_over_memory || pids.is_some_and(|limit| tasks > limit)
    }
}

/// The thread count and the anonymous memory in bytes of all processes except the guest.
fn total_usage() -> (u64, u64) {
    let names = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = names.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    pids.filter(|pid| *pid != 1).fold((0, 0), |(tasks, bytes), pid| {
        let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let number = |key: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(key));
            value
                .and_then(|value| value.split_whitespace().next()?.parse::<u64>().ok())
                .unwrap_or(0)
        };
        (tasks + number("Threads:"), bytes + 1024 * (number("RssAnon:") + number("VmSwap:")))
    })
}
