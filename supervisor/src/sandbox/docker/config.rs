//! What a sandbox's container consists of.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
    SystemInfo,
};
use hb_guest::message::{Access, DOWNLOADS, HOSTNAME, OwnLimits, RUN_FOLDER, WORKSPACE};
use tempfile::NamedTempFile;

use super::RUN_LABEL;
use crate::engine::Engine;
use crate::failure::Failure;
use crate::image::Image;
use crate::limits::Kept;
use crate::owner;
use crate::sandbox::{Plan, Portable};
use crate::shown::{self, Source};

/// An image's values would have the host's loader bring the image's libraries into the guest.
const LOADER_VARIABLES: [&str; 2] = ["LD_PRELOAD", "LD_AUDIT"];

const LACK: (&str, &str) = (
    "the engine has no cgroup controller for it",
    "see the warnings of `docker info`. A rootless engine needs cgroup v2, with that controller delegated",
);

pub(super) struct Config {
    pub(super) body: ContainerCreateBody,
    pub(super) own_limits: OwnLimits,
    pub(super) env: Vec<(OsString, OsString)>,
    /// These must last until the container has started.
    pub(super) files: Vec<NamedTempFile>,
}

impl Config {
    pub(super) fn new(
        plan: &Plan,
        image: Image,
        guest: Portable,
        info: &SystemInfo,
        engine: &Engine,
    ) -> Result<Self, Failure> {
        let (is_podman, is_rootless) = (engine.is_podman, engine.is_rootless());
        let (mut mounts, tmpfs) = mounts(plan, &image, &guest, is_podman)?;
        let (mut seccomp, mut files) = (hb_guest::seccomp::for_docker(), Vec::new());
        // Podman takes the profile only as a file, and no name server where there is no network.
        if is_podman {
            let (profile, resolver) =
                (file(plan, &seccomp)?, file(plan, "nameserver 127.0.0.1\n")?);
            seccomp = text(profile.path())?;
            mounts.push(bind(resolver.path(), Path::new("/etc/resolv.conf"), Access::ReadOnly)?);
            files = vec![profile, resolver];
        }
        let limits = &plan.limits;
        let cpus = limits.cpus(info.ncpu.map_or(f64::MAX, |present| present as f64));
        // Under cgroup v2 Podman never claims a CPU quota. A user may lack it, and then the start fails.
        let may_have_quota = is_podman
            && info.memory_limit == Some(true)
            && (!is_rootless || limits.asks_for_cpus());
        let kept = Kept {
            memory: info.memory_limit == Some(true),
            cpus: info.cpu_cfs_quota == Some(true) || may_have_quota || cpus.is_none(),
            pids: info.pids_limit == Some(true),
        };
        let memory = limits.memory().filter(|_| kept.memory).map(u64::cast_signed);
        let host_config = HostConfig {
            network_mode: Some("none".into()),
            dns: (!is_podman).then(|| vec!["127.0.0.1".into()]),
            dns_search: (!is_podman).then(|| vec![".".into()]),
            sysctls: Some([("net.ipv4.ip_unprivileged_port_start".into(), "0".into())].into()),
            // Without this, the user's own files would seem to be root's.
            userns_mode: (is_podman && is_rootless).then(|| "keep-id".into()),
            // Podman takes none for 0, and a user's service may not go below its own score.
            oom_score_adj: (is_podman && is_rootless).then_some(500),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(vec!["no-new-privileges".into(), format!("seccomp={seccomp}")]),
            readonly_rootfs: Some(true),
            mounts: Some(mounts),
            tmpfs: Some(tmpfs),
            shm_size: Some(limits.scratch.cast_signed()),
            memory,
            // This counts memory and swap together.
            memory_swap: memory,
            nano_cpus: cpus.filter(|_| kept.cpus).map(|cpus| (cpus * 1e9) as i64),
            // The guest is one of them.
            pids_limit: limits.pids().filter(|_| kept.pids).map(|pids| pids.cast_signed() + 1),
            // A log would keep all that crosses the link on disk.
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            init: Some(false),
            // With `stdin_once`, this removes the container even if the supervisor is killed.
            auto_remove: Some(true),
            ..Default::default()
        };
        let variables = image.env.iter().filter_map(|variable| variable.split_once('='));
        let held_back: Vec<_> =
            variables.filter(|(name, _)| LOADER_VARIABLES.contains(name)).collect();
        let body = ContainerCreateBody {
            image: Some(image.name.clone()),
            entrypoint: Some([guest.command, vec!["guest".into()]].concat()),
            env: Some(held_back.iter().map(|(name, _)| format!("{name}=")).collect()),
            user: Some(format!("{}:{}", plan.user.0, plan.user.1)),
            hostname: Some(HOSTNAME.into()),
            labels: Some(HashMap::from([
                (RUN_LABEL.into(), plan.run.clone()),
                (owner::LABEL.into(), owner::this_process()),
            ])),
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            open_stdin: Some(true),
            stdin_once: Some(true),
            tty: Some(false),
            host_config: Some(host_config),
            ..Default::default()
        };
        let env = held_back.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Ok(Self { body, own_limits: limits.beyond(kept, false, LACK)?, env, files })
    }
}

