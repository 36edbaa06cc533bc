//! The files of a git folder only make sense together, so they come back all or not at all.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use hb_guest::folders::{Content, Stamp};

use super::apply::Rejection;
use super::view::View;
use crate::shared_folder::files::read_start;

const MAX_INDEX_BYTES: u64 = 256 << 20;

/// The git folders that have changed on both sides.
pub(super) struct HeldBack(BTreeSet<PathBuf>);

impl HeldBack {
    pub(super) fn because_of<'a>(clashes: impl Iterator<Item = &'a Path>) -> Self {
        Self(clashes.filter_map(git_folder_of).map(Into::into).collect())
    }

    /// New objects still come back, since they can do no harm, and keep the sandbox's commits.
    pub(super) fn check(&self, path: &Path, content: &Content) -> Result<(), Rejection> {
        let is_harmless = match content {
            Content::Folder { .. } => is_in_objects(path),
            Content::File { .. } => is_object(path),
            _ => false,
        };
        match git_folder_of(path) {
            Some(folder) if self.0.contains(folder) && !is_harmless => {
                Err(Rejection::RepositoryChanged)
            }
            _ => Ok(()),
        }
    }
}

fn git_folder_of(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|folder| folder.ends_with(".git"))
}

fn is_in_objects(path: &Path) -> bool {
    let mut inside = path.ancestors().take_while(|above| !above.ends_with(".git"));
    git_folder_of(path).is_some() && inside.any(|above| above.ends_with("objects"))
}

/// A loose object, a pack or a file of Git LFS, whose name has its hash.
pub(super) fn is_object(path: &Path) -> bool {
    let name = path.file_stem().and_then(|name| name.to_str()).unwrap_or_default();
    let hash = name.strip_prefix("pack-").unwrap_or(name);
    hash.len() >= 38 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) && is_in_objects(path)
}

/// An editor's `git status` rewrites the index with new times, which is no change of the user's.
pub(super) fn forgive_refreshed_indexes(
    view: &View,
    sent: &HashMap<PathBuf, Vec<u8>>,
    expected: &mut HashMap<PathBuf, Stamp>,
) {
    for (path, entries) in sent {
        let Some(on_host) = view.writable_on_host(path) else { continue };
        if let Ok(found) = on_host.symlink_metadata()
            && index_entries(path, &on_host).as_ref() == Some(entries)
        {
            expected.insert(path.clone(), Stamp::of(&found));
        }
    }
}

/// What an index has staged, without the files' times and sizes. It is `None` for any other file, and
/// for an index that is split, has SHA-256 or has version 4.
pub(super) fn index_entries(path: &Path, on_host: &Path) -> Option<Vec<u8>> {
    const MODE: std::ops::Range<usize> = 24..28;
    const HASH: usize = 40;
    const FLAGS: usize = 60;
    path.ends_with("index").then(|| git_folder_of(path))??;
    let index = read_start(on_host, MAX_INDEX_BYTES);
    let ([b'D', b'I', b'R', b'C', 0, 0, 0, 2 | 3, a, b, c, d], mut rest) =
        index.split_first_chunk()?
    else {
        return None;
    };
    let mut entries = Vec::new();
    for _ in 0..u32::from_be_bytes([*a, *b, *c, *d]) {
        let flags = u16::from_be_bytes(*rest.get(FLAGS..)?.first_chunk()?);
        let name = FLAGS + if flags & 0x4000 == 0 { 2 } else { 4 };
        let name_bytes = rest.get(name..)?.iter().position(|byte| *byte == 0)?;
        (name_bytes == usize::from(flags & 0xfff)).then_some(())?;
        entries.extend(rest.get(MODE)?.iter().chain(rest.get(HASH..name + name_bytes)?));
        rest = rest.get((name + name_bytes + 1).next_multiple_of(8)..)?;
    }
    // An extension for a split index comes first, or after the table of offsets.
    (!rest.starts_with(b"link") && !rest.starts_with(b"IEOT")).then_some(entries)
}
