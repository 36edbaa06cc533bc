//! Lets the guest start in any image, by mounting the host's dynamic loader and libraries.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::spec::GUEST_PATH;

const LOADER: &str = "/.hb/loader";
const LIBRARIES: &str = "/.hb/lib";

pub(crate) struct PortableGuest {
    /// The loader and each library on the host, with its path in the sandbox.
    pub(super) libraries: Vec<(PathBuf, PathBuf)>,
    /// The command that starts this program in the sandbox.
    pub(crate) command: Vec<String>,
}

impl PortableGuest {
    pub(crate) async fn new(guest: &Path, uid: u32) -> io::Result<Self> {
        let file = guest.metadata()?;
        if file.uid() != uid && file.mode() & 0o005 != 0o005 {
            return Err(io::Error::other(format!(
                "the sandbox's user may not run {}",
                guest.display()
            )));
        }
        let mut libraries = Vec::new();
        let mut command = vec![GUEST_PATH];
        if let Some(loader) = own_loader()? {
            let listed = Command::new(&loader)
                .arg("--list")
                .arg(guest)
                .env_remove("LD_PRELOAD")
                .output()
                .await?;
            if !listed.status.success() {
                return Err(io::Error::other(
                    String::from_utf8_lossy(&listed.stderr).trim().to_owned(),
                ));
            }
            libraries.extend(String::from_utf8_lossy(&listed.stdout).lines().filter_map(library));
            libraries.push((loader, LOADER.into()));
            command.splice(..0, [LOADER, "--library-path", LIBRARIES]);
        }
        Ok(Self { libraries, command: command.into_iter().map(String::from).collect() })
    }
}

/// The loader that started this process. A static build has none.
fn own_loader() -> io::Result<Option<PathBuf>> {
    let maps = std::fs::read("/proc/self/maps")?;
    let maps = String::from_utf8_lossy(&maps);
    let mut files = maps.lines().filter_map(|row| row.get(row.find('/')?..)).map(Path::new);
    let is_loader = |name: &str| name.starts_with("ld-") && name.contains(".so");
    Ok(files
        .find(|file| file.file_name().and_then(|name| name.to_str()).is_some_and(is_loader))
        .map(Path::to_owned))
}

/// Reads a row such as `libc.so.6 => /usr/lib/libc.so.6 (0x7f…)`.
fn library(row: &str) -> Option<(PathBuf, PathBuf)> {
    let (name, rest) = row.trim().split_once(" => ").filter(|(name, _)| !name.contains('/'))?;
    Some((rest.rsplit_once(" (")?.0.into(), Path::new(LIBRARIES).join(name)))
}
