//! The resource limits that the guest enforces, and those that a sandbox has hit.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// The limits that no cgroup enforces, and that the guest must enforce itself.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GuestLimits {
    pub memory: Option<u64>,
    pub pids: Option<u64>,
    /// Whether `RLIMIT_NPROC` counts the sandbox's processes separately from the user's others.
    pub can_use_rlimit: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LimitsHit {
    /// A process was killed because memory ran out.
    pub memory: bool,
    /// A process or thread could not be started.
    pub pids: bool,
    /// A scratch folder that was full.
    pub scratch: Option<String>,
}

impl LimitsHit {
    /// Adds the events that the kernel has counted in a v1 or v2 cgroup.
    pub fn add_cgroup(&mut self, folder: &Path) {
        let counted = |file: &str, key: &str| {
            let text = std::fs::read_to_string(folder.join(file)).unwrap_or_default();
            text.lines().any(|line| line.strip_prefix(key).is_some_and(|count| count != "0"))
        };
        self.memory |=
            counted("memory.events", "oom_kill ") || counted("memory.oom_control", "oom_kill ");
        self.pids |= counted("pids.events", "max ");
    }
}
