//! The control socket's file, and who may connect to it.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tokio::net::{UnixListener, UnixSocket, UnixStream};

use crate::error::Error;

pub(super) struct ControlSocket {
    listener: UnixListener,
    path: PathBuf,
    /// `None` for an abstract socket, which has no file.
    inode: Option<u64>,
}

impl ControlSocket {
    /// A path that begins with a NUL names an abstract socket.
    pub(super) fn bind(path: &Path) -> Result<Self, Error> {
        if path.as_os_str().as_encoded_bytes().starts_with(b"\0") {
            let listener = UnixListener::bind(path).map_err(|error| {
                Error::system(
                    format!("cannot listen for exec and reload: {error}"),
                    "raise `ulimit -n`",
                )
            })?;
            return Ok(Self { listener, path: path.into(), inode: None });
        }
        clear_stale(path)?;
        let bind = || {
            let socket = UnixSocket::new_stream()?;
            // The file inherits the socket's mode, so other users can never connect.
            rustix::fs::fchmod(&socket, rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR)?;
            socket.bind(path)?;
            let listener = socket.listen(128)?;
            fs::set_permissions(path, Permissions::from_mode(0o600))?;
            io::Result::Ok(Self {
                listener,
                path: path.into(),
                inode: Some(path.metadata()?.ino()),
            })
        };
        bind().map_err(|error| {
            Error::system(
                format!("cannot make the control socket {}: {error}", path.display()),
                "give --control a path of at most 107 bytes, in a folder that you can write to",
            )
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The next client that may answer holds.
    pub(super) async fn accept(&self) -> UnixStream {
        loop {
            match self.listener.accept().await {
                // No file's mode keeps other users from an abstract socket.
                Ok((stream, _)) if self.inode.is_none() && !is_same_user(&stream) => {}
                Ok((stream, _)) if is_outside_sandboxes(&stream) => return stream,
                // A command that only looks for live runs may have exited by now.
                Ok((stream, _)) if has_exited(&stream) => {}
                Ok(_) => tracing::warn!(
                    "refused a client of the control socket that runs in a sandbox or container: \
                     answer from where hb itself runs"
                ),
                // Most likely the file descriptors have run out, which is temporary.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        if self.path.symlink_metadata().is_ok_and(|file| Some(file.ino()) == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Removes a socket that a killed process left. Anything else at the path is an error.
fn clear_stale(path: &Path) -> Result<(), Error> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    let taken =
        |by: &str| Error::system(format!("{} {by}", path.display()), "give --control another path");
    if !found.file_type().is_socket() {
        return Err(taken("exists, and is not a socket"));
    }
    match std::os::unix::net::UnixStream::connect(path) {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            fs::remove_file(path).map_err(|error| Error::file("replace", path, error, "--control"))
        }
        _ => Err(taken("is in use by another process")),
    }
}

fn is_same_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}

fn has_exited(stream: &UnixStream) -> bool {
    let peer = stream.peer_cred().ok().and_then(|peer| Pid::from_raw(peer.pid()?));
    peer.is_some_and(|peer| test_kill_process(peer) == Err(Errno::SRCH))
}

/// Whether the peer is in this process's own PID namespace.
///
/// Every sandbox has a namespace of its own, so this holds whatever is mounted into it, and for the
/// sandboxes of other runs too. A peer that cannot be seen, or has gone, is refused.
fn is_outside_sandboxes(stream: &UnixStream) -> bool {
    let depth = |process: &str| {
        let status = fs::read(format!("/proc/{process}/status")).ok()?;
        // A process chooses its own name, which comes first and need not be UTF-8.
        let status = String::from_utf8_lossy(&status);
        let ids = status.lines().rev().find_map(|line| line.strip_prefix("NSpid:"))?;
        Some(ids.split_whitespace().count())
    };
    let peer = stream.peer_cred().ok().and_then(|peer| peer.pid());
    peer.and_then(|pid| depth(&pid.to_string()))
        .is_some_and(|peer_depth| Some(peer_depth) == depth("self"))
}
