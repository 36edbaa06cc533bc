//! What came of a run's tests. `results/tests.json` in its folder keeps that.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use hb_browser::{abridge, clip};
use hb_records::Records;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Suite;
use super::baselines::Accepted;

const FORMAT: u32 = 1;
const FILE_NAME: &str = "tests.json";

/// The counts alone, for a list of runs.
const COUNTS: &str = "counts.json";

const MAX_REMARKS: usize = 20;
const MAX_NAMED: usize = 5;
const MAX_ON_CARD: usize = 200;

/// A little more than the reporter sends, so that its own mark of a cut stays.
const MAX_ERROR_CHARS: usize = 4200;

const MORE_REMARKS: &str = "There were more, which are not kept.";

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    Passed,
    Failed,
    Flaky,
    Skipped,
}

/// Of a picture in a comparison.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Expected,
    Actual,
    Diff,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Results {
    format: u32,
    pub(crate) folder: PathBuf,
    /// What `playwright test` was given.
    pub(crate) words: Vec<String>,
    /// Whether it was the trial of a patch.
    pub(crate) is_trial: bool,
    /// How many tests there are, run or not.
    pub(crate) count: usize,
    tests: Vec<Test>,
    notes: Vec<String>,
    /// What went wrong outside any test.
    pub(crate) problems: Vec<String>,
    /// The baselines as they were when it began.
    pub(super) accepted: Accepted,
    /// The version of Playwright, and the folder of its core, below the project's.
    pub(crate) playwright: Option<(String, PathBuf)>,
    /// The place of each test, by Playwright's id.
    #[serde(skip)]
    places: HashMap<String, usize>,
    #[serde(skip)]
    last: usize,
    /// How many of `tests` have each outcome, kept up to date since each attempt needs it.
    #[serde(skip)]
    tally: HashMap<Outcome, usize>,
}

#[derive(Serialize, Deserialize)]
struct Test {
    title: String,
    line: u32,
    outcome: Outcome,
    attempts: Vec<Attempt>,
}

#[derive(Default, Serialize, Deserialize)]
struct Attempt {
    error: String,
    files: Vec<String>,
    /// The files of each comparison, by the name of its baseline.
    pictures: BTreeMap<String, BTreeMap<Role, String>>,
}

impl Outcome {
    const ALL: [Self; 4] = [Self::Passed, Self::Failed, Self::Flaky, Self::Skipped];

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Flaky => "flaky",
            Self::Skipped => "skipped",
        }
    }
}

impl Results {
    pub(crate) fn new(suite: &Suite, accepted: Accepted) -> Self {
        let (folder, words, is_trial) =
            (suite.folder.clone(), suite.words.clone(), !suite.patch.is_empty());
        Self { format: FORMAT, folder, words, is_trial, accepted, ..Self::default() }
    }

    /// Those of the run with this folder, until they expire.
    pub(crate) fn read(folder: &Path) -> Option<Self> {
        let bytes = std::fs::read(folder.join("results").join(FILE_NAME)).ok()?;
        let mut results =
            serde_json::from_slice(&bytes).ok().filter(|it: &Self| it.format == FORMAT)?;
        results.tally = Outcome::ALL.map(|outcome| (outcome, results.with(outcome).count())).into();
        Some(results)
    }

    pub(crate) fn save(&self, records: &Records, run: &str) -> Result<(), hb_records::Error> {
        let counts: Value =
            Outcome::ALL.into_iter().map(|it| (it.word(), self.count_of(it))).collect();
        let all = serde_json::to_vec(self).map_err(std::io::Error::from)?;
        records.save_file(run, "results", FILE_NAME, &all)?;
        records.save_file(run, "results", COUNTS, counts.to_string().as_bytes()).map(drop)
    }

