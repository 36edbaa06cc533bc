//! The places in a user's home folder that hold keys, logins and histories, whatever their files are called.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::exposed::Exposed;
use super::protections::{Protection, Protections};
use super::roots::Roots;
use super::walk::files_below;
use crate::paths::host_home;

#[rustfmt::skip]
const PLACES: &[&str] = &[
    // Keys and password stores.
    ".ssh", ".gnupg", ".password-store", ".pki", ".local/share/keyrings", ".local/share/kwalletd", ".config/op",
    ".config/Bitwarden", ".config/1Password", ".config/sops", ".config/age", ".Xauthority",
    // Clouds, clusters and code hosts.
    ".aws", ".azure", ".kube", ".docker", ".oci", ".fly", ".pulumi/credentials.json", ".config/gcloud", ".config/doctl",
    ".config/gh", ".config/hub", ".config/glab-cli", ".config/github-copilot", ".config/rclone", ".config/configstore",
    // Package registries and databases.
    ".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties", ".condarc", ".config/pypoetry/auth.toml",
    ".config/uv/uv.toml", ".local/share/uv/credentials", ".nuget/NuGet", ".cache/huggingface/token", ".pg_service.conf",
    // Agents, whose settings can have keys.
    ".claude.json", ".claude.json.backup", ".claude/backups", ".claude/settings.json", ".claude/settings.local.json",
    ".codex/config.toml", ".gemini", ".config/anthropic",
    // Shells' start-up files, where people export keys.
    ".bashrc", ".bash_aliases", ".bash_login", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile",
    ".config/fish", ".config/environment.d",
    // Browsers and mail, with their cookies and passwords.
    ".mozilla", ".thunderbird", ".config/mozilla", ".config/google-chrome", ".config/chromium", ".config/BraveSoftware",
    ".config/microsoft-edge", ".config/Slack", ".config/Signal", ".var/app", "snap",
    // Typed commands.
    ".bash_history", ".zsh_history", ".local/share/fish/fish_history", ".python_history", ".node_repl_history",
    ".psql_history", ".mysql_history",
    // hb's own state, even if this run keeps it elsewhere.
    ".local/share/hb",
];

pub(super) struct HomeSecrets {
    /// Folders that are hidden as a whole, and so need no search.
    pub(super) folders: Vec<PathBuf>,
    /// Files that are hidden one by one.
    pub(super) files: Vec<PathBuf>,
}

impl HomeSecrets {
    /// Those that `roots` would show. `private` are hb's own folders, which have their own protection.
    pub(super) fn find(roots: &Roots, exposed: &Exposed, private: &[PathBuf]) -> Self {
        let mut found = Self { folders: Vec::new(), files: Vec::new() };
        let places = host_home()
            .into_iter()
            .flat_map(|home| PLACES.iter().map(move |place| home.join(place)));
        for place in places
            .filter_map(|place| place.canonicalize().ok())
            .filter(|place| !private.contains(place))
        {
            let inner: Vec<_> =
                roots.paths().into_iter().filter(|root| root.starts_with(&place)).collect();
            let is_partly_exposed = exposed.paths().iter().any(|path| path.starts_with(&place));
            if roots.covers(&place) && place.is_dir() && inner.is_empty() && !is_partly_exposed {
                found.folders.extend((!exposed.includes(&place)).then_some(place));
                continue;
            }
            for shown in inner.into_iter().chain(roots.covers(&place).then_some(place)) {
                found.files.extend(if shown.is_dir() { files_below(&shown) } else { vec![shown] });
            }
        }
        found.files.retain(|file| file.extension() != Some("pub".as_ref()));
        found
    }

    /// Hides the folders, and returns them.
    pub(super) fn hide_folders(&self, protections: &mut Protections) -> BTreeSet<PathBuf> {
        for folder in &self.folders {
            protections.add_and_pin(&crate::paths::ResolvedPath::of(folder), Protection::Empty);
        }
        self.folders.iter().cloned().collect()
    }
}
