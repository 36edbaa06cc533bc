//! How the downloads cross the link: an [`Entry`] for each, and after a file's entry its bytes.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// The most files and folders that are fetched.
pub const MAX_ENTRIES: usize = 10_000;

/// The most folders inside one another.
pub const MAX_DEPTH: usize = 32;

/// A name is one step of a path, in the folder that was entered last.
#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    File(OsString, u64),
    /// A file whose writer was stopped, or ran out of room.
    Unfinished(OsString, u64),
    Enter(OsString),
    Leave,
    /// A link, socket, pipe or device.
    Special(OsString),
    /// A file or folder that is over a limit, or cannot be read.
    Lost(OsString),
    /// More is there than [`MAX_ENTRIES`].
    TooMany,
}
