//! The results of Playwright tests, as they are stored and shown.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum TestOutcome {
    Passed,
    Failed,
    /// The test failed, and passed on a retry.
    Flaky,
    Skipped,
}

impl TestOutcome {
    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Flaky => "flaky",
            Self::Skipped => "skipped",
        }
    }
}

/// How many tests have each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct TestCounts {
    pub passed: usize,
    pub failed: usize,
    pub flaky: usize,
    pub skipped: usize,
}

impl TestCounts {
    pub fn of_mut(&mut self, outcome: TestOutcome) -> &mut usize {
        match outcome {
            TestOutcome::Passed => &mut self.passed,
            TestOutcome::Failed => &mut self.failed,
            TestOutcome::Flaky => &mut self.flaky,
            TestOutcome::Skipped => &mut self.skipped,
        }
    }
}

impl Display for TestCounts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { passed, failed, flaky, skipped } = self;
        write!(formatter, "{passed} passed, {failed} failed, {flaky} flaky, {skipped} skipped")
    }
}

/// The part that an image plays in a screenshot comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum ImageRole {
    Expected,
    Actual,
    Diff,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct TestCase {
    pub title: String,
    pub line: u32,
    /// The outcome after the latest attempt.
    pub outcome: TestOutcome,
    pub attempts: Vec<TestAttempt>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, TS)]
pub struct TestAttempt {
    pub error: String,
    pub files: Vec<String>,
    /// The files of each screenshot comparison, by the name of its baseline.
    pub pictures: BTreeMap<String, BTreeMap<ImageRole, String>>,
}

/// One accepted version of a baseline image. It is a line of `hb-baselines/accepted.jsonl`.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct BaselineVersion {
    pub format: u32,
    pub name: String,
    pub version: u32,
    pub sha256: String,
    pub by: String,
    #[ts(as = "String")]
    pub at: Timestamp,
    /// The run that took the screenshot.
    pub run: String,
}

/// What a run's card shows of its tests.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct TestReport {
    /// The tests that failed in any attempt.
    pub tests: Vec<TestCase>,
    pub notes: Vec<String>,
    /// The current version of each baseline.
    pub baselines: BTreeMap<String, BaselineVersion>,
    /// Whether the run tried out a patch.
    pub is_trial: bool,
}
