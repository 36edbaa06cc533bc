//! Chooses what a sandbox gets of the host's `/etc`. All else there may hold secrets, and stays out.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::shared_folder::looks_secret;

/// Public data, which is shown as it is.
#[rustfmt::skip]
const DATA: &[&str] = &[
    "alternatives", "ca-certificates/extracted", "chromium.d", "crypto-policies", "debian_version", "fonts",
    "ld.so.cache", "localtime", "mime.types", "os-release", "pki/ca-trust", "pki/java", "pki/tls/cert.pem",
    "pki/tls/certs", "pki/tls/openssl.cnf", "protocols", "services", "shells", "ssl/ca-bundle.pem", "ssl/cert.pem",
    "ssl/certs", "ssl/openssl.cnf", "terminfo", "timezone",
];

/// The settings that programs need in order to run. An administrator may have put a secret among
/// them, so they are searched first.
///
/// Left out on purpose, since logins are usual there: Maven's `settings.xml`, `gradle`, `gitconfig`, `npmrc`,
/// `pip.conf`, `wgetrc`, `php`, `profile.d` and `environment`.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "R", "clang", "emacs", "gdb", "ghostscript", "groff", "inputrc", "java", "locale.alias", "man_db.conf",
    "manpath.config", "maven/logging", "maven/m2.conf", "mono", "nanorc", "papersize", "perl", "sgml",
    "ssh/ssh_known_hosts", "texmf", "vim", "vimrc", "xml",
];

/// The same, for folders whose names end in a version.
const VERSIONED_SETTINGS: [&str; 3] = ["ImageMagick-", "java-", "python3"];

/// A larger folder of settings is left out, since it would slow each start.
const MAX_SEARCHED_FILES: usize = 1000;

/// Parts of a file's name that suggest a secret.
const SECRET_WORDS: [&str; 4] = ["credential", "password", "secret", "token"];

/// The paths to show, and the paths in those that must be hidden.
pub(super) fn select(etc: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let mut shown: Vec<_> = DATA.iter().map(|name| etc.join(name)).collect();
    let mut hidden = Vec::new();
    let names = etc.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let versioned = names.filter(|name| {
        VERSIONED_SETTINGS.iter().any(|start| name.to_string_lossy().starts_with(start))
    });
    for path in SETTINGS.iter().map(Into::into).chain(versioned).map(|name| etc.join(name)) {
        if let Some(secrets) = secrets_in(&path).filter(|secrets| !secrets.contains(&path)) {
            shown.push(path);
            hidden.extend(secrets);
        }
    }
    (shown, hidden)
}

/// `None` if `root` is missing, or too large to search.
fn secrets_in(root: &Path) -> Option<Vec<PathBuf>> {
    let mut pending = vec![(root.to_owned(), root.metadata().ok()?)];
    let mut secrets = Vec::new();
    for _ in 0..MAX_SEARCHED_FILES {
        let Some((path, found)) = pending.pop() else { return Some(secrets) };
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        // The sandbox's user may be this file's owner, or in its group.
        let is_private = found.mode() & 0o004 == 0;
        if found.is_symlink() {
            continue;
        } else if is_private
            || SECRET_WORDS.iter().any(|word| name.contains(word))
            || found.is_file() && (looks_secret(&path) || sets_secret(&path, &name))
        {
            secrets.push(path);
        } else if found.is_dir() {
            let entries = path.read_dir().ok()?.flatten();
            pending
                .extend(entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))));
        }
    }
    None
}

/// Whether it is a file of variables, as Java and R have, and gives a value to one that is named like a secret.
fn sets_secret(path: &Path, name: &str) -> bool {
    let is_set = |line: &str| {
        line.split_once('=').is_some_and(|(key, value)| {
            let is_secret =
                SECRET_WORDS.iter().any(|word| key.contains(word)) || key.ends_with("_pat");
            is_secret && !key.trim_start().starts_with('#') && !value.trim().is_empty()
        })
    };
    (name.ends_with(".properties") || name.starts_with("renviron"))
        && std::fs::read(path)
            .is_ok_and(|text| String::from_utf8_lossy(&text).to_lowercase().lines().any(is_set))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn settings_are_shown_without_their_private_and_secret_files() {
        let etc = tempfile::tempdir().unwrap();
        let path = |name: &str| etc.path().join(name);
        for (name, mode) in [
            ("java-21-openjdk/net.properties", 0o644),
            ("java-21-openjdk/management/jmxremote.password", 0o644),
            ("java-21-openjdk/server.p12", 0o644),
            ("vim/private.vim", 0o640),
            ("maven/settings.xml", 0o644),
            ("nanorc", 0o600),
        ] {
            fs::create_dir_all(path(name).parent().unwrap()).unwrap();
            fs::write(path(name), "x").unwrap();
            fs::set_permissions(path(name), Permissions::from_mode(mode)).unwrap();
        }
        fs::write(path("java-21-openjdk/net.properties"), "# http.proxyPassword=example").unwrap();
        fs::write(path("java-21-openjdk/own.properties"), "http.proxyPassword=hunter2").unwrap();
        let (mut shown, mut hidden) = select(etc.path());
        shown.retain(|path| path.exists());
        hidden.sort();
        assert_eq!(shown, ["vim", "java-21-openjdk"].map(path));
        let secrets = [
            "java-21-openjdk/management/jmxremote.password",
            "java-21-openjdk/own.properties",
            "java-21-openjdk/server.p12",
            "vim/private.vim",
        ];
        assert_eq!(hidden, secrets.map(path));
    }
}
