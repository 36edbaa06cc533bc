//! Sends the downloads folder to the supervisor. All other processes have exited by then, so
//! nothing changes it meanwhile.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::unfinished::Unfinished;
use crate::downloads::{Entry, MAX_DEPTH, MAX_ENTRIES};
use crate::link::Stream;
use crate::message::{self, DOWNLOADS};

pub(super) fn exist() -> bool {
    list(Path::new(DOWNLOADS)).map_or(true, |entries| !entries.is_empty())
}

/// Memory to free before the transfer, since files in tmpfs may have used up the sandbox's memory
/// limit by then.
pub(super) fn reserve() -> Vec<u8> {
    std::hint::black_box(vec![1; 4 << 20])
}

/// Sends all entries. The supervisor first writes how many bytes it will accept.
pub(super) async fn send(mut stream: Stream, unfinished: Unfinished) -> io::Result<()> {
    let mut bytes_left = stream.read_u64().await?;
    let mut folders = vec![list(Path::new(DOWNLOADS))?];
    let mut count = 0;
    let mut buffer = vec![0; 64 << 10];
    while let Some(folder) = folders.last_mut() {
        let Some(found) = folder.pop() else {
            folders.pop();
            message::send(&mut stream, &Entry::Leave).await?;
            continue;
        };
        count += 1;
        if count > MAX_ENTRIES {
            return message::send(&mut stream, &Entry::TooMany).await;
        }
        let (name, path) = (found.file_name(), found.path());
        let mut file = None;
        let entry = match found.metadata() {
            Ok(metadata) if metadata.is_dir() => match list(&path) {
                Ok(inner) if folders.len() <= MAX_DEPTH => {
                    folders.push(inner);
                    Entry::Enter(name)
                }
                _ => Entry::Lost(name),
            },
            Ok(metadata) if !metadata.is_file() => Entry::Special(name),
            Ok(metadata) if metadata.len() <= bytes_left => {
                match make_accessible(&path).and_then(|()| File::open(&path)) {
                    Ok(opened) => {
                        file = Some(opened);
                        bytes_left -= metadata.len();
                        let kind = if unfinished.includes(&metadata) {
                            Entry::Unfinished
                        } else {
                            Entry::File
                        };
                        kind(name, metadata.len())
                    }
                    Err(_) => Entry::Lost(name),
                }
            }
            _ => Entry::Lost(name),
        };
        message::send(&mut stream, &entry).await?;
        while let Some(length @ 1..) =
            file.as_mut().map(|file| file.read(&mut buffer)).transpose()?
        {
            stream.write_all(buffer.get(..length).unwrap_or_default()).await?;
        }
    }
    Ok(())
}

/// The folder's entries in reverse order of name, so that popping them gives sorted order.
fn list(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    // A container engine may own the top folder, which is then readable already.
    let _ = make_accessible(folder);
    let mut entries =
        fs::read_dir(folder)?.take(MAX_ENTRIES + 1).collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.file_name()));
    Ok(entries)
}

fn make_accessible(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o700))
}
