//! Holds: the writes, WebSocket messages, TCP connections and first visits that wait for the user's answer.
//!
//! This module knows nothing of connections or of the policy's verdicts. `admission` opens holds, and `approvers`
//! answers them. Deadlines use Tokio's clock, so tests can pause it.

mod answers;
mod attributor;
mod board;
mod lfs_uploads;
mod recent;
mod registry;
mod request;
mod saved;
mod spool;
#[cfg(test)]
mod tests;
mod topic;
mod typed_text;
mod withheld;
mod workers;

pub(crate) use self::answers::{Answer, Answers};
pub(crate) use self::attributor::{Attributed, Attributor};
pub(crate) use self::board::{Approvers, Board, HoldStatus};
pub(crate) use self::lfs_uploads::{ApprovedBatch, ExpectedRequest, LfsUploads};
pub(crate) use self::registry::{AnswerError, Holds, Opened, Ticket};
pub(crate) use self::request::{Circumstances, HeldRequest, inspect_body, request_digest};
pub(crate) use self::spool::{BodyKind, Spool, SpoolStore};
pub(crate) use self::topic::{Reuse, Subject, Topic};
pub(crate) use self::typed_text::has_typed_text;
pub(crate) use self::withheld::WithheldWrites;
