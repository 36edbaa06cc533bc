//! Reads the guest's changes into a file with no name, within limits on their size, number and time.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hb_guest::folders::{Content, Entry, MAX_ENTRY_BYTES, receive_bytes};
use hb_guest::message;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout_at};

/// The memory for the list of changes, which is enough for about a million.
const MAX_LIST_BYTES: usize = 256 << 20;
const BYTES_PER_ENTRY: usize = 128;

/// How long the guest may take in total, and what each entry and byte adds. It cannot save up more than the first.
const BASE_TIME: Duration = Duration::from_mins(2);
const TIME_PER_ENTRY: Duration = Duration::from_millis(2);
const MICROSECONDS_PER_BYTE: u64 = 10;
const TIMED_PART_BYTES: u64 = 1 << 20;

pub(super) struct Changes {
    /// Each with the offset of its bytes in `bytes`. In this order, a folder comes before its content.
    pub(super) by_path: BTreeMap<PathBuf, (Content, u64)>,
    pub(super) bytes: File,
}

/// `listed` are the paths that the guest was sent.
pub(super) async fn receive(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    listed: &[PathBuf],
    folder: &Path,
    mut bytes_left: u64,
) -> io::Result<Changes> {
    let mut changes = Changes { by_path: BTreeMap::new(), bytes: tempfile::tempfile_in(folder)? };
    let (mut deadline, mut list_bytes) = (Instant::now() + BASE_TIME, 0);
    let listed: HashSet<_> = listed.iter().map(PathBuf::as_path).collect();
    timeout_at(deadline, stream.write_u64(bytes_left)).await??;
    loop {
        let entry = timeout_at(deadline, message::receive(&mut stream, MAX_ENTRY_BYTES)).await??;
        let Entry::At(path, content) = entry else { return Ok(changes) };
        let link_bytes =
            if let Content::Link(destination) = &content { destination.len() } else { 0 };
        list_bytes += BYTES_PER_ENTRY + path.len() + link_bytes;
        if list_bytes > MAX_LIST_BYTES {
            return Err(io::Error::other("too many files have changed"));
        }
        let offset = changes.bytes.stream_position()?;
        let mut allow = |more: Duration| {
            deadline = (deadline + more).min(Instant::now() + BASE_TIME);
            deadline
        };
        allow(TIME_PER_ENTRY);
        if let Content::File { size, .. } = content {
            let too_many = || io::Error::other("the sandbox sent more bytes than it has room for");
            bytes_left = bytes_left.checked_sub(size).ok_or_else(too_many)?;
            for start in (0..size).step_by(TIMED_PART_BYTES as usize) {
                let part = TIMED_PART_BYTES.min(size - start);
                let deadline = allow(Duration::from_micros(part * MICROSECONDS_PER_BYTE));
                timeout_at(deadline, receive_bytes(&mut stream, &changes.bytes, part)).await??;
            }
        }
        // This also drops repeated slashes and dots.
        let path: PathBuf = Path::new(&path).components().collect();
        let is_known = |path: &Path| listed.contains(path) || changes.by_path.contains_key(path);
        // Otherwise one entry could have thousands of folders made, to set it aside.
        if !is_known(&path) && !path.parent().is_some_and(is_known) {
            return Err(io::Error::other("the sandbox sent a file without its folder"));
        }
        changes.by_path.insert(path, (content, offset));
    }
}

/// Copies one file's bytes out of [`Changes::bytes`].
pub(super) fn copy_part(mut bytes: &File, mut to: &File, offset: u64, size: u64) -> io::Result<()> {
    bytes.seek(io::SeekFrom::Start(offset))?;
    io::copy(&mut io::Read::take(bytes, size), &mut to).map(drop)
}
