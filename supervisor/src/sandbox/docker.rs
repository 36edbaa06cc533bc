//! The back end that runs an image on a Docker engine on this machine.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
};
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, RemoveContainerOptions, WaitContainerOptions,
};
use futures_util::StreamExt;
use hb_guest::message::{RUN_FOLDER, WORKSPACE};
use tempfile::NamedTempFile;
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::loader::Portable;
use super::{LAST_WORDS_BYTES, Pipe, Plan};
use crate::engine::{CALL_SECONDS, Engine};
use crate::failure::Failure;
use crate::owner;

/// The label of every container of hb's. Its value is the run.
pub(crate) const RUN_LABEL: &str = "hb.run";

pub(crate) struct Container {
    image: String,
    /// The engine and the container's name, from the moment that it may exist.
    created: Option<(Docker, String)>,
    last_words: Arc<Mutex<Vec<u8>>>,
}

impl Container {
    pub(super) fn new(image: &str) -> Self {
        Self { image: image.into(), created: None, last_words: Arc::default() }
    }

    pub(super) async fn start(&mut self, plan: &Plan) -> Result<Pipe, Failure> {
        let (engine, guest) =
            tokio::join!(Engine::connect(), Portable::new(&plan.guest, plan.user.0));
        let guest = guest.map_err(|error| {
            let cause = format!("cannot take hb-supervisor into the container: {error}");
            Failure::new(cause, "make it readable and executable for all, with `chmod a+rx`")
        })?;
        let engine = engine?;
        let (seccomp, _file) = seccomp_option(&engine, plan)?;
        let config = config(&self.image, plan, guest, seccomp, engine.is_podman)?;
        let (docker, name) = self.created.insert((engine.api, format!("hb-{}", plan.run)));
        let failed = |error: Error| match error {
            Error::DockerResponseServerError { status_code: 404, message }
                if message.contains("image") =>
            {
                Failure::new(
                    format!("the engine has no image {}", self.image),
                    "check the name with `docker images`, or fetch it first with `docker pull`",
                )
            }
            error => {
                let said = error.to_string();
                Failure::new(format!("the engine did not start the sandbox: {said}"), help(&said))
            }
        };
        let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
        docker.create_container(Some(options), config).await.map_err(failed)?;
        let options = AttachContainerOptions {
            stream: true,
            stdin: true,
            stdout: true,
            stderr: true,
            // Some engines watch even a stream with no terminal for these keys.
            detach_keys: Some(String::new()),
            ..Default::default()
        };
        let attached = docker.attach_container(name, Some(options)).await.map_err(failed)?;
        docker.start_container(name, None).await.map_err(failed)?;

        let last_words = self.last_words.clone();
        let link_bytes = attached.output.map(move |frame| match frame {
            Ok(LogOutput::StdOut { message }) => Ok(message),
            Ok(LogOutput::StdErr { message }) => {
                if let Ok(mut kept) = last_words.lock() {
                    let room = LAST_WORDS_BYTES.saturating_sub(kept.len());
                    kept.extend(message.iter().take(room));
                }
                Ok(Default::default())
            }
            Ok(_) => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
            Err(error) => Err(io::Error::other(error)),
        });
        Ok(tokio::io::join(Box::new(StreamReader::new(link_bytes)), Box::new(attached.input)))
    }

    pub(super) async fn remove(self) -> Vec<u8> {
        if let Some((docker, name)) = &self.created
            && let Err(error) = remove_container(docker, name).await
        {
            tracing::warn!("the container may be left: {error}. Run `hb-supervisor gc`");
        }
        self.last_words.lock().map(|kept| kept.clone()).unwrap_or_default()
    }
}

/// The next step, for what the engine or the guest said.
pub(super) fn help(said: &str) -> &'static str {
    if said.contains("reference format") {
        "write the image as NAME or NAME:TAG, in lower case"
    } else {
        "the engine must run Linux containers on this machine, and see hb-supervisor and the work \
         folder at their paths here. Or leave out --image, to use bubblewrap"
    }
}

