//! Home folders that last between runs.
//!
//! `HB_HOME/homes/NAME` has `project`, a link to the folder that the home belongs to, and `files`,
//! which is what a sandbox gets. The workload may leave any symlink in `files`. So the host mounts
//! nothing in there and reads nothing there, and removing a home follows no link.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::failure::Failure;
use crate::named;
use crate::spec::User;

const FOLDER: &str = "homes";
const PROJECT: &str = "project";
const FILES: &str = "files";

/// A home that is in use, and so cannot be removed.
pub(crate) struct Home {
    folder: PathBuf,
    _lock: File,
}

#[derive(Serialize)]
pub(crate) struct ListedHome {
    pub(crate) name: String,
    pub(crate) project: String,
    pub(crate) path: String,
}

impl Home {
    /// Opens the home `name`, which is made for `project` if it is new.
    pub(crate) fn open(name: &str, project: &Path, user: User) -> Result<Self, Failure> {
        let folder = named::folder(FOLDER)?.join(name);
        let open = || {
            named::create_private(&folder)?;
            let lock = File::open(&folder)?;
            lock.lock_shared()?;
            match symlink(project, folder.join(PROJECT)) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
                _ => Ok((lock, folder.join(PROJECT).read_link()?)),
            }
        };
        let failed = |error: io::Error| {
            let cause = format!("cannot use the home {name} in {}: {error}", folder.display());
            Failure::new(
                cause,
                "check that you can write there and the disk has room, or set HB_HOME",
            )
        };
        let (lock, owner) = open().map_err(failed)?;
        if owner != project {
            return Err(Failure::new(
                format!("the home {name} belongs to the project in {}", owner.display()),
                &format!(
                    "give this project a home with another name, or remove that one with `hb-supervisor home remove {name}`"
                ),
            ));
        }
        let files = folder.join(FILES);
        named::create_private(&files).map_err(failed)?;
        if rustix::process::geteuid().is_root() {
            lchown(&files, Some(user.uid), Some(user.gid)).map_err(failed)?;
        }
        // An earlier workload may have locked itself out.
        fs::set_permissions(&files, Permissions::from_mode(0o700)).map_err(failed)?;
        Ok(Self { folder, _lock: lock })
    }

    pub(crate) fn files(&self) -> PathBuf {
        self.folder.join(FILES)
    }
}

pub(crate) fn list() -> Result<Vec<ListedHome>, Failure> {
    let all = named::folder(FOLDER)?;
    let describe = |name: String| ListedHome {
        project: all
            .join(&name)
            .join(PROJECT)
            .read_link()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        path: all.join(&name).join(FILES).to_string_lossy().into(),
        name,
    };
    Ok(named::list(&all).into_iter().map(describe).collect())
}

pub(crate) fn remove(name: &str) -> Result<(), Failure> {
    let folder = named::folder(FOLDER)?.join(name);
    let lock = File::open(&folder).map_err(|error| {
        Failure::new(
            format!("cannot find the home {name}: {error}"),
            "see `hb-supervisor home list`",
        )
    })?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        return Err(Failure::new(format!("the home {name} is in use"), "end its runs first"));
    }
    // The link to the project goes last, so that no other project gets what a failure leaves.
    let files = folder.join(FILES);
    let removed = if files.exists() {
        make_writable(&files).and_then(|()| fs::remove_dir_all(&files))
    } else {
        Ok(())
    };
    removed.and_then(|()| fs::remove_dir_all(&folder)).map_err(|error| {
        let cause = format!("cannot remove all of the home {name}: {error}");
        Failure::new(cause, &format!("look at what is left in {}", folder.display()))
    })
}

/// Go makes the folders of its cache read-only. No sandbox has the home now, so nothing changes meanwhile.
fn make_writable(root: &Path) -> io::Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        if folder.symlink_metadata()?.mode() & 0o700 != 0o700 {
            fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        }
        for entry in folder.read_dir()? {
            let entry = entry?;
            folders.extend(entry.file_type()?.is_dir().then(|| entry.path()));
        }
    }
    Ok(())
}
