//! The socket's file, and the lock that allows only one daemon for each home folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::time::Duration;

use hb_api::{Fault, Result};
use hb_store::disk::SocketPath;
use hb_store::home::Home;
use tokio::net::{UnixListener, UnixStream};

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Listener {
    socket: UnixListener,
    path: PathBuf,
    inode: u64,
    /// The kernel releases the lock however this process ends, so a stale file blocks no later daemon.
    _lock: File,
}

impl Listener {
    /// Takes the lock and binds the socket. Returns `None` if another daemon holds the lock.
    pub(crate) fn claim(home: &Home) -> Result<Option<Self>> {
        let path = home.daemon("socket");
        let claim = || {
            let lock =
                File::options().create(true).append(true).mode(0o600).open(home.daemon("lock"))?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
            let socket = UnixListener::bind(&SocketPath::to(&path)?)?;
            fs::set_permissions(&path, PermissionsExt::from_mode(0o600))?;
            let inode = path.metadata()?.ino();
            io::Result::Ok(Some(Self { socket, path: path.clone(), inode, _lock: lock }))
        };
        claim().map_err(|error| Fault::system(format_args!("listen on {}", path.display()), error))
    }

    /// The next client that runs as this user and outside any sandbox. Others are disconnected.
    pub(crate) async fn accept(&self) -> UnixStream {
        loop {
            match self.socket.accept().await {
                Ok((client, _)) if is_trusted(&client).unwrap_or(false) => return client,
                Ok(_) => {}
                // The likely cause is a temporary lack of file descriptors.
                Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
            }
        }
    }

    /// Whether the socket's file was removed or replaced. No client could then stop a run.
    pub(crate) fn is_unlinked(&self) -> bool {
        self.path.symlink_metadata().map_or(true, |file| file.ino() != self.inode)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if !self.is_unlinked() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Every sandbox has a PID namespace of its own.
fn is_trusted(client: &UnixStream) -> io::Result<bool> {
    let peer = client.peer_cred()?;
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/pid"));
    Ok(peer.uid() == rustix::process::geteuid().as_raw()
        && namespace(&peer.pid().unwrap_or(0).to_string())? == namespace("self")?)
}
