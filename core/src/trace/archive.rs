//! Packs a run's steps, pictures and requests as a trace. It has nothing that the records lack.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_policy::{Keep, mask_url};
use hb_records::{Error, Records};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::audit;

pub(crate) const FILE_NAME: &str = "trace.zip";

/// The version of the trace format that Playwright 1.60 writes.
const FORMAT: u32 = 8;

/// A stop waits for the trace, so it has only the latest of each.
const MAX_STEPS: usize = 1000;
const MAX_REQUESTS: usize = 1000;
const MAX_PICTURE_BYTES: usize = 8 << 20;

const SIZE: [u32; 2] = [1280, 720];

/// The features whose steps are made on a screen.
const FEATURES: [&str; 5] = ["browse", "task", "routine", "repair", "desktop"];

#[derive(Deserialize)]
struct Run {
    feature: String,
    asked: String,
    started: Timestamp,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    step: u32,
    action: String,
    target: Option<String>,
    reason: Option<String>,
    arguments: Map<String, Value>,
    status: Option<String>,
    error: Option<String>,
    before: Option<String>,
    after: Option<String>,
    started: Timestamp,
}

pub(crate) fn record(records: &Records, run: &str) -> Result<(), Error> {
    let details = Run::deserialize(records.details(run)?).map_err(io::Error::from)?;
    if details.steps.is_empty() || !FEATURES.contains(&&*details.feature) {
        return Ok(());
    }
    let folder = records.folder(run);
    if folder.join(FILE_NAME).exists() {
        return records.add_file(run, FILE_NAME);
    }
    let (file, draft) = records.create_draft(run, "", FILE_NAME)?;
    details.pack(&folder, file).inspect_err(|error| draft.give_up(error))?;
    records.keep_draft(draft).map(drop)
}

impl Run {
    fn pack(&self, folder: &Path, file: File) -> io::Result<()> {
        let mut archive = ZipWriter::new(io::BufWriter::new(file));
        let mut add = |name: &str, bytes: &[u8]| {
            archive.start_file(name, SimpleFileOptions::default())?;
            archive.write_all(bytes)
        };
        let [width, height] = SIZE;
        let (requests, count) = audit::requests(folder, MAX_REQUESTS, |it| !it.url().is_empty())?;
        let title = match count > MAX_REQUESTS || self.steps.len() > MAX_STEPS {
            true => format!(
                "{} (only the latest {MAX_STEPS} steps and {MAX_REQUESTS} requests)",
                self.asked
            ),
            false => self.asked.clone(),
        };
        let mut events = vec![json!({
            "version": FORMAT, "type": "context-options", "origin": "library", "browserName": "chromium",
            "title": title, "platform": "linux", "wallTime": self.started.as_millisecond(), "monotonicTime": 0,
            "sdkLanguage": "javascript", "options": { "viewport": { "width": width, "height": height } },
        })];
        let (mut end, mut room, mut packed) =
            (self.time(Timestamp::now()), MAX_PICTURE_BYTES, HashSet::new());
        let mut parts = Vec::new();
        for step in self.steps.iter().rev().take(MAX_STEPS) {
            let start = self.time(step.started);
            let mut own = step.events(start, end).to_vec();
            if let Some(path) = step.after.as_ref().filter(|it| room > 0 && !packed.contains(it))
                && let Ok(jpeg) = fs::read(folder.join(path))
            {
                let name = format!("{}.jpeg", step.step);
                add(&format!("resources/{name}"), &jpeg)?;
                own.extend(self.picture(step, &name, &jpeg));
                room = room.saturating_sub(jpeg.len());
                packed.insert(path);
            }
            parts.push(own);
            end = start;
        }
        events.extend(parts.into_iter().rev().flatten());
        add("trace.trace", lines(events).as_bytes())?;
        add("trace.network", lines(requests.iter().map(|it| self.request(it))).as_bytes())?;
        archive.finish()?.flush()
    }

    /// In milliseconds since the start.
    fn time(&self, at: Timestamp) -> i64 {
        at.as_millisecond() - self.started.as_millisecond()
    }

    /// A frame of the film strip, and a page that is only this picture. The real page would bring its secrets along.
    fn picture(&self, step: &Step, name: &str, jpeg: &[u8]) -> [Value; 2] {
        let ([width, height], time) = (SIZE, self.time(step.started));
        let source = format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg));
        let image = json!(["IMG", { "src": source, "style": "display: block; max-width: 100%" }]);
        let snapshot = json!({
            "callId": step.id(), "snapshotName": step.after, "pageId": "page", "frameId": "frame",
            "frameUrl": "about:blank", "doctype": "html", "html": ["HTML", {}, ["BODY", { "style": "margin: 0" }, image]],
            "viewport": { "width": width, "height": height }, "timestamp": time, "collectionTime": 0,
            "resourceOverrides": [], "isMainFrame": true,
        });
        [
            json!({ "type": "screencast-frame", "pageId": "page", "sha1": name, "width": width, "height": height, "timestamp": time }),
            json!({ "type": "frame-snapshot", "snapshot": snapshot }),
        ]
    }

    /// As an entry of a HAR file.
    fn request(&self, request: &audit::Request) -> Value {
        let at = request.time().unwrap_or(self.started);
        let empty = json!({ "httpVersion": "", "cookies": [], "headers": [], "headersSize": -1, "bodySize": -1 });
        let asked = json!({ "method": request.method(), "url": mask_url(request.url(), Keep::Names), "queryString": [] });
        // The log has no status of a read. -1 shows as cancelled.
        let answered = json!({
            "status": request.status.map_or(if request.was_forwarded() && !request.has_failed() { 0 } else { -1 }, i32::from), "statusText": request.reason.as_deref().unwrap_or_default(),
            "content": { "size": -1, "mimeType": "x-unknown" }, "redirectURL": "",
        });
        json!({ "type": "resource-snapshot", "snapshot": {
            "pageref": "page", "startedDateTime": at, "_monotonicTime": self.time(at), "time": 0, "cache": {},
            "timings": { "send": -1, "wait": -1, "receive": -1 },
            "request": hb_browser::merge(empty.clone(), asked), "response": hb_browser::merge(empty, answered),
        }})
    }
}

impl Step {
    fn id(&self) -> String {
        format!("call@{}", self.step)
    }

    fn events(&self, start: i64, end: i64) -> [Value; 2] {
        // The viewer takes what is in braces for the name of a parameter.
        let title = if self.target.is_some() {
            format!("{} {{target}}", self.action)
        } else {
            self.action.clone()
        };
        let mut params = self.arguments.clone();
        let own = [("target", &self.target), ("reason", &self.reason), ("status", &self.status)];
        params.extend(
            own.into_iter().filter_map(|(key, value)| Some((key.into(), value.clone()?.into()))),
        );
        let error = self.error.as_ref().map(|code| json!({ "name": "Error", "message": code }));
        [
            json!({
                "type": "before", "callId": self.id(), "startTime": start, "title": title, "class": "hb",
                "method": self.action, "params": params, "pageId": "page", "beforeSnapshot": self.before,
            }),
            json!({ "type": "after", "callId": self.id(), "endTime": end, "afterSnapshot": self.after, "error": error }),
        ]
    }
}

fn lines(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|it| format!("{it}\n")).collect()
}
