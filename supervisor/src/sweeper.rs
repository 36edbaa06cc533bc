//! A process outside the sandbox that clears up if the supervisor is killed.
//!
//! A guest ends by itself when its link does, but one that has been taken over need not.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{self, Pid, Signal};
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

use crate::engine::Engine;
use crate::failure::Failure;
use crate::owner::{self, Life};
use crate::sandbox::{cgroup, remove_container};
use crate::shown::Leftover;

/// What is to go, announced before it exists.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Litter {
    /// A sandbox's first process, named as an owner is.
    Process(String),
    Cgroup(PathBuf),
    ControlSocket(OsString),
    /// It must outlast the sandbox.
    InFolder(Leftover),
    Container {
        engine: String,
        name: String,
    },
    Image {
        engine: String,
        name: String,
    },
}

/// One line on the sweeper's stdin.
#[derive(Serialize, Deserialize)]
enum Message {
    Litter(Litter),
    /// The run's time limit, from now.
    TimeLimit(Duration),
}

pub(crate) struct Sweeper {
    process: Child,
    list: SweepList,
}

/// The sweeper begins when the last of these has closed.
#[derive(Clone)]
pub(crate) struct SweepList(Arc<PipeWriter>);

impl SweepList {
    pub(crate) fn tell(&self, litter: &Litter) {
        self.send(&Message::Litter(litter.clone()));
    }

    fn send(&self, message: &Message) {
        let line = serde_json::to_string(message).unwrap_or_default() + "\n";
        let _ = (&*self.0).write_all(line.as_bytes());
    }
}

impl Sweeper {
    pub(crate) fn start() -> Result<Self, Failure> {
        let start = || {
            let (list, pipe) = io::pipe()?;
            let mut command = Command::new("/proc/self/exe");
            command.arg0("hb-supervisor").arg("sweep").process_group(0);
            let process =
                command.stdin(list).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            io::Result::Ok(Self { process, list: SweepList(Arc::new(pipe)) })
        };
        start().map_err(|error| {
            Failure::new(format!("cannot start a process: {error}"), "raise `ulimit -u`")
        })
    }

    pub(crate) fn tell(&self, litter: &Litter) {
        self.list.tell(litter);
    }

    /// A supervisor that has been stopped, as by Ctrl-Z, cannot keep the limit unless it is woken.
    pub(crate) fn wake_after(&self, time: Duration) {
        self.list.send(&Message::TimeLimit(time));
    }

    pub(crate) fn list(&self) -> SweepList {
        self.list.clone()
    }

    /// Its process group, all of which it kills last.
    pub(crate) fn group(&self) -> i32 {
        self.process.id().and_then(|id| id.try_into().ok()).unwrap_or(0)
    }

    /// The supervisor has cleared up by itself.
    pub(crate) async fn dismiss(mut self) {
        let group = Pid::from_raw(self.group());
        let _ = group.map(|group| process::kill_process_group(group, Signal::KILL));
        let _ = self.process.wait().await;
    }
}

/// The sweeper's own process.
pub(crate) fn main() {
    let (mut in_folders, mut others) = (Vec::new(), Vec::new());
    let supervisor = process::getppid();
    for line in io::stdin().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Message::Litter(litter @ Litter::InFolder(_))) => in_folders.push(litter),
            Ok(Message::Litter(litter)) => others.push(litter),
            Ok(Message::TimeLimit(time)) => {
                let _ = std::thread::Builder::new().spawn(move || wake(supervisor, time));
            }
            Err(_) => {}
        }
    }
    // The supervisor's locks and its socket may close a moment after its pipe.
    std::thread::sleep(Duration::from_millis(20));
    let all = others.into_iter().chain(in_folders.into_iter().rev());
    if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
        all.for_each(|litter| runtime.block_on(sweep(litter)));
    }
    // bubblewrap's child waits for ever if its parent dies in the first moments.
    if process::getpgrp() == process::getpid() {
        let _ = process::kill_current_process_group(Signal::KILL);
    }
}

fn wake(supervisor: Option<Pid>, after: Duration) {
    std::thread::sleep(after);
    while let Some(parent) = process::getppid().filter(|parent| Some(*parent) == supervisor) {
        let _ = process::kill_process(parent, Signal::CONT);
        std::thread::sleep(Duration::from_secs(1));
    }
}

async fn sweep(litter: Litter) {
    match litter {
        Litter::Process(named) => {
            owner::kill(&named);
            // The first process of a PID namespace is the last to end.
            for _ in (0..1000).take_while(|_| owner::life_of(&named) == Life::Alive) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
        Litter::ControlSocket(path) => remove_dead_socket(path.as_ref()),
        Litter::InFolder(leftover) => leftover.undo(),
        Litter::Cgroup(folder) => cgroup::remove(&folder).await,
        Litter::Image { engine, name } => {
            let Ok(api) = Engine::api_at(&engine).await else { return };
            // A run may still be using it.
            tokio::time::sleep(Duration::from_secs(2)).await;
            crate::image::remove(&api, &name).await;
        }
        Litter::Container { engine, name } => {
            let Ok(api) = Engine::api_at(&engine).await else { return };
            let _ = remove_container(&api, &name).await;
            // The engine may still have been making it.
            tokio::time::sleep(Duration::from_secs(1)).await;
            let _ = remove_container(&api, &name).await;
        }
    }
}

/// The next run may have made its own there already.
fn remove_dead_socket(path: &Path) {
    let is_socket = path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
    if is_socket
        && UnixStream::connect(path)
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        let _ = std::fs::remove_file(path);
    }
}
