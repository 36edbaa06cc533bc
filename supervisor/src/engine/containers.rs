//! Calls on hb's containers that the Docker back end and the clean-up commands share.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use bollard::Docker;
use bollard::errors::Error;
use bollard::models::Volume;
use bollard::query_parameters::{
    EventsOptions, ListVolumesOptions, RemoveContainerOptions, RemoveVolumeOptions,
    WaitContainerOptions,
};
use futures_util::StreamExt;
use tokio::time::timeout;

use super::CALL_TIMEOUT;

/// The label that every container, volume and pod of hb's has. Its value is the run's id.
pub(crate) const RUN_LABEL: &str = "hb.run";

/// The label whose value is the `ProcessId` of the container's supervisor.
pub(crate) const OWNER_LABEL: &str = "hb.owner";

/// The label of a container whose supervisor is on another machine.
pub(crate) const REMOTE_LABEL: &str = "hb.remote";

/// The volumes that no container uses, and that have this `label` or `label=value`.
pub(crate) async fn unused_volumes(docker: &Docker, label: &str) -> Result<Vec<Volume>, Error> {
    let filters = [("label", label), ("dangling", "true")];
    let filters = Some(HashMap::from(filters.map(|(key, value)| (key.into(), vec![value.into()]))));
    Ok(docker.list_volumes(Some(ListVolumesOptions { filters })).await?.volumes.unwrap_or_default())
}

/// Removes the volumes that a run on another machine had. Its container must be gone.
pub(crate) async fn remove_volumes(docker: &Docker, run: &str) -> Result<(), Error> {
    for volume in unused_volumes(docker, &format!("{RUN_LABEL}={run}")).await? {
        docker.remove_volume(&volume.name, Some(RemoveVolumeOptions { force: true })).await?;
    }
    Ok(())
}

pub(crate) fn name(run: &str) -> String {
    format!("hb-{run}")
}

/// Whether the OOM killer hit the container. The engine keeps its events after it is removed.
pub(crate) async fn ran_out_of_memory(docker: &Docker, name: &str) -> bool {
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

/// Kills and removes a container, and waits until it is gone.
pub(crate) async fn remove(docker: &Docker, name: &str) -> Result<(), Error> {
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
            let _ = timeout(CALL_TIMEOUT, removed.next()).await;
            Ok(())
        }
        result => result,
    }
}
