//! Formats the lists of paths in messages about a shared folder.

use std::path::Path;

use hb_policy::inert;

/// Further paths are only counted.
const MAX_LISTED: usize = 200;

/// One indented line for each path, relative to `folder`.
pub(super) fn path_list(folder: &Path, paths: &[impl AsRef<Path>]) -> String {
    let mut list = String::new();
    for path in paths.iter().take(MAX_LISTED).map(AsRef::as_ref) {
        let relative = path.strip_prefix(folder).unwrap_or(path);
        list += &format!("\n  {}", inert(&relative.to_string_lossy()));
    }
    match paths.len().saturating_sub(MAX_LISTED) {
        0 => list,
        more => format!("{list}\n  and {more} more"),
    }
}
