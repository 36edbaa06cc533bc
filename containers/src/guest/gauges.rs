//! Notes which limits the sandbox runs into, and keeps those that no cgroup does.

use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, setrlimit};

use super::processes::signal_all;
use crate::message::{DOWNLOADS, OwnLimits, SCRATCH};
use crate::reached::Reached;

const GLANCE: Duration = Duration::from_millis(250);

/// Where an engine shows a container its own cgroup, in either version.
const CGROUPS: [&str; 3] = ["/sys/fs/cgroup", "/sys/fs/cgroup/memory", "/sys/fs/cgroup/pids"];

pub(super) struct Gauges {
    limits: OwnLimits,
    reached: Reached,
}

impl Gauges {
    pub(super) fn new(limits: OwnLimits) -> io::Result<Self> {
        if let Some(pids) = limits.pids.filter(|_| limits.has_own_count) {
            let present = rustix::process::getrlimit(Resource::Nproc).maximum;
            // The guest is one of them.
            let most = Some(present.unwrap_or(u64::MAX).min(pids + 1));
            setrlimit(Resource::Nproc, Rlimit { current: most, maximum: most })?;
        }
        Ok(Self { limits, reached: Reached::default() })
    }

    /// Kills the workload if it is over a limit. It never ends.
    pub(super) async fn watch(&mut self) {
        loop {
            tokio::time::sleep(GLANCE).await;
            if self.is_over(0) {
                signal_all(Signal::KILL);
            }
        }
    }

    /// Taken when the workload has been reaped, and what it left is still there.
    pub(super) fn last_reading(mut self, status: u8) -> Reached {
        // A process that could start no other has often gone since, and its parents with it.
        self.is_over(1 + self.limits.pids.unwrap_or(0) / 100);
        // The guest sees only that the limit was met, and not that a start was refused.
        self.reached.pids &= status != 0;
        CGROUPS.iter().for_each(|folder| self.reached.add_cgroup(Path::new(folder)));
        self.reached
    }

    /// It counts `gone` processes besides those that it finds.
    fn is_over(&mut self, gone: u64) -> bool {
        let mut in_files = 0;
        for folder in SCRATCH.into_iter().chain([DOWNLOADS]) {
            let Ok(space) = rustix::fs::statvfs(folder) else { continue };
            in_files += (space.f_blocks - space.f_bfree) * space.f_frsize;
            if space.f_blocks > 0 && space.f_bavail == 0 {
                self.reached.scratch = Some(folder.into());
            }
        }
        let OwnLimits { memory, pids, .. } = self.limits;
        if memory.or(pids).is_none() {
            return false;
        }
        let (tasks, bytes) = census();
        let is_over_memory = memory.is_some_and(|most| bytes + in_files > most);
        self.reached.memory |= is_over_memory;
        self.reached.pids |= pids.is_some_and(|most| tasks + gone >= most);
        is_over_memory || pids.is_some_and(|most| tasks > most)
    }
}

/// The threads of all processes but the guest, and their memory that no file stands behind.
fn census() -> (u64, u64) {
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