    /// Gives a line on it.
    pub(crate) fn add_attempt(
        &mut self,
        id: &str,
        (title, line): (&str, u32),
        (outcome, retry): (Outcome, u32),
        error: &str,
    ) -> String {
        let title = clip(title, 300);
        self.last = *self.places.entry(clip(id, 100)).or_insert(self.tests.len());
        if self.last == self.tests.len() {
            self.tests.push(Test { title: title.clone(), line, outcome, attempts: Vec::new() });
        }
        if let Some(test) = self.tests.get_mut(self.last) {
            if !test.attempts.is_empty() {
                self.tally.entry(test.outcome).and_modify(|count| *count -= 1);
            }
            *self.tally.entry(outcome).or_default() += 1;
            test.outcome = outcome;
            test.attempts
                .push(Attempt { error: abridge(error, MAX_ERROR_CHARS), ..Attempt::default() });
        }
        if retry == 0 { title } else { format!("{title} (retry {retry})") }
    }

    /// Where the files of the last attempt go, in the run's folder.
    pub(crate) fn folder_of_last(&self) -> String {
        format!(
            "tests/{}-{}",
            self.last + 1,
            self.tests.get(self.last).map_or(0, |it| it.attempts.len())
        )
    }

    pub(crate) fn add_file(&mut self, path: String, picture: Option<(Role, String)>) {
        let Some(attempt) = self.tests.get_mut(self.last).and_then(|it| it.attempts.last_mut())
        else {
            return;
        };
        match picture.filter(|(_, name)| super::baselines::is_name(name)) {
            Some((role, name)) => {
                drop(attempt.pictures.entry(name).or_default().insert(role, path))
            }
            None => attempt.files.push(path),
        }
    }

    pub(crate) fn note(&mut self, text: &str) {
        remark(&mut self.notes, text);
    }

    pub(crate) fn problem(&mut self, text: &str) {
        remark(&mut self.problems, text);
    }

    /// The name of the baseline that this file could become.
    pub(super) fn baseline_for(&self, actual: &str) -> Option<&str> {
        let mut all = self
            .tests
            .iter()
            .filter(|_| !self.is_trial)
            .flat_map(|it| &it.attempts)
            .flat_map(|it| &it.pictures);
        all.find(|(_, files)| files.get(&Role::Actual).is_some_and(|it| it == actual))
            .map(|(name, _)| &**name)
    }

    pub(crate) fn summary(&self) -> String {
        let counts =
            Outcome::ALL.map(|it| format!("{} {}", self.count_of(it), it.word())).join(", ");
        let left = Some(self.count.saturating_sub(self.tests.len())).filter(|it| *it > 0);
        counts + &left.map(|it| format!(", {it} not run")).unwrap_or_default() + "."
    }

    pub(crate) fn summary_with_notes(&self) -> String {
        let notes = first_few(self.notes.iter().cloned(), self.notes.len());
        notes.iter().fold(self.summary(), |text, note| text + "\n" + note)
    }

    /// Passes only if Playwright says so, and all that it has told agrees. The error says what failed.
    pub(crate) fn verdict(&self, status: Option<&str>) -> Result<(), String> {
        let cause = |test: &Test| {
            let error = test.attempts.last().and_then(|it| it.error.lines().next());
            format!("{}: {}", test.title, clip(error.unwrap_or_default(), 300))
        };
        let problems = self.problems.iter().map(|it| clip(&it.replace('\n', " "), 600));
        let count = self.problems.len() + self.count_of(Outcome::Failed);
        let mut causes = first_few(problems.chain(self.with(Outcome::Failed).map(cause)), count);
        match status {
            Some("passed") if causes.is_empty() => return Ok(()),
            Some("failed") if causes.is_empty() && self.with(Outcome::Flaky).next().is_some() => {
                causes.push("The project lets no test be flaky.".into())
            }
            Some(other) if causes.is_empty() => {
                causes.push(format!("Playwright says: {}.", clip(other, 40)))
            }
            _ => {}
        }
        let last_attempts = self.with(Outcome::Failed).filter_map(|it| it.attempts.last());
        if !self.is_trial && last_attempts.flat_map(|it| &it.pictures).next().is_some() {
            causes.push(
                "A picture is new or has changed. The person can accept it on the page of `hb ui`."
                    .into(),
            );
        }
        Err(format!("\n{}", causes.join("\n")))
    }

