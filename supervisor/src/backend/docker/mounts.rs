//! Translates a plan of mounts into the settings of a container.

use std::collections::HashMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bollard::models::{self, HostConfig, MountType};
use hb_guest::message::Access;
use tempfile::NamedTempFile;

use crate::engine::Flavor;
use crate::failure::Failure;
use crate::spec::{Mount, RESOLV_CONF, SandboxSpec, Source, User};

const SHARED_MEMORY: &str = "/dev/shm";

/// Files in the state folder that the engine reads. They must exist until the container has started.
pub(super) struct TempFiles<'a> {
    folder: &'a Path,
    files: Vec<NamedTempFile>,
}

impl<'a> TempFiles<'a> {
    pub(super) fn new(folder: &'a Path) -> Self {
        Self { folder, files: Vec::new() }
    }

    /// Writes a file, and returns its path.
    pub(super) fn add(&mut self, content: &[u8]) -> Result<String, Failure> {
        let write = || {
            let file = NamedTempFile::with_prefix_in("mount-", self.folder)?;
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            std::fs::write(&file, content).map(|()| file)
        };
        let file = write().map_err(Failure::state_folder)?;
        let path = utf8(file.path());
        self.files.push(file);
        path
    }
}

/// The part of a container's settings that describes its file system. `volumes` are the image's.
pub(super) fn host_config(
    plan: &[Mount],
    spec: &SandboxSpec,
    volumes: &[String],
    flavor: Flavor,
    temp_files: &mut TempFiles<'_>,
) -> Result<HostConfig, Failure> {
    let User { uid, gid } = spec.user;
    let size = spec.limits.scratch_bytes;
    let tmpfs_options = match flavor {
        Flavor::Docker => format!("uid={uid},gid={gid}"),
        // Podman accepts no owner, and would copy the files that a tmpfs hides into it.
        Flavor::Podman => "notmpcopyup".into(),
    };
    let writable = |exec| format!("rw,{exec},nosuid,nodev,mode=1777,size={size},{tmpfs_options}");
    let is_volume =
        |path| volumes.iter().any(|volume| Path::new("/").join(volume) == Path::new(path));

    let mut config = HostConfig { readonly_rootfs: Some(true), ..HostConfig::default() };
    let mut binds = Vec::new();
    let mut tmpfs = HashMap::new();
    for Mount { target, source } in plan {
        let target = utf8(target)?;
        match source {
            Source::Bind(path, access) => binds.push(bind(utf8(path)?, target, *access)),
            // Docker writes this file itself. Podman refuses a name server when there is no network.
            Source::File(_) if target == RESOLV_CONF && flavor == Flavor::Docker => {
                config.dns = Some(vec!["127.0.0.1".into()]);
                config.dns_search = Some(vec![".".into()]);
            }
            Source::File(content) => {
                binds.push(bind(temp_files.add(content)?, target, Access::ReadOnly))
            }
            // The engine mounts this one itself, but would let a volume replace it.
            Source::Scratch if target == SHARED_MEMORY && !is_volume(SHARED_MEMORY) => {
                config.shm_size = Some(size.cast_signed());
            }
            Source::Scratch => drop(tmpfs.insert(target, writable("exec"))),
            Source::Downloads => drop(tmpfs.insert(target, writable("noexec"))),
            Source::EmptyFolder => drop(tmpfs.insert(target, format!("ro,{tmpfs_options}"))),
            Source::Symlink(_) | Source::Proc | Source::Devices => {
                let cause = format!("a container cannot be given its own {target}");
                return Err(Failure::new(cause, "report this as a bug"));
            }
        }
    }
    Ok(HostConfig { mounts: Some(binds), tmpfs: Some(tmpfs), ..config })
}

fn bind(source: String, target: String, access: Access) -> models::Mount {
    models::Mount {
        typ: Some(MountType::BIND),
        source: Some(source),
        target: Some(target),
        read_only: Some(access == Access::ReadOnly),
        ..Default::default()
    }
}

/// The engine's API is JSON, so it cannot carry a path that is not UTF-8.
pub(super) fn utf8(path: &Path) -> Result<String, Failure> {
    path.to_str().map(String::from).ok_or_else(|| {
        Failure::new(
            format!("Docker cannot take the path {}", path.display()),
            "rename it in UTF-8",
        )
    })
}
