//! Makes the links in the sandbox's home folder.
//!
//! A home that lasts has whatever an earlier workload left in it. So the guest does this, inside the
//! sandbox, and the host never looks in. What cannot be linked is left as it is.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::message::HOME;

/// Lists the links to the host's folders, so that a later run without those mounts can remove them.
const LINK_LIST: &str = ".hb-links";
const MAX_LIST_BYTES: u64 = 1 << 20;

/// Links `name`, which is relative to the home folder, unless something is there.
pub(super) fn link(name: &Path, destination: &Path) {
    let link = Path::new(HOME).join(name);
    // Its folder may itself be a link to one of the host's.
    if link.ancestors().take_while(|above| *above != Path::new(HOME)).any(Path::is_symlink) {
        return;
    }
    let _ = DirBuilder::new().recursive(true).mode(0o700).create(link.parent().unwrap_or(&link));
    let _ = symlink(destination, link);
}

/// Lets programs find the mounts from the host's home folder at their usual place under `~`.
pub(super) fn link_mounts(links: &[(OsString, OsString)]) {
    let list = Path::new(HOME).join(LINK_LIST);
    // Opening a FIFO would otherwise block.
    let open = |flags| {
        let flags = flags | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        rustix::fs::open(&list, flags, Mode::RUSR | Mode::WUSR).map(File::from)
    };
    let mut earlier = Vec::new();
    let _ = open(OFlags::RDONLY).map(|file| file.take(MAX_LIST_BYTES).read_to_end(&mut earlier));
    for name in earlier.split(|byte| *byte == 0).map(OsStr::from_bytes) {
        let link = Path::new(HOME).join(name);
        if link.is_symlink() && !link.exists() {
            let _ = fs::remove_file(link);
        }
    }
    let _ = fs::remove_file(&list);
    for (name, destination) in links {
        link(name.as_ref(), destination.as_ref());
        if Path::new(HOME).join(name).canonicalize().ok().as_deref() != Some(destination.as_ref()) {
            // A quoted path has its control characters escaped.
            eprintln!(
                "hb: the sandbox's home has a {name:?} of its own, so the mount is only at {destination:?}"
            );
        }
        let entry = [name.as_bytes(), b"\0"].concat();
        let _ = open(OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE)
            .map(|mut file| file.write_all(&entry));
    }
}
