//! What the workflows that use a model share: access to it, the limits on its use, and the text that it is given.

mod access;
mod budget;
mod session;
mod text;

pub use self::access::ModelAccess;
pub(crate) use self::session::{ModelSession, RunBudget};
pub(crate) use self::text::{Quotation, fenced, outcome_of};
