//! The replies to calls that only the page makes.

use hb_api::Fault;
use hb_api::account::{AccountInfo, Protection};
use hb_api::daemon::ScheduleStatus;
use hb_api::record::{RunDetails, RunRecord};
use hb_api::request::site::Grant;
use hb_api::routine::RoutineEntry;
use hb_api::test_report::TestReport;
use hb_control::{Outcome, Scope};
use hb_store::settings::Settings;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// It has the JSON form of a `Reply`, whose body must also be printable as text.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub(crate) enum PageReply<T> {
    Ok(T),
    Error(Fault),
}

#[derive(Serialize, TS)]
pub(crate) struct StartedRun {
    pub(crate) run: String,
}

#[derive(Serialize, TS)]
pub(crate) struct StoppedRuns {
    pub(crate) count: usize,
}

#[derive(Serialize, TS)]
pub(crate) struct SavedAccount {
    pub(crate) store: Protection,
    /// The names of the IndexedDB databases that it lacks.
    pub(crate) unsaved: Vec<String>,
}

#[derive(Serialize, TS)]
pub(crate) struct CopiedText {
    /// UTF-8 in Base64, since tabs and invisible characters are spelled out in every other string.
    pub(crate) base64: String,
}

#[derive(Serialize, TS)]
pub(crate) struct RunReport {
    #[serde(flatten)]
    pub(crate) record: RunRecord,
    #[serde(flatten)]
    pub(crate) details: RunDetails,
    /// The text of the last page, or an adapter's data.
    pub(crate) page: Option<String>,
    pub(crate) previous: Option<PreviousRun>,
    pub(crate) tests: Option<TestReport>,
    pub(crate) folder: String,
}

/// The previous run of the same task, and how this run's result differs from it.
#[derive(Serialize, TS)]
pub(crate) struct PreviousRun {
    #[serde(flatten)]
    pub(crate) record: RunRecord,
    /// The first of the changed lines. Null if either run has no result.
    pub(crate) changes: Option<Vec<ChangedLine>>,
    /// The number of all changed lines.
    pub(crate) count: usize,
}

#[derive(Serialize, TS)]
pub(crate) struct ChangedLine {
    pub(crate) added: bool,
    pub(crate) text: String,
}

#[derive(Serialize, TS)]
pub(crate) struct RequestLog {
    /// The latest of the requests.
    pub(crate) requests: Vec<AuditedRequest>,
    /// The number of all requests.
    pub(crate) count: usize,
    /// Whether the run's files have been removed.
    pub(crate) expired: bool,
    /// The path of the run's Playwright trace.
    pub(crate) trace: Option<&'static str>,
}

#[derive(Serialize, Deserialize, TS)]
pub(crate) struct AuditedRequest {
    #[ts(as = "String")]
    pub(crate) time: Timestamp,
    pub(crate) method: Option<String>,
    pub(crate) url: Option<String>,
    #[ts(as = "String")]
    pub(crate) action: hb_audit::Action,
    pub(crate) reason: Option<String>,
    pub(crate) status: Option<u16>,
    #[ts(as = "Option<String>")]
    pub(crate) outcome: Option<Outcome>,
    /// Set if the request needed the user's approval.
    pub(crate) write: Option<AuditedApproval>,
}

#[derive(Serialize, Deserialize, TS)]
pub(crate) struct AuditedApproval {
    /// Null if an earlier answer covered the request.
    pub(crate) hold: Option<String>,
    /// Null if nobody answered.
    pub(crate) allow: Option<bool>,
    #[ts(as = "Option<String>")]
    pub(crate) scope: Option<Scope>,
}

#[derive(Serialize, TS)]
pub(crate) struct VideoIndex {
    pub(crate) frames: Vec<FramePosition>,
}

/// A frame's time in the video, and its offset and size in the file.
#[derive(Serialize, TS)]
pub(crate) struct FramePosition {
    pub(crate) ms: u64,
    pub(crate) at: u64,
    pub(crate) size: u64,
}

#[derive(Serialize, TS)]
pub(crate) struct FrameImage {
    /// In Base64.
    pub(crate) jpeg: String,
}

#[derive(Serialize, TS)]
pub(crate) struct TraceAddress {
    pub(crate) url: String,
}

#[derive(Serialize, TS)]
pub(crate) struct ShareReview {
    pub(crate) report: RunReport,
    pub(crate) writes: RequestLog,
    pub(crate) all: RequestLog,
}

#[derive(Serialize, TS)]
pub(crate) struct ArchiveLocation {
    /// Relative to the run's folder.
    pub(crate) path: String,
    pub(crate) absolute_path: String,
}

#[derive(Serialize, TS)]
pub(crate) struct RoutinesAndSchedules {
    pub(crate) routines: Vec<RoutineEntry>,
    pub(crate) schedules: Vec<ScheduleStatus>,
}

#[derive(Serialize, TS)]
pub(crate) struct RoutineCode {
    pub(crate) code: String,
}

#[derive(Serialize, TS)]
pub(crate) struct SettingsView {
    #[ts(type = "Record<string, unknown>")]
    pub(crate) values: Settings,
    pub(crate) accounts: Vec<AccountInfo>,
    pub(crate) adapters: Vec<ApprovedAdapter>,
}

#[derive(Serialize, TS)]
pub(crate) struct ApprovedAdapter {
    pub(crate) name: String,
    pub(crate) grants: Vec<Grant>,
}

#[derive(Serialize, TS)]
pub(crate) struct ProjectList {
    pub(crate) projects: Vec<ProjectInfo>,
}

#[derive(Serialize, TS)]
pub(crate) struct ProjectInfo {
    /// The policy file. Null for the entry of the runs that have no policy.
    pub(crate) policy: Option<String>,
    pub(crate) folder: Option<String>,
    pub(crate) sites: Vec<ListedSite>,
    /// How many more sites the policy lists.
    pub(crate) unlisted: usize,
    pub(crate) answers: Vec<RememberedAnswer>,
    pub(crate) error: Option<String>,
}

#[derive(Serialize, TS)]
pub(crate) struct ListedSite {
    pub(crate) site: String,
    pub(crate) tier: &'static str,
    #[ts(as = "Option<String>")]
    pub(crate) expires: Option<Timestamp>,
}

/// An entry in the output of `hb-supervisor answers`.
#[derive(Serialize, Deserialize, TS)]
pub(crate) struct RememberedAnswer {
    id: String,
    /// `first-visit` for a site, and `write` for a pattern of writes.
    #[serde(default)]
    kind: String,
    subject: String,
    allow: bool,
    time: String,
}
