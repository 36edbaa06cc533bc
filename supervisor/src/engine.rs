//! Finds the container engine as `docker` would, and checks that it runs on this machine.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bollard::{API_DEFAULT_VERSION, Docker};
use serde_json::Value;

use crate::failure::Failure;

pub(crate) const CALL_SECONDS: u64 = 60;

const WITHOUT_ENGINE: &str = "or leave out --image to use bubblewrap";

pub(crate) struct Engine {
    pub(crate) api: Docker,
    pub(crate) host: String,
    pub(crate) is_podman: bool,
}

/// Why there is no engine to use.
pub(crate) enum Lack {
    /// None was chosen, and none is installed.
    Absent(Failure),
    Unusable(Failure),
}

/// An engine's address, and what chose it.
struct Choice {
    host: String,
    by: String,
}

impl Engine {
    pub(crate) async fn connect() -> Result<Self, Lack> {
        if let Some(Choice { host, by }) = chosen().map_err(Lack::Unusable)? {
            if !host.starts_with("unix://") {
                return Err(Lack::Unusable(Failure::new(
                    format!("{by} leads to {host}, but only an engine on this machine can be used"),
                    &format!("set DOCKER_HOST to a unix:// socket, {WITHOUT_ENGINE}"),
                )));
            }
            return Self::at(&host).await.map_err(Lack::Unusable);
        }
        let mut first_failure = None;
        for socket in usual_sockets().filter(|socket| socket.exists()) {
            match Self::at(&format!("unix://{}", socket.display())).await {
                Ok(engine) => return Ok(engine),
                Err(failure) => first_failure.get_or_insert(failure),
            };
        }
        Err(first_failure.map(Lack::Unusable).unwrap_or_else(|| {
            Lack::Absent(Failure::new(
                "no Docker engine answers: neither Docker's nor Podman's socket is in its usual place",
                &format!("start Docker, or run `systemctl --user start podman.socket`, {WITHOUT_ENGINE}"),
            ))
        }))
    }

    /// Older engines do not say so, but their socket's owner does.
    pub(crate) fn is_rootless(&self) -> bool {
        std::fs::metadata(self.host.trim_start_matches("unix://"))
            .is_ok_and(|socket| socket.uid() != 0)
    }

    pub(crate) async fn api_at(host: &str) -> Result<Docker, bollard::errors::Error> {
        Docker::connect_with_unix(host, CALL_SECONDS, API_DEFAULT_VERSION)?
            .negotiate_version()
            .await
    }

    async fn at(host: &str) -> Result<Self, Failure> {
        let asked = async {
            let api = Self::api_at(host).await?;
            Ok((api.version().await?, api))
        };
        let (version, api) = asked.await.map_err(|error: bollard::errors::Error| {
            let mut cause: &dyn std::error::Error = &error;
            while let Some(deeper) = cause.source() {
                cause = deeper;
            }
            let is_closed = cause
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
            let next = if is_closed {
                "join the group of that socket, which gives as much power as root has"
            } else {
                "start it and check that `docker info` works for this user"
            };
            Failure::new(
                format!("no Docker engine answers at {host}: {cause}"),
                &format!("{next}, {WITHOUT_ENGINE}"),
            )
        })?;
        // The guest is this very program, mounted from this machine's disk.
        let kernel = rustix::system::uname();
        for (what, theirs, ours) in [
            ("system", version.os, "linux"),
            ("architecture", version.arch, architecture()),
            ("kernel", version.kernel_version, &kernel.release().to_string_lossy()),
        ] {
            if let Some(theirs) = theirs.filter(|theirs| !theirs.is_empty() && theirs != ours) {
                return Err(Failure::new(
                    format!(
                        "the engine at {host} is on another machine or in a VM: its {what} is {theirs}, not {ours}"
                    ),
                    &format!("run hb where the engine runs, {WITHOUT_ENGINE}"),
                ));
            }
        }
        let is_podman =
            version.components.into_iter().flatten().any(|part| part.name.contains("Podman"));
        Ok(Self { api, host: host.into(), is_podman })
    }
}

/// For a call that should have worked.
pub(crate) fn failed(error: bollard::errors::Error) -> Failure {
    Failure::new(format!("the engine failed: {}", words(&error)), "check that `docker ps` works")
}

/// The engine's own words, which bollard leaves out of an error that comes in a stream.
pub(crate) fn words(error: &bollard::errors::Error) -> String {
    use bollard::errors::Error::{DockerResponseServerError, DockerStreamError};
    match error {
        DockerStreamError { error: words } | DockerResponseServerError { message: words, .. } => {
            words.clone()
        }
        other => other.to_string(),
    }
}

impl From<Lack> for Failure {
    fn from((Lack::Absent(failure) | Lack::Unusable(failure)): Lack) -> Self {
        failure
    }
}

pub(crate) fn is_chosen() -> bool {
    !matches!(chosen(), Ok(None))
}

/// `DOCKER_HOST`, else the context that `DOCKER_CONTEXT` or `docker context use` names.
fn chosen() -> Result<Option<Choice>, Failure> {
    if let Some(host) = variable("DOCKER_HOST") {
        return Ok(Some(Choice { host, by: "DOCKER_HOST".into() }));
    }
    let folder = variable("DOCKER_CONFIG").map(PathBuf::from);
    let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".docker"))).unwrap_or_default();
    let current = || text_at(&folder.join("config.json"), "/currentContext");
    let Some(name) = variable("DOCKER_CONTEXT").or_else(current).filter(|name| name != "default")
    else {
        return Ok(None);
    };
    let contexts = std::fs::read_dir(folder.join("contexts/meta")).into_iter().flatten().flatten();
    let mut files = contexts.map(|context| context.path().join("meta.json"));
    let file = files.find(|file| text_at(file, "/Name").as_ref() == Some(&name));
    match file.and_then(|file| text_at(&file, "/Endpoints/docker/Host")) {
        Some(host) => Ok(Some(Choice { host, by: format!("the Docker context {name}") })),
        None => Err(Failure::new(
            format!("the Docker context {name} is not in {}", folder.display()),
            "choose one from `docker context ls`, or set DOCKER_HOST",
        )),
    }
}

/// Docker's before Podman's, and for each the system's or this user's, whichever that tool tries first.
fn usual_sockets() -> impl Iterator<Item = PathBuf> {
    let own = |name| variable("XDG_RUNTIME_DIR").map(|folder| Path::new(&folder).join(name));
    [
        Some("/var/run/docker.sock".into()),
        own("docker.sock"),
        own("podman/podman.sock"),
        Some("/run/podman/podman.sock".into()),
    ]
    .into_iter()
    .flatten()
}

/// This machine's, as engines name it.
fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn text_at(file: &Path, pointer: &str) -> Option<String> {
    let json: Value =
        serde_json::from_str(&hb_policy::saved_text(&std::fs::read(file).ok()?)?).ok()?;
    Some(json.pointer(pointer)?.as_str()?.to_owned()).filter(|text| !text.is_empty())
}