/// What comes from the host, and the options of each folder in memory.
fn mounts(
    plan: &Plan,
    image: &Image,
    guest: &Portable,
    is_podman: bool,
) -> Result<(Vec<Mount>, HashMap<String, String>), Failure> {
    let files = guest
        .files
        .iter()
        .map(|(source, target)| bind(source, Path::new(target), Access::ReadOnly));
    let mut mounts = files.collect::<Result<Vec<_>, _>>()?;
    let (uid, gid) = plan.user;
    // Podman takes no owner, and would fill a new tmpfs with the very files that it is to cover.
    let fresh = if is_podman { "notmpcopyup".into() } else { format!("uid={uid},gid={gid}") };
    let scratch =
        |exec| format!("rw,{exec},nosuid,nodev,mode=1777,size={},{fresh}", plan.limits.scratch);
    // A volume would be a writable folder on the host's disk, with no limit.
    let volumes = image
        .volumes
        .iter()
        .map(|path| Path::new("/").join(path).components().collect::<std::path::PathBuf>());
    let volumes = volumes.filter(|path| plan.work.is_none() || path != Path::new(WORKSPACE));
    let mut tmpfs = HashMap::new();
    // Podman makes this one writable by itself, with no limit.
    let volumes = volumes.chain(is_podman.then(|| "/var/tmp".into()));
    for path in volumes.chain(["/tmp".into(), RUN_FOLDER.into()]) {
        tmpfs.insert(text(&path)?, scratch("exec"));
    }
    tmpfs.insert(DOWNLOADS.into(), scratch("noexec"));
    for shown::Mount { target, source } in plan.work.iter().flat_map(|work| &work.mounts) {
        match source {
            Source::Host(path, access) => mounts.push(bind(path, target, *access)?),
            Source::EmptyFolder => drop(tmpfs.insert(text(target)?, format!("ro,{fresh}"))),
        }
    }
    Ok((mounts, tmpfs))
}

fn bind(source: &Path, target: &Path, access: Access) -> Result<Mount, Failure> {
    Ok(Mount {
        typ: Some(MountType::BIND),
        source: Some(text(source)?),
        target: Some(text(target)?),
        read_only: Some(access == Access::ReadOnly),
        ..Default::default()
    })
}

fn file(plan: &Plan, text: &str) -> Result<NamedTempFile, Failure> {
    let make = || {
        let file = NamedTempFile::with_prefix_in("podman-", &plan.state)?;
        file.as_file().set_permissions(std::fs::Permissions::from_mode(0o644))?;
        std::fs::write(&file, text).map(|()| file)
    };
    make().map_err(|error| {
        Failure::new(
            format!("cannot write to the state folder: {error}"),
            "free disk space, or give another --state",
        )
    })
}

fn text(path: &Path) -> Result<String, Failure> {
    let unfit = || {
        Failure::new(
            format!("Docker cannot take the path {}", path.display()),
            "rename it in UTF-8",
        )
    };
    path.to_str().map(String::from).ok_or_else(unfit)
}
