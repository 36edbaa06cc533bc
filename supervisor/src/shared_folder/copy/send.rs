//! Sends what the sandbox may see of the shared folders.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hb_guest::folders::{Content, Entry, Stamp, send_bytes};
use hb_guest::message::{self, Access};
use tokio::io::AsyncWrite;

use super::git::{self, GitFolders};
use super::view::{READ, SEARCH, View};
use super::without_links;
use crate::paths::fd_path;
use crate::shared_folder::files::{self, open_exactly, open_regular};

/// Each path in the sandbox, with its size.
pub(super) fn list(view: &View) -> Vec<(PathBuf, u64)> {
    let mut pending: Vec<_> = view.shares.iter().rev().map(|share| share.target.clone()).collect();
    let mut listed = Vec::new();
    while let Some(path) = pending.pop() {
        let handle = view.on_host(&path).and_then(|(on_host, _)| open_exactly(&on_host).ok());
        let mut bytes = 0;
        if let Some((found, handle)) =
            handle.and_then(|handle| Some((handle.metadata().ok()?, handle)))
        {
            bytes = if found.is_file() { found.len() } else { 0 };
            if found.is_dir() && view.permits(&found, READ | SEARCH) {
                let inside = files::list(&fd_path(&handle));
                let inside = inside.filter_map(|inner| Some(path.join(inner.file_name()?)));
                pending.extend(inside.filter(|inner| !view.is_share(inner)));
            }
        }
        listed.push((path, bytes));
    }
    listed
}

/// The host's version of each path that the sandbox got whole.
#[derive(Default)]
pub(super) struct Sent {
    pub(super) stamps: HashMap<PathBuf, Stamp>,
    /// What each of git's indexes had staged.
    pub(super) indexes: HashMap<PathBuf, Vec<u8>>,
    pub(super) git_folders: GitFolders,
}

pub(super) async fn send(
    view: &View,
    listed: &[PathBuf],
    stream: &mut (impl AsyncWrite + Unpin),
) -> io::Result<Sent> {
    let mut sent = Sent { git_folders: GitFolders::among(listed), ..Sent::default() };
    for path in listed {
        let index = sent.git_folders.is_index(path).then(|| view.writable_on_host(path)).flatten();
        let staged = index.and_then(|on_host| git::index_entries(&on_host));
        sent.indexes.extend(staged.map(|entries| (path.clone(), entries)));
        // It may have been removed since it was listed.
        let Some(Found { content, file, stamp }) = find(view, path) else { continue };
        let size = if let Content::File { size, .. } = content { size } else { 0 };
        message::send(stream, &Entry::At(path.into(), content)).await?;
        if let Some(file) = file {
            send_bytes(stream, file, size).await.map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => {
                    io::Error::other(format!("{} shrank while it was read", path.display()))
                }
                _ => error,
            })?;
        }
        sent.stamps.extend(stamp.map(|stamp| (path.clone(), stamp)));
    }
    message::send(stream, &Entry::End).await?;
    Ok(sent)
}

struct Found {
    content: Content,
    file: Option<File>,
    stamp: Option<Stamp>,
}

fn find(view: &View, path: &Path) -> Option<Found> {
    let Some((on_host, access)) = view.on_host(path) else {
        return Some(Found { content: Content::Folder { mode: 0o555 }, file: None, stamp: None });
    };
    let (_parent, reached) = without_links(&on_host).ok()?;
    let found = reached.symlink_metadata().ok()?;
    let mode =
        |found: &Metadata| found.mode() & if access == Access::Writable { 0o777 } else { 0o555 };
    let stamp = Some(Stamp::of(&found));
    if found.is_dir() {
        return Some(Found {
            content: Content::Folder { mode: mode(&found) | 0o500 },
            file: None,
            stamp,
        });
    } else if found.is_symlink() {
        return Some(Found {
            content: Content::Link(reached.read_link().ok()?.into()),
            file: None,
            stamp,
        });
    }
    let handle = open_exactly(&on_host).ok()?;
    let found = handle.metadata().ok().filter(Metadata::is_file)?;
    let modified = found.modified().ok()?.max(std::time::UNIX_EPOCH);
    Some(match open_regular(&fd_path(&handle)).filter(|_| view.permits(&found, READ)) {
        Some(file) => Found {
            content: Content::File { mode: mode(&found), size: found.len(), modified },
            file: Some(file),
            stamp: Some(Stamp::of(&found)),
        },
        None => {
            Found { content: Content::File { mode: 0, size: 0, modified }, file: None, stamp: None }
        }
    })
}
