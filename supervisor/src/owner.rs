//! Names the process that a container or cgroup belongs to, in a way that no later process shares.

use std::os::unix::fs::MetadataExt;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, kill_process, test_kill_process};

/// The label whose value is the owner: boot, PID namespace, process id and start time.
pub(crate) const LABEL: &str = "hb.owner";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Life {
    Alive,
    Gone,
    /// It is in another PID namespace, as when hb runs in a container that shares the engine.
    Unseen,
}

pub(crate) fn this_process() -> String {
    name(getpid())
}

/// Kills the process that `name` gave this for, and never a later one with its id.
pub(crate) fn kill(named: &str) {
    let pid = named.split(' ').nth(2).and_then(|pid| Pid::from_raw(pid.parse().ok()?));
    if let Some(pid) = pid.filter(|_| life_of(named) == Life::Alive) {
        let _ = kill_process(pid, Signal::KILL);
    }
}

pub(crate) fn name(pid: Pid) -> String {
    format!("{} {} {pid} {}", boot(), namespace(), started(pid).flatten().unwrap_or_default())
}

pub(crate) fn life_of(owner: &str) -> Life {
    let words: Vec<_> = owner.split(' ').collect();
    let [their_boot, their_namespace, pid, their_start] = words[..] else { return Life::Unseen };
    if their_boot != boot() {
        return if their_boot.is_empty() || boot().is_empty() { Life::Unseen } else { Life::Gone };
    }
    let pid = pid.parse().ok().filter(|pid| *pid > 0).and_then(Pid::from_raw);
    let Some(pid) = pid.filter(|_| their_namespace == namespace()) else { return Life::Unseen };
    match started(pid) {
        Some(start) if start.as_deref() != Some(their_start) => Life::Gone,
        // Another user's process may be hidden from /proc, but not from `kill`.
        None if test_kill_process(pid) == Err(Errno::SRCH) => Life::Gone,
        _ => Life::Alive,
    }
}

fn boot() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

fn namespace() -> String {
    std::fs::metadata("/proc/self/ns/pid").map(|link| link.ino().to_string()).unwrap_or_default()
}

/// `None` if the process cannot be seen, and `Some(None)` if it has ended and waits to be reaped.
fn started(pid: Pid) -> Option<Option<String>> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes first, and may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    let is_running = !matches!(fields.next()?, "Z" | "X");
    Some(is_running.then_some(fields.nth(18)?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owner_is_gone_only_if_that_can_be_seen() {
        let this = this_process();
        let with = |at: usize, word| {
            let mut words: Vec<_> = this.split(' ').collect();
            words[at] = word;
            life_of(&words.join(" "))
        };
        assert_eq!(life_of(&this), Life::Alive);
        assert_eq!(
            [with(0, "earlier-boot"), with(2, "2147483647"), with(3, "1")],
            [const { Life::Gone }; 3]
        );
        assert_eq!(
            [with(1, "1"), with(2, "-1"), life_of("newer form")],
            [const { Life::Unseen }; 3]
        );
    }
}
