//! Copies the shared folders to a sandbox on another machine, and brings its changes back.
//!
//! The guest is not trusted, so every protection is applied here. Nothing on the host changes until
//! all changes have arrived.

mod apply;
mod aside;
mod git;
mod host;
mod receive;
mod send;
#[cfg(test)]
mod tests;
mod view;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use hb_guest::message::Access;
use indicatif::BinaryBytes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use self::receive::Changes;
use self::send::Sent;
use self::view::{View, WRITE};
use crate::failure::Failure;
use crate::spec::{SandboxSpec, Share};

/// The copies of one run. Clones are the same.
#[derive(Clone)]
pub(crate) struct Copies(Arc<Inner>);

struct Inner {
    view: View,
    /// The sandbox's paths to send, each folder before its content.
    listed: Vec<PathBuf>,
    max_returned_bytes: u64,
    state_folder: PathBuf,
    /// Where the sandbox's version of a file goes if it cannot take its place.
    set_aside: PathBuf,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    sent: Sent,
    has_workload_started: bool,
    changes: Option<Changes>,
}

impl Copies {
    /// Refuses what cannot be copied.
    pub(crate) async fn plan(spec: &SandboxSpec) -> Result<Self, Failure> {
        if let Some(file) = spec.shares.iter().find(|share| !share.source.is_dir()) {
            let cause = format!(
                "a sandbox on another machine cannot get the single file {}",
                file.source.display()
            );
            return Err(Failure::new(cause, "put it in a folder, and give --mount that"));
        }
        let view = View::new(&spec.shares, spec.user);
        let is_closed = |share: &&Share| {
            let is_denied =
                rustix::fs::access(&share.source, rustix::fs::Access::WRITE_OK).is_err();
            share.access == Access::Writable
                && (is_denied
                    || !share.source.metadata().is_ok_and(|found| view.permits(&found, WRITE)))
        };
        if let Some(share) = spec.shares.iter().find(is_closed) {
            let (uid, folder) = (spec.user.uid, share.source.display());
            return Err(Failure::new(
                format!(
                    "the sandbox's user, {uid}, cannot write to the work folder or mount {folder}"
                ),
                &format!(
                    "a sandbox never runs as root: start hb as the folder's owner, or `chown -R {uid}` it"
                ),
            ));
        }
        let listing = spawn_blocking(|| (send::list(&view), view)).await;
        let (listed, view) = listing.map_err(|error| Failure::new(error, "try again"))?;
        let limit = spec.limits.scratch_bytes;
        let room = spec.limits.memory_bytes.value().map_or(limit, |memory| memory.min(limit));
        for top in spec.outermost_shares() {
            let inside = listed.iter().filter(|(path, _)| path.starts_with(&top.target));
            let bytes: u64 = inside.map(|(_, bytes)| bytes.next_multiple_of(4096)).sum();
            if bytes > room {
                let [bytes, limit] = [bytes, room].map(BinaryBytes);
                return Err(Failure::new(
                    format!(
                        "{} has {bytes}, and its copy in the sandbox has room for {limit}",
                        top.source.display()
                    ),
                    "show a smaller folder, such as a clone without build output, or raise --scratch and --memory",
                ));
            }
        }
        Ok(Self(Arc::new(Inner {
            view,
            listed: listed.into_iter().map(|(path, _)| path).collect(),
            max_returned_bytes: limit.saturating_mul(spec.outermost_shares().count() as u64),
            state_folder: spec.state_folder.clone(),
            set_aside: spec.state_folder.join("set-aside").join(&spec.run_id),
            progress: Mutex::default(),
        })))
    }

    pub(crate) fn can_change(&self) -> bool {
        self.0.view.has_writable_part()
    }

    /// Returns the stream, on which the changes come later.
    pub(crate) async fn send<S: AsyncWrite + Unpin + Send + 'static>(
        &self,
        mut stream: S,
    ) -> io::Result<S> {
        let inner = self.0.clone();
        spawn_blocking(move || {
            let sent =
                Handle::current().block_on(send::send(&inner.view, &inner.listed, &mut stream))?;
            inner.progress().sent = sent;
            Ok(stream)
        })
        .await?
    }

    pub(crate) fn note_start(&self) {
        self.0.progress().has_workload_started = true;
    }

    /// Fetches the changes, and keeps them for [`apply`](Self::apply).
    pub(crate) async fn receive(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> io::Result<()> {
        let inner = self.0.clone();
        spawn_blocking(move || {
            let Inner { listed, state_folder, max_returned_bytes, .. } = &*inner;
            let receiving = receive::receive(stream, listed, state_folder, *max_returned_bytes);
            inner.progress().changes = Some(Handle::current().block_on(receiving)?);
            Ok(())
        })
        .await?
    }

    /// Makes the changes on the host. It fails if any that the workload was allowed to make is not there.
    pub(crate) async fn apply(self) -> Result<(), Failure> {
        let applying = spawn_blocking(move || {
            let Progress { sent, has_workload_started, changes } =
                std::mem::take(&mut *self.0.progress());
            match changes {
                Some(changes) => apply::apply(&self.0.view, sent, changes, &self.0.set_aside),
                None if !has_workload_started || !self.can_change() => Ok(()),
                None => Err(Failure::new(
                    "the sandbox's changes to your folders did not come back, so those are as they were",
                    "mend what has ended the sandbox, and run it again",
                )),
            }
        });
        applying.await.map_err(|error| Failure::new(error, "report this as a bug"))?
    }
}

impl Inner {
    fn progress(&self) -> std::sync::MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A path that reaches `path`'s last name through no link, for as long as the handle lives.
fn without_links(path: &Path) -> io::Result<(std::fs::File, PathBuf)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = super::files::open_exactly(parent)?;
    let path = crate::paths::fd_path(&parent).join(name);
    Ok((parent, path))
}
