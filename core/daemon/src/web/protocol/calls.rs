//! What the page asks for with `POST /call`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hb_api::browser::{Command, PopupAnswer};
use hb_api::request::op::WorkflowCommand;
use hb_api::request::schedule::ScheduleRequest;
use hb_api::request::site::Grant;
use hb_api::{Feature, Language};
use hb_control::Scope;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};
use ts_rs::TS;

/// A call from the page. Unless a variant names the type of its reply, the reply has no fields.
#[derive(Deserialize, TS)]
#[serde(tag = "call", rename_all = "kebab-case")]
#[rustfmt::skip]
pub(crate) enum PageCall {
    /// Answers holds of the proxy.
    AnswerHolds { run: String, ids: Vec<String>, allow: bool, #[ts(as = "Option<String>")] scope: Option<Scope> },
    /// Answers one of hb's own questions.
    AnswerQuestion { id: String, allow: bool },
    Consent { #[ts(type = "string | null | undefined")] feature: Option<Feature>, agreed: bool },
    /// Reply: `HoldDetail`.
    HoldDetail { run: String, id: String },
    /// Has the page's next write of a withheld shape put before the user.
    AskAboutWithheld { run: String, id: String },
    /// Makes the grants that the cards of these holds offer to an adapter.
    Grant { run: String, ids: Vec<String> },
    RevokeAdapter { name: String, grant: Option<Grant> },

    /// Reply: `StartedRun`.
    OpenBrowser(NewBrowserRun),
    /// Reply: `StartedRun`.
    StartWorkflow { workflow: WorkflowCommand, project: Option<PathBuf> },
    Finish { run: String },
    Stop { run: String },
    /// Reply: `StoppedRuns`.
    StopAll,

    TakeOver { run: String },
    /// Presses a button of the live view's window, such as Back.
    Navigate { run: String, #[ts(type = "{ command: string; [argument: string]: unknown }")] to: Command },
    AnswerPopup { run: String, id: u64, answer: PopupAnswer },
    /// Reply: `CopiedText`.
    CopiedText { run: String },
    OpenApp { run: String, app: String },
    TypeText { run: String, text: String },
    /// Reply: `SavedAccount`.
    SaveAccount { run: String, name: String },
    GiveBack { run: String },

    /// Reply: `RunReport`.
    Report { run: String },
    /// Reply: `RequestLog`.
    Requests { run: String, filter: RequestFilter },
    /// Reply: `VideoIndex`.
    Video { run: String },
    /// Reply: `FrameImage`.
    Frame { run: String, at: u64, size: u32 },
    /// Reply: `TraceAddress`.
    OpenTrace { run: String, path: String },
    AcceptBaseline { run: String, actual: String },
    /// Reply: `ShareReview`.
    ReviewShare { run: String },
    /// Reply: `ArchiveLocation`.
    BuildArchive(ArchiveContents),

    /// Reply: `RoutinesAndSchedules`.
    Routines { #[ts(type = "string")] language: Language },
    /// Reply: `RoutineSaved`.
    SaveRoutine { run: String, name: String, #[ts(type = "string")] language: Language },
    /// Reply: `RoutineCode`.
    RoutineCode { name: String },
    /// Reply: `TestBranch`.
    MakeTest { name: String, project: PathBuf },
    Schedule { schedule: ScheduleRequest },

    /// Reply: `SettingsView`.
    Settings,
    ChangeSettings { #[ts(type = "Record<string, unknown>")] values: Map<String, Value> },
    ForgetAccount { name: String },
    /// Reply: `ProjectList`.
    Projects,
    SetTier(TierChange),
    ForgetAnswer { policy: Option<PathBuf>, id: String },
}

#[derive(Deserialize, TS)]
pub(crate) struct NewBrowserRun {
    pub(crate) url: String,
    pub(crate) name: String,
    pub(crate) project: Option<PathBuf>,
    /// Whether the user has control from the start.
    pub(crate) by_hand: bool,
}

#[derive(Clone, Copy, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RequestFilter {
    All,
    Writes,
}

#[derive(Deserialize, TS)]
pub(crate) struct ArchiveContents {
    pub(crate) run: String,
    /// The texts as the user has edited them, by name.
    pub(crate) texts: BTreeMap<String, String>,
    /// The paths of recorded files, each with its masked content in Base64 if the user masked it.
    pub(crate) files: BTreeMap<String, Option<String>>,
}

#[derive(Deserialize, TS)]
pub(crate) struct TierChange {
    pub(crate) policy: PathBuf,
    pub(crate) site: String,
    /// The tier's key in a policy file. With none, the site is removed from every tier.
    pub(crate) tier: Option<String>,
    #[ts(as = "Option<String>")]
    pub(crate) expires: Option<Timestamp>,
}
