//! What a sandbox would see at each path if the shares were mounted. A copy follows the same table.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use hb_guest::message::Access;

use crate::paths::ResolvedPath;
use crate::spec::{Share, Source, User};

pub(super) const READ: u32 = 4;
pub(super) const WRITE: u32 = 2;
pub(super) const SEARCH: u32 = 1;

pub(super) struct View {
    pub(super) shares: Vec<Share>,
    mounts: BTreeMap<PathBuf, Source>,
    /// Set if hb runs as root, and so could do more with a file than the sandbox's user.
    pub(super) stranger: Option<User>,
}

impl View {
    pub(super) fn new(shares: &[Share], user: User) -> Self {
        let mut shares = shares.to_vec();
        shares.sort_by(|a, b| a.target.cmp(&b.target));
        let whole = |share: &Share| {
            (share.target.clone(), Source::Bind(share.source.clone(), share.access))
        };
        let overlays = shares.iter().flat_map(|share| share.overlays.iter().cloned());
        let overlays = overlays.map(|mount| (mount.target, mount.source));
        let mounts = shares.iter().map(whole).chain(overlays).collect();
        Self { shares, mounts, stranger: rustix::process::geteuid().is_root().then_some(user) }
    }

    /// The host's path for the sandbox's `path`. There is none in a hidden folder, or outside the shares.
    pub(super) fn on_host(&self, path: &Path) -> Option<(PathBuf, Access)> {
        let (target, source) =
            path.ancestors().find_map(|above| self.mounts.get_key_value(above))?;
        let Source::Bind(source, access) = source else { return None };
        let below = path.strip_prefix(target).ok()?.components();
        let is_plain = below.clone().all(|part| matches!(part, Component::Normal(_)));
        is_plain.then(|| (source.components().chain(below).collect(), *access))
    }

    /// The same, if the workload may change it.
    pub(super) fn writable_on_host(&self, path: &Path) -> Option<PathBuf> {
        let mut links = self.shares.iter().flat_map(|share| &share.pinned_links);
        let is_pinned = links.any(|link| path.starts_with(link));
        let (on_host, access) = self.on_host(path)?;
        (access == Access::Writable && !is_pinned).then_some(on_host)
    }

    /// A mount point can be neither removed nor replaced.
    pub(super) fn is_mount_point(&self, path: &Path) -> bool {
        self.mounts.contains_key(path)
    }

    /// Whether `path` is one, or has one below it.
    pub(super) fn has_mount_point(&self, path: &Path) -> bool {
        self.mounts.range(path.to_owned()..).next().is_some_and(|(next, _)| next.starts_with(path))
    }

    pub(super) fn is_share(&self, path: &Path) -> bool {
        self.shares.iter().any(|share| share.target == path)
    }

    pub(super) fn has_writable_part(&self) -> bool {
        self.mounts.values().any(|source| matches!(source, Source::Bind(_, Access::Writable)))
    }

    /// Whether the sandbox's user has these `rwx` bits on a file. Unless hb is root, the kernel decides that.
    pub(super) fn permits(&self, file: &Metadata, bits: u32) -> bool {
        self.stranger.is_none_or(|user| match file {
            // The owner could change the mode.
            _ if file.uid() == user.uid => true,
            _ if file.gid() == user.gid => file.mode() >> 3 & bits == bits,
            _ => file.mode() & bits == bits,
        })
    }

    /// The destination for a link at `path`, if that surely leads to a place in the same share.
    pub(super) fn link_on_host(&self, path: &Path, destination: &Path) -> Option<PathBuf> {
        let share = self.shares.iter().rfind(|share| path.starts_with(&share.target))?;
        let mut names = share.aliases.iter().chain([&share.target]);
        let below_share = names.find_map(|name| destination.strip_prefix(name).ok());
        let destination = below_share.map_or(destination.into(), |below| share.source.join(below));
        // After a name, which the workload may later make a link, `..` can lead anywhere.
        let is_step_up =
            |part: &Component<'_>| matches!(part, Component::ParentDir | Component::CurDir);
        if destination.components().skip_while(is_step_up).any(|part| part == Component::ParentDir)
        {
            return None;
        }
        let end =
            share.source.join(path.parent()?.strip_prefix(&share.target).ok()?).join(&destination);
        let resolved = ResolvedPath::of(&end);
        // A way through /proc/self may lead another program elsewhere.
        let is_aside =
            |step: &Path| !step.starts_with(&share.source) && !share.source.starts_with(step);
        let stays = resolved.end.starts_with(&share.source) && !resolved.touches(is_aside);
        (stays && !resolved.is_cut_short()).then_some(destination)
    }
}
