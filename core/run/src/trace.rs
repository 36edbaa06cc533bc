//! Packs a run's steps, pictures and requests in the format of Playwright's Trace Viewer.
//!
//! A trace has nothing that the records lack. The `json!` literals here spell out that foreign format.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::record::{RunDetails, RunKind, StepRecord};
use hb_audit::{Request, Requests};
use hb_policy::{Keep, mask_url};
use hb_store::records::{Records, RecordsError, part_name};
use jiff::Timestamp;
use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::files::{TRACE_FILE, audit_log};

/// The version of the trace format that Playwright 1.60 writes.
const FORMAT: u32 = 8;

/// A stop waits for the trace, so a trace has only the latest steps, requests and pictures.
const MAX_STEPS: usize = 1000;
const MAX_REQUESTS: usize = 1000;
const MAX_PICTURE_BYTES: usize = 8 << 20;

const WIDTH: u32 = 1280;
const HEIGHT: u32 = 720;

/// Writes and records the trace of a run whose steps were made on a screen.
pub(crate) fn record(records: &Records, run: &str) -> Result<(), RecordsError> {
    let folder = records.folder(run);
    // An earlier attempt may have left this behind.
    let _ = fs::remove_file(folder.join(part_name(TRACE_FILE)));
    let Some((record, details)) = records.runs.get(run)?.zip(records.run_details(run)?) else {
        return Ok(());
    };
    let has_screen = !matches!(record.kind, RunKind::Adapter | RunKind::Test | RunKind::Mend);
    if details.steps.is_empty() || !has_screen {
        return Ok(());
    }
    if folder.join(TRACE_FILE).exists() {
        return records.files.add(run, TRACE_FILE);
    }
    let (file, part) = records.files.create(run, "", TRACE_FILE)?;
    let trace = TraceWriter { started: record.started, details };
    trace.write(&folder, file).inspect_err(|error| part.free_space_after(error))?;
    records.files.complete(part).map(drop)
}

struct TraceWriter {
    started: Timestamp,
    details: RunDetails,
}

impl TraceWriter {
    fn write(&self, folder: &Path, file: File) -> io::Result<()> {
        let mut archive = ZipWriter::new(io::BufWriter::new(file));
        let mut add = |name: &str, bytes: &[u8]| {
            archive.start_file(name, SimpleFileOptions::default())?;
            archive.write_all(bytes)
        };
        let has_url = |request: &Request| !request.url().is_empty();
        let requests = Requests::read(&audit_log(folder), MAX_REQUESTS, has_url)?;
        let mut step_end = self.offset(Timestamp::now());
        let mut room = MAX_PICTURE_BYTES;
        let mut packed = HashSet::new();
        let mut latest_first = Vec::new();
        for step in self.details.steps.iter().rev().take(MAX_STEPS) {
            let start = self.offset(step.started);
            let mut events = call_events(step, start, step_end).to_vec();
            if let Some(path) =
                step.after.as_ref().filter(|path| room > 0 && !packed.contains(path))
                && let Ok(jpeg) = fs::read(folder.join(path))
            {
                let name = format!("{}.jpeg", step.step);
                add(&format!("resources/{name}"), &jpeg)?;
                events.extend(picture_events(step, start, &name, &jpeg));
                room = room.saturating_sub(jpeg.len());
                packed.insert(path);
            }
            latest_first.push(events);
            step_end = start;
        }
        let events = latest_first.into_iter().rev().flatten();
        let header = self.header(requests.total());
        add("trace.trace", lines([header].into_iter().chain(events)).as_bytes())?;
        let entries = requests.iter().map(|request| self.har_entry(request));
        add("trace.network", lines(entries).as_bytes())?;
        archive.finish()?.flush()
    }

    /// In milliseconds since the run's start.
    fn offset(&self, time: Timestamp) -> i64 {
        time.as_millisecond() - self.started.as_millisecond()
    }

