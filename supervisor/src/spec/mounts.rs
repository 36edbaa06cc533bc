//! The one planner of a sandbox's file system. A back end only translates the plan.

use std::path::{Path, PathBuf};

use hb_guest::message::{Access, DOWNLOADS, GUEST_PATH, HOME, HOSTNAME, RUN_FOLDER, SCRATCH};

use super::{SandboxSpec, Share, StoreFormat, TRUST_STORES, User};

pub(crate) const RESOLV_CONF: &str = "/etc/resolv.conf";

/// Where the host's own programs are.
pub(crate) const SYSTEM_FOLDERS: [&str; 7] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// Nothing of the host can be mounted on, in or above these.
const RESERVED: [&str; 6] = ["/.hb", "/dev", DOWNLOADS, "/proc", RUN_FOLDER, "/sys"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mount {
    /// The path in the sandbox.
    pub(crate) target: PathBuf,
    pub(crate) source: Source,
}

/// What the sandbox has at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// A file or folder of the host.
    Bind(PathBuf, Access),
    /// A symlink to this path.
    Symlink(PathBuf),
    /// A read-only file with this content.
    File(Vec<u8>),
    /// An empty read-only folder, which hides what is below it.
    EmptyFolder,
    /// A writable tmpfs of the spec's scratch size.
    Scratch,
    /// The same, mounted `noexec`.
    Downloads,
    /// A procfs for the sandbox's PID namespace.
    Proc,
    /// A read-only folder of the harmless devices.
    Devices,
}

/// What a sandbox's root file system starts from, as its back end found it.
pub(crate) enum Root<'a> {
    /// An empty root, which gets the host's programs.
    Host(&'a HostSystem),
    /// An image. Its engine provides `/proc`, `/dev` and `/etc/hosts`.
    Image {
        /// The paths that the engine would back with writable folders on the host's disk.
        volumes: &'a [String],
        /// The image's `/etc/passwd`, if the sandbox's user is to be added to it.
        users: Option<&'a [u8]>,
    },
}

/// The parts of the host that its programs need in order to run.
#[derive(Debug, Default)]
pub(crate) struct HostSystem {
    /// Top-level symlinks such as `/bin`, each with its destination.
    pub(crate) symlinks: Vec<(PathBuf, PathBuf)>,
    pub(crate) read_only: Vec<PathBuf>,
    /// Small files with their content. A copy takes less time to make than a mount.
    pub(crate) copies: Vec<(PathBuf, Vec<u8>)>,
    /// What must be hidden inside the `read_only` paths.
    pub(crate) hidden_files: Vec<PathBuf>,
    pub(crate) hidden_folders: Vec<PathBuf>,
    /// The real paths of its trust stores.
    pub(crate) trust_stores: Vec<(PathBuf, StoreFormat)>,
}

impl Mount {
    pub(crate) fn new(target: impl Into<PathBuf>, source: Source) -> Self {
        Self { target: target.into(), source }
    }

    pub(crate) fn read_only(source: &Path, target: impl Into<PathBuf>) -> Self {
        Self::new(target, Source::Bind(source.into(), Access::ReadOnly))
    }
}

/// Whether a mount at `target` leaves the sandbox's own folders in place.
pub(crate) fn can_mount_at(target: &Path) -> bool {
    let mut needed = SYSTEM_FOLDERS.iter().chain(&["/etc", "/tmp"]).chain(&RESERVED);
    !needed.any(|folder| Path::new(folder).starts_with(target))
        && !RESERVED.iter().any(|folder| target.starts_with(folder))
}

