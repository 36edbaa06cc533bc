//! Registers a run's resources with a helper process, which removes them if the supervisor is killed.
//!
//! A guest exits by itself when its link closes, but a compromised one need not. The helper is
//! `hb-supervisor sweep`. It reads [`Message`]s from a pipe, and starts cleaning when that closes.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

use crate::engine::Endpoint;
use crate::failure::Failure;
use crate::process::ProcessId;

/// Something that must not outlive the run. Register it before it is created.
#[derive(Serialize, Deserialize)]
pub(crate) enum Resource {
    /// A sandbox's PID 1.
    Process(ProcessId),
    Cgroup(PathBuf),
    ControlSocket(OsString),
    /// A run's container, and its volumes.
    Container {
        engine: Endpoint,
        run: String,
    },
    Image {
        engine: Endpoint,
        name: String,
    },
    Pod {
        namespace: String,
        name: String,
    },
}

/// A change to the host that protects a shared folder. It may be undone only after the sandbox is gone.
///
/// Undoing is safe to repeat, and safe if the change was never made. The paths need not be UTF-8.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum FolderChange {
    Placeholder(OsString),
    /// The folder of the files that are mounted over protected ones.
    Substitutes(OsString),
    /// `skip-worktree` flags in a repository's index.
    IndexMarks {
        shared: Vec<OsString>,
        git_folder: OsString,
        work_tree: OsString,
    },
    /// A symlink that must be restored if the workload replaces it.
    Link {
        path: OsString,
        destination: OsString,
    },
}

/// One JSON line on the helper's stdin.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Resource(Resource),
    FolderChange(FolderChange),
    /// The run's time limit, counted from now.
    TimeLimit(Duration),
}

/// The helper process. Dropping this without [`dismiss`](Self::dismiss) lets it clean up.
pub(crate) struct Cleaner {
    process: Child,
    sender: CleanerSender,
}

/// The helper's pipe. The helper starts cleaning when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct CleanerSender(Arc<PipeWriter>);

impl CleanerSender {
    pub(crate) fn send(&self, message: &Message) {
        let line = serde_json::to_string(message).unwrap_or_default() + "\n";
        let _ = (&*self.0).write_all(line.as_bytes());
    }
}

impl Cleaner {
    pub(crate) fn start() -> Result<Self, Failure> {
        let (reader, writer) = io::pipe().map_err(Failure::spawn)?;
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("hb-supervisor")
            .arg("sweep")
            .arg(std::process::id().to_string())
            .process_group(0);
        command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null());
        let process = command.spawn().map_err(Failure::spawn)?;
        Ok(Self { process, sender: CleanerSender(Arc::new(writer)) })
    }

    pub(crate) fn register(&self, resource: Resource) {
        self.sender.send(&Message::Resource(resource));
    }

    /// Has the helper send SIGCONT at the time limit, which a stopped supervisor could not enforce.
    pub(crate) fn wake_after(&self, time: Duration) {
        self.sender.send(&Message::TimeLimit(time));
    }

    pub(crate) fn sender(&self) -> CleanerSender {
        self.sender.clone()
    }

    /// The helper's process group. The whole group is killed at the end, however the run ends.
    pub(crate) fn process_group(&self) -> i32 {
        self.process.id().and_then(|id| id.try_into().ok()).unwrap_or(0)
    }

    /// Kills the helper, because the supervisor has cleaned up by itself.
    pub(crate) async fn dismiss(mut self) {
        if let Some(group) = Pid::from_raw(self.process_group()) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        let _ = self.process.wait().await;
    }
}