    fn header(&self, request_count: usize) -> Value {
        let mut title = self.details.setup.asked.clone();
        if request_count > MAX_REQUESTS || self.details.steps.len() > MAX_STEPS {
            title += &format!(" (only the latest {MAX_STEPS} steps and {MAX_REQUESTS} requests)");
        }
        json!({
            "version": FORMAT, "type": "context-options", "origin": "library",
            "browserName": "chromium", "title": title, "platform": "linux",
            "wallTime": self.started.as_millisecond(), "monotonicTime": 0,
            "sdkLanguage": "javascript",
            "options": { "viewport": { "width": WIDTH, "height": HEIGHT } },
        })
    }

    fn har_entry(&self, request: &Request) -> Value {
        // The audit log has no status for a read. The viewer shows -1 as cancelled.
        let unlogged_status = if request.was_forwarded() && !request.has_failed() { 0 } else { -1 };
        json!({ "type": "resource-snapshot", "snapshot": {
            "pageref": "page", "startedDateTime": request.time(),
            "_monotonicTime": self.offset(request.time()), "time": 0, "cache": {},
            "timings": { "send": -1, "wait": -1, "receive": -1 },
            "request": {
                "method": request.method(), "url": mask_url(request.url(), Keep::Names),
                "queryString": [],
                "httpVersion": "", "cookies": [], "headers": [], "headersSize": -1, "bodySize": -1,
            },
            "response": {
                "status": request.status().map_or(unlogged_status, i32::from),
                "statusText": request.reason().unwrap_or_default(),
                "content": { "size": -1, "mimeType": "x-unknown" }, "redirectURL": "",
                "httpVersion": "", "cookies": [], "headers": [], "headersSize": -1, "bodySize": -1,
            },
        }})
    }
}

fn call_id(step: &StepRecord) -> String {
    format!("call@{}", step.step)
}

fn call_events(step: &StepRecord, start: i64, end: i64) -> [Value; 2] {
    // The viewer replaces a name in braces with that parameter.
    let title = match step.target {
        Some(_) => format!("{} {{target}}", step.action),
        None => step.action.clone(),
    };
    let mut params = step.arguments.clone();
    let extras = [
        ("target", step.target.clone().map(|target| target.into_data())),
        ("reason", step.reason.clone().map(|reason| reason.into_data())),
        ("status", step.status.map(|status| status.to_string())),
    ];
    params.extend(extras.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))));
    let error = step.error.map(|code| json!({ "name": "Error", "message": code }));
    [
        json!({
            "type": "before", "callId": call_id(step), "startTime": start, "title": title,
            "class": "hb", "method": step.action, "params": params, "pageId": "page",
            "beforeSnapshot": step.before,
        }),
        json!({
            "type": "after", "callId": call_id(step), "endTime": end,
            "afterSnapshot": step.after, "error": error,
        }),
    ]
}

/// A frame of the film strip, and a page with only this picture. The real page may contain secrets.
fn picture_events(step: &StepRecord, time: i64, name: &str, jpeg: &[u8]) -> [Value; 2] {
    let source = format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg));
    [
        json!({
            "type": "screencast-frame", "pageId": "page", "sha1": name,
            "width": WIDTH, "height": HEIGHT, "timestamp": time,
        }),
        json!({ "type": "frame-snapshot", "snapshot": {
            "callId": call_id(step), "snapshotName": step.after, "pageId": "page",
            "frameId": "frame", "frameUrl": "about:blank", "doctype": "html",
            "html": ["HTML", {}, [
                "BODY", { "style": "margin: 0" },
                ["IMG", { "src": source, "style": "display: block; max-width: 100%" }],
            ]],
            "viewport": { "width": WIDTH, "height": HEIGHT }, "timestamp": time,
            "collectionTime": 0, "resourceOverrides": [], "isMainFrame": true,
        }}),
    ]
}

fn lines(events: impl Iterator<Item = Value>) -> String {
    events.map(|event| format!("{event}\n")).collect()
}
