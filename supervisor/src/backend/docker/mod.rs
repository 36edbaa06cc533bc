//! The back end that runs an image on a Docker or Podman engine.

mod config;
mod mounts;
mod users;
mod volumes;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions};
use futures_util::StreamExt;
use hb_guest::limits::LimitsHit;
use hb_guest::link::Distance;
use tokio_util::io::StreamReader;

use self::config::ContainerConfig;
use self::mounts::TempFiles;
use super::{Backend, Pipe, RemovalReason, Removed, Started, Stderr};
use crate::cleanup::{Cleaner, Resource};
use crate::engine::{self, Engine, containers, images};
use crate::failure::Failure;
use crate::guest_program;
use crate::spec::SandboxSpec;

pub(crate) struct Docker {
    image: String,
    runtime: Option<String>,
    engine: Option<Engine>,
    /// The run's id, from the moment that its container may exist.
    run: Option<String>,
    stderr: Stderr,
}

impl Docker {
    /// `image` is the name of an image, or that of a [built-in one](images::BuiltIn).
    pub(crate) fn new(image: String, runtime: Option<String>) -> Self {
        Self { image, runtime, engine: None, run: None, stderr: Stderr::default() }
    }
}

impl Backend for Docker {
    const RUNS_HOST_PROGRAMS: bool = false;

    async fn locate(&mut self) -> Result<Distance, Failure> {
        Ok(self.engine.insert(Engine::connect().await?).distance)
    }

    async fn start(&mut self, spec: &SandboxSpec, cleaner: &Cleaner) -> Result<Started, Failure> {
        let engine = self
            .engine
            .as_ref()
            .ok_or_else(|| Failure::new("no engine was located", "report this as a bug"))?;
        let Engine { api, distance, .. } = engine;
        let (image, info) = tokio::join!(images::for_run(engine, &self.image), api.info());
        let info = info.map_err(engine::call_failed)?;
        let image = image?;
        let failed = |error: Error| {
            let help = Self::help_for(&error.to_string());
            Failure::new(format!("the engine did not start the sandbox: {error}"), help)
        };
        let name = &containers::name(&spec.run_id);
        let create = async |body| {
            let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
            api.create_container(Some(options), body).await.map_err(failed)
        };
        self.run = Some(spec.run_id.clone());
        cleaner.register(Resource::Container {
            engine: engine.endpoint.clone(),
            run: spec.run_id.clone(),
        });

        // An engine gives and takes only a container's files, so this makes one that never starts.
        let (guest, mut users) = (guest_program::path()?, None);
        let for_files = config::for_files(spec, &image, *distance);
        if *distance == Distance::Far {
            let guest = guest_program::read()?;
            create(volumes::for_filling(spec, for_files)).await?;
            volumes::fill(api, name, spec, guest, &users::read(api, name).await)
                .await
                .map_err(failed)?;
            containers::remove(api, name).await.map_err(failed)?;
        } else {
            check_may_run(&guest, spec.user.uid)?;
            // This takes a moment, which a sandbox with none of the user's files is spared.
            if !spec.shares.is_empty() || spec.home.is_some() {
                create(for_files).await?;
                users = Some(users::read(api, name).await);
                containers::remove(api, name).await.map_err(failed)?;
            }
        }
        let mut temp_files = TempFiles::new(&spec.state_folder);
        let ContainerConfig { mut body, guest_limits } = ContainerConfig::new(
            spec,
            image,
            &guest,
            users.as_deref(),
            engine,
            &info,
            &mut temp_files,
        )?;
        body.host_config.get_or_insert_default().runtime.clone_from(&self.runtime);
        create(body).await?;
        let options = AttachContainerOptions {
            stream: true,
            stdin: true,
            stdout: true,
            stderr: true,
            // Some engines look for the detach keys even in a stream with no terminal.
            detach_keys: Some(String::new()),
            ..Default::default()
        };
        let attached = api.attach_container(name, Some(options)).await.map_err(failed)?;
        api.start_container(name, None).await.map_err(failed)?;

        let stderr = self.stderr.clone();
        let stdout = attached.output.map(move |frame| match frame {
            Ok(LogOutput::StdOut { message }) => Ok(message),
            Ok(LogOutput::StdErr { message }) => {
                stderr.add(&message);
                Ok(Default::default())
            }
            Ok(_) => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
            Err(error) => Err(io::Error::other(error)),
        });
        let pipe = Pipe {
            from_guest: Box::new(StreamReader::new(stdout)),
            to_guest: Box::new(attached.input),
        };
        Ok(Started { pipe, guest_limits })
    }

    async fn remove(self, reason: RemovalReason) -> Removed {
        let mut limits_hit = LimitsHit::default();
        if let Some((Engine { api, distance, .. }, run)) = self.engine.zip(self.run) {
            let name = containers::name(&run);
            let mut removed = containers::remove(&api, &name).await;
            if removed.is_ok() && distance == Distance::Far {
                removed = containers::remove_volumes(&api, &run).await;
            }
            if let Err(error) = removed {
                tracing::warn!("cannot remove the container: {error}. Run `hb-supervisor gc`");
            }
            limits_hit.memory = reason == RemovalReason::GuestLost
                && containers::ran_out_of_memory(&api, &name).await;
        }
        Removed { stderr: self.stderr.text(), limits_hit }
    }

    fn help_for(error: &str) -> &'static str {
        if error.contains("temporarily unavailable") || error.contains("pthread_create") {
            "raise --pids: the engine needs a few processes to start a container"
        } else if error.contains("must be the same") {
            guest_program::HOW_TO_INSTALL
        } else if error.contains("with network enabled") {
            "give runsc `--network=none`, in its runtimeArgs in the engine's daemon.json"
        } else if error.to_lowercase().contains("unknown runtime")
            || error.contains("invalid runtime")
        {
            "choose a --runtime from those that `docker info` lists"
        } else {
            "an engine on a local socket must see hb-guest and the work folder at their paths here. Or leave out \
             --image, to use bubblewrap"
        }
    }
}

fn check_may_run(guest: &Path, uid: u32) -> Result<(), Failure> {
    let file = guest.metadata().map_err(|error| guest_program::unusable(guest, &error))?;
    if file.uid() != uid && file.mode() & 0o005 != 0o005 {
        let cause = format!("the sandbox's user may not run {}", guest.display());
        return Err(Failure::new(
            cause,
            "make it readable and executable for all, with `chmod a+rx`",
        ));
    }
    Ok(())
}
