//! The data behind the tabs of a run's card.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::{Fault, Result, clip};
use hb_audit::Requests;
use hb_run::{Services, TRACE_FILE, audit_log};
use hb_store::playwright::TestResults;
use hb_store::records::Records;
use hb_store::video;
use similar::{Change, ChangeTag, TextDiff};

use super::protocol::{
    AuditedApproval, AuditedRequest, ChangedLine, FrameImage, FramePosition, PreviousRun,
    RequestFilter, RequestLog, RunReport, VideoIndex,
};
use crate::history;

/// The files that may hold a run's result: the text of its last page, or an adapter's data.
const RESULT_FILES: [&str; 2] = ["results/page.txt", "results/data.json"];
const MAX_RESULT_CHARS: usize = 100_000;
const MAX_CHANGED_LINES: usize = 200;
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_REQUESTS: usize = 1000;
const MAX_WRITES: usize = 5000;

/// A run's record, its result, and how that differs from the previous run of the same task.
pub(crate) fn run_report(services: &Services, run: &str) -> Result<RunReport> {
    let records = &services.records;
    let mut record = history::get(records, run)?;
    if let Some(summary) = services.unmasked.summary(run) {
        record.summary = summary.into();
    }
    let result = result_text(records, run);
    let previous = records.runs.previous(run)?.map(|record| {
        let old = result_text(records, &record.id);
        let mut changes = old.zip(result.as_ref()).map(|(old, new)| changed_lines(&old, new));
        let count = changes.as_ref().map_or(0, Vec::len);
        changes.iter_mut().for_each(|lines| lines.truncate(MAX_CHANGED_LINES));
        PreviousRun { record, changes, count }
    });
    let folder = records.folder(run);
    Ok(RunReport {
        record,
        details: records.run_details(run)?.ok_or_else(history::not_recorded)?,
        page: result.map(truncated),
        previous,
        tests: TestResults::read(&folder).map(|results| results.report()),
        folder: folder.to_string_lossy().into(),
    })
}

fn result_text(records: &Records, run: &str) -> Option<String> {
    let folder = records.folder(run);
    RESULT_FILES.iter().find_map(|name| std::fs::read_to_string(folder.join(name)).ok())
}

fn truncated(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_RESULT_CHARS) {
        text.truncate(end);
        text += "…\n(This is cut. The whole text is in the run's folder.)";
    }
    text
}

fn changed_lines(old: &str, new: &str) -> Vec<ChangedLine> {
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
    let line = |change: Change<&str>| ChangedLine {
        added: change.tag() == ChangeTag::Insert,
        text: clip(change.value().trim(), 500),
    };
    diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal).map(line).collect()
}

/// The latest requests in a run's audit log.
pub(crate) fn requests(records: &Records, run: &str, filter: RequestFilter) -> Result<RequestLog> {
    let folder = history::folder_of(records, run)?;
    let log = audit_log(&folder);
    let requests = match filter {
        RequestFilter::All => Requests::read(&log, MAX_REQUESTS, |_| true),
        RequestFilter::Writes => Requests::read(&log, MAX_WRITES, hb_audit::Request::is_write),
    };
    let requests = requests.map_err(|error| Fault::system("read the audit log", error))?;
    Ok(RequestLog {
        count: requests.total(),
        requests: requests.into_vec().into_iter().map(audited_request).collect(),
        expired: !folder.exists(),
        trace: folder.join(TRACE_FILE).is_file().then_some(TRACE_FILE),
    })
}

fn audited_request(request: hb_audit::Request) -> AuditedRequest {
    AuditedRequest {
        time: request.time(),
        reason: request.reason().map(String::from),
        status: request.status(),
        outcome: request.outcome(),
        method: request.header.method,
        url: request.header.url,
        action: request.decision.action,
        write: request.decision.write.map(|consent| AuditedApproval {
            hold: consent.hold,
            allow: consent.allow,
            scope: consent.scope,
        }),
    }
}

pub(crate) fn video_index(records: &Records, run: &str) -> Result<VideoIndex> {
    let frames = video::frames(&history::folder_of(records, run)?).unwrap_or_default();
    let position = |video::Frame { ms, at, size }| FramePosition { ms, at, size };
    Ok(VideoIndex { frames: frames.into_iter().map(position).collect() })
}

pub(crate) fn video_frame(records: &Records, run: &str, at: u64, size: u32) -> Result<FrameImage> {
    let jpeg = video::read_frame(&history::folder_of(records, run)?, at, size)
        .map_err(|error| Fault::system("read the video", error))?;
    Ok(FrameImage { jpeg: BASE64_STANDARD.encode(jpeg) })
}
