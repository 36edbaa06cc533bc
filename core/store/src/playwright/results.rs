//! The results of a run's tests, which are kept in `results/tests.json` in its folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use hb_api::test_report::{ImageRole, TestAttempt, TestCase, TestCounts, TestOutcome, TestReport};
use hb_api::{Result, abridge, clip};
use serde::{Deserialize, Serialize};

use super::baselines::{self, BaselineHashes, Candidate, MAX_FILE_BYTES, needs_new_run};
use super::suite::TestSuite;
use crate::disk::read_regular_file;
use crate::home::Home;
use crate::records::{Records, RecordsError};
use crate::trace_viewers;

const FORMAT: u32 = 1;
const FOLDER: &str = "results";
const FILE_NAME: &str = "tests.json";

/// A file with only the counts, so that listing runs does not parse all of their results.
const COUNTS_FILE_NAME: &str = "counts.json";

const MAX_REMARKS: usize = 20;
const MAX_IN_SUMMARY: usize = 5;
const MAX_IN_REPORT: usize = 200;

/// A little more than the reporter sends, so that the reporter's own note about a cut is kept.
const MAX_ERROR_CHARS: usize = 4200;

#[derive(Default, Serialize, Deserialize)]
pub struct TestResults {
    format: u32,
    /// The tests' folder.
    pub folder: PathBuf,
    /// The command's arguments.
    pub words: Vec<String>,
    /// Whether the run tried out a patch.
    pub is_trial: bool,
    /// How many tests there are, including those that did not run.
    pub count: usize,
    tests: Vec<TestCase>,
    notes: Vec<String>,
    /// Errors outside any test.
    pub problems: Vec<String>,
    /// The baselines when the run began.
    accepted: BaselineHashes,
    /// Playwright's version, and the folder of `playwright-core` relative to `folder`.
    pub playwright: Option<(String, PathBuf)>,
    /// The index in `tests` of each of Playwright's test ids.
    #[serde(skip)]
    indexes: HashMap<String, usize>,
    /// The index of the test that had the latest attempt.
    #[serde(skip)]
    latest: usize,
    /// Kept up to date instead of recounted, since each attempt needs it.
    #[serde(skip)]
    counts: TestCounts,
}

/// One attempt at a test, as the reporter in the sandbox describes it.
pub struct NewAttempt<'a> {
    /// Playwright's id of the test.
    pub id: &'a str,
    pub title: &'a str,
    pub line: u32,
    /// The test's outcome after this attempt.
    pub outcome: TestOutcome,
    /// 0 for the first attempt.
    pub retry: u32,
    pub error: &'a str,
}

impl TestResults {
    pub fn new(suite: &TestSuite, accepted: BaselineHashes) -> Self {
        Self {
            format: FORMAT,
            folder: suite.folder.clone(),
            words: suite.words.clone(),
            is_trial: !suite.patch.is_empty(),
            accepted,
            ..Self::default()
        }
    }

    /// `None` if the run had no tests, or its files have expired.
    pub fn read(run_folder: &Path) -> Option<Self> {
        let bytes = std::fs::read(run_folder.join(FOLDER).join(FILE_NAME)).ok()?;
        let mut results: Self = serde_json::from_slice(&bytes).ok()?;
        for test in &results.tests {
            *results.counts.of_mut(test.outcome) += 1;
        }
        (results.format == FORMAT).then_some(results)
    }

    pub fn save(&self, records: &Records, run: &str) -> Result<(), RecordsError> {
        let files = [
            (FILE_NAME, serde_json::to_vec(self)),
            (COUNTS_FILE_NAME, serde_json::to_vec(&self.counts)),
        ];
        for (name, json) in files {
            records.files.save(run, FOLDER, name, &json.map_err(std::io::Error::from)?)?;
        }
        Ok(())
    }

