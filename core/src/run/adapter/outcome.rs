//! What an adapter's run gives: its result, which the records keep, or the hold that keeps it back.

use std::time::Duration;

use hb_browser::{Code, Fault, Result, listed_of, merge};
use hb_policy::mask::is_secret;
use hb_policy::{Keep, MASK, mask_url};
use hb_records::{Records, State, mask_arguments, mask_strings, mask_text};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Job;
use crate::daemon::report;
use crate::reply::Reply;
use crate::run::account::OUTCOME_UNKNOWN;
use crate::run::holds::{Question, Waiting};
use crate::run::{Ending, Live, Run, Stage};

const REPLY: &str = "reply.json";
const MAX_WITHHELD: usize = 10;

/// The reply of a run that has ended.
pub(crate) fn recorded_reply(records: &Records, record: &hb_records::Run) -> Reply {
    let kept = std::fs::read_to_string(records.folder(&record.run).join("results").join(REPLY));
    let reply = kept.ok().and_then(|json| Reply::parse(&json)).unwrap_or_else(|| {
        let message = format!("The run has left no result. {}", record.summary);
        Reply::from(Fault::new(Code::NoRun, message, "Run the adapter again, if that is safe."))
    });
    no_better_than(record, reply).with(json!({ "run": record.run, "state": record.state }))
}

/// What the run's end has brought to light counts, whatever the adapter returned. Its `data` stays.
fn no_better_than(record: &hb_records::Run, reply: Reply) -> Reply {
    let with_summary = |message: &str| match message.contains(&record.summary) {
        true => message.to_owned(),
        false => format!("{message} {}", record.summary),
    };
    match (record.state, reply.text("status")) {
        (State::Unknown, "ok") => {
            let fault = unknown_outcome();
            let fault = Fault { message: with_summary(&fault.message), ..fault };
            reply.with(Reply::from(fault).json().clone())
        }
        (State::Unknown, _) => {
            let doubt = json!({ "error": with_summary(reply.text("error")), "next": unknown_outcome().next });
            reply.with(doubt).or(json!({ "reason": OUTCOME_UNKNOWN }))
        }
        (State::Failed, "ok") => {
            let fault = Fault::new(Code::Unfinished, &record.summary, "See `hb op status`.");
            reply.with(Reply::from(fault).json().clone())
        }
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

    /// Ends the run with this result. `news` is the browser's report, and `is_cut` says that a write is still on its way.
    pub(super) fn conclude(&self, result: Result<Reply>, news: Value, is_cut: bool) {
        let mut reply = result.unwrap_or_else(Reply::from);
        let (withheld, count): (Vec<_>, _) = {
            let live = self.live.borrow();
            let mut holds: Vec<_> = live.holds.waiting.iter().collect();
            holds.sort_by_key(|it| (it.is_beacon(), it.hold.group.is_some()));
            // They may be why it has failed. Beside a result, a page's trackers are noise.
            holds.retain(|it| {
                reply.text("status") == "error" || it.hold.kind != hb_control::Kind::FirstVisit
            });
            (holds.iter().take(MAX_WITHHELD).map(|hold| self.withheld(hold)).collect(), holds.len())
        };
        reply = reply.with(listed_of("first requests that were not sent", MAX_WITHHELD, count));
        if let Some(count) = news.get("unlisted_refusals") {
            reply = reply.with(json!({ "unlisted_refusals": count }));
        }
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

    /// A hold that was never answered. A grant would spell out its whole path, so one with a token offers none.
    fn withheld(&self, waiting: &Waiting) -> Value {
        let mut row = merge(waiting.brief(), self.about_adapter(waiting));
        let place = waiting.hold.url.split('?').next().unwrap_or_default();
        if let Some(fields) = row.as_object_mut() {
            // A brief one may be cut in the middle of a token, which could then not be told.
            fields.insert("url".into(), waiting.hold.url.clone().into());
            fields.retain(|key, _| key != "grant" || mask_url(place, Keep::Names) == place);
        }
        row
    }

    /// Records the reply, which is `otherwise` if the adapter never came to an end of its own.
    pub(in crate::run) fn keep_reply(&self, job: &Job, otherwise: &Fault) {
        let (reply, has_begun) =
            self.change(|live| (live.adapter.reply.take(), live.adapter.began_after.is_some()));
        let mut reply = reply.unwrap_or(otherwise.clone().into());
        let secrets = job.args.iter().filter(|(name, value)| is_secret(name) && !value.is_empty());
        let mut secrets: Vec<_> = secrets.map(|(_, value)| value.as_str()).collect();
        // One may be a part of another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        mask_fields(reply.json_mut(), &secrets);
        reply = reply.with(
            json!({ "adapter": job.adapter.name, "arguments": mask_arguments(json!(job.args)) }),
        );
        if let Some(record) =
            report(self.records().runs(Some(&self.id), 1)).and_then(|mut runs| runs.pop())
        {
            reply = no_better_than(&record, reply);
        }
        let (records, status, code) =
            (self.records(), reply.text("status"), reply.get("code").as_str());
        report(records.end_step((&self.id, 1), status, code, &json!(job.args)));
        report(records.save_file(&self.id, "results", REPLY, reply.to_string().as_bytes()));
        let is_granted = self.granted_writes(job).is_some_and(|it| !it.is_empty());
        // To repeat the command is then no risk, and the cause may have been mended.
        if !has_begun || code == Some("no-run") && job.adapter.is_read_only && !is_granted {
            report(records.settle_result(&self.id));
        }
    }
}

/// Masks all that is to be recorded, but for the adapter's data and the paths of this machine.
fn mask_fields(object: &mut Value, secrets: &[&str]) {
    let hide = |text: &str| {
        secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    };
    for (key, value) in object.as_object_mut().into_iter().flatten() {
        match (&**key, value) {
            ("data" | "preview" | "path", _) => {}
            ("url", Value::String(url)) => *url = hide(&mask_url(url, Keep::Names)),
            (_, Value::Array(rows)) => rows.iter_mut().for_each(|row| mask_fields(row, secrets)),
            ("error" | "hint" | "cause" | "name" | "grant" | "at", value) => {
                mask_strings(value, &|text| mask_text(&hide(text), Keep::Names));
            }
            (_, value) => mask_strings(value, &|text| mask_text(text, Keep::Names)),
        }
    }
}

fn keeping(live: &Live) -> Option<&Waiting> {
    let mut holds = live.holds.waiting.iter().filter(|_| live.ending.is_none());
    holds.find(|it| it.own.is_some() || Some(it.number) == live.adapter.kept_by)
}
