//! Finds the runs' supervisors in `/proc`, and ends them. This needs no daemon, no records and no disk.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::run::CONTROL_SOCKET;

/// How the arguments of a run's supervisor begin.
pub(crate) const FIRST_ARGUMENTS: [&str; 3] = ["run", "--control", CONTROL_SOCKET];

/// The variable in a supervisor's environment that lists its run's [stop keys](crate::stop_marks).
pub(crate) const STOP_KEYS: &str = "HB_STOP_KEYS";

/// Signals that come together count as one, and only the second ends the sandbox at once.
pub(crate) const END_SIGNALS: [Signal; 2] = [Signal::TERM, Signal::INT];

/// How long a supervisor gets to end by itself. With the time to record it, a stop then takes under a second.
pub(crate) const STOP_GRACE: Duration = Duration::from_millis(500);

/// A killed process runs no more code, even if the kernel takes longer than this to remove it.
pub(crate) const KILL_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Supervisor {
    pid: Pid,
    /// The id of its run.
    pub(crate) run: String,
}

/// This user's supervisors that work in a folder below `runs`.
pub(crate) fn find(runs: &Path) -> Vec<Supervisor> {
    // The kernel gives a working folder with its links resolved.
    let runs = runs.canonicalize().unwrap_or_else(|_| runs.into());
    let supervisor = |process: fs::DirEntry| {
        let pid = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)?;
        let folder = process.path().join("cwd").read_link().ok()?;
        let run = folder.strip_prefix(&runs).ok()?.to_str()?.trim_end_matches(" (deleted)");
        let found = Supervisor { pid, run: run.into() };
        (process.metadata().ok()?.uid() == geteuid().as_raw() && found.is_alive()).then_some(found)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(supervisor).collect()
}

/// Ends them, frozen or not, and waits for that. With a supervisor goes its sandbox's only way out.
pub(crate) fn end(supervisors: &[Supervisor]) {
    for (signals, time) in [(&END_SIGNALS[..], STOP_GRACE), (&[Signal::KILL], KILL_TIMEOUT)] {
        for supervisor in supervisors.iter().filter(|supervisor| supervisor.is_alive()) {
            signals.iter().for_each(|signal| _ = kill_process(supervisor.pid, *signal));
        }
        let deadline = Instant::now() + time;
        while supervisors.iter().any(Supervisor::is_alive) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Supervisor {
    pub(crate) fn has_stop_key(&self, key: &str) -> bool {
        let variables = self.list("environ");
        let keys =
            variables.iter().find_map(|pair| pair.strip_prefix(STOP_KEYS)?.strip_prefix('='));
        self.run == key || keys.is_some_and(|keys| keys.split(' ').any(|own| own == key))
    }

    /// A process that has ended has no arguments, even before its parent has collected it.
    fn is_alive(&self) -> bool {
        self.list("cmdline").iter().skip(1).take(FIRST_ARGUMENTS.len()).eq(FIRST_ARGUMENTS)
    }

    fn list(&self, file: &str) -> Vec<String> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.pid.as_raw_pid())).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split('\0').map(String::from).collect()
    }
}
