//! Site adapters: running them, and the user's decisions about them.

pub(crate) mod approvals;
pub(crate) mod calls;
