//! The ways in which an engine may keep a container from the host's files.

use bollard::models::SystemInfo;

use super::{Engine, Flavor};
use crate::failure::Failure;

/// Every sandbox needs host files: the guest, and any folder that the user shares.
#[derive(Default)]
pub(crate) struct Isolation {
    /// SELinux denies a container every file that has not been relabelled for it.
    has_selinux: bool,
    /// With `userns-remap`, a container's users are strangers to the host's files.
    remaps_users: bool,
    /// Under rootless Docker too, but for root, as which a sandbox never runs. No option changes that.
    is_rootless_docker: bool,
    is_rootless_podman: bool,
}

impl Isolation {
    pub(crate) fn of(engine: &Engine, info: &SystemInfo) -> Self {
        let options = info.security_options.as_deref().unwrap_or_default();
        Self::from_options(options, engine.flavor, engine.is_rootless())
    }

    fn from_options(options: &[String], flavor: Flavor, is_rootless: bool) -> Self {
        let has = |name| options.iter().any(|option| option.split(',').next() == Some(name));
        Self {
            has_selinux: has("name=selinux"),
            remaps_users: has("name=userns"),
            is_rootless_docker: flavor == Flavor::Docker && has("name=rootless"),
            is_rootless_podman: flavor == Flavor::Podman && is_rootless,
        }
    }

    pub(crate) fn is_rootless_podman(&self) -> bool {
        self.is_rootless_podman
    }

    /// The mode in which the sandbox's user has the same id as on the host.
    pub(crate) fn userns_mode(&self) -> Option<String> {
        let mode = if self.is_rootless_podman { "keep-id" } else { "host" };
        (self.is_rootless_podman || self.remaps_users).then(|| mode.into())
    }

    /// Relabelling would change the user's files for good, so the container goes without a label.
    pub(crate) fn security_option(&self) -> Option<String> {
        self.has_selinux.then(|| "label=disable".into())
    }

    /// Says how a sandbox gets at the folders that are shared with it, or why it cannot.
    pub(crate) fn access_to_folders(&self) -> Result<String, Failure> {
        if self.is_rootless_docker {
            return Err(Failure::new(
                "under rootless Docker a sandbox runs as another user, who cannot write to your folders or read your private files",
                "for --work, --mount and --home, leave out --image to use bubblewrap, or use rootless Podman",
            ));
        }
        let exceptions = [
            (self.has_selinux, ", without an SELinux label"),
            (self.remaps_users, ", outside userns-remap"),
        ];
        let exceptions =
            exceptions.into_iter().filter_map(|(applies, words)| applies.then_some(words));
        Ok(format!("a sandbox uses them under your user's id{}", exceptions.collect::<String>()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_option_of_an_engine_is_handled_or_named() {
        let of = |option: &str, flavor, is_rootless| {
            let options = ["name=seccomp,profile=builtin".into(), option.into()];
            let isolation = Isolation::from_options(&options, flavor, is_rootless);
            let changes = [isolation.userns_mode(), isolation.security_option()];
            (
                changes.into_iter().flatten().collect::<String>(),
                isolation.access_to_folders().is_ok(),
            )
        };
        assert_eq!(of("name=apparmor", Flavor::Docker, false), ("".into(), true));
        assert_eq!(of("name=selinux", Flavor::Docker, false), ("label=disable".into(), true));
        assert_eq!(of("name=userns", Flavor::Docker, false), ("host".into(), true));
        assert_eq!(of("name=rootless", Flavor::Docker, true), ("".into(), false));
        assert_eq!(of("name=rootless", Flavor::Podman, true), ("keep-id".into(), true));
    }
}
