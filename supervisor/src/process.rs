//! Identifies a process in a way that no later process shares, and finds this program's own file.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, kill_process, test_kill_process};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;

/// A boot id, a PID namespace, a PID and a start time, separated by spaces.
///
/// Containers and cgroups are marked with their supervisor's, so that `gc` can tell which are orphaned.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ProcessId(String);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Liveness {
    Alive,
    Gone,
    /// It may be in another PID namespace, as when hb runs in a container that shares the engine.
    Unknown,
}

/// What `/proc` shows for a PID.
enum Status {
    Running { start_time: String },
    Zombie,
    NotListed,
}

impl ProcessId {
    pub(crate) fn current() -> Self {
        Self::of(getpid())
    }

    pub(crate) fn of(pid: Pid) -> Self {
        let start_time = match status(pid) {
            Status::Running { start_time } => start_time,
            Status::Zombie | Status::NotListed => String::new(),
        };
        Self(format!("{} {} {pid} {start_time}", boot_id(), pid_namespace()))
    }

    /// Any text is accepted. One in an unknown format has an unknown liveness.
    pub(crate) fn from_text(text: &str) -> Self {
        Self(text.into())
    }

    /// Kills this process, and never a later one that has its PID.
    pub(crate) fn kill(&self) {
        if let Some(pid) = self.pid().filter(|_| self.liveness() == Liveness::Alive) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }

    pub(crate) fn liveness(&self) -> Liveness {
        let fields: Vec<_> = self.0.split(' ').collect();
        let [boot, namespace, _, started] = fields[..] else { return Liveness::Unknown };
        let this_boot = boot_id();
        if boot != this_boot {
            let is_known = !boot.is_empty() && !this_boot.is_empty();
            return if is_known { Liveness::Gone } else { Liveness::Unknown };
        }
        let Some(pid) = self.pid().filter(|_| namespace == pid_namespace()) else {
            return Liveness::Unknown;
        };
        match status(pid) {
            Status::Running { start_time } if start_time == started => Liveness::Alive,
            // Another user's process may be hidden from /proc, but not from `kill`.
            Status::NotListed if test_kill_process(pid) != Err(Errno::SRCH) => Liveness::Alive,
            _ => Liveness::Gone,
        }
    }

    /// For a process that may be on another machine, where another boot does not mean that it is gone.
    pub(crate) fn liveness_among_machines(&self) -> Liveness {
        if self.0.split(' ').next() == Some(&boot_id()) {
            self.liveness()
        } else {
            Liveness::Unknown
        }
    }

    fn pid(&self) -> Option<Pid> {
        self.0.split(' ').nth(2)?.parse().ok().filter(|pid| *pid > 0).and_then(Pid::from_raw)
    }
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) fn current_exe() -> Result<PathBuf, Failure> {
    std::env::current_exe().map_err(|error| {
        let cause = format!("cannot find this program's own file: {error}");
        Failure::new(cause, "check that /proc is mounted")
    })
}

fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

fn pid_namespace() -> String {
    std::fs::metadata("/proc/self/ns/pid").map(|link| link.ino().to_string()).unwrap_or_default()
}

fn status(pid: Pid) -> Status {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let stat = String::from_utf8_lossy(&stat);
    // The command's name comes first, in parentheses, and may contain anything.
    let mut fields = stat.rsplit_once(") ").map_or("", |(_, rest)| rest).split(' ');
    match (fields.next(), fields.nth(18)) {
        (_, None) => Status::NotListed,
        (Some("Z" | "X"), _) => Status::Zombie,
        (_, Some(start_time)) => Status::Running { start_time: start_time.into() },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn process_counts_as_gone_only_if_that_is_certain() {
        let current = ProcessId::current();
        let with = |index: usize, field| {
            let mut fields: Vec<_> = current.0.split(' ').collect();
            fields[index] = field;
            ProcessId(fields.join(" ")).liveness()
        };
        assert_eq!(current.liveness(), Liveness::Alive);
        assert_eq!(
            [with(0, "earlier-boot"), with(2, "2147483647"), with(3, "1")],
            [const { Liveness::Gone }; 3]
        );
        assert_eq!(
            [with(1, "1"), with(2, "-1"), ProcessId::from_text("newer form").liveness()],
            [const { Liveness::Unknown }; 3]
        );
    }
}
