//! The back end that runs an image on a Docker or Podman engine on this machine.

mod config;
mod loader;
mod mounts;
mod users;

use std::io;
use std::sync::{Arc, Mutex};

use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions};
use futures_util::StreamExt;
use hb_guest::limits::LimitsHit;
use tokio_util::io::StreamReader;

use self::config::ContainerConfig;
pub(crate) use self::loader::PortableGuest;
use self::mounts::TempFiles;
use super::{Backend, MAX_STDERR_BYTES, Pipe, RemovalReason, Removed, Started};
use crate::cleanup::{Cleaner, Resource};
use crate::engine::{self, Engine, containers, images};
use crate::failure::Failure;
use crate::spec::SandboxSpec;

pub(crate) struct Docker {
    image: String,
    /// The engine's client and the container's name, from the moment that the container may exist.
    container: Option<(bollard::Docker, String)>,
    stderr: Arc<Mutex<Vec<u8>>>,
}

impl Docker {
    /// `image` is the name of an image, or that of a [built-in one](images::BuiltIn).
    pub(crate) fn new(image: String) -> Self {
        Self { image, container: None, stderr: Arc::default() }
    }
}

impl Backend for Docker {
    const RUNS_HOST_PROGRAMS: bool = false;

    async fn start(&mut self, spec: &SandboxSpec, cleaner: &Cleaner) -> Result<Started, Failure> {
        let (engine, guest) =
            tokio::join!(Engine::connect(), PortableGuest::new(&spec.guest, spec.user.uid));
        let guest = guest.map_err(|error| {
            let cause = format!("cannot mount hb-supervisor in the container: {error}");
            Failure::new(cause, "make it readable and executable for all, with `chmod a+rx`")
        })?;
        let engine = engine?;
        let (image, info) = tokio::join!(images::for_run(&engine, &self.image), engine.api.info());
        let info = info.map_err(engine::call_failed)?;
        let image = image?;
        let name = format!("hb-{}", spec.run_id);
        let (api, name) = self.container.insert((engine.api.clone(), name));
        cleaner.register(Resource::Container { engine: engine.host.clone(), name: name.clone() });
        // This takes a moment, which a sandbox with none of the user's files is spared.
        let mut users = None;
        if !spec.shares.is_empty() || spec.home.is_some() {
            users = Some(users::read(api, name, config::for_reading(spec, &image)).await);
        }
        let guest_command = guest.command.clone();
        let mut temp_files = TempFiles::new(&spec.state_folder);
        let ContainerConfig { body, guest_limits, workload_env } = ContainerConfig::new(
            spec,
            image,
            guest,
            users.as_deref(),
            &engine,
            &info,
            &mut temp_files,
        )?;

        let failed = |error: Error| {
            let help = Self::help_for(&error.to_string());
            Failure::new(format!("the engine did not start the sandbox: {error}"), help)
        };
        let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
        api.create_container(Some(options), body).await.map_err(failed)?;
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
                if let Ok(mut stderr) = stderr.lock() {
                    let room = MAX_STDERR_BYTES.saturating_sub(stderr.len());
                    stderr.extend(message.iter().take(room));
                }
                Ok(Default::default())
            }
            Ok(_) => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
            Err(error) => Err(io::Error::other(error)),
        });
        let pipe = Pipe {
            from_guest: Box::new(StreamReader::new(stdout)),
            to_guest: Box::new(attached.input),
        };
        Ok(Started { pipe, guest_limits, guest_command, workload_env })
    }

    async fn remove(self, reason: RemovalReason) -> Removed {
        let mut limits_hit = LimitsHit::default();
        if let Some((api, name)) = &self.container {
            if let Err(error) = containers::remove(api, name).await {
                tracing::warn!("cannot remove the container: {error}. Run `hb-supervisor gc`");
            }
            limits_hit.memory = reason == RemovalReason::GuestLost
                && containers::ran_out_of_memory(api, name).await;
        }
        let stderr = self.stderr.lock().map(|stderr| stderr.clone()).unwrap_or_default();
        Removed { stderr, limits_hit }
    }

    fn help_for(error: &str) -> &'static str {
        if error.contains("temporarily unavailable") || error.contains("pthread_create") {
            "raise --pids: the engine needs a few processes to start a container"
        } else {
            "the engine must run Linux containers on this machine, and see hb-supervisor and the work \
             folder at their paths here. Or leave out --image, to use bubblewrap"
        }
    }
}
