//! Builds an image from Debian's packages.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use bollard::query_parameters::CreateImageOptions;
use futures_util::{StreamExt, TryStreamExt, stream};
use hb_guest::browser::DEBIAN_SUITE;
use tokio::io::AsyncRead;
use tokio::process::Command;
use tokio_util::io::ReaderStream;

use super::image_name::ImageName;
use super::{Engine, call_failed};
use crate::failure::Failure;

/// The engine replies only after it has received the whole archive.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(4 * 3600);

/// Where npm installs globally.
const MODULES: &str = "/usr/local/lib/node_modules";

pub(crate) async fn from_debian(
    engine: &Engine,
    image: &str,
    packages: &[&str],
    modules: Option<&Path>,
) -> Result<(), Failure> {
    ImageName::parse(image)?;
    let mut command = Command::new("mmdebstrap");
    command.args(["--variant=apt", &format!("--include={}", packages.join(","))]);
    // mmdebstrap copies these two files from this machine.
    command.arg(r#"--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname""#);
    if let Some(folder) = modules {
        // A hook is split into words, so the folder is passed as the working directory.
        command.current_dir(folder).args([
            "--include=nodejs".into(),
            format!(r#"--customize-hook=mkdir -p "$1{MODULES}""#),
            format!("--customize-hook=sync-in . {MODULES}"),
            format!(r#"--customize-hook=chmod -R a+rX "$1{MODULES}""#),
        ]);
    }
    command.args([DEBIAN_SUITE, "-"]).stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = command.spawn().map_err(|error| {
        Failure::new(
            format!("cannot run mmdebstrap: {error}"),
            "install it (`apt install mmdebstrap debian-archive-keyring`). For the browser alone, `hb-supervisor image pull browser` does without it",
        )
    })?;
    let archive =
        child.stdout.take().ok_or_else(|| Failure::new("mmdebstrap has no stdout", "try again"))?;
    let waiting =
        tokio::spawn(async move { child.wait().await.is_ok_and(|status| status.success()) });
    let (ended, has_failed) = tokio::sync::oneshot::channel();
    let is_complete = async move {
        let is_complete = waiting.await.unwrap_or(false);
        let _ = ended.send(!is_complete);
        is_complete
    };
    let imported = import(engine, image, archive, is_complete).await;
    if imported.is_err() && has_failed.await.unwrap_or(false) {
        return Err(Failure::new(
            "mmdebstrap failed, and no image was made",
            "see its output above. It needs a Debian mirror and debian-archive-keyring, and root or the package uidmap",
        ));
    }
    imported
}

/// Imports a tar archive as an image. The import fails if `is_complete` resolves to false.
pub(crate) async fn import(
    engine: &Engine,
    image: &str,
    archive: impl AsyncRead + Send + 'static,
    is_complete: impl Future<Output = bool> + Send + 'static,
) -> Result<(), Failure> {
    let end_of_archive = async {
        is_complete
            .await
            .then(Default::default)
            .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))
    };
    let body = ReaderStream::with_capacity(archive, 256 << 10).chain(stream::once(end_of_archive));
    let ImageName { repository, tag } = ImageName::parse(image)?;
    let options = CreateImageOptions {
        from_src: Some("-".into()),
        // Podman ignores a tag that is given by itself.
        repo: Some(format!("{repository}:{tag}")),
        ..Default::default()
    };
    let api = engine.api.clone().with_timeout(IMPORT_TIMEOUT);
    let events = api.create_image(Some(options), Some(bollard::body_try_stream(body)), None);
    events.try_collect::<Vec<_>>().await.map(drop).map_err(call_failed)
}
