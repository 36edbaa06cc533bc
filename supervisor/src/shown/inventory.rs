//! One walk of a shown folder, which sorts out all that may need a cover or a mention.

use std::ffi::OsString;
use std::fs::{self, DirEntry, FileType};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::{autorun, git, own, secrets};

/// A folder with a longer path is not entered, since what is in it could not be named to the kernel.
const MAX_PATH_BYTES: usize = 3000;

pub(super) struct Entry {
    pub(super) name: OsString,
    pub(super) kind: FileType,
    pub(super) inode: u64,
}

#[derive(Default)]
pub(super) struct Inventory {
    /// Sockets, pipes and devices. A read-only mount does not keep them from being a way out.
    pub(super) special: Vec<PathBuf>,
    /// Folders that cannot be searched now, but perhaps by the workload.
    pub(super) closed: Vec<PathBuf>,
    /// Files and links that look as if they hold secrets.
    pub(super) secrets: Vec<PathBuf>,
    /// Such as `.env.example`, of which a secret file may be a mere copy.
    pub(super) templates: Vec<PathBuf>,
    pub(super) git_folders: Vec<PathBuf>,
    /// Each folder that has a `.git` of any kind.
    pub(super) work_trees: Vec<PathBuf>,
    /// Files in git's syntax that no repository has to include.
    pub(super) git_settings: Vec<PathBuf>,
    pub(super) policies: Vec<PathBuf>,
    /// The state and the logs of other proxies.
    pub(super) states: Vec<PathBuf>,
    pub(super) autorun: Vec<PathBuf>,
    pub(super) links_in_git_folders: Vec<PathBuf>,
}

impl Inventory {
    /// The folders in `skipped` are not entered.
    pub(super) fn of(root: &Path, skipped: &[PathBuf]) -> io::Result<Self> {
        let mut inventory = Self::default();
        inventory.closed =
            walk(root, skipped, |folder, entries| inventory.add(root, folder, entries))?;
        Ok(inventory)
    }

    fn add(&mut self, root: &Path, folder: &Path, entries: &[Entry]) {
        if git::is_git_folder(folder, entries) {
            self.git_folders.push(folder.into());
        }
        self.states.extend(own::state_in(root, folder, entries));
        let autorun_names = autorun::Names::in_folder(folder.strip_prefix(root).unwrap_or(folder));
        let is_near_top = folder == root || folder.parent() == Some(root);
        for Entry { name, kind, .. } in entries {
            if name == ".git" {
                self.work_trees.push(folder.into());
            }
            if kind.is_dir() {
                continue;
            }
            let path = folder.join(name);
            if !kind.is_file() && !kind.is_symlink() {
                self.special.push(path);
                continue;
            }
            if kind.is_symlink() && self.git_folders.iter().any(|git| folder.starts_with(git)) {
                self.links_in_git_folders.push(path.clone());
            }
            let name = name.to_string_lossy();
            if autorun_names.include(&name) {
                self.autorun.push(path.clone());
            }
            match &*name {
                own::POLICY => self.policies.push(path),
                ".gitconfig" | ".gitmodules" | ".lfsconfig" => self.git_settings.push(path),
                _ if secrets::looks_secret(&path, is_near_top) => self.secrets.push(path),
                name if name.starts_with(".env") => self.templates.push(path),
                _ => {}
            }
        }
    }
}

/// Visits each folder, and gives those that cannot be searched. It follows no link.
pub(super) fn walk(
    root: &Path,
    skipped: &[PathBuf],
    mut visit: impl FnMut(&Path, &[Entry]),
) -> io::Result<Vec<PathBuf>> {
    let (mut folders, mut closed) = (vec![root.to_owned()], Vec::new());
    while let Some(folder) = folders.pop() {
        match entries_of(&folder) {
            Ok(entries) => {
                let inner = entries.iter().filter(|entry| entry.kind.is_dir());
                let inner = inner.map(|entry| folder.join(&entry.name));
                folders.extend(inner.filter(|path| !skipped.contains(path)));
                visit(&folder, &entries);
            }
            Err(error) if folder == root => return Err(error),
            Err(_) => closed.push(folder),
        }
    }
    Ok(closed)
}

/// All below `root` that is no folder.
pub(super) fn files_below(root: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let _ = walk(root, &[], |folder, entries| {
        let found = entries.iter().filter(|entry| !entry.kind.is_dir());
        files.extend(found.map(|entry| folder.join(&entry.name)));
    });
    files
}

fn entries_of(folder: &Path) -> io::Result<Vec<Entry>> {
    if folder.as_os_str().len() > MAX_PATH_BYTES {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    // Root could search it, but the guest could not check the covers in it.
    if rustix::process::geteuid().is_root() && folder.metadata()?.mode() & 0o100 == 0 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let entry = |found: io::Result<DirEntry>| {
        let found = found?;
        Ok(Entry { name: found.file_name(), kind: found.file_type()?, inode: found.ino() })
    };
    // With the dot, this also fails for a folder that can be listed but not entered.
    fs::read_dir(folder.join("."))?.map(entry).collect()
}

/// Where other file systems are mounted below `root`.
pub(super) fn mount_points_below(root: &Path) -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let points =
        table.split(|byte| *byte == b'\n').filter_map(|row| row.split(|byte| *byte == b' ').nth(4));
    Ok(points.map(unescape).filter(|path| path != root && path.starts_with(root)).collect())
}

/// The kernel writes a space as `\040`, and so on.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    loop {
        field = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return OsString::from_vec(bytes).into(),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_points_are_unescaped() {
        assert_eq!(unescape(br"/a\040b\134"), Path::new(r"/a b\"));
    }
}
