//! The guest's copies of the shared folders, in a sandbox on another machine.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::folders::{Content, Entry, MAX_ENTRY_BYTES, Stamp, receive_bytes, send_bytes};
use crate::link::{Inbound, Purpose, Stream};
use crate::message;

pub(super) struct Copies {
    stream: Stream,
    tops: Vec<PathBuf>,
    /// Everything as it was before the workload started.
    received: HashMap<PathBuf, Stamp>,
}

impl Copies {
    /// Fills `tops`, if there are any, from the next stream.
    pub(super) async fn receive(
        inbound: &mut Inbound,
        tops: &[OsString],
    ) -> io::Result<Option<Self>> {
        if tops.is_empty() {
            return Ok(None);
        }
        let Some((Purpose::Folders, mut stream)) = inbound.recv().await else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let (mut received, mut folders) = (HashMap::new(), Vec::new());
        while let Entry::At(path, content) = message::receive(&mut stream, MAX_ENTRY_BYTES).await? {
            let path = PathBuf::from(path);
            match content {
                Content::Folder { mode } => {
                    fs::create_dir_all(&path)?;
                    folders.push((path.clone(), mode));
                }
                Content::File { mode, size, modified } => {
                    let file = File::create_new(&path)?;
                    receive_bytes(&mut stream, &file, size).await?;
                    file.set_modified(modified)?;
                    file.set_permissions(Permissions::from_mode(mode))?;
                }
                Content::Link(destination) => symlink(destination, &path)?,
                Content::Removed | Content::TooLarge => continue,
            }
            received.insert(path.clone(), Stamp::of(&path.symlink_metadata()?));
            yield_to_link().await;
        }
        folders.iter().rev().try_for_each(|(path, mode)| set_mode(path, *mode))?;
        Ok(Some(Self { stream, tops: tops.iter().map(PathBuf::from).collect(), received }))
    }

    /// Call it when all other processes have exited. It waits until the supervisor asks.
    pub(super) async fn send_changes(self) -> io::Result<()> {
        let Self { mut stream, tops: mut pending, mut received } = self;
        let Ok(mut bytes_left) = stream.read_u64().await else { return Ok(()) };
        while let Some(path) = pending.pop() {
            yield_to_link().await;
            let found = path.symlink_metadata()?;
            // A socket or a pipe is left out, as if it were not there.
            if !(found.is_dir() || found.is_file() || found.is_symlink()) {
                continue;
            }
            let mode = found.mode() & 0o777;
            if found.is_dir() {
                set_mode(&path, 0o700)?;
                for entry in fs::read_dir(&path)? {
                    pending.push(entry?.path());
                }
            }
            if received.remove(&path) == Some(Stamp::of(&found)) {
                continue;
            }
            let mut file = None;
            let content = if found.is_dir() {
                Content::Folder { mode }
            } else if found.is_symlink() {
                Content::Link(path.read_link()?.into())
            } else if found.len() > bytes_left {
                Content::TooLarge
            } else {
                bytes_left -= found.len();
                file = Some(open_own(&path, mode)?);
                Content::File { mode, size: found.len(), modified: found.modified()? }
            };
            message::send(&mut stream, &Entry::At(path.into(), content)).await?;
            if let Some(file) = file {
                send_bytes(&mut stream, file, found.len()).await?;
            }
        }
        for path in received.into_keys() {
            message::send(&mut stream, &Entry::At(path.into(), Content::Removed)).await?;
        }
        message::send(&mut stream, &Entry::End).await?;
        stream.shutdown().await
    }
}

/// The workload may have made its own file unreadable.
fn open_own(path: &Path, mode: u32) -> io::Result<File> {
    if mode & 0o400 == 0 {
        set_mode(path, mode | 0o400)?;
    }
    File::open(path)
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// The guest has one thread, which must also send heartbeats.
async fn yield_to_link() {
    tokio::task::coop::consume_budget().await;
}
