//! A process outside the sandbox that clears up if the supervisor is killed.
//!
//! A guest ends by itself when its link does, but one that has been taken over need not.

use std::io::{self, PipeWriter, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{self, Signal};
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

use crate::engine::Engine;
use crate::failure::Failure;
use crate::owner;
use crate::sandbox::{cgroup, remove_container};

/// What is to go, announced before it exists.
#[derive(Serialize, Deserialize)]
pub(crate) enum Litter {
    /// A sandbox's first process, named as an owner is.
    Process(String),
    Cgroup(PathBuf),
    Container {
        engine: String,
        name: String,
    },
    Image {
        engine: String,
        name: String,
    },
}

pub(crate) struct Sweeper {
    process: Child,
    /// Its end is the sign.
    pipe: PipeWriter,
}

impl Sweeper {
    pub(crate) fn start() -> Result<Self, Failure> {
        let start = || {
            let (list, pipe) = io::pipe()?;
            let mut command = Command::new("/proc/self/exe");
            command.arg0("hb-supervisor").arg("sweep").process_group(0);
            let process =
                command.stdin(list).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            io::Result::Ok(Self { process, pipe })
        };
        start().map_err(|error| {
            Failure::new(format!("cannot start a process: {error}"), "raise `ulimit -u`")
        })
    }

    pub(crate) fn tell(&self, litter: &Litter) {
        let line = serde_json::to_string(litter).unwrap_or_default() + "\n";
        let _ = (&self.pipe).write_all(line.as_bytes());
    }

    /// Its process group, all of which it kills last.
    pub(crate) fn group(&self) -> i32 {
        self.process.id().and_then(|id| id.try_into().ok()).unwrap_or(0)
    }

    /// The supervisor has cleared up by itself.
    pub(crate) async fn dismiss(mut self) {
        let group = process::Pid::from_raw(self.group());
        let _ = group.map(|group| process::kill_process_group(group, Signal::KILL));
        let _ = self.process.wait().await;
    }
}

/// The sweeper's own process.
pub(crate) fn main() {
    let lines = io::stdin().lines().map_while(Result::ok);
    let all: Vec<Litter> = lines.filter_map(|line| serde_json::from_str(&line).ok()).collect();
    if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
        all.into_iter().for_each(|litter| runtime.block_on(sweep(litter)));
    }
    // bubblewrap's child waits for ever if its parent dies in the first moments.
    if process::getpgrp() == process::getpid() {
        let _ = process::kill_current_process_group(Signal::KILL);
    }
}

async fn sweep(litter: Litter) {
    match litter {
        Litter::Process(named) => owner::kill(&named),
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
