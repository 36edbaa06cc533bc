//! The format of downloads on the link: an [`Entry`] for each item, and after a file's entry its
//! bytes.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// The maximum number of files and folders that are transferred.
pub const MAX_ENTRIES: usize = 10_000;

/// The maximum nesting of folders.
pub const MAX_DEPTH: usize = 32;

/// Each name is one path component, relative to the folder that was entered last.
#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    File(OsString, u64),
    /// A file whose writer was stopped or ran out of space.
    Unfinished(OsString, u64),
    Enter(OsString),
    Leave,
    /// A link, socket, pipe or device.
    Special(OsString),
    /// A file or folder that is over a limit, or cannot be read.
    Lost(OsString),
    /// The folder has more than [`MAX_ENTRIES`] items, and the rest are not sent.
    TooMany,
}
