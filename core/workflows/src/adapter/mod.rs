//! Runs a site adapter: a script that the user has approved, in a page of its site.

mod access;
mod approval;
mod blocking;
mod execution;
mod grants;
mod job;
mod progress;
mod record;
mod returned;
mod workflow;

pub use self::job::AdapterJob;
pub use self::record::recorded_reply;
pub use self::workflow::AdapterWorkflow;
