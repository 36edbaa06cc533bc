//! Makes an image from Debian's packages.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use bollard::query_parameters::CreateImageOptions;
use futures_util::{StreamExt, TryStreamExt, stream};
use hb_guest::browser::{DEBIAN_PACKAGES, DEBIAN_SUITE};
use tokio::io::AsyncRead;
use tokio::process::Command;
use tokio_util::io::ReaderStream;

use super::{check_name, name_and_tag};
use crate::engine::{Engine, failed};
use crate::failure::Failure;

/// The engine answers only when the whole archive has come.
const PATIENCE: Duration = Duration::from_secs(4 * 3600);

/// Where npm installs globally.
const MODULES: &str = "/usr/local/lib/node_modules";

pub(super) async fn from_debian(
    engine: &Engine,
    image: &str,
    more: &[&str],
    modules: Option<&Path>,
) -> Result<(), Failure> {
    check_name(image)?;
    let packages: Vec<_> = DEBIAN_PACKAGES.iter().copied().chain(more.iter().copied()).collect();
    let mut command = Command::new("mmdebstrap");
    command.args(["--variant=apt", &format!("--include={}", packages.join(","))]);
    // It copies these two from this machine.
    command.arg(r#"--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname""#);
    if let Some(folder) = modules {
        // A hook is split into words, so the folder's name stays out of it.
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
    let is_whole = async move {
        let is_whole = waiting.await.unwrap_or(false);
        let _ = ended.send(!is_whole);
        is_whole
    };
    let imported = import(engine, image, archive, is_whole).await;
    if imported.is_err() && has_failed.await.unwrap_or(false) {
        return Err(Failure::new(
            "mmdebstrap failed, and no image was made",
            "see its words above. It needs a Debian mirror and debian-archive-keyring, and root or the package uidmap",
        ));
    }
    imported
}

/// Makes an image of a tar archive, unless that turns out not to be whole.
pub(crate) async fn import(
    engine: &Engine,
    image: &str,
    archive: impl AsyncRead + Send + 'static,
    is_whole: impl Future<Output = bool> + Send + 'static,
) -> Result<(), Failure> {
    let verdict = async {
        is_whole.await.then(Default::default).ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))
    };
    let body = ReaderStream::with_capacity(archive, 256 << 10).chain(stream::once(verdict));
    let (name, tag) = name_and_tag(image);
    let options = CreateImageOptions {
        from_src: Some("-".into()),
        // Podman ignores a tag that is given by itself.
        repo: Some(format!("{name}:{tag}")),
        ..Default::default()
    };
    let api = engine.api.clone().with_timeout(PATIENCE);
    let events = api.create_image(Some(options), Some(bollard::body_try_stream(body)), None);
    events.try_collect::<Vec<_>>().await.map(drop).map_err(failed)
}

/// mmdebstrap would take other text for a file or a pattern.
pub(super) fn parse_package(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_name = name.bytes().next().is_some_and(is_plain)
        && name.bytes().all(|byte| is_plain(byte) || b"+-.".contains(&byte));
    is_name.then(|| name.into()).ok_or("write the names of Debian packages, as in git,python3")
}

pub(super) fn parse_modules(text: &str) -> Result<PathBuf, &'static str> {
    let has = |name: &&str| Path::new(text).join(name).join("cli.js").is_file();
    let is_one = ["@playwright/test", "playwright"].iter().any(has);
    is_one.then(|| text.into()).ok_or("name a node_modules folder that has @playwright/test")
}
