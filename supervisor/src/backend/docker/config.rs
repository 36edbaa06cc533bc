//! Translates a spec into the settings of a container.

use std::collections::HashMap;
use std::path::Path;

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, SystemInfo,
};
use hb_guest::guest::version;
use hb_guest::limits::GuestLimits;
use hb_guest::link::Distance;
use hb_guest::message::{GUEST_PATH, HOSTNAME};

use super::mounts::{self, TempFiles};
use super::volumes;
use crate::engine::containers::{OWNER_LABEL, REMOTE_LABEL, RUN_LABEL};
use crate::engine::images::Image;
use crate::engine::isolation::Isolation;
use crate::engine::{Engine, Flavor};
use crate::failure::Failure;
use crate::process::ProcessId;
use crate::spec::{Enforcement, Limits, RESOLV_CONF, Root, SandboxSpec, Source, plan_mounts};

pub(super) struct ContainerConfig {
    pub(super) body: ContainerCreateBody,
    pub(super) guest_limits: GuestLimits,
}

impl ContainerConfig {
    pub(super) fn new(
        spec: &SandboxSpec,
        image: Image,
        guest: &Path,
        users: Option<&[u8]>,
        engine: &Engine,
        info: &SystemInfo,
        temp_files: &mut TempFiles<'_>,
    ) -> Result<Self, Failure> {
        let mut volumes = image.volumes;
        let mut seccomp = hb_guest::seccomp::for_docker();
        if engine.flavor == Flavor::Podman {
            // Podman makes this folder writable by itself, with no size limit.
            volumes.push("/var/tmp".into());
            // It accepts the profile only as a file.
            seccomp = temp_files.add(seccomp.as_bytes())?;
        }
        let root = Root::Image { volumes: &volumes, users };
        let is_far = engine.distance == Distance::Far;
        let mut plan = plan_mounts(spec, guest, &root);
        let more = if is_far { volumes::mounts(spec)? } else { Vec::new() };
        if is_far {
            let is_in_volume = |path: &Path| {
                more.iter().flat_map(|mount| &mount.target).any(|folder| path.starts_with(folder))
            };
            plan.retain(|mount| match mount.source {
                Source::Scratch | Source::Downloads => !is_in_volume(&mount.target),
                _ => mount.target == Path::new(RESOLV_CONF),
            });
        }
        let mut file_system =
            mounts::host_config(&plan, spec, &volumes, engine.flavor, temp_files)?;
        file_system.mounts.get_or_insert_default().extend(more);
        let (with_limits, guest_limits) = add_limits(file_system, &spec.limits, engine, info)?;

        let isolation = Isolation::of(engine, info);
        if let Err(failure) = isolation.access_to_folders()
            && !is_far
            && (!spec.shares.is_empty() || spec.home.is_some())
        {
            tracing::warn!("{failure}");
        }
        let security_options = ["no-new-privileges".into(), format!("seccomp={seccomp}")];
        let host_config = HostConfig {
            network_mode: Some("none".into()),
            sysctls: Some([("net.ipv4.ip_unprivileged_port_start".into(), "0".into())].into()),
            userns_mode: isolation.userns_mode(),
            // Podman reads a missing score as 0, and a user's service may not lower its score.
            oom_score_adj: isolation.is_rootless_podman().then_some(500),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(
                security_options.into_iter().chain(isolation.security_option()).collect(),
            ),
            // A log would store everything that crosses the link on disk.
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            init: Some(false),
            // With `stdin_once`, this removes the container even if the supervisor is killed.
            auto_remove: Some(true),
            ..with_limits
        };
        let command =
            [GUEST_PATH, "serve", &version(), if is_far { "remote" } else { "container" }];
        let body = ContainerCreateBody {
            image: Some(image.name),
            entrypoint: Some(command.map(String::from).into()),
            user: Some(format!("{}:{}", spec.user.uid, spec.user.gid)),
            hostname: Some(HOSTNAME.into()),
            labels: Some(labels(spec, engine.distance)),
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
        Ok(Self { body, guest_limits })
    }
}

/// The settings of a container that only gives access to the image's files, and never starts.
pub(super) fn for_files(
    spec: &SandboxSpec,
    image: &Image,
    distance: Distance,
) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(image.name.clone()),
        entrypoint: Some(vec![GUEST_PATH.into()]),
        labels: Some(labels(spec, distance)),
        network_disabled: Some(true),
        ..Default::default()
    }
}

pub(super) fn labels(spec: &SandboxSpec, distance: Distance) -> HashMap<String, String> {
    let remote = (distance == Distance::Far).then(|| (REMOTE_LABEL, String::new()));
    let labels =
        [(RUN_LABEL, spec.run_id.clone()), (OWNER_LABEL, ProcessId::current().to_string())];
    labels.into_iter().chain(remote).map(|(name, value)| (name.into(), value)).collect()
}

/// Adds the limits that the engine can enforce to `config`, and returns the rest for the guest.
fn add_limits(
    config: HostConfig,
    limits: &Limits,
    engine: &Engine,
    info: &SystemInfo,
) -> Result<(HostConfig, GuestLimits), Failure> {
    let cpus = limits.cpus_below(info.ncpu.map_or(f64::MAX, |count| count as f64));
    // Under cgroup v2, Podman never reports that it supports CPU quotas. A rootless one may really
    // lack them, and would fail to start, so it gets a quota only on request.
    let may_have_quota = engine.flavor == Flavor::Podman
        && info.memory_limit == Some(true)
        && (!engine.is_rootless() || limits.cpus.is_requested());
    let enforced = Enforcement {
        memory: info.memory_limit == Some(true),
        cpus: info.cpu_cfs_quota == Some(true) || may_have_quota || cpus.is_none(),
        pids: info.pids_limit == Some(true),
        can_use_rlimit: false,
    };
    let guest_limits = limits.for_guest(enforced).map_err(|flag| {
        Failure::new(
            format!("{flag} cannot be enforced: the engine has no cgroup controller for it"),
            "see the warnings of `docker info`. A rootless engine needs cgroup v2, with that controller delegated",
        )
    })?;
    let memory = limits.memory_bytes.value().filter(|_| enforced.memory).map(u64::cast_signed);
    let config = HostConfig {
        memory,
        // This counts memory and swap together.
        memory_swap: memory,
        nano_cpus: cpus.filter(|_| enforced.cpus).map(|cpus| (cpus * 1e9) as i64),
        // The guest itself counts as one process.
        pids_limit: limits
            .pids
            .value()
            .filter(|_| enforced.pids)
            .map(|pids| pids.cast_signed() + 1),
        ..config
    };
    Ok((config, guest_limits))
}
