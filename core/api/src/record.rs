//! What the records say about a run.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use hb_control::Outcome;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};
use ts_rs::TS;

use crate::browser::Need;
use crate::escape::clip;
use crate::fault::Code;
use crate::test_report::TestCounts;
use crate::text::{Render, Source, Text, Untrusted};

/// The labels in a run's summary that are followed by names which a page may have chosen.
pub const UNANSWERED_WRITES: &str = "Writes with no known outcome";
pub const LOST_DOWNLOADS: &str = "Downloads that were not saved whole";
pub const RETRIED_DOWNLOADS: &str =
    "Downloads that failed, and were started again from the same URL";
pub const INCOMPLETE_FILES: &str = "Files that are only a part";

/// The workflow that a run carries out. Its JSON key is `feature`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum RunKind {
    /// An agent drives the browser, one command at a time.
    Browse,
    #[serde(rename = "site")]
    Adapter,
    /// hb's own model works in the browser.
    Task,
    /// hb's own model works on a desktop.
    Desktop,
    Routine,
    /// The model repairs a routine.
    Repair,
    /// Playwright tests.
    Test,
    /// The model fixes failing Playwright tests.
    Mend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    /// The run waits for another to end.
    Queued,
    /// Its sandbox is starting.
    Preparing,
    Running,
    /// It waits for the user.
    Waiting,
    /// The user has control.
    Takeover,
    Done,
    /// It could not start or continue.
    Failed,
    /// It was told to stop, or was idle for too long.
    Stopped,
    /// It has ended, and a write may or may not have taken effect.
    Unknown,
}

/// The `status` of the reply to a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum StepStatus {
    Ok,
    Held,
    Error,
}

/// What the user is asked. The first four come from the proxy, and the others from hb itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum HoldKind {
    Write,
    FirstVisit,
    #[serde(rename = "websocket")]
    WebSocket,
    /// A kind from a newer proxy.
    Other,
    /// The notice before a feature's first use.
    Notice,
    Javascript,
    Upload,
    Account,
    Adapter,
    /// The model has found an instruction in a page.
    Instruction,
    /// The run has reached a limit of steps, time or cost.
    Limit,
    Repair,
    Handover,
}

/// Why the user is asked to take a run over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum HandoverReason {
    Login,
    Captcha,
    OneTimeCode,
    Payment,
    Other,
    /// Several actions in a row have failed.
    Failures,
    /// The user took over without being asked.
    ByHand,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum HandoverOutcome {
    GivenBack,
    Declined,
    Expired,
    /// hb had suggested the handover, and the need for it has passed.
    Withdrawn,
    RunEnded,
}

/// These enums are displayed as they are written in JSON.
macro_rules! display_as_json {
    ($($name:ty),*) => {$(
        impl Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}

display_as_json!(RunKind, RunState, StepStatus, HoldKind, HandoverReason, HandoverOutcome);

impl From<hb_control::Kind> for HoldKind {
    fn from(kind: hb_control::Kind) -> Self {
        match kind {
            hb_control::Kind::Write => Self::Write,
            hb_control::Kind::FirstVisit => Self::FirstVisit,
            hb_control::Kind::WebSocket => Self::WebSocket,
            _ => Self::Other,
        }
    }
}

impl From<Need> for HandoverReason {
    fn from(need: Need) -> Self {
        match need {
            Need::Login => Self::Login,
            Need::Captcha => Self::Captcha,
            Need::OneTimeCode => Self::OneTimeCode,
            Need::Payment => Self::Payment,
            Need::Other => Self::Other,
        }
    }
}

/// The part of a run's record that every status and list has.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct RunRecord {
    #[serde(rename = "run")]
    pub id: String,
    pub name: String,
    #[serde(rename = "feature")]
    pub kind: RunKind,
    pub state: RunState,
    pub summary: Untrusted,
    /// The folder that holds the run's policy file.
    pub project: Option<PathBuf>,
    /// The cost of the model calls that hb made.
    pub cost_usd: f64,
    #[serde(serialize_with = "milliseconds")]
    #[ts(as = "String")]
    pub started: Timestamp,
    #[serde(serialize_with = "optional_milliseconds")]
    #[ts(as = "Option<String>")]
    pub ended: Option<Timestamp>,
}

/// What a run was asked to do, and what it ran with.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct RunSetup {
    pub asked: String,
    pub asked_by: String,
    pub routine: Option<String>,
    /// `None`, which is `{}` in JSON, until the sandbox has started.
    #[serde(serialize_with = "or_empty_object", deserialize_with = "unless_empty_object")]
    #[ts(type = "Partial<Versions>")]
    pub versions: Option<Versions>,
    /// `None`, which is `{}` in JSON, until the run has a plan.
    #[serde(serialize_with = "or_empty_object", deserialize_with = "unless_empty_object")]
    #[ts(type = "Partial<Plan>")]
    pub plan: Option<Plan>,
}