/// All mounts of a sandbox, one for each path. Each comes after any mount that contains its target.
///
/// The only writable parts of the host in the plan are the writable shares and the home.
pub(crate) fn plan_mounts(spec: &SandboxSpec, guest: &Path, root: &Root<'_>) -> Vec<Mount> {
    let mut plan = vec![
        Mount::read_only(guest, GUEST_PATH),
        // The guest answers DNS queries there.
        Mount::new(RESOLV_CONF, Source::File(b"nameserver 127.0.0.1\n".into())),
        Mount::new(DOWNLOADS, Source::Downloads),
    ];
    plan.extend(SCRATCH.map(|folder| Mount::new(folder, Source::Scratch)));
    plan.extend(
        spec.home.iter().map(|home| Mount::new(HOME, Source::Bind(home.clone(), Access::Writable))),
    );
    plan.extend(spec.tools.iter().cloned());
    let trust_store =
        |path: &Path, format| Mount::new(path, Source::File(spec.trust_stores.content(format)));
    match root {
        Root::Host(system) => {
            let copies = system.copies.iter().cloned();
            plan.extend(copies.map(|(path, content)| Mount::new(path, Source::File(content))));
            plan.extend(host_mounts(system, spec.user));
            plan.extend(
                system.trust_stores.iter().map(|(path, format)| trust_store(path, *format)),
            );
        }
        Root::Image { users, .. } => {
            // The engine creates those that the image lacks.
            plan.extend(TRUST_STORES.map(|(path, format)| trust_store(path.as_ref(), format)));
            let with_user = |users| [passwd_line(spec.user).as_bytes(), users].concat();
            plan.extend(
                users.map(|users| Mount::new("/etc/passwd", Source::File(with_user(users)))),
            );
        }
    }
    let shared: Vec<_> = spec.shares.iter().flat_map(share_mounts).collect();
    // Nothing of hb's is mounted inside a share, where that could create a file on the host.
    plan.retain(|mount| !spec.shares.iter().any(|share| mount.target.starts_with(&share.target)));
    for Share { target, aliases, .. } in &spec.shares {
        plan.extend(aliases.iter().flat_map(|alias| alias_mounts(alias, target, &shared, root)));
    }
    plan.extend(shared);
    if let Root::Image { volumes, .. } = root {
        // A volume would have no size limit, so scratch space takes its place.
        for volume in *volumes {
            let target: PathBuf = Path::new("/").join(volume).components().collect();
            // An engine would not put hb's file there, and would make the volume after all.
            let is_taken =
                |mount: &Mount| mount.target == target && !matches!(mount.source, Source::File(_));
            if !plan.iter().any(is_taken) {
                plan.push(Mount::new(target, Source::Scratch));
            }
        }
    }
    // The sort is stable, so of two mounts on one path the later is kept.
    plan.reverse();
    plan.sort_by(|a, b| a.target.cmp(&b.target));
    plan.dedup_by(|a, b| a.target == b.target);
    plan
}

fn share_mounts(share: &Share) -> impl Iterator<Item = Mount> {
    let whole = Mount::new(&share.target, Source::Bind(share.source.clone(), share.access));
    std::iter::once(whole).chain(share.overlays.iter().cloned())
}

/// An engine cannot make a symlink, so there all that is mounted at `target` is mounted again.
fn alias_mounts(alias: &Path, target: &Path, shared: &[Mount], root: &Root<'_>) -> Vec<Mount> {
    if let Root::Host(_) = root {
        return vec![Mount::new(alias, Source::Symlink(target.into()))];
    }
    let again = |mount: &Mount| {
        let below = mount.target.strip_prefix(target).ok()?;
        Some(Mount::new(
            alias.components().chain(below.components()).collect::<PathBuf>(),
            mount.source.clone(),
        ))
    };
    shared.iter().filter_map(again).collect()
}

pub(crate) fn passwd_line(User { uid, gid }: User) -> String {
    format!("hb:x:{uid}:{gid}::{HOME}:/bin/sh\n")
}

