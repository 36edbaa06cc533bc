//! The cgroups that limit a bubblewrap sandbox, where this process is allowed to create them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hb_guest::limits::LimitsHit;
use rustix::process::Pid;

use crate::cleanup::{Cleaner, Resource};
use crate::process::{Liveness, ProcessId};
use crate::spec::{Enforcement, Limits};

const ROOT: &str = "/sys/fs/cgroup";

/// The rest of a cgroup's name is its supervisor's [`ProcessId`], with dots for spaces.
const PREFIX: &str = "hb.";

const PERIOD_MICROS: f64 = 100_000.0;

/// A sandbox's cgroup in each hierarchy. cgroup v2 has a single one, and v1 has one for each
/// controller.
#[derive(Default)]
pub(super) struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    /// Applies as many of the limits to `process` as possible, and returns which.
    pub(super) fn confine(
        &mut self,
        process: Pid,
        limits: &Limits,
        cleaner: &Cleaner,
    ) -> Enforcement {
        let name = format!("{PREFIX}{}", ProcessId::current().to_string().replace(' ', "."));
        let mut limit = |controller, set: &dyn Fn(&Path) -> bool| {
            let Some(folder) = parent_for(controller).map(|parent| parent.join(&name)) else {
                return false;
            };
            if !self.0.contains(&folder) {
                cleaner.register(Resource::Cgroup(folder.clone()));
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
        let available =
            rustix::thread::sched_getaffinity(None).map_or(u32::MAX, |cpus| cpus.count());
        let memory = limits.memory_bytes.value().is_none_or(|bytes| {
            limit("memory", &|folder| {
                let is_set = write(folder, "memory.max", bytes)
                    || write(folder, "memory.limit_in_bytes", bytes);
                // These are missing where swap is not counted.
                let _ = write(folder, "memory.swap.max", 0)
                    || write(folder, "memory.memsw.limit_in_bytes", bytes);
                is_set
            })
        });
        let cpus = limits.cpus_below(available.into()).is_none_or(|cpus| {
            let quota = (cpus * PERIOD_MICROS).round();
            limit("cpu", &|folder| {
                write(folder, "cpu.max", quota) || write(folder, "cpu.cfs_quota_us", quota)
            })
        });
        // The guest itself counts as one process.
        let pids = limits
            .pids
            .value()
            .is_none_or(|pids| limit("pids", &|folder| write(folder, "pids.max", pids + 1)));
        Enforcement { memory, cpus, pids, can_use_rlimit: false }
    }

    /// Removes the cgroups, and returns the limit events that they counted.
    pub(super) async fn remove(self) -> LimitsHit {
        let mut limits_hit = LimitsHit::default();
        for folder in &self.0 {
            limits_hit.add_cgroup(folder);
            remove(folder).await;
        }
        limits_hit
    }
}

/// Removes a cgroup. It retries, because a killed process stays in its cgroup while it frees its
/// memory.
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

/// The cgroups whose supervisor is gone, in the places where this process would create its own.
pub(crate) fn orphans() -> Vec<PathBuf> {
    let parents = ["memory", "cpu", "pids"].into_iter().filter_map(parent_for);
    let entries = parents.filter_map(|parent| parent.read_dir().ok()).flatten().flatten();
    let is_orphan = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
        owner.is_some_and(|owner| {
            ProcessId::from_text(&owner.replace('.', " ")).liveness() == Liveness::Gone
        })
    };
    let mut found: Vec<_> = entries.filter(is_orphan).map(|entry| entry.path()).collect();
    found.sort();
    found.dedup();
    found
}

/// Where to create a cgroup for `controller`. In v1 that is this process's own cgroup. In v2 a
/// cgroup with processes cannot limit its children, so it is the parent of that.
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
