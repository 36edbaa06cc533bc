//! `hb-supervisor sweep`: the helper process that cleans up after a supervisor that was killed.

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::process::{self, Pid, Signal};
use tokio::time::sleep;

use crate::backend::bubblewrap::cgroup;
use crate::cleanup::{Message, Resource};
use crate::cluster::Cluster;
use crate::engine::{containers, images};
use crate::process::Liveness;
use crate::shared_folder;

pub(super) fn main(supervisor_pid: i32) {
    let mut resources = Vec::new();
    let mut folder_changes = Vec::new();
    for line in io::stdin().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Message::Resource(resource)) => resources.push(resource),
            Ok(Message::FolderChange(change)) => folder_changes.push(change),
            Ok(Message::TimeLimit(time)) => {
                let _ = std::thread::Builder::new().spawn(move || wake(supervisor_pid, time));
            }
            Err(_) => {}
        }
    }
    // A dying supervisor's socket and locks can outlast its pipe, and would look like another run's.
    // They are all closed by the time that this process is reparented.
    for _ in (0..2000).take_while(|_| parent_with(supervisor_pid).is_some()) {
        std::thread::sleep(Duration::from_millis(5));
    }
    if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
        resources.into_iter().for_each(|resource| runtime.block_on(remove(resource)));
        // These protect the folder from the sandbox, so they go after it.
        folder_changes.iter().rev().for_each(shared_folder::undo);
    }
    // bubblewrap is in this group, and its child hangs if the supervisor dies during start-up.
    if process::getpgrp() == process::getpid() {
        let _ = process::kill_current_process_group(Signal::KILL);
    }
}

/// This process's parent, if it still has this PID.
fn parent_with(pid: i32) -> Option<Pid> {
    process::getppid().filter(|parent| parent.as_raw_pid() == pid)
}

/// Keeps sending SIGCONT to the supervisor, from `after` until it exits.
fn wake(supervisor_pid: i32, after: Duration) {
    std::thread::sleep(after);
    while let Some(parent) = parent_with(supervisor_pid) {
        let _ = process::kill_process(parent, Signal::CONT);
        std::thread::sleep(Duration::from_secs(1));
    }
}

async fn remove(resource: Resource) {
    match resource {
        Resource::Process(guest) => {
            guest.kill();
            // PID 1 of a namespace exits only after all of its other processes.
            for _ in (0..1000).take_while(|_| guest.liveness() == Liveness::Alive) {
                sleep(Duration::from_millis(10)).await;
            }
        }
        Resource::ControlSocket(path) => remove_dead_socket(path.as_ref()),
        Resource::Cgroup(folder) => cgroup::remove(&folder).await,
        Resource::Image { engine, name } => {
            let Ok((api, _)) = engine.client().await else { return };
            // A run may still be using the image.
            sleep(Duration::from_secs(2)).await;
            images::remove(&api, &name).await;
        }
        Resource::Pod { namespace, name } => {
            let Ok(cluster) = Cluster::connect(Some(namespace)).await else { return };
            let _ = cluster.delete_pod(&name).await;
            // The API server may still have been creating the pod.
            sleep(Duration::from_secs(1)).await;
            let _ = cluster.delete_pod(&name).await;
        }
        Resource::Container { engine, run } => {
            let Ok((api, _)) = engine.client().await else { return };
            let name = containers::name(&run);
            let _ = containers::remove(&api, &name).await;
            // The engine may still have been creating the container.
            sleep(Duration::from_secs(1)).await;
            let _ = containers::remove(&api, &name).await;
            let _ = containers::remove_volumes(&api, &run).await;
        }
    }
}

/// Leaves a socket that accepts connections, since the next run may already have made its own.
fn remove_dead_socket(path: &Path) {
    let is_socket = path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
    if is_socket
        && UnixStream::connect(path)
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        let _ = std::fs::remove_file(path);
    }
}
