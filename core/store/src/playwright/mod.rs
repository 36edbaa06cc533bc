//! Playwright tests: which ones to run, their results, and the baseline images that they compare with.

pub mod baselines;
mod results;
mod suite;

pub use self::results::{NewAttempt, TestResults, stored_counts};
pub use self::suite::{Patch, TestSuite};
