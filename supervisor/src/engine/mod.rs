//! The Docker or Podman engine. It is found as the `docker` command finds it.

pub(crate) mod build;
pub(crate) mod containers;
mod endpoint;
pub(crate) mod image_name;
pub(crate) mod images;
pub(crate) mod isolation;
pub(crate) mod pull;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bollard::Docker;
use hb_guest::link::Distance;
use serde_json::Value;

pub(crate) use self::endpoint::Endpoint;
use crate::failure::Failure;

const CALL_TIMEOUT: Duration = Duration::from_secs(60);

const WITHOUT_ENGINE: &str = "or leave out --image to use bubblewrap";

pub(crate) struct Engine {
    pub(crate) api: Docker,
    pub(crate) endpoint: Endpoint,
    pub(crate) flavor: Flavor,
    /// A far engine, such as one in a VM, cannot mount this machine's files.
    pub(crate) distance: Distance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavor {
    Docker,
    Podman,
}

/// Why there is no engine to use.
pub(crate) enum ConnectError {
    /// No engine is configured, and none has a socket in the usual places.
    NotInstalled(Failure),
    Unusable(Failure),
}

/// An engine's address, and the setting that it came from.
struct ConfiguredHost {
    endpoint: Endpoint,
    setting: String,
}

impl Engine {
    pub(crate) async fn connect() -> Result<Self, ConnectError> {
        if let Some(ConfiguredHost { endpoint, setting }) =
            configured_host().map_err(ConnectError::Unusable)?
        {
            endpoint.check(&setting).map_err(ConnectError::Unusable)?;
            return Self::connect_to(endpoint).await.map_err(ConnectError::Unusable);
        }
        let mut first_failure = None;
        for socket in usual_sockets().filter(|socket| socket.exists()) {
            let host = format!("unix://{}", socket.display());
            match Self::connect_to(Endpoint { host, certificates: None }).await {
                Ok(engine) => return Ok(engine),
                Err(failure) => first_failure.get_or_insert(failure),
            };
        }
        Err(first_failure.map(ConnectError::Unusable).unwrap_or_else(|| {
            ConnectError::NotInstalled(Failure::new(
                "no Docker engine answers: neither Docker's nor Podman's socket is in its usual place",
                &format!("start Docker, or run `systemctl --user start podman.socket`, {WITHOUT_ENGINE}"),
            ))
        }))
    }

    /// Older engines do not report this, but their socket's owner shows it.
    pub(crate) fn is_rootless(&self) -> bool {
        let socket = self.endpoint.socket().filter(|_| self.distance == Distance::Near);
        socket.is_some_and(|socket| socket.metadata().is_ok_and(|socket| socket.uid() != 0))
    }

