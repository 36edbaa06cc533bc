//! A sandbox as plain data. Nothing in this module does I/O, or knows a back end.

mod limits;
mod mounts;
mod trust;

use std::path::PathBuf;

use hb_guest::message::Access;

pub(crate) use self::limits::{Enforcement, Limit, Limits};
pub(crate) use self::mounts::{
    HostSystem, Mount, RESOLV_CONF, Root, SYSTEM_FOLDERS, Source, can_mount_at, passwd_line,
    plan_mounts,
};
pub(crate) use self::trust::{StoreFormat, TRUST_STORES, TrustStores};

/// What a back end must set up.
///
/// Every sandbox also has no network interface but loopback, a read-only root, no capabilities,
/// and the seccomp profile. Those are not options, so they have no fields.
#[derive(Clone, Debug)]
pub(crate) struct SandboxSpec {
    /// Names the sandbox's container.
    pub(crate) run_id: String,
    pub(crate) user: User,
    pub(crate) shares: Vec<Share>,
    /// Read-only mounts of the host's toolchains, and those that hide parts of them.
    pub(crate) tools: Vec<Mount>,
    /// The host's folder that is the sandbox's home, if that is to last.
    pub(crate) home: Option<PathBuf>,
    pub(crate) trust_stores: TrustStores,
    pub(crate) limits: Limits,
    /// hb's own files on the host, which must stay hidden even if they are in a system folder.
    pub(crate) private_paths: Vec<PathBuf>,
    /// A folder on the host, hidden from the sandbox, for a back end's temporary files.
    pub(crate) state_folder: PathBuf,
}

impl SandboxSpec {
    /// The shares that are in no other.
    pub(crate) fn outermost_shares(&self) -> impl Iterator<Item = &Share> {
        self.shares.iter().filter(|share| {
            let mut above = share.target.ancestors().skip(1);
            !above.any(|folder| self.shares.iter().any(|other| other.target == folder))
        })
    }
}

/// A folder or file of the host that is mounted in the sandbox, or copied there.
#[derive(Clone, Debug)]
pub(crate) struct Share {
    pub(crate) source: PathBuf,
    pub(crate) target: PathBuf,
    /// Other paths that lead to it.
    pub(crate) aliases: Vec<PathBuf>,
    pub(crate) access: Access,
    /// Mounts below `target` that hide or protect parts of the folder, outermost first.
    pub(crate) overlays: Vec<Mount>,
    /// Symlinks that the workload must not replace, by their paths in the sandbox.
    pub(crate) pinned_links: Vec<PathBuf>,
}

/// A user id and a group id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct User {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
}

impl User {
    const NOBODY: Self = Self { uid: 65534, gid: 65534 };

    /// The user that the guest and the workload run as, which is never root.
    ///
    /// That is the caller. Root's sandbox runs as the first share's owner, or else as nobody.
    pub(crate) fn for_sandbox(caller: Self, work_owner: Option<Self>) -> Self {
        if caller.uid != 0 {
            return caller;
        }
        let owner = work_owner.unwrap_or(Self::NOBODY);
        Self {
            uid: if owner.uid == 0 { Self::NOBODY.uid } else { owner.uid },
            gid: if owner.gid == 0 { Self::NOBODY.gid } else { owner.gid },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sandbox_runs_as_the_caller_and_never_as_root() {
        let user = |uid, gid| User { uid, gid };
        for (caller, owner, expected) in [
            (user(1000, 100), Some(user(7, 7)), user(1000, 100)),
            (user(0, 0), Some(user(7, 8)), user(7, 8)),
            (user(0, 0), Some(user(7, 0)), user(7, 65534)),
            (user(0, 0), Some(user(0, 0)), User::NOBODY),
            (user(0, 0), None, User::NOBODY),
        ] {
            assert_eq!(User::for_sandbox(caller, owner), expected);
        }
    }
}