fn host_mounts(system: &HostSystem, user: User) -> Vec<Mount> {
    let text = |target, content: String| Mount::new(target, Source::File(content.into()));
    let mut mounts = vec![
        Mount::new("/proc", Source::Proc),
        Mount::new("/dev", Source::Devices),
        text("/etc/passwd", passwd_line(user)),
        text("/etc/group", format!("hb:x:{}:\n", user.gid)),
        text("/etc/hosts", format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n")),
    ];
    let HostSystem { symlinks, read_only, hidden_files, hidden_folders, .. } = system;
    mounts.extend(symlinks.iter().map(|(link, to)| Mount::new(link, Source::Symlink(to.clone()))));
    mounts.extend(read_only.iter().map(|path| Mount::read_only(path, path)));
    mounts.extend(hidden_files.iter().map(|path| Mount::read_only(Path::new("/dev/null"), path)));
    mounts.extend(hidden_folders.iter().map(|path| Mount::new(path, Source::EmptyFolder)));
    mounts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::limits::tests::DEFAULTS;

    fn spec(shares: Vec<Share>) -> SandboxSpec {
        SandboxSpec {
            run_id: "run".into(),
            user: User { uid: 1000, gid: 100 },
            shares,
            tools: Vec::new(),
            home: None,
            trust_stores: Default::default(),
            limits: DEFAULTS,
            private_paths: Vec::new(),
            state_folder: "/state".into(),
        }
    }

    fn plan_mounts(spec: &SandboxSpec, root: &Root<'_>) -> Vec<Mount> {
        super::plan_mounts(spec, "/opt/hb-guest".as_ref(), root)
    }

    fn share(target: &str, access: Access) -> Share {
        Share {
            source: "/home/me/app".into(),
            target: target.into(),
            aliases: Vec::new(),
            access,
            overlays: vec![Mount::new(format!("{target}/state"), Source::EmptyFolder)],
            pinned_links: Vec::new(),
        }
    }

    fn host() -> HostSystem {
        HostSystem {
            copies: Vec::new(),
            symlinks: vec![("/bin".into(), "usr/bin".into())],
            read_only: vec!["/usr".into()],
            hidden_files: vec!["/usr/local/agent.sock".into()],
            hidden_folders: vec!["/usr/local/state".into()],
            trust_stores: Vec::new(),
        }
    }

    fn sources_at<'a>(plan: &'a [Mount], target: &str) -> Vec<&'a Source> {
        let found = plan.iter().filter(|mount| mount.target == Path::new(target));
        found.map(|mount| &mount.source).collect()
    }

    fn plans_for_each_root(spec: &SandboxSpec) -> [Vec<Mount>; 2] {
        let image = Root::Image { volumes: &[], users: None };
        [plan_mounts(spec, &Root::Host(&host())), plan_mounts(spec, &image)]
    }

    #[test]
    fn only_a_writable_share_lets_the_sandbox_write_to_the_host() {
        let spec = spec(vec![share("/a", Access::ReadOnly), share("/b", Access::Writable)]);
        for mut plan in plans_for_each_root(&spec) {
            plan.retain(|mount| matches!(mount.source, Source::Bind(_, Access::Writable)));
            assert_eq!(
                plan,
                [Mount::new("/b", Source::Bind("/home/me/app".into(), Access::Writable))]
            );
        }
    }

    #[test]
    fn every_root_gets_the_guest_and_the_same_writable_folders() {
        for plan in plans_for_each_root(&spec(Vec::new())) {
            let guest = Source::Bind("/opt/hb-guest".into(), Access::ReadOnly);
            assert_eq!(sources_at(&plan, GUEST_PATH), [&guest]);
            assert_eq!(sources_at(&plan, DOWNLOADS), [&Source::Downloads]);
            for folder in SCRATCH {
                assert_eq!(sources_at(&plan, folder), [&Source::Scratch]);
            }
        }
    }

    #[test]
    fn no_mount_buries_an_earlier_one() {
        let spec = spec(vec![share("/a/inner", Access::Writable), share("/a", Access::ReadOnly)]);
        for plan in plans_for_each_root(&spec) {
            for (index, mount) in plan.iter().enumerate() {
                let buried =
                    plan[..index].iter().find(|done| done.target.starts_with(&mount.target));
                assert_eq!(buried, None, "under {mount:?}");
            }
        }
    }

    #[test]
    fn hidden_path_is_mounted_over_the_hosts_own_at_the_same_target() {
        let system = HostSystem { hidden_folders: vec!["/usr".into()], ..host() };
        let plan = plan_mounts(&spec(Vec::new()), &Root::Host(&system));
        assert_eq!(sources_at(&plan, "/usr").last(), Some(&&Source::EmptyFolder));
        let null = Source::Bind("/dev/null".into(), Access::ReadOnly);
        assert_eq!(sources_at(&plan, "/usr/local/agent.sock"), [&null]);
    }

    #[test]
    fn alias_has_every_protection_of_its_share() {
        let share = Share { aliases: vec!["/workspace".into()], ..share("/a", Access::Writable) };
        let [on_host, in_image] = plans_for_each_root(&spec(vec![share]));
        assert_eq!(sources_at(&on_host, "/workspace"), [&Source::Symlink("/a".into())]);
        assert_eq!(sources_at(&in_image, "/workspace"), sources_at(&in_image, "/a"));
        assert_eq!(sources_at(&in_image, "/workspace/state"), [&Source::EmptyFolder]);
    }

    #[test]
    fn mount_may_not_replace_or_enter_the_sandboxs_own_folders() {
        for target in ["/", "/usr", "/etc", "/tmp", "/run", "/run/hb/a", "/dev/shm/a", "/proc/1"] {
            assert!(!can_mount_at(target.as_ref()), "{target}");
        }
        for target in ["/home", "/tmp/a", "/usr/src/app", "/etc/app", "/run/user/1000"] {
            assert!(can_mount_at(target.as_ref()), "{target}");
        }
    }

    #[test]
    fn images_volume_becomes_scratch_unless_its_path_is_already_mounted() {
        let volumes =
            ["data/", "/data", "/workspace/", "/downloads", RESOLV_CONF].map(String::from);
        let spec = spec(vec![share("/workspace", Access::ReadOnly)]);
        let plan = plan_mounts(&spec, &Root::Image { volumes: &volumes, users: None });
        assert_eq!(sources_at(&plan, "/data"), [&Source::Scratch]);
        assert_eq!(sources_at(&plan, "/downloads"), [&Source::Downloads]);
        assert!(matches!(sources_at(&plan, "/workspace")[..], [Source::Bind(..)]));
        assert!(sources_at(&plan, RESOLV_CONF).contains(&&Source::Scratch));
    }
}
