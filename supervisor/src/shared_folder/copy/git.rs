//! What the files of a git folder are. They only make sense together, so they come back all or not at all.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use hb_guest::folders::Content;

use crate::shared_folder::files::read_start;

const MAX_INDEX_BYTES: u64 = 256 << 20;

/// The git folders that are not named `.git`, such as that of a bare repository.
#[derive(Default)]
pub(super) struct GitFolders(HashSet<PathBuf>);

impl GitFolders {
    pub(super) fn among(paths: &[PathBuf]) -> Self {
        let having = |name: &str| -> HashSet<_> {
            paths
                .iter()
                .filter(|path| path.ends_with(name))
                .filter_map(|path| path.parent())
                .collect()
        };
        let with_refs = &having("HEAD") & &having("refs");
        Self(with_refs.intersection(&having("objects")).map(Into::into).collect())
    }

    /// The outermost one that has `path`, since that has the git folders of its submodules and work trees.
    pub(super) fn around<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let above = path.ancestors().skip(1);
        above.filter(|folder| folder.ends_with(".git") || self.0.contains(*folder)).last()
    }

    pub(super) fn is_index(&self, path: &Path) -> bool {
        path.ends_with("index") && self.around(path).is_some()
    }

    /// Whether it is an object or a folder for those. Adding one does no harm to any state of the repository.
    pub(super) fn adds_object(&self, path: &Path, content: &Content) -> bool {
        let inside = self.around(path).and_then(|folder| path.strip_prefix(folder).ok());
        let is_in_objects =
            inside.is_some_and(|inside| inside.iter().any(|name| name == "objects"));
        match content {
            Content::Folder { .. } => is_in_objects,
            Content::File { .. } => is_in_objects && is_named_by_hash(path),
            _ => false,
        }
    }
}

/// As a loose object, a pack or a file of Git LFS is.
fn is_named_by_hash(path: &Path) -> bool {
    let name = path.file_stem().and_then(|name| name.to_str()).unwrap_or_default();
    let hash = name.strip_prefix("pack-").unwrap_or(name);
    hash.len() >= 38 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// What an index has staged, without the files' times and sizes. It is `None` for any other file, and
/// for an index that is split, has SHA-256 or has version 4.
pub(super) fn index_entries(file: &Path) -> Option<Vec<u8>> {
    const MODE: std::ops::Range<usize> = 24..28;
    const HASH: usize = 40;
    const FLAGS: usize = 60;
    let index = read_start(file, MAX_INDEX_BYTES);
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
