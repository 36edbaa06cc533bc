//! The back end that runs an image on a Docker engine on this machine.

mod config;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, EventsOptions, RemoveContainerOptions,
    WaitContainerOptions,
};
use futures_util::StreamExt;
use hb_guest::reached::Reached;
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use self::config::Config;
use super::loader::Portable;
use super::{LAST_WORDS_BYTES, Pipe, Plan, Removed, Started};
use crate::engine::{CALL_SECONDS, Engine};
use crate::failure::Failure;
use crate::image;
use crate::sweeper::{Litter, Sweeper};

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

    pub(super) async fn start(
        &mut self,
        plan: &Plan,
        sweeper: &Sweeper,
    ) -> Result<Started, Failure> {
        let (engine, guest) =
            tokio::join!(Engine::connect(), Portable::new(&plan.guest, plan.user.0));
        let guest = guest.map_err(|error| {
            let cause = format!("cannot take hb-supervisor into the container: {error}");
            Failure::new(cause, "make it readable and executable for all, with `chmod a+rx`")
        })?;
        let engine = engine?;
        let (image, info) = tokio::join!(image::for_run(&engine, &self.image), engine.api.info());
        let info = info.map_err(crate::engine::failed)?;
        let Config { body, own_limits, env, files: _files } =
            Config::new(plan, image?, guest, &info, &engine)?;
        let (docker, name) = self.created.insert((engine.api, format!("hb-{}", plan.run)));
        sweeper.tell(&Litter::Container { engine: engine.host, name: name.clone() });
        let failed = |error: Error| {
            let said = error.to_string();
            Failure::new(format!("the engine did not start the sandbox: {said}"), help(&said))
        };
        let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
        docker.create_container(Some(options), body).await.map_err(failed)?;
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
        let pipe =
            Pipe { from: Box::new(StreamReader::new(link_bytes)), to: Box::new(attached.input) };
        Ok(Started { pipe, own_limits, env })
    }

    pub(super) async fn remove(self, is_lost: bool) -> Removed {
        let mut reached = Reached::default();
        if let Some((docker, name)) = &self.created {
            if let Err(error) = remove_container(docker, name).await {
                tracing::warn!("the container may be left: {error}. Run `hb-supervisor gc`");
            }
            reached.memory = is_lost && ran_out_of_memory(docker, name).await;
        }
        let last_words = self.last_words.lock().map(|kept| kept.clone()).unwrap_or_default();
        Removed { last_words, help, reached }
    }
}

/// The next step, for what the engine or the guest said.
fn help(said: &str) -> &'static str {
    if said.contains("temporarily unavailable") || said.contains("pthread_create") {
        "raise --pids: the engine needs a few for its own start"
    } else {
        "the engine must run Linux containers on this machine, and see hb-supervisor and the work \
         folder at their paths here. Or leave out --image, to use bubblewrap"
    }
}

/// The engine remembers that of a container that has gone.
async fn ran_out_of_memory(docker: &Docker, name: &str) -> bool {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let filters = [("container", name), ("event", "oom")];
    let options = EventsOptions {
        since: Some("1".into()),
        until: Some(format!("{}.{:09}", now.as_secs(), now.subsec_nanos())),
        filters: Some(HashMap::from(filters.map(|(key, value)| (key.into(), vec![value.into()])))),
    };
    let mut events = docker.events(Some(options));
    matches!(timeout(Duration::from_secs(1), events.next()).await, Ok(Some(Ok(_))))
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
