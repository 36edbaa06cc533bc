//! Translates a spec into the settings of a container.

use std::collections::HashMap;
use std::ffi::OsString;

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, SystemInfo,
};
use hb_guest::limits::GuestLimits;
use hb_guest::message::HOSTNAME;

use super::loader::PortableGuest;
use super::mounts::{self, TempFiles};
use crate::engine::containers::{OWNER_LABEL, RUN_LABEL};
use crate::engine::images::Image;
use crate::engine::isolation::Isolation;
use crate::engine::{Engine, Flavor};
use crate::failure::Failure;
use crate::process::ProcessId;
use crate::spec::{Enforcement, GUEST_PATH, Limits, Root, SandboxSpec, plan_mounts};

/// With an image's values for these, the host's loader would load the image's libraries into the guest.
const LOADER_VARIABLES: [&str; 2] = ["LD_PRELOAD", "LD_AUDIT"];

pub(super) struct ContainerConfig {
    pub(super) body: ContainerCreateBody,
    pub(super) guest_limits: GuestLimits,
    pub(super) workload_env: Vec<(OsString, OsString)>,
}

impl ContainerConfig {
    pub(super) fn new(
        spec: &SandboxSpec,
        image: Image,
        guest: PortableGuest,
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
        let plan = plan_mounts(
            spec,
            &Root::Image { volumes: &volumes, libraries: &guest.libraries, users },
        );
        let file_system = mounts::host_config(&plan, spec, &volumes, engine.flavor, temp_files)?;
        let (with_limits, guest_limits) = add_limits(file_system, &spec.limits, engine, info)?;

        let isolation = Isolation::of(engine, info);
        if let Err(failure) = isolation.access_to_folders()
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
        let variables = image.env.iter().filter_map(|variable| variable.split_once('='));
        let withheld: Vec<_> =
            variables.filter(|(name, _)| LOADER_VARIABLES.contains(name)).collect();
        let body = ContainerCreateBody {
            image: Some(image.name),
            entrypoint: Some([guest.command, vec!["guest".into()]].concat()),
            env: Some(withheld.iter().map(|(name, _)| format!("{name}=")).collect()),
            user: Some(format!("{}:{}", spec.user.uid, spec.user.gid)),
            hostname: Some(HOSTNAME.into()),
            labels: Some(labels(spec)),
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
        let workload_env = withheld.into_iter().map(|(name, value)| (name.into(), value.into()));
        Ok(Self { body, guest_limits, workload_env: workload_env.collect() })
    }
}

/// The settings of a container that only gives access to the image's files, and never starts.
pub(super) fn for_reading(spec: &SandboxSpec, image: &Image) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(image.name.clone()),
        entrypoint: Some(vec![GUEST_PATH.into()]),
        labels: Some(labels(spec)),
        network_disabled: Some(true),
        ..Default::default()
    }
}

fn labels(spec: &SandboxSpec) -> HashMap<String, String> {
    HashMap::from([
        (RUN_LABEL.into(), spec.run_id.clone()),
        (OWNER_LABEL.into(), ProcessId::current().to_string()),
    ])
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