    async fn connect_to(endpoint: Endpoint) -> Result<Self, Failure> {
        let host = &endpoint.host;
        let (api, version) = endpoint.client().await.map_err(|error| {
            let mut cause: &dyn std::error::Error = &error;
            while let Some(deeper) = cause.source() {
                cause = deeper;
            }
            let is_denied = cause
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
            let help = if is_denied {
                "join the group of that socket, which gives as much power as root has"
            } else if host.starts_with("ssh:") {
                "check that `docker info` works, with no question from ssh about a key or a password"
            } else {
                "start it and check that `docker info` works for this user"
            };
            Failure::new(
                format!("no Docker engine answers at {host}: {cause}"),
                &format!("{help}, {WITHOUT_ENGINE}"),
            )
        })?;
        // The guest was built for this machine.
        for (what, theirs, ours) in
            [("system", version.os, "linux"), ("architecture", version.arch, architecture())]
        {
            if let Some(theirs) = theirs.filter(|theirs| !theirs.is_empty() && theirs != ours) {
                return Err(Failure::new(
                    format!(
                        "the engine at {host} cannot run hb's guest: its {what} is {theirs}, not {ours}"
                    ),
                    &format!("run hb on a machine like the engine's, {WITHOUT_ENGINE}"),
                ));
            }
        }
        let kernel = rustix::system::uname();
        let has_own_kernel = (version.kernel_version).is_some_and(|theirs| {
            !theirs.is_empty() && theirs != kernel.release().to_string_lossy()
        });
        let is_far = has_own_kernel || endpoint.socket().is_none();
        let is_podman =
            version.components.into_iter().flatten().any(|part| part.name.contains("Podman"));
        if is_far && is_podman {
            return Err(Failure::new(
                format!(
                    "the engine at {host} is Podman on another machine or in a VM, which takes hb's seccomp profile only as a file of its own"
                ),
                &format!("use Docker there, or run hb where the engine runs, {WITHOUT_ENGINE}"),
            ));
        }
        let flavor = if is_podman { Flavor::Podman } else { Flavor::Docker };
        Ok(Self {
            api,
            endpoint,
            flavor,
            distance: if is_far { Distance::Far } else { Distance::Near },
        })
    }
}

/// The failure for an API call that is not expected to fail.
pub(crate) fn call_failed(error: bollard::errors::Error) -> Failure {
    Failure::new(
        format!("the engine failed: {}", error_message(&error)),
        "check that `docker ps` works",
    )
}

/// The engine's own message, which bollard omits when it displays an error from a stream.
fn error_message(error: &bollard::errors::Error) -> String {
    use bollard::errors::Error::{DockerResponseServerError, DockerStreamError};
    match error {
        DockerStreamError { error: message } | DockerResponseServerError { message, .. } => {
            message.clone()
        }
        other => other.to_string(),
    }
}

impl From<ConnectError> for Failure {
    fn from(
        (ConnectError::NotInstalled(failure) | ConnectError::Unusable(failure)): ConnectError,
    ) -> Self {
        failure
    }
}

pub(crate) fn is_configured() -> bool {
    !matches!(configured_host(), Ok(None))
}

/// `DOCKER_HOST`, else the context that `DOCKER_CONTEXT` or `docker context use` names.
fn configured_host() -> Result<Option<ConfiguredHost>, Failure> {
    let folder = env_value("DOCKER_CONFIG").map(PathBuf::from);
    let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".docker"))).unwrap_or_default();
    if let Some(host) = env_value("DOCKER_HOST") {
        let certificates = (env_value("DOCKER_TLS_VERIFY").or_else(|| env_value("DOCKER_TLS")))
            .map(|_| env_value("DOCKER_CERT_PATH").map_or(folder, PathBuf::from));
        let endpoint = Endpoint { host, certificates };
        return Ok(Some(ConfiguredHost { endpoint, setting: "DOCKER_HOST".into() }));
    }
    let current = || json_string(&folder.join("config.json"), "/currentContext");
    let Some(name) = env_value("DOCKER_CONTEXT").or_else(current).filter(|name| name != "default")
    else {
        return Ok(None);
    };
    let contexts = std::fs::read_dir(folder.join("contexts/meta")).into_iter().flatten().flatten();
    let mut files = contexts.map(|context| context.path().join("meta.json"));
    let file = files.find(|file| json_string(file, "/Name").as_ref() == Some(&name));
    match file.as_ref().and_then(|file| json_string(file, "/Endpoints/docker/Host")) {
        Some(host) => {
            let id = file.as_deref().and_then(Path::parent).and_then(Path::file_name);
            let certificates = id.map(|id| folder.join("contexts/tls").join(id).join("docker"));
            let endpoint =
                Endpoint { host, certificates: certificates.filter(|folder| folder.is_dir()) };
            Ok(Some(ConfiguredHost { endpoint, setting: format!("the Docker context {name}") }))
        }
        None => Err(Failure::new(
            format!("the Docker context {name} is not in {}", folder.display()),
            "choose one from `docker context ls`, or set DOCKER_HOST",
        )),
    }
}

/// Docker's sockets and then Podman's, each in the order in which that tool tries them.
fn usual_sockets() -> impl Iterator<Item = PathBuf> {
    let own = |name| env_value("XDG_RUNTIME_DIR").map(|folder| Path::new(&folder).join(name));
    [
        Some("/var/run/docker.sock".into()),
        own("docker.sock"),
        own("podman/podman.sock"),
        Some("/run/podman/podman.sock".into()),
    ]
    .into_iter()
    .flatten()
}

/// This machine's architecture, by the name that engines use.
pub(crate) fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

pub(crate) fn env_value(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn json_string(file: &Path, pointer: &str) -> Option<String> {
    let json: Value =
        serde_json::from_str(&hb_policy::decode_text(&std::fs::read(file).ok()?).ok()?).ok()?;
    Some(json.pointer(pointer)?.as_str()?.to_owned()).filter(|text| !text.is_empty())
}
