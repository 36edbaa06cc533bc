//! Which of its limits a sandbox has run into.

use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reached {
    /// A process was killed for want of memory.
    pub memory: bool,
    /// A process or thread could not be started.
    pub pids: bool,
    /// A scratch folder that was full.
    pub scratch: Option<String>,
}

impl Reached {
    /// Adds what the kernel has counted in a cgroup of either version.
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
