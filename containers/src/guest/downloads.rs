//! Sends what is in the downloads folder. No other process is left to change it meanwhile.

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

/// Memory to let go of at the end, since files alone may have filled the sandbox's limit by then.
pub(super) fn reserve() -> Vec<u8> {
    std::hint::black_box(vec![1; 4 << 20])
}

/// The stream begins with the most bytes that the supervisor takes.
pub(super) async fn send(mut stream: Stream, unfinished: Unfinished) -> io::Result<()> {
    let mut room = stream.read_u64().await?;
    let (mut folders, mut count) = (vec![list(Path::new(DOWNLOADS))?], 0);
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
        let (name, path, mut file) = (found.file_name(), found.path(), None);
        let entry = match found.metadata() {
            Ok(about) if about.is_dir() => match list(&path) {
                Ok(inner) if folders.len() <= MAX_DEPTH => {
                    folders.push(inner);
                    Entry::Enter(name)
                }
                _ => Entry::Lost(name),
            },
            Ok(about) if !about.is_file() => Entry::Special(name),
            Ok(about) if about.len() <= room => {
                match open_up(&path).and_then(|()| File::open(&path)) {
                    Ok(opened) => {
                        (file, room) = (Some(opened), room - about.len());
                        let kind = if unfinished.includes(&about) {
                            Entry::Unfinished
                        } else {
                            Entry::File
                        };
                        kind(name, about.len())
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

/// The last by name comes first.
fn list(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    // An engine may own the topmost folder, which is then open already.
    let _ = open_up(folder);
    let mut entries =
        fs::read_dir(folder)?.take(MAX_ENTRIES + 1).collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.file_name()));
    Ok(entries)
}

fn open_up(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o700))
}
