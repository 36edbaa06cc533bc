//! What an adapter's run gives: its result, which the records keep, or the hold that keeps it back.

use std::time::Duration;

use hb_browser::{Code, Fault, MAX_CHARS, Result, clip, merge};
use hb_records::{Records, State};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Job;
use crate::daemon::report;
use crate::home::unrecorded;
use crate::reply::Reply;
use crate::run::account::OUTCOME_UNKNOWN;
use crate::run::holds::{Question, Waiting};
use crate::run::{Ending, Live, Run, Stage};

const REPLY: &str = "reply.json";
const PREVIEW_CHARS: usize = 2000;
const MAX_WITHHELD: usize = 10;

const AFTER_ERROR: &str =
    "If it needs a login, give --account NAME. The person saves one on the page of `hb ui`.";

/// The reply of a run that has ended.
pub(crate) fn recorded_reply(records: &Records, record: &hb_records::Run) -> Reply {
    let kept = std::fs::read(records.folder(&record.run).join("results").join(REPLY));
    let reply =
        kept.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_else(|| {
            let message = format!("The run has left no result. {}", record.summary);
            Reply::from(Fault::new(Code::NoRun, message, "Run the adapter again, if that is safe."))
        });
    let reply = reply.with(json!({ "run": record.run, "state": record.state }));
    match (record.state, reply.text("status")) {
        (State::Unknown, "ok") => reply.with(Reply::from(unknown_outcome()).json().clone()),
        (State::Unknown, _) => reply.with(json!({ "note": record.summary })),
        _ => reply,
    }
}

fn unknown_outcome() -> Fault {
    let message = "A write of the adapter has had no reply, and may or may not have taken effect.";
    Fault::refused(OUTCOME_UNKNOWN, message, "Check on the site before anything is repeated.")
}

impl Run {
    /// Waits for the end, or for a hold that no reply has named. After `patience`, any hold will do.
    ///
    /// `None` means that the run has ended.
    pub(crate) async fn await_adapter(&self, patience: Option<Duration>) -> Option<Reply> {
        let next = |is_late: bool| {
            self.until(move |live| match (&live.stage, keeping(live)) {
                (Stage::Over(_), _) => Some(None),
                (_, Some(hold)) if is_late || hold.number > live.adapter.told => {
                    Some(Some((hold.number, self.held_reply(hold))))
                }
                _ => None,
            })
        };
        let held = match timeout(patience.unwrap_or(Duration::MAX), next(false)).await {
            Ok(held) => held,
            Err(_) => next(true).await,
        };
        let (number, reply) = held?;
        self.change(|live| live.adapter.told = live.adapter.told.max(number));
        self.record_state();
        Some(reply)
    }

    fn held_reply(&self, waiting: &Waiting) -> Reply {
        let mut hold = merge(waiting.params(), self.about_adapter(waiting));
        // The code is for the person, and would fill an agent's context.
        hold.as_object_mut().map(|fields| fields.remove("review"));
        let what = match waiting.question() {
            Some(Question::Notice(_)) => "the person has not yet agreed to the use of the browser",
            Some(Question::Adapter) => {
                "the person has not yet approved this content of the adapter"
            }
            _ => "the adapter waits for the person's answer",
        };
        let next = format!(
            "Tell the person to answer on the page of `hb ui`, or with `hb op holds` at a terminal. \
            Then get the result with `hb site wait --run {}`, or site_wait.",
            self.id
        );
        let message = format!("{what}. It goes on by itself after a yes.");
        let screenshot = waiting.screenshot.clone().flatten();
        Reply::held(json!({ "hold": hold, "message": message, "next": next, "run": self.id, "screenshot": screenshot }))
            .marked_as_data()
    }

