//! The guest's part in protecting a folder that the host shares.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use crate::message::{ExpectedMount, StartError};

/// Mounts a symlink on itself so that it cannot be replaced, which no back end can do. If this
/// fails, the supervisor still notices a replacement by polling.
pub(super) fn pin_link(link: &Path) {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let _ = open_tree(CWD, link, flags)
        .and_then(|tree| move_mount(tree, "", CWD, link, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH));
}

/// Verifies that each protective mount is in place. Back ends mount by path, so another sandbox
/// that writes to the folder could swap a path for a symlink meanwhile. That would bring in any
/// folder of the host, or put the mount in the wrong place.
pub(super) fn check(mounts: &[ExpectedMount]) -> Result<(), StartError> {
    let Some(wrong) = mounts.iter().find(|mount| !is_in_place(mount)) else { return Ok(()) };
    Err(StartError::new(
        format!("{:.300} changed while the sandbox was being set up", wrong.path.to_string_lossy()),
        "try again. If it happens again, look for another run that writes to the folder",
    ))
}

fn is_in_place(mount: &ExpectedMount) -> bool {
    let path = Path::new(&mount.path);
    match path.symlink_metadata() {
        Ok(found) => {
            is_mount_point(path)
                && mount.inode.is_none_or(|inode| inode == (found.dev(), found.ino()))
        }
        // If another user's folder denies the guest access, it denies the workload too.
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            let barrier = path.ancestors().find_map(|folder| folder.symlink_metadata().ok());
            barrier.is_some_and(|folder| {
                folder.is_dir() && folder.uid() != rustix::process::geteuid().as_raw()
            })
        }
        Err(_) => false,
    }
}

/// Linux reports this from 5.8 on. On older kernels only the inode is checked.
fn is_mount_point(path: &Path) -> bool {
    let found = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty()).ok();
    let known =
        found.filter(|found| found.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT));
    known.is_none_or(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}
