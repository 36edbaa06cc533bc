//! Small additions that keep particular programs from failing without a word of why.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::message::GUEST_PATH;

/// It takes the place of bubblewrap, whose own error names only a system call.
pub(super) const NESTED_SANDBOX_SCRIPT: &str = r#"#!/bin/sh
echo "bwrap: hb's sandbox allows no mounts, so bubblewrap cannot start another sandbox inside it" >&2
echo "  help: this program is sandboxed already, so turn its own sandbox off. One that uses Landlock or seccomp works" >&2
exit 1
"#;

/// The script of `hb-refusals`, which needs no HTTP client in the image.
pub(super) fn refusals_script(proxy_port: u16) -> String {
    format!("#!/bin/sh\nexec {GUEST_PATH} refusals {proxy_port}\n")
}

pub(super) fn find_program(name: &str, path: &OsStr) -> Option<PathBuf> {
    std::env::split_paths(path).map(|folder| folder.join(name)).find(|program| program.is_file())
}

/// Whether the sandbox's Java has a trust store of its own, and does not use the system's.
pub(super) fn has_java_with_own_store(
    java_home: Option<OsString>,
    path: &OsStr,
    system_store: &[u8],
) -> bool {
    let on_path = find_program("java", path).and_then(|java| java.canonicalize().ok());
    let on_path = on_path.as_deref().and_then(Path::parent).and_then(Path::parent);
    let uses_system_store = |home: &Path| {
        let stores =
            ["lib/security/cacerts", "jre/lib/security/cacerts"].map(|store| home.join(store));
        stores.iter().any(|store| {
            store.is_file() && std::fs::read(store).is_ok_and(|found| found == system_store)
        })
    };
    java_home
        .as_deref()
        .map(Path::new)
        .into_iter()
        .chain(on_path)
        .any(|home| !uses_system_store(home))
}
