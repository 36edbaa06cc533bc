//! What takes the place of bind mounts on an engine that cannot see this machine's files.
//!
//! hb's own files go into two volumes, through a container that never starts. The sandbox then has
//! those read-only. Each shared folder is a volume in memory, which the guest fills.

use std::path::Path;

use bollard::Docker;
use bollard::errors::Error;
use bollard::models::{
    ContainerCreateBody, HostConfig, Mount, MountType, MountVolumeOptions,
    MountVolumeOptionsDriverConfig,
};
use bollard::query_parameters::UploadToContainerOptions;
use hb_guest::link::Distance;
use hb_guest::message::GUEST_PATH;

use super::config::labels;
use super::mounts::utf8;
use crate::engine::containers;
use crate::failure::Failure;
use crate::guest_program;
use crate::spec::{SandboxSpec, TRUST_STORES, User, passwd_line};

/// The engine starts the second with a copy of the image's own.
const FOLDERS: [&str; 2] = ["/.hb", "/etc"];

/// `body`, with the volumes to fill.
pub(super) fn for_filling(spec: &SandboxSpec, body: ContainerCreateBody) -> ContainerCreateBody {
    let mounts = own_volumes(spec);
    ContainerCreateBody {
        host_config: Some(HostConfig { mounts: Some(mounts.collect()), ..HostConfig::default() }),
        ..body
    }
}

/// Copies the guest, the trust stores and the list of users into the container `name`.
pub(super) async fn fill(
    api: &Docker,
    name: &str,
    spec: &SandboxSpec,
    guest: Vec<u8>,
    users: &[u8],
) -> Result<(), Error> {
    let users = [passwd_line(spec.user).as_bytes(), users].concat();
    let stores = TRUST_STORES.into_iter().filter(|(path, _)| path.starts_with("/etc/"));
    let stores = stores.map(|(path, format)| (path, spec.trust_stores.content(format)));
    let files: Vec<_> =
        [(GUEST_PATH, guest), ("/etc/passwd", users)].into_iter().chain(stores).collect();
    let archive = guest_program::archive(
        files.iter().map(|(path, content)| (Path::new(path), content.as_slice())),
    )?;
    let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
    api.upload_to_container(name, Some(options), bollard::body_full(archive.into())).await
}

/// The sandbox's volumes.
pub(super) fn mounts(spec: &SandboxSpec) -> Result<Vec<Mount>, Failure> {
    let own = own_volumes(spec);
    let mut mounts: Vec<_> = own.map(|mount| Mount { read_only: Some(true), ..mount }).collect();
    let User { uid, gid } = spec.user;
    let options =
        format!("size={},uid={uid},gid={gid},mode=755,nosuid,nodev", spec.limits.scratch_bytes);
    let options = [("type", "tmpfs"), ("device", "tmpfs"), ("o", &options)]
        .map(|(key, value)| (key.into(), value.into()));
    for (share, number) in spec.outermost_shares().zip(FOLDERS.len()..) {
        for target in share.aliases.iter().chain([&share.target]) {
            let mut mount = volume(spec, number, utf8(target)?);
            let volume = mount.volume_options.get_or_insert_default();
            volume.no_copy = Some(true);
            volume.driver_config = Some(MountVolumeOptionsDriverConfig {
                name: Some("local".into()),
                options: Some(options.clone().into()),
            });
            mounts.push(mount);
        }
    }
    if let Some(inner) = spec.shares.iter().find(|share| {
        !share.aliases.is_empty()
            && !spec.outermost_shares().any(|outer| outer.target == share.target)
    }) {
        tracing::warn!(
            "/workspace does not lead to {} on this engine, since that is inside another folder that is shown",
            hb_policy::inert(&inner.target.to_string_lossy())
        );
    }
    Ok(mounts)
}

fn own_volumes(spec: &SandboxSpec) -> impl Iterator<Item = Mount> {
    FOLDERS.iter().enumerate().map(|(number, folder)| volume(spec, number, folder.to_string()))
}

fn volume(spec: &SandboxSpec, number: usize, target: String) -> Mount {
    Mount {
        typ: Some(MountType::VOLUME),
        source: Some(format!("{}-{number}", containers::name(&spec.run_id))),
        target: Some(target),
        volume_options: Some(MountVolumeOptions {
            labels: Some(labels(spec, Distance::Far)),
            ..Default::default()
        }),
        ..Default::default()
    }
}
