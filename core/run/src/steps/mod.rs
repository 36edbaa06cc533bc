//! Carries browser commands out as steps of a run.
//!
//! A step races the holds. If one blocks it, the reply is `held`, and the step either goes on in
//! the background as a deferred step or has had no effect. A later reply brings its result.

mod blocking;
mod deferred;
mod executor;
mod permissions;
mod recorder;
mod reporter;
mod runner;
mod step;
#[cfg(test)]
mod tests;

pub use self::recorder::{FinishedStep, StepObserver};
pub(crate) use self::runner::StepDependencies;
pub use self::runner::{HANDED_OVER, Steps};
