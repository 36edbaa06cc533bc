//! The daemon's socket, and the lock that makes it the only one.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::time::Duration;

use hb_browser::{Fault, Result};
use tokio::net::{UnixListener, UnixStream};

use crate::home::{Home, SocketPath};

pub(super) struct Socket {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
    /// The kernel frees it however this process ends, so no stale file can keep a daemon away.
    _lock: File,
}

impl Socket {
    /// `None` if another daemon has the lock.
    pub(super) fn claim(home: &Home) -> Result<Option<Self>> {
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
            let listener = UnixListener::bind(&SocketPath::to(&path)?)?;
            fs::set_permissions(&path, PermissionsExt::from_mode(0o600))?;
            let inode = path.metadata()?.ino();
            io::Result::Ok(Some(Self { listener, path: path.clone(), inode, _lock: lock }))
        };
        claim().map_err(|error| Fault::system(format_args!("listen on {}", path.display()), error))
    }

    /// The next client that is this user's, and in no sandbox.
    pub(super) async fn accept(&self) -> UnixStream {
        loop {
            match self.listener.accept().await {
                Ok((client, _)) if is_own(&client).unwrap_or(false) => return client,
                Ok(_) => {}
                // Most likely there are no file descriptors left, and soon there will be.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// Whether its file has been removed. Nobody could then stop a run.
    pub(super) fn is_lost(&self) -> bool {
        self.path.symlink_metadata().map_or(true, |file| file.ino() != self.inode)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if !self.is_lost() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn is_own(client: &UnixStream) -> io::Result<bool> {
    let peer = client.peer_cred()?;
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/pid"));
    Ok(peer.uid() == rustix::process::geteuid().as_raw()
        && namespace(&peer.pid().unwrap_or(0).to_string())? == namespace("self")?)
}
