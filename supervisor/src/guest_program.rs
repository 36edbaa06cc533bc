//! The static `hb-guest`, which is installed beside this program, and archives that hold it.

use std::io;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;

use crate::engine::architecture;
use crate::failure::Failure;
use crate::process::current_exe;

pub(crate) const NAME: &str = "hb-guest";

/// Its path in the guest image.
pub(crate) const IN_IMAGE: &str = "/hb-guest";

pub(crate) const HOW_TO_INSTALL: &str =
    "install hb again: hb-guest comes with hb-supervisor, and belongs in the same folder";

pub(crate) fn path() -> Result<PathBuf, Failure> {
    Ok(current_exe()?.with_file_name(NAME))
}

pub(crate) fn read() -> Result<Vec<u8>, Failure> {
    let path = path()?;
    std::fs::read(&path).map_err(|error| unusable(&path, &error))
}

pub(crate) fn unusable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format!("cannot use {}: {error}", path.display()), HOW_TO_INSTALL)
}

/// A tar archive of files that root owns, and that all can read. Only the guest can be run.
pub(crate) fn archive<'a>(
    files: impl IntoIterator<Item = (&'a Path, &'a [u8])>,
) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(if path.ends_with(NAME) { 0o755 } else { 0o644 });
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, path.strip_prefix("/").unwrap_or(path), content)?;
    }
    archive.into_inner()
}

/// An image that has nothing but the `guest`, in the format of `docker save`.
pub(crate) fn image(guest: &[u8], tag: &str) -> io::Result<Vec<u8>> {
    let layer = archive([(IN_IMAGE.as_ref(), guest)])?;
    let config = json!({
        "os": "linux",
        "architecture": architecture(),
        "config": { "Entrypoint": [IN_IMAGE], "User": "65534:65534" },
        "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{}", hex::encode(digest(&SHA256, &layer)))] },
    });
    let manifest = json!([{ "Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"] }]);
    let [config, manifest] = [config, manifest].map(|json| json.to_string().into_bytes());
    let files = [("config.json", &config), ("layer.tar", &layer), ("manifest.json", &manifest)];
    archive(files.map(|(name, content)| (name.as_ref(), content.as_slice())))
}
