//! Builds the policies that a run gets through `--within`. Such a policy can only take away from the project's.

use hb_policy::{PolicyBuilder, PolicyError, Tier};

/// The file name of that policy in a run's folder.
pub const FILE_NAME: &str = "within.toml";

/// Lets `method` pass at `place`, which is a site followed by a path, and lets that site be read.
pub(crate) fn allow_write(
    builder: &mut PolicyBuilder,
    method: &str,
    place: &str,
) -> Result<(), PolicyError> {
    let (site, path) = split_place(place);
    builder.allow(method, site, path)?;
    builder.list(Tier::ReadOnly, site)
}

/// Splits `example.com/search` into its site and its path.
pub(crate) fn split_place(place: &str) -> (&str, &str) {
    place.split_at(place.find('/').unwrap_or(place.len()))
}
