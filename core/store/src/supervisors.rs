//! Finds the supervisor processes of runs in `/proc`, and ends them.
//!
//! This needs no daemon, no database and no free disk space, so a stop works even when those have failed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};

/// The supervisor's control socket, in its run's folder.
pub const CONTROL_SOCKET: &str = "control.sock";

/// The first arguments of a run's supervisor, by which its process is recognised.
pub const FIRST_ARGUMENTS: [&str; 3] = ["run", "--control", CONTROL_SOCKET];

/// The variable in a supervisor's environment that lists its run's [stop keys](crate::stop_marks).
pub const STOP_KEYS: &str = "HB_STOP_KEYS";

/// A supervisor ends its sandbox at once on the second signal. Two of the same kind could be merged into one.
pub const END_SIGNALS: [Signal; 2] = [Signal::TERM, Signal::INT];

/// How long a supervisor has to exit before it is killed. This keeps a stop under one second, recording included.
pub const STOP_GRACE: Duration = Duration::from_millis(500);

/// How long to wait for a killed process to disappear. It runs no more code, even if the kernel takes longer.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Supervisor {
    pid: Pid,
    /// The id of its run.
    pub run: String,
}

/// The current user's supervisors whose working directory is below `runs`.
pub fn find(runs: &Path) -> Vec<Supervisor> {
    // The kernel reports a working directory with its symlinks resolved.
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

/// Ends the supervisors, even suspended ones, and waits until they have exited. A sandbox has no network without one.
pub fn end(supervisors: &[Supervisor]) {
    for (signals, timeout) in [(&END_SIGNALS[..], STOP_GRACE), (&[Signal::KILL], KILL_TIMEOUT)] {
        for supervisor in supervisors.iter().filter(|supervisor| supervisor.is_alive()) {
            signals.iter().for_each(|signal| _ = kill_process(supervisor.pid, *signal));
        }
        let deadline = Instant::now() + timeout;
        while supervisors.iter().any(Supervisor::is_alive) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Supervisor {
    pub fn has_stop_key(&self, key: &str) -> bool {
        let variables = self.read_proc_list("environ");
        let keys =
            variables.iter().find_map(|pair| pair.strip_prefix(STOP_KEYS)?.strip_prefix('='));
        self.run == key || keys.is_some_and(|keys| keys.split(' ').any(|own| own == key))
    }

    /// A process that has exited has an empty command line, even while it is a zombie.
    fn is_alive(&self) -> bool {
        self.read_proc_list("cmdline")
            .iter()
            .skip(1)
            .take(FIRST_ARGUMENTS.len())
            .eq(FIRST_ARGUMENTS)
    }

    /// Reads a file of NUL-separated strings in the process's `/proc` folder.
    fn read_proc_list(&self, file: &str) -> Vec<String> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.pid.as_raw_pid())).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split('\0').map(String::from).collect()
    }
}
