//! Finds the parts of the host that a sandbox needs in order to run the host's programs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::etc;
use crate::paths::bound_sockets;
use crate::spec::{HostSystem, SYSTEM_FOLDERS, TRUST_STORES};

/// Public data. Without the first, a browser reads every font at each start.
const VAR: [&str; 3] = ["/var/cache/fontconfig", "/var/lib/ca-certificates", "/var/lib/texmf"];

const MAX_COPIED_BYTES: u64 = 128 << 10;

pub(super) fn inspect(private_paths: &[PathBuf]) -> HostSystem {
    let mut system = HostSystem::default();
    for folder in SYSTEM_FOLDERS.map(PathBuf::from) {
        match folder.read_link() {
            Ok(destination) => system.symlinks.push((folder, destination)),
            Err(_) => system.read_only.push(folder),
        }
    }
    let (settings, secrets) = etc::select(Path::new("/etc"));
    system.read_only.extend(settings.into_iter().chain(VAR.map(PathBuf::from)));
    system.read_only.retain(|path| path.exists());
    hide_sockets_and(&[private_paths, &secrets].concat(), &mut system);
    for (path, format) in TRUST_STORES.into_iter().filter(|(path, _)| Path::new(path).is_file()) {
        // bubblewrap cannot mount on a symlink. One that is mounted by itself is a file in the sandbox.
        let is_mounted = system.read_only.iter().any(|shown| shown == Path::new(path));
        let real = if is_mounted { Some(path.into()) } else { Path::new(path).canonicalize().ok() };
        system.trust_stores.extend(real.map(|real| (real, format)));
    }
    let contents =
        system.read_only.iter().filter_map(|path| Some((path.clone(), small_public_file(path)?)));
    system.copies = contents.collect();
    system.read_only.retain(|path| system.copies.iter().all(|(copied, _)| copied != path));
    system
}

fn small_public_file(path: &Path) -> Option<Vec<u8>> {
    let file = path.metadata().ok()?;
    let fits = file.is_file() && file.len() <= MAX_COPIED_BYTES && file.mode() & 0o004 != 0;
    fits.then(|| std::fs::read(path).ok())?
}

/// A read-only mount does not stop a connection to a Unix socket, so those must be hidden too.
fn hide_sockets_and(private_paths: &[PathBuf], system: &mut HostSystem) {
    let is_visible = |path: &PathBuf| system.read_only.iter().any(|root| path.starts_with(root));
    let sockets = bound_sockets().into_iter().filter(is_visible);
    let private = private_paths.iter().filter(|path| is_visible(path)).cloned();
    let mut paths: Vec<_> = sockets.chain(private).collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    for path in paths {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => system.hidden_folders.push(path),
            Ok(_) => system.hidden_files.push(path),
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn listening_sockets_and_private_paths_below_a_system_folder_are_hidden() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let _listener = UnixListener::bind(root.join("a socket")).unwrap();
        fs::create_dir_all(root.join("state/runs")).unwrap();
        let private = [root.join("state/runs"), root.join("state"), "/elsewhere".into()];
        let mut system = HostSystem { read_only: vec![root.clone()], ..HostSystem::default() };
        hide_sockets_and(&private, &mut system);
        assert_eq!(system.hidden_files, [root.join("a socket")]);
        assert_eq!(system.hidden_folders, [root.join("state")]);
    }
}
