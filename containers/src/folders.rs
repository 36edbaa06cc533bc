//! How shared folders are copied to a sandbox on another machine, and how their changes come back.
//!
//! The supervisor sends entries up to `End`. After the workload's end it sends the number of bytes
//! that it accepts, and the guest answers with entries too. A folder comes before its content.

use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Enough for two paths of the greatest length, as JSON.
pub const MAX_ENTRY_BYTES: u32 = 40 << 10;

const CHUNK_BYTES: usize = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    /// A path in the sandbox, and what is there now.
    At(OsString, Content),
    End,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Content {
    Folder {
        mode: u32,
    },
    /// Its bytes follow.
    File {
        mode: u32,
        size: u64,
        modified: SystemTime,
    },
    Link(OsString),
    Removed,
    /// A file that is over the limit of bytes.
    TooLarge,
}

/// Changes whenever a file or link is written to or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    Folder,
    Other { inode: u64, size: u64, mode: u32, modified: [i64; 2], changed: [i64; 2] },
}

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        if found.is_dir() {
            return Self::Folder;
        }
        Self::Other {
            inode: found.ino(),
            size: found.len(),
            mode: found.mode(),
            modified: [found.mtime(), found.mtime_nsec()],
            changed: [found.ctime(), found.ctime_nsec()],
        }
    }

    /// Without the time that also changes when another hard link to the file is removed.
    pub fn apart_from_links(mut self) -> Self {
        if let Self::Other { changed, .. } = &mut self {
            *changed = [0; 2];
        }
        self
    }
}

/// Sends exactly `size` bytes of `file`.
pub async fn send_bytes(
    stream: &mut (impl AsyncWrite + Unpin),
    mut file: impl Read,
    mut size: u64,
) -> io::Result<()> {
    let mut chunk = Vec::new();
    while size > 0 {
        chunk.resize(size.min(CHUNK_BYTES as u64) as usize, 0);
        file.read_exact(&mut chunk)?;
        stream.write_all(&chunk).await?;
        size -= chunk.len() as u64;
    }
    Ok(())
}

pub async fn receive_bytes(
    stream: &mut (impl AsyncRead + Unpin),
    mut file: impl Write,
    mut size: u64,
) -> io::Result<()> {
    let mut chunk = Vec::new();
    while size > 0 {
        chunk.resize(size.min(CHUNK_BYTES as u64) as usize, 0);
        stream.read_exact(&mut chunk).await?;
        file.write_all(&chunk)?;
        size -= chunk.len() as u64;
    }
    Ok(())
}