    /// Returns the title under which to record the attempt as a step.
    pub fn add_attempt(&mut self, new: &NewAttempt<'_>) -> String {
        let &NewAttempt { id, title, line, outcome, retry, error } = new;
        let title = clip(title, 300);
        self.latest = *self.indexes.entry(clip(id, 100)).or_insert(self.tests.len());
        let attempt = TestAttempt { error: abridge(error, MAX_ERROR_CHARS), ..Default::default() };
        match self.tests.get_mut(self.latest) {
            Some(test) => {
                *self.counts.of_mut(test.outcome) -= 1;
                test.outcome = outcome;
                test.attempts.push(attempt);
            }
            None => self.tests.push(TestCase {
                title: title.clone(),
                line,
                outcome,
                attempts: vec![attempt],
            }),
        }
        *self.counts.of_mut(outcome) += 1;
        if retry == 0 { title } else { format!("{title} (retry {retry})") }
    }

    /// The folder for the files of the latest attempt, relative to the run's folder.
    pub fn latest_attempt_folder(&self) -> String {
        let attempts = self.tests.get(self.latest).map_or(0, |test| test.attempts.len());
        format!("tests/{}-{attempts}", self.latest + 1)
    }

    /// Adds a file to the latest attempt. `comparison` is the file's role in a comparison, and the baseline's name.
    pub fn add_file(&mut self, path: String, comparison: Option<(ImageRole, String)>) {
        let latest = self.tests.get_mut(self.latest).and_then(|test| test.attempts.last_mut());
        let Some(attempt) = latest else { return };
        match comparison.filter(|(_, name)| baselines::is_valid_name(name)) {
            Some((role, name)) => {
                attempt.pictures.entry(name).or_default().insert(role, path);
            }
            None => attempt.files.push(path),
        }
    }

    pub fn note(&mut self, text: &str) {
        add_remark(&mut self.notes, text);
    }

    /// Adds an error that happened outside any test. It fails the run.
    pub fn problem(&mut self, text: &str) {
        add_remark(&mut self.problems, text);
    }

    /// Makes the screenshot `actual` of `run` the next version of its baseline.
    pub fn accept_baseline(home: &Home, records: &Records, run: &str, actual: &str) -> Result<()> {
        let results = Self::read(&records.folder(run))
            .ok_or_else(|| needs_new_run("That run's results are gone."))?;
        let found = results.baseline_for(actual).zip(records.files.locate(run, actual)?);
        let (name, file) = found.ok_or_else(|| needs_new_run("That run has no such picture."))?;
        let compared_with = results.accepted.get(name);
        let candidate =
            Candidate { project: &results.folder, name, file: &file, run, compared_with };
        baselines::add_version(home, &candidate)
    }

    /// The baseline that the screenshot `actual` could become. One from the trial of a patch cannot become any.
    fn baseline_for(&self, actual: &str) -> Option<&str> {
        let attempts = self.tests.iter().filter(|_| !self.is_trial).flat_map(|test| &test.attempts);
        attempts
            .flat_map(|attempt| &attempt.pictures)
            .find(|(_, files)| files.get(&ImageRole::Actual).is_some_and(|path| path == actual))
            .map(|(name, _)| &**name)
    }

    pub fn summary(&self) -> String {
        match self.count.saturating_sub(self.tests.len()) {
            0 => format!("{}.", self.counts),
            not_run => format!("{}, {not_run} not run.", self.counts),
        }
    }

    pub fn summary_with_notes(&self) -> String {
        let notes = first_few(self.notes.iter().cloned(), self.notes.len());
        notes.iter().fold(self.summary(), |text, note| text + "\n" + note)
    }

    /// Succeeds only if Playwright's final `status` says so, and no test or problem contradicts it.
    /// The error lists what failed.
    pub fn verdict(&self, status: Option<&str>) -> Result<(), String> {
        let failure = |test: &TestCase| {
            let error = test.attempts.last().and_then(|attempt| attempt.error.lines().next());
            format!("{}: {}", test.title, clip(error.unwrap_or_default(), 300))
        };
        let problems = self.problems.iter().map(|problem| clip(&problem.replace('\n', " "), 600));
        let failures = self.with(TestOutcome::Failed).map(failure);
        let mut causes =
            first_few(problems.chain(failures), self.problems.len() + self.counts.failed);
        match status {
            Some("passed") if causes.is_empty() => return Ok(()),
            Some("failed") if causes.is_empty() && self.counts.flaky > 0 => {
                causes.push("The project does not allow flaky tests.".into())
            }
            Some(other) if causes.is_empty() => {
                causes.push(format!("Playwright says: {}.", clip(other, 40)))
            }
            _ => {}
        }
        let mut last_attempts =
            self.with(TestOutcome::Failed).filter_map(|test| test.attempts.last());
        if !self.is_trial && last_attempts.any(|attempt| !attempt.pictures.is_empty()) {
            let advice =
                "A picture is new or has changed. The user can accept it on the page of `hb ui`.";
            causes.push(advice.into());
        }
        Err(format!("\n{}", causes.join("\n")))
    }

