//! The cgroups that limit a sandbox of bubblewrap's, where this process may make any.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hb_guest::reached::Reached;
use rustix::process::Pid;

use crate::limits::{Kept, Limits};
use crate::owner::{self, Life};
use crate::sweeper::{Litter, Sweeper};

const ROOT: &str = "/sys/fs/cgroup";

/// The rest of a name is its owner.
const PREFIX: &str = "hb.";

const PERIOD_MICROS: f64 = 100_000.0;

/// Why a limit has no cgroup, and the next step.
pub(super) const LACK: (&str, &str) = (
    "this user may not make a cgroup for it here",
    "start hb through `systemd-run --user --scope -p CPUWeight=100`, or use Docker with --image",
);

/// One for each hierarchy: cgroup v2 has one in all, and v1 one for each controller.
#[derive(Default)]
pub(super) struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    /// Puts `process` under as many of the limits as it can.
    pub(super) fn confine(&mut self, process: Pid, limits: &Limits, sweeper: &Sweeper) -> Kept {
        let name = format!("{PREFIX}{}", owner::this_process().replace(' ', "."));
        let mut limit = |controller, set: &dyn Fn(&Path) -> bool| {
            let Some(folder) = parent_for(controller).map(|parent| parent.join(&name)) else {
                return false;
            };
            if !self.0.contains(&folder) {
                sweeper.tell(&Litter::Cgroup(folder.clone()));
                if fs::create_dir(&folder).is_err() {
                    return false;
                } else if !write(&folder, "cgroup.procs", process) {
                    let _ = fs::remove_dir(&folder);
                    return false;
                }
                self.0.push(folder.clone());
            }
            set(&folder)
        };
        let present = rustix::thread::sched_getaffinity(None).map_or(u32::MAX, |cpus| cpus.count());
        let memory = limits.memory().is_none_or(|bytes| {
            limit("memory", &|folder| {
                let is_set = write(folder, "memory.max", bytes)
                    || write(folder, "memory.limit_in_bytes", bytes);
                // These are missing where swap is not counted.
                let _ = write(folder, "memory.swap.max", 0)
                    || write(folder, "memory.memsw.limit_in_bytes", bytes);
                is_set
            })
        });
        let cpus = limits.cpus(present.into()).is_none_or(|cpus| {
            let quota = (cpus * PERIOD_MICROS).round();
            limit("cpu", &|folder| {
                write(folder, "cpu.max", quota) || write(folder, "cpu.cfs_quota_us", quota)
            })
        });
        // The guest is one of them.
        let pids = limits
            .pids()
            .is_none_or(|pids| limit("pids", &|folder| write(folder, "pids.max", pids + 1)));
        Kept { memory, cpus, pids }
    }

    /// Removes them once their processes have gone, and gives what they have counted.
    pub(super) async fn remove(self) -> Reached {
        let mut reached = Reached::default();
        for folder in &self.0 {
            reached.add_cgroup(folder);
            remove(folder).await;
        }
        reached
    }
}

/// A process that has been killed stays in its cgroup while it frees its memory.
pub(crate) async fn remove(folder: &Path) {
    for _ in 0..1000 {
        match fs::remove_dir(folder) {
            Err(error) if error.kind() == std::io::ErrorKind::ResourceBusy => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            _ => return,
        }
    }
}

/// Those whose supervisor has gone, in the places where this process would make its own.
pub(crate) fn left_over() -> Vec<PathBuf> {
    let parents = ["memory", "cpu", "pids"].into_iter().filter_map(parent_for);
    let entries = parents.filter_map(|parent| parent.read_dir().ok()).flatten().flatten();
    let is_left = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
        owner.is_some_and(|owner| owner::life_of(&owner.replace('.', " ")) == Life::Gone)
    };
    let mut found: Vec<_> = entries.filter(is_left).map(|entry| entry.path()).collect();
    found.sort();
    found.dedup();
    found
}

/// In v1 that is this process's own cgroup. In v2 one with processes can limit no child, so it is the one above.
fn parent_for(controller: &str) -> Option<PathBuf> {
    let table = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = |wanted: &str| {
        let mut rows = table.lines().filter_map(|row| row.split_once(':')?.1.split_once(":/"));
        let found = rows.find(|(names, _)| names.split(',').any(|name| name == wanted));
        found.map(|(_, path)| Path::new(path)).filter(|path| !path.starts_with(".."))
    };
    let parent = match own(controller) {
        Some(own) => Path::new(ROOT).join(controller).join(own),
        None => own("").map(|own| Path::new(ROOT).join(own.parent().unwrap_or(own)))?,
    };
    parent.join("cgroup.procs").exists().then_some(parent)
}

fn write(folder: &Path, name: &str, value: impl ToString) -> bool {
    let file = fs::File::options().write(true).open(folder.join(name));
    file.and_then(|mut file| file.write_all(value.to_string().as_bytes())).is_ok()
}
