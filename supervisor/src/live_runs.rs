//! Lets `exec` and `reload` find a run that has no control socket of the user's.
//!
//! Each run listens on an abstract Unix socket, whose name has the user, the run's folders and its id.
//! Such a socket leaves no file behind, and no sandbox can reach it from its own network namespace.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use hb_control::Client;
use rustix::process::geteuid;
use tokio::net::UnixStream;

use crate::failure::Failure;

/// The socket's name for a run that was started in the current folder, with the work folder `project`.
pub(crate) fn socket_name(project: &Path, run: &str) -> String {
    let current = std::env::current_dir().unwrap_or_default();
    format!("{}{}/{}/{run}", prefix(), folder_key(project), folder_key(&current))
}

/// Connects to the run with the id `wanted`, or else to that of the current folder or the nearest one above it.
pub(crate) async fn connect(wanted: Option<&str>) -> Result<Client, Failure> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let names = table.lines().filter_map(|row| row.rsplit_once(" @")).map(|(_, name)| name);
    let mut names: Vec<_> = names.filter(|name| name.starts_with(&prefix())).collect();
    names.sort_by_key(|name| (run_id(name), *name));
    names.dedup();
    let mut all = Vec::new();
    for name in names {
        let Ok(socket) = UnixStream::connect(format!("\0{name}")).await else { continue };
        // Any user can take such a name.
        if socket.peer_cred().is_ok_and(|peer| peer.uid() == geteuid().as_raw()) {
            all.push((name, socket));
        }
    }
    let current = std::env::current_dir().unwrap_or_default();
    // The folder where a run was started says nothing of the folders below it.
    let here = folder_key(&current);
    let has_key = |name: &str, key: &str| {
        let mut parts = name.rsplit('/');
        let (id, start, project) = (parts.next(), parts.next(), parts.next());
        [id, start.filter(|start| *start == here), project].contains(&Some(key))
    };
    let mut keys = current.ancestors().map(folder_key);
    let key = wanted
        .map(String::from)
        .or_else(|| keys.find(|key| all.iter().any(|(name, _)| has_key(name, key))));
    let (mut found, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|(name, _)| key.as_ref().is_some_and(|key| has_key(name, key)));
    let ids = |runs: &[(&str, UnixStream)]| {
        runs.iter().map(|(name, _)| run_id(name)).collect::<Vec<_>>().join(", ")
    };
    if found.len() > 1 {
        return Err(Failure::new(
            "this folder has several runs",
            &format!("give --run and one of: {}", ids(&found)),
        ));
    }
    found.pop().map(|(_, socket)| socket.into()).ok_or_else(|| {
        let cause = wanted
            .map_or("no run of yours has this folder".into(), |id| format!("you have no run {id}"));
        let help = match others.as_slice() {
            [] => "start one with `hb-supervisor run`, or give its --control PATH".into(),
            _ => format!("go to the run's work folder, or give --run and one of: {}", ids(&others)),
        };
        Failure::new(cause, &help)
    })
}

fn prefix() -> String {
    format!("hb-supervisor/{}/", geteuid().as_raw())
}

fn folder_key(folder: &Path) -> String {
    format!("{:.16}", hex::encode(digest(&SHA256, folder.as_os_str().as_bytes())))
}

fn run_id(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or_default()
}