    /// The project's own Trace Viewer, if it still has the version that ran. No file of it comes from the sandbox.
    pub fn trace_viewer(&self) -> Option<PathBuf> {
        #[derive(Deserialize)]
        struct Package {
            version: String,
        }
        let (version, core) = self.playwright.as_ref()?;
        let inside_project = |name: &str| {
            let path = self.folder.join(core).join(name).canonicalize().ok()?;
            path.starts_with(&self.folder).then_some(path)
        };
        let package = read_regular_file(&inside_project("package.json")?, MAX_FILE_BYTES).ok()?;
        let package: Package = serde_json::from_slice(&package).ok()?;
        inside_project(trace_viewers::FOLDER_IN_PACKAGE).filter(|_| package.version == *version)
    }

    /// How many tests were not skipped.
    pub fn ran(&self) -> usize {
        self.tests.len() - self.counts.skipped
    }

    /// The first few failures, each with what its page showed, for a model's prompt.
    pub fn for_model(&self, run_folder: &Path) -> String {
        let describe = |test: &TestCase| {
            let attempt = test.attempts.last()?;
            let context = attempt.files.iter().find(|path| path.ends_with("/error-context.md"));
            let page = context
                .and_then(|path| read_regular_file(&run_folder.join(path), MAX_FILE_BYTES).ok());
            let page = abridge(&String::from_utf8_lossy(&page.unwrap_or_default()), 8000);
            Some(format!("{}, line {}:\n{}\n{page}", test.title, test.line, attempt.error))
        };
        let failures =
            first_few(self.with(TestOutcome::Failed).filter_map(describe), self.counts.failed);
        [vec![self.summary()], self.problems.clone(), failures].concat().join("\n\n")
    }

    pub fn report(&self) -> TestReport {
        let failing = self.with(TestOutcome::Failed).chain(self.with(TestOutcome::Flaky));
        let tests: Vec<_> = failing.take(MAX_IN_REPORT).cloned().collect();
        let unlisted = self.counts.failed + self.counts.flaky - tests.len();
        TestReport {
            tests,
            notes: self.notes.iter().cloned().chain(and_more(unlisted)).collect(),
            baselines: baselines::current(&self.folder).unwrap_or_default(),
            is_trial: self.is_trial,
        }
    }

    fn with(&self, outcome: TestOutcome) -> impl Iterator<Item = &TestCase> {
        self.tests.iter().filter(move |test| test.outcome == outcome)
    }
}

/// The counts of a run's tests, until its files expire.
pub fn stored_counts(run_folder: &Path) -> Option<TestCounts> {
    serde_json::from_slice(&std::fs::read(run_folder.join(FOLDER).join(COUNTS_FILE_NAME)).ok()?)
        .ok()
}

fn add_remark(remarks: &mut Vec<String>, text: &str) {
    let text = abridge(text, 2000);
    if remarks.contains(&text) {
        return;
    }
    match remarks.len() {
        ..MAX_REMARKS => remarks.push(text),
        MAX_REMARKS => remarks.push("There were more, which are not kept.".into()),
        _ => {}
    }
}

/// The first few of `count` lines, followed by a line that says how many are left out.
fn first_few(lines: impl Iterator<Item = String>, count: usize) -> Vec<String> {
    lines.take(MAX_IN_SUMMARY).chain(and_more(count.saturating_sub(MAX_IN_SUMMARY))).collect()
}

fn and_more(count: usize) -> Option<String> {
    (count > 0).then(|| format!("And {count} more, in {FOLDER}/{FILE_NAME}."))
}