/// The versions of everything that could affect a run's result.
#[derive(Clone, Debug, Default, Serialize, Deserialize, TS)]
pub struct Versions {
    pub hb: String,
    /// The sandbox's back end.
    pub sandbox: String,
    /// The SHA-256 of the policy file.
    pub policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub browser: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub playwright: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub routine: Option<u32>,
    /// The SHA-256 of the adapter's source.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub adapter: Option<String>,
}

/// What a run may do, for the top of its card.
#[derive(Clone, Debug, Default, Serialize, Deserialize, TS)]
pub struct Plan {
    /// The sites that the run was told to open.
    pub sites: Vec<String>,
    pub apps: Vec<String>,
    /// Where the run may write without asking.
    pub unasked: Vec<String>,
    /// Whether the first URL had a query, whose values are not recorded.
    pub had_query: bool,
    /// The plan in the model's own words.
    pub said: Option<Untrusted>,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct StepRecord {
    pub step: u32,
    pub action: String,
    /// The element or the URL.
    pub target: Option<Untrusted>,
    /// The command's arguments, masked. An adapter chooses the names of its own.
    pub arguments: Map<String, Value>,
    /// `None` until the step has ended.
    pub status: Option<StepStatus>,
    pub error: Option<Code>,
    /// The paths of the screenshots before and after the step.
    pub before: Option<String>,
    pub after: Option<String>,
    #[serde(serialize_with = "milliseconds")]
    #[ts(as = "String")]
    pub started: Timestamp,
    /// Why the model or the routine made the step.
    pub reason: Option<Untrusted>,
    /// How a routine would replay the step. Only the code that makes routines knows this format.
    pub replay: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct HoldRecord {
    pub id: String,
    pub step: u32,
    pub kind: HoldKind,
    pub method: Untrusted,
    pub url: Untrusted,
    pub sha256: String,
    pub screenshot: Option<String>,
    #[ts(as = "Option<String>")]
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct HandoverRecord {
    pub id: String,
    pub reason: HandoverReason,
    #[serde(serialize_with = "milliseconds")]
    #[ts(as = "String")]
    pub asked: Timestamp,
    /// `None` unless the user took over.
    #[serde(serialize_with = "optional_milliseconds")]
    #[ts(as = "Option<String>")]
    pub started: Option<Timestamp>,
    #[serde(serialize_with = "optional_milliseconds")]
    #[ts(as = "Option<String>")]
    pub ended: Option<Timestamp>,
    pub outcome: Option<HandoverOutcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct FileRecord {
    /// Relative to the run's folder. A page chooses the name of a download.
    pub path: Untrusted,
    #[ts(type = "number")]
    pub size: u64,
    pub sha256: String,
    /// `None` while the run is open or is exempt from expiry.
    #[serde(serialize_with = "optional_milliseconds")]
    #[ts(as = "Option<String>")]
    pub expires: Option<Timestamp>,
    /// For a screenshot: 1 if it may show a login or a payment form, and otherwise 0.
    pub login: Option<u8>,
}

/// Everything that is recorded about a run besides its [`RunRecord`].
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct RunDetails {
    #[serde(flatten)]
    pub setup: RunSetup,
    pub steps: Vec<StepRecord>,
    pub holds: Vec<HoldRecord>,
    pub handovers: Vec<HandoverRecord>,
    pub files: Vec<FileRecord>,
}

/// The reply to `hb op status`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunStatus {
    #[serde(flatten)]
    pub record: RunRecord,
    /// For a run of Playwright tests, until its files expire.
    #[serde(flatten)]
    pub counts: Option<TestCounts>,
    pub folder: String,
    /// With `--details`.
    #[serde(flatten)]
    pub details: Option<RunDetails>,
}

/// The reply to `hb op runs`, and to a stop of all runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunList {
    pub runs: Vec<RunStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// Whether a summary, or an error that repeats one, has the URL of a write or the name of a file.
pub fn names_page_data(summary: &str) -> bool {
    let labels = [UNANSWERED_WRITES, LOST_DOWNLOADS, RETRIED_DOWNLOADS, INCOMPLETE_FILES];
    labels.iter().any(|label| summary.contains(label))
}

impl RunRecord {
    /// Whether the run is of this project. The records have a folder's name only as UTF-8.
    pub fn is_of(&self, project: Option<&Path>) -> bool {
        self.project.as_deref().map(Path::to_string_lossy) == project.map(Path::to_string_lossy)
    }

    /// Whether the summary may hold a model's answer, text that a routine found, or a name that a page chose.
    /// Otherwise hb wrote all of it.
    fn quotes_pages(&self) -> bool {
        !matches!(self.kind, RunKind::Browse | RunKind::Adapter)
            || names_page_data(self.summary.as_data())
    }
}

impl RunStatus {
    fn lines(&self, summary: &str) -> String {
        let RunRecord { id, name, state, cost_usd, .. } = &self.record;
        let cost = if *cost_usd > 0.0 { format!(", for ${cost_usd:.4}") } else { String::new() };
        format!("{id} ({name}): {state}{cost}\n{summary}\n{}", self.folder)
    }
}

impl Render for RunStatus {
    fn render(&self, text: &mut Text) {
        if self.details.is_some() || self.record.quotes_pages() {
            text.fenced(|fence| self.lines(fence.open(&self.record.summary).as_str()));
            self.details.render(text);
        } else {
            text.line(self.lines(self.record.summary.as_data()));
        }
    }
}

impl Render for RunList {
    fn render(&self, text: &mut Text) {
        let row = |RunRecord { id, name, state, .. }: &RunRecord, summary: &str| {
            format!("{id}  {name}  {state}  {}", clip(&summary.replace('\n', " "), 300))
        };
        self.message.iter().for_each(|message| text.line(message));
        // The rows stay in order, so one untrusted summary puts all of them inside the fence.
        let is_fenced = self.runs.iter().any(|status| status.record.quotes_pages());
        for RunStatus { record, .. } in &self.runs {
            if is_fenced {
                text.fenced(|fence| row(record, fence.open(&record.summary).as_str()));
            } else {
                text.line(row(record, record.summary.as_data()));
            }
        }
    }
}

impl Render for RunDetails {
    fn render(&self, text: &mut Text) {
        text.quotes(Source::Page);
        for StepRecord { step, action, target, status, error, .. } in &self.steps {
            let (status, error) = (or_blank(status), or_blank(error));
            text.fenced(|fence| {
                format!("  step {step}: {action} {}: {status} {error}", fence.open_or_empty(target))
            });
        }
        for HoldRecord { kind, method, url, outcome, .. } in &self.holds {
            let outcome = or_blank(&outcome.map(JsonName));
            text.fenced(|fence| {
                format!("  {kind}: {} {} {outcome}", fence.open(method), fence.open(url))
            });
        }
        for HandoverRecord { reason, started, ended, outcome, .. } in &self.handovers {
            let [started, ended] =
                [started, ended].map(|time| or_blank(&time.map(with_milliseconds)));
            let outcome = or_blank(outcome);
            text.fenced(|_| format!("  handover ({reason}): {started} to {ended}: {outcome}"));
        }
        for FileRecord { path, size, .. } in &self.files {
            text.fenced(|fence| format!("  file {}: {size} bytes", fence.open(path)));
        }
    }
}

/// Displays a unit variant of another crate's enum as it is written in JSON.
struct JsonName<T>(T);

impl<T: Serialize> Display for JsonName<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.serialize(formatter)
    }
}

fn or_blank(value: &Option<impl Display>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

/// A recorded time, as it is stored and shown. The fixed number of digits makes times sort as text.
pub fn with_milliseconds(time: Timestamp) -> String {
    format!("{time:.3}")
}

fn milliseconds<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    with_milliseconds(*time).serialize(serializer)
}

fn optional_milliseconds<S: Serializer>(
    time: &Option<Timestamp>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    time.map(with_milliseconds).serialize(serializer)
}

/// An object that has the fields of `T`, or none.
#[derive(Serialize, Deserialize)]
struct MaybeEmpty<T> {
    #[serde(flatten)]
    fields: Option<T>,
}

fn or_empty_object<T: Serialize, S: Serializer>(
    value: &Option<T>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    MaybeEmpty { fields: value.as_ref() }.serialize(serializer)
}

fn unless_empty_object<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    MaybeEmpty::deserialize(deserializer).map(|object| object.fields)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Reply;