    /// The folder of the Trace Viewer, if the project still has that version. None of it comes from the sandbox.
    pub(crate) fn trace_viewer(&self) -> Option<PathBuf> {
        let (version, core) = self.playwright.as_ref()?;
        let inside = |name: &str| {
            self.folder
                .join(core)
                .join(name)
                .canonicalize()
                .ok()
                .filter(|it| it.starts_with(&self.folder))
        };
        let package: Value =
            serde_json::from_slice(&super::baselines::read(&inside("package.json")?).ok()?).ok()?;
        inside(crate::trace::viewers::IN_CORE)
            .filter(|_| package.get("version").is_some_and(|it| it == version))
    }

    /// How many tests were not skipped.
    pub(crate) fn ran(&self) -> usize {
        self.tests.len() - self.count_of(Outcome::Skipped)
    }

    /// The first failures, each with what its page showed. `folder` is the run's.
    pub(crate) fn for_model(&self, folder: &Path) -> String {
        let describe = |test: &Test| {
            let last = test.attempts.last()?;
            let page = last.files.iter().find(|it| it.ends_with("/error-context.md"));
            let page = page
                .and_then(|it| super::baselines::read(&folder.join(it)).ok())
                .unwrap_or_default();
            let page = abridge(&String::from_utf8_lossy(&page), 8000);
            Some(format!("{}, line {}:\n{}\n{page}", test.title, test.line, last.error))
        };
        let failures = first_few(
            self.with(Outcome::Failed).filter_map(describe),
            self.count_of(Outcome::Failed),
        );
        [self.summary()]
            .into_iter()
            .chain(self.problems.clone())
            .chain(failures)
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// For the card: the tests that failed at any attempt.
    pub(crate) fn troubles(&self) -> Value {
        let tests: Vec<_> =
            self.with(Outcome::Failed).chain(self.with(Outcome::Flaky)).take(MAX_ON_CARD).collect();
        let unlisted = self.count_of(Outcome::Failed) + self.count_of(Outcome::Flaky) - tests.len();
        let notes: Vec<_> = self.notes.iter().cloned().chain(and_more(unlisted)).collect();
        let baselines = super::baselines::latest(&self.folder).unwrap_or_default();
        json!({ "tests": tests, "notes": notes, "baselines": baselines, "is_trial": self.is_trial })
    }

    fn count_of(&self, outcome: Outcome) -> usize {
        self.tally.get(&outcome).copied().unwrap_or_default()
    }

    fn with(&self, outcome: Outcome) -> impl Iterator<Item = &Test> {
        self.tests.iter().filter(move |it| it.outcome == outcome)
    }
}

/// `passed`, `failed`, `flaky` and `skipped`, of the run with this folder.
pub(crate) fn counts_in(folder: &Path) -> Option<Value> {
    serde_json::from_slice(&std::fs::read(folder.join("results").join(COUNTS)).ok()?).ok()
}

fn remark(all: &mut Vec<String>, text: &str) {
    let text = abridge(text, 2000);
    if all.contains(&text) {
        return;
    }
    match all.len() {
        ..MAX_REMARKS => all.push(text),
        MAX_REMARKS => all.push(MORE_REMARKS.into()),
        _ => {}
    }
}

/// The first of `count` lines, and then one that says how many follow.
fn first_few(lines: impl Iterator<Item = String>, count: usize) -> Vec<String> {
    lines.take(MAX_NAMED).chain(and_more(count.saturating_sub(MAX_NAMED))).collect()
}

fn and_more(count: usize) -> Option<String> {
    (count > 0).then(|| format!("And {count} more, in results/{FILE_NAME}."))
}