/// Kills and removes a container, and waits until it has gone.
pub(crate) async fn remove_container(docker: &Docker, name: &str) -> Result<(), Error> {
    let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
    let mut removed = docker.remove_container(name, Some(options.clone())).await;
    // Podman fails if the container stops by itself just as it is to be killed.
    if let Err(Error::DockerResponseServerError { status_code: 500, .. }) = removed {
        removed = docker.remove_container(name, Some(options)).await;
    }
    match removed {
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(()),
        // The engine is removing it already.
        Err(Error::DockerResponseServerError { status_code: 409, .. }) => {
            let options = WaitContainerOptions { condition: "removed".into() };
            let mut removed = docker.wait_container(name, Some(options));
            let _ = timeout(Duration::from_secs(CALL_SECONDS), removed.next()).await;
            Ok(())
        }
        result => result,
    }
}

/// Docker takes the profile itself. Podman takes only a file, which lasts while the container is made.
fn seccomp_option(
    engine: &Engine,
    plan: &Plan,
) -> Result<(String, Option<NamedTempFile>), Failure> {
    let profile = hb_guest::seccomp::for_docker().to_string();
    if !engine.is_podman {
        return Ok((format!("seccomp={profile}"), None));
    }
    let file = NamedTempFile::with_prefix_in("seccomp-", &plan.state);
    let file =
        file.and_then(|file| std::fs::write(&file, profile).map(|()| file)).map_err(|error| {
            Failure::new(
                format!("cannot write to the state folder: {error}"),
                "free disk space, or give another --state",
            )
        })?;
    Ok((format!("seccomp={}", text(file.path())?), Some(file)))
}

fn config(
    image: &str,
    plan: &Plan,
    guest: Portable,
    seccomp: String,
    is_podman: bool,
) -> Result<ContainerCreateBody, Failure> {
    let files = guest.files.iter().map(|(source, target)| bind(source, Path::new(target)));
    let mut mounts = files.collect::<Result<Vec<_>, _>>()?;
    let (uid, gid) = plan.user;
    // Podman takes no owner, and would fill a new tmpfs with the very files that it is to cover.
    let fresh = if is_podman { "notmpcopyup".into() } else { format!("uid={uid},gid={gid}") };
    let scratch = format!("rw,exec,nosuid,nodev,mode=1777,{fresh}");
    let mut tmpfs =
        HashMap::from(["/tmp", RUN_FOLDER].map(|path| (path.to_owned(), scratch.clone())));
    if let Some(work) = &plan.work {
        mounts.push(bind(&work.folder, Path::new(WORKSPACE))?);
        for hidden in &work.hidden {
            let target = Path::new(WORKSPACE).join(&hidden.path);
            if hidden.is_folder {
                tmpfs.insert(text(&target)?, format!("ro,{fresh}"));
            } else {
                mounts.push(bind(plan.blank(), &target)?);
            }
        }
    }
    let host_config = HostConfig {
        network_mode: Some("none".into()),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec!["no-new-privileges".into(), seccomp]),
        readonly_rootfs: Some(true),
        mounts: Some(mounts),
        tmpfs: Some(tmpfs),
        // Chromium runs out of the default 64 MiB.
        shm_size: Some(1 << 30),
        // A log would keep all that crosses the link on disk.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        init: Some(false),
        // With `stdin_once`, this removes the container even if the supervisor is killed.
        auto_remove: Some(true),
        ..Default::default()
    };
    Ok(ContainerCreateBody {
        image: Some(image.into()),
        entrypoint: Some(guest.command),
        user: Some(format!("{uid}:{gid}")),
        hostname: Some("hb".into()),
        labels: Some(HashMap::from([
            (RUN_LABEL.into(), plan.run.clone()),
            (owner::LABEL.into(), owner::this_process()),
        ])),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        open_stdin: Some(true),
        stdin_once: Some(true),
        tty: Some(false),
        host_config: Some(host_config),
        ..Default::default()
    })
}

fn bind(source: &Path, target: &Path) -> Result<Mount, Failure> {
    Ok(Mount {
        typ: Some(MountType::BIND),
        source: Some(text(source)?),
        target: Some(text(target)?),
        read_only: Some(true),
        ..Default::default()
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
