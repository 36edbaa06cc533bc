//! Things that the user keeps in `HB_HOME` under a name of their choice: homes and saved commands.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::failure::Failure;

const MAX_NAME_BYTES: usize = 64;

/// A name that is safe as one component of a path.
pub(crate) fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_valid = text.len() <= MAX_NAME_BYTES
        && text.starts_with(char::is_alphanumeric)
        && text.chars().all(|character| character.is_alphanumeric() || "._-".contains(character));
    is_valid.then(|| text.into()).ok_or(
        "write a name, and not a path: up to 64 letters, digits, dots, dashes and underscores",
    )
}

/// The folder `kind` of `HB_HOME`. It may be missing.
pub(crate) fn folder(kind: &str) -> Result<PathBuf, Failure> {
    let home = hb_proxy::hb_home().and_then(|home| std::path::absolute(home).ok());
    home.map(|home| home.join(kind))
        .ok_or_else(|| Failure::new("cannot find a home folder", "set HB_HOME"))
}

/// The names in `folder`, in order.
pub(crate) fn list(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| parse_name(entry.file_name().to_str()?).ok()).collect();
    names.sort();
    names
}

pub(crate) fn create_private(folder: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
