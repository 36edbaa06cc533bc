//! The guest's part in protecting a folder of the host.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use crate::message::{ExpectedMount, Unstarted};

/// Mounts a link on itself, which no back end can do. If it fails, the supervisor's watch is left.
pub(super) fn pin_link(link: &Path) {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let _ = open_tree(CWD, link, flags)
        .and_then(|tree| move_mount(tree, "", CWD, link, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH));
}

/// A back end mounts by path. Another sandbox that writes to the folder could swap a path for a link
/// meanwhile, and so bring in any folder of the host, or lead a cover astray.
pub(super) fn check(mounts: &[ExpectedMount]) -> Result<(), Unstarted> {
    let Some(wrong) = mounts.iter().find(|mount| !is_in_place(mount)) else { return Ok(()) };
    Err(Unstarted::new(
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
        // What another user's folder keeps from the guest, it keeps from the workload too.
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            let barrier = path.ancestors().find_map(|folder| folder.symlink_metadata().ok());
            barrier.is_some_and(|folder| {
                folder.is_dir() && folder.uid() != rustix::process::geteuid().as_raw()
            })
        }
        Err(_) => false,
    }
}

/// Linux tells from 5.8 on. Before that, the inode has to do.
fn is_mount_point(path: &Path) -> bool {
    let found = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty()).ok();
    let known =
        found.filter(|found| found.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT));
    known.is_none_or(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}
