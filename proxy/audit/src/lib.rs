//! hb's audit log: JSON lines in a hash chain, spread over rotated files.
//!
//! The proxy appends with a [`Writer`]. Everything else reads with a [`Reader`], usually through one of two views
//! that join a write's `request` line with its later `outcome` line:
//!
//! - [`Requests`] is a table of one run's requests, which is updated as the log grows.
//! - [`Listing`] is a stream of finished rows, for logs of any size.
//!
//! A [`Verifier`] checks the hashes. The reader does not.
//!
//! This crate serves hb's own programs. The stable interface is the file format.

mod batch;
mod chain;
mod files;
mod line;
mod listing;
mod open_file;
mod reader;
mod requests;
mod verify;
mod writer;

pub use batch::{PathCheck, Queued, Unsynced};
pub use chain::{Link, PolicyEvent, PolicyHashes, PolicyInForce};
pub use files::{FILE_NAME, files, rotated_files};
pub use line::{Action, Approver, Completion, Consent, Decision, Event, Header, Line};
pub use listing::{Listing, Row};
pub use reader::Reader;
pub use requests::{Request, Requests, place_of};
pub use verify::{Break, Verifier};
pub use writer::{Rotation, Writer};

#[cfg(test)]
mod tests;
