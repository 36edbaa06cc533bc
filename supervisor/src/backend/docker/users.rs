//! Reads an image's list of users, so that the sandbox's user can be added. ssh refuses to run for a
//! user who is not in it.

use std::io::Read;

use bollard::Docker;
use bollard::query_parameters::DownloadFromContainerOptions;
use futures_util::StreamExt;

const MAX_ARCHIVE_BYTES: usize = 1 << 20;

/// The `/etc/passwd` of the container `name`, which is empty if there is none.
pub(super) async fn read(api: &Docker, name: &str) -> Vec<u8> {
    let options = DownloadFromContainerOptions { path: "/etc/passwd".into() };
    let mut chunks = api.download_from_container(name, Some(options));
    let mut archive = Vec::new();
    while let Some(Ok(chunk)) = chunks.next().await.filter(|_| archive.len() < MAX_ARCHIVE_BYTES) {
        archive.extend(chunk);
    }
    let mut users = Vec::new();
    let mut archive = tar::Archive::new(archive.as_slice());
    if let Some(Ok(mut file)) = archive.entries().into_iter().flatten().next() {
        let _ = file.read_to_end(&mut users);
    }
    users
}
