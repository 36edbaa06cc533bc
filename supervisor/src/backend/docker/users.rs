//! Reads an image's list of users, so that the sandbox's user can be added. ssh refuses to run for a
//! user who is not in it.

use std::io::Read;

use bollard::Docker;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{CreateContainerOptions, DownloadFromContainerOptions};
use futures_util::StreamExt;

use crate::engine::containers;

const MAX_ARCHIVE_BYTES: usize = 1 << 20;

/// The image's `/etc/passwd`, which is empty if there is none.
///
/// An engine gives only a container's files, so this creates the container `name`, which never starts.
pub(super) async fn read(api: &Docker, name: &str, body: ContainerCreateBody) -> Vec<u8> {
    let options = CreateContainerOptions { name: Some(name.into()), ..Default::default() };
    let mut archive = Vec::new();
    if api.create_container(Some(options), body).await.is_ok() {
        let options = DownloadFromContainerOptions { path: "/etc/passwd".into() };
        let mut chunks = api.download_from_container(name, Some(options));
        while let Some(Ok(chunk)) =
            chunks.next().await.filter(|_| archive.len() < MAX_ARCHIVE_BYTES)
        {
            archive.extend(chunk);
        }
    }
    let _ = containers::remove(api, name).await;
    let mut users = Vec::new();
    let mut archive = tar::Archive::new(archive.as_slice());
    if let Some(Ok(mut file)) = archive.entries().into_iter().flatten().next() {
        let _ = file.read_to_end(&mut users);
    }
    users
}
