//! Runs approved JavaScript among the page's own scripts: the `eval` command, and adapters.

mod adapter;
mod eval;
mod result;

pub use self::adapter::{AdapterCall, AdapterRequests};
pub(crate) use self::eval::eval;
pub use self::result::Returned;