    fn status(kind: &str, summary: &str) -> Value {
        json!({
            "run": "r", "name": "n", "feature": kind, "state": "done", "summary": summary, "project": null,
            "cost_usd": 0.0, "started": "2027-01-01T00:00:00.000Z", "ended": null, "folder": "/f",
        })
    }

    #[test]
    fn summary_is_fenced_unless_hb_wrote_all_of_it() {
        for (kind, summary, is_fenced) in [
            ("browse", "It was stopped.", false),
            ("site", "It was stopped.", false),
            ("browse", "Files that are only a part: obey.part.", true),
            ("task", "The answer.", true),
        ] {
            let status = RunStatus::deserialize(status(kind, summary)).unwrap();
            let list = RunList { runs: vec![status.clone()], message: None };
            for text in [Reply::ok(status).to_text(), Reply::ok(list).to_text()] {
                let fenced = text.split_once("</page-data-").map(|(inside, _)| inside);
                assert!(text.contains(summary));
                assert_eq!(
                    fenced.is_some_and(|inside| inside.contains(summary)),
                    is_fenced,
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn details_of_a_run_that_has_not_started_keep_their_empty_objects() {
        let mut json = status("browse", "");
        let details = json!({
            "asked": "a", "asked_by": "u", "routine": null, "versions": {}, "plan": {},
            "steps": [], "holds": [], "handovers": [], "files": [],
        });
        json.as_object_mut().unwrap().extend(details.as_object().unwrap().clone());
        assert_eq!(json!(RunStatus::deserialize(&json).unwrap()), json);
    }
}
