//! Runs a project's Playwright tests in a sandbox, and has a model fix those that fail.

mod events;
mod mend;
mod sources;
mod test_run;

pub use self::mend::{Failure, Mend};
pub use self::test_run::TestRun;
