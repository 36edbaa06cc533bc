//! Site adapters: scripts that turn a web site into a command.

mod arguments;
mod fingerprint;
mod format;
pub mod grants;
mod library;
mod review;

pub use self::arguments::Arguments;
pub use self::fingerprint::Fingerprint;
pub use self::format::{Adapter, check_adapter_name};
pub use self::library::{Library, LibraryEntry, PRIVATE_SOURCE, source_folders};
pub use self::review::review;