    /// Reads what the function returned: data, or `{error, hint}`.
    pub(super) fn read_result(&self, data: Value) -> Result<Reply> {
        let said = |key: &str| {
            let value = data
                .get(key)
                .filter(|it| ![json!(null), json!(false), json!(""), json!(0)].contains(it))?;
            Some(clip(&value.as_str().map_or_else(|| value.to_string(), String::from), 2000))
        };
        if let Some(error) = said("error") {
            return Ok(Reply::from(Fault::new(Code::Adapter, error, AFTER_ERROR))
                .with(json!({ "hint": said("hint") })));
        }
        let compact = data.to_string();
        let is_long = compact.chars().nth(MAX_CHARS).is_some();
        let kept = if is_long { compact } else { format!("{data:#}\n") };
        let path = self.records().save_file(&self.id, "results", "data.json", kept.as_bytes());
        let path = self.folder().join(path.map_err(unrecorded)?);
        if !is_long {
            return Ok(Reply::ok(json!({ "data": data })));
        }
        Ok(Reply::ok(json!({
            "data": null, "size": kept.len(), "path": path.to_string_lossy(),
            "preview": kept.chars().take(PREVIEW_CHARS).collect::<String>(),
            "note": format!("The result is too long to give whole. `hb site wait --run {} --jq FILTER` trims it, and runs nothing again.", self.id),
        })))
    }

    /// Ends the run with this result. `news` is the browser's report, and `is_cut` says that a write is still on its way.
    pub(super) fn conclude(&self, result: Result<Reply>, news: Value, is_cut: bool) {
        let mut reply = result.unwrap_or_else(Reply::from);
        let withheld: Vec<_> = {
            let live = self.live.borrow();
            let mut holds: Vec<_> = live.holds.waiting.iter().collect();
            holds.sort_by_key(|it| it.hold.group.is_some());
            // They may be why it has failed. Beside a result, a page's trackers are noise.
            holds.retain(|it| {
                reply.text("status") == "error" || it.hold.kind != hb_control::Kind::FirstVisit
            });
            holds
                .into_iter()
                .take(MAX_WITHHELD)
                .map(|it| merge(it.brief(), self.about_adapter(it)))
                .collect()
        };
        let list = |key: &str| news.get(key).and_then(Value::as_array).cloned().unwrap_or_default();
        for (key, rows) in [
            ("withheld", withheld),
            ("refusals", list("refusals")),
            ("downloads", list("downloads")),
        ] {
            if !rows.is_empty() {
                reply = reply.with(json!({ key: rows }));
            }
        }
        // A summary has none of the adapter's words.
        let ending = match reply.text("code") {
            _ if is_cut => Ending::Failed(Fault { code: Code::Adapter, ..unknown_outcome() }),
            "" => Ending::Closed,
            code => Ending::Failed(Fault::new(
                Code::Adapter,
                format!("The adapter failed ({code})."),
                "",
            )),
        };
        self.change(|live| {
            live.adapter.reply = Some(reply.marked_as_data());
            live.has_opened = true;
            live.ending.get_or_insert(ending);
        });
    }

    /// Records the reply, which is `otherwise` if the adapter never came to an end of its own.
    pub(in crate::run) fn keep_reply(&self, job: &Job, otherwise: &Fault) {
        let (reply, has_begun) =
            self.change(|live| (live.adapter.reply.take(), live.adapter.began_after.is_some()));
        let reply = reply
            .unwrap_or(otherwise.clone().into())
            .with(json!({ "adapter": job.adapter.name, "arguments": job.args }));
        let (records, status, code) =
            (self.records(), reply.text("status"), reply.get("code").as_str());
        report(records.end_step((&self.id, 1), status, code, &json!(job.args)));
        report(records.save_file(&self.id, "results", REPLY, reply.json().to_string().as_bytes()));
        let is_granted = self.granted_writes(job).is_some_and(|it| !it.is_empty());
        // To repeat the command is then no risk, and the cause may have been mended.
        if !has_begun || code == Some("no-run") && job.adapter.is_read_only && !is_granted {
            report(records.settle_result(&self.id));
        }
    }
}

fn keeping(live: &Live) -> Option<&Waiting> {
    let mut holds = live.holds.waiting.iter().filter(|_| live.ending.is_none());
    holds.find(|it| it.own.is_some() || Some(it.number) == live.adapter.kept_by)
}
