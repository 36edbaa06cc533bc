//! Finds the parts of the host that a sandbox needs in order to run the host's programs.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::spec::HostSystem;

const SYSTEM_FOLDERS: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// What programs need of `/etc` in order to run. The rest may hold secrets, and stays out.
const ETC: &[&str] = &[
    "alternatives",
    "ca-certificates/extracted",
    "chromium.d",
    "crypto-policies",
    "fonts",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "services",
    "ssl/certs",
    "ssl/openssl.cnf",
];

/// Without it, a browser reads every font at each start.
const FONT_CACHE: &str = "/var/cache/fontconfig";

pub(super) fn inspect(private_paths: &[PathBuf]) -> HostSystem {
    let mut system = HostSystem::default();
    for folder in SYSTEM_FOLDERS.map(PathBuf::from) {
        match folder.read_link() {
            Ok(destination) => system.symlinks.push((folder, destination)),
            Err(_) => system.read_only.push(folder),
        }
    }
    system.read_only.extend(ETC.iter().map(|name| Path::new("/etc").join(name)));
    system.read_only.push(FONT_CACHE.into());
    system.read_only.retain(|path| path.exists());
    hide_sockets_and(private_paths, &mut system);
    system
}

/// A read-only mount does not stop a connection to a Unix socket, so those must be hidden too.
fn hide_sockets_and(private_paths: &[PathBuf], system: &mut HostSystem) {
    let is_visible = |path: &PathBuf| system.read_only.iter().any(|root| path.starts_with(root));
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|file| file.file_type().is_socket());
    let sockets = bound_socket_paths().into_iter().filter(is_visible).filter(is_socket);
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

/// The system folders are too large to search at each start, so this asks the kernel.
fn bound_socket_paths() -> Vec<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let rows = table.split(|byte| *byte == b'\n');
    rows.filter_map(|row| row.get(row.iter().position(|byte| *byte == b'/')?..))
        .filter_map(|path| fs::canonicalize(OsString::from_vec(path.to_vec())).ok())
        .collect()
}

#[cfg(test)]
mod tests {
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
