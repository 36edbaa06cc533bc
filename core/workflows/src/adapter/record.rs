//! Stores the reply of an adapter's run, so that `hb site wait` can give it at any later time.

use std::cmp::Reverse;

use hb_api::adapter::{AdapterReply, WithheldRequest};
use hb_api::browser::{Download, InexactValue, Refusal};
use hb_api::record::{RunRecord, RunState};
use hb_api::step::{GrantOffer, HoldSummary};
use hb_api::{Code, Fault, Reply, Status, Untrusted};
use hb_policy::mask::is_secret;
use hb_policy::{Keep, MASK, mask_url};
use hb_run::{OUTCOME_UNKNOWN, Run, log};
use hb_store::mask::{mask_arguments, mask_text};
use hb_store::records::Records;
use serde_json::{Map, Value};

use super::job::AdapterJob;

const FILE_NAME: &str = "reply.json";

/// The number of the one step that an adapter's run has.
const STEP: u32 = 1;

/// The reply of a run that has ended.
pub fn recorded_reply(records: &Records, record: &RunRecord) -> Reply<AdapterReply> {
    let json = std::fs::read_to_string(records.folder(&record.id).join("results").join(FILE_NAME));
    let mut reply = json.ok().and_then(|json| AdapterReply::parse(&json)).unwrap_or_else(|| {
        let message = format!("The run has left no result. {}", record.summary.as_data());
        Fault::new(Code::NoRun, message, "Run the adapter again, if that is safe.").into()
    });
    reply.status = final_status(reply.status, record.state, record.summary.as_data());
    let body = reply.body.get_or_insert_default();
    body.run = Some(record.id.clone());
    body.state = Some(record.state);
    reply
}

/// Masks and stores the reply of a run whose end is recorded, and ends its step. Returns the final status.
pub(super) fn store_reply(job: &AdapterJob, run: &Run, mut reply: Reply<AdapterReply>) -> Status {
    ReplyMask::new(job).apply(&mut reply);
    let arguments: Map<_, _> =
        job.args.iter().map(|(name, value)| (name.clone(), Value::from(&**value))).collect();
    let body = reply.body.get_or_insert_default();
    body.adapter = Some(job.adapter.name.clone());
    body.arguments = Some(mask_arguments(arguments.clone()).into());
    if let Some(record) = log::if_unrecorded(run.records().runs.get(run.id())).flatten() {
        reply.status = final_status(reply.status, record.state, record.summary.as_data());
    }
    run.step_log.end(STEP, &reply.status, arguments);
    log::if_unrecorded(run.records().files.save(
        run.id(),
        "results",
        FILE_NAME,
        reply.to_json().as_bytes(),
    ));
    reply.status
}

pub(super) fn unknown_outcome() -> Fault {
    let message = "A write of the adapter has had no reply, and may or may not have taken effect.";
    Fault::refused(OUTCOME_UNKNOWN, message, "Check on the site before anything is repeated.")
}

/// A reply never claims more than the run's end shows, whatever the adapter returned.
fn final_status(status: Status, state: RunState, summary: &str) -> Status {
    let in_doubt = |fault: Fault| {
        let Fault { next, reason, .. } = unknown_outcome();
        let message = match fault.message.contains(summary) {
            true => fault.message,
            false => format!("{} {summary}", fault.message),
        };
        Status::Error(Fault { code: fault.code, message, next, reason: fault.reason.or(reason) })
    };
    match (state, status) {
        (RunState::Unknown, Status::Error(fault)) => in_doubt(fault),
        (RunState::Unknown, _) => in_doubt(unknown_outcome()),
        (RunState::Failed, Status::Ok) => {
            Status::Error(Fault::new(Code::Unfinished, summary, "See `hb op status`."))
        }
        (_, status) => status,
    }
}

/// Masks everything in a reply but the adapter's data and paths on this machine.
struct ReplyMask<'a> {
    /// The values of the arguments whose names suggest a secret.
    secrets: Vec<&'a str>,
}

impl<'a> ReplyMask<'a> {
    fn new(job: &'a AdapterJob) -> Self {
        let secret = job.args.iter().filter(|(name, value)| is_secret(name) && !value.is_empty());
        let mut secrets: Vec<_> = secret.map(|(_, value)| value.as_str()).collect();
        // The longest goes first, because one may contain another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self { secrets }
    }

    /// The structs are taken apart in full, so that a new field does not compile until it is considered here.
    fn apply(&self, reply: &mut Reply<AdapterReply>) {
        let text = |text: &str| mask_text(&self.hide_arguments(text), Keep::Names);
        let url = |url: &str| self.hide_arguments(&mask_url(url, Keep::Names));
        // A short secret could match a part of a method or a reason code, which programs read.
        let code = |code: &str| mask_text(code, Keep::Names);
        if let Status::Error(Fault { code: _, message, next, reason }) = &mut reply.status {
            *message = text(message);
            [next].into_iter().chain(reason).for_each(|field| *field = code(field));
        }
        let Some(AdapterReply {
            hint,
            inexact,
            withheld,
            page,
            data: _,
            long: _,
            run: _,
            adapter: _,
            state: _,
            arguments: _,
            hold: _,
            screenshot: _,
            remarks: _,
            usage: _,
        }) = &mut reply.body
        else {
            return;
        };
        replace(hint.iter_mut().flatten(), text);
        for InexactValue { at, was } in &mut inexact.listed {
            replace([at], text);
            replace([was], code);
        }
        for WithheldRequest { hold: HoldSummary { id, kind: _, method, url: held_url }, context } in
            withheld
        {
            *id = code(id);
            replace(method, code);
            replace(held_url, url);
            if let Some(GrantOffer { kind, target, command }) = &mut context.grant {
                [kind, target, command].into_iter().for_each(|field| *field = text(field));
            }
        }
        for Refusal { method, url: refused_url, reason, cause, next, count: _ } in
            &mut page.refusals
        {
            replace([method, reason, next], code);
            replace([refused_url], url);
            replace([cause], text);
        }
        for Download { name, url: source, error, state: _, size: _, path: _ } in
            page.downloads.iter_mut().flatten()
        {
            replace([name].into_iter().chain(error), text);
            replace([source], url);
        }
    }

    fn hide_arguments(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text, secret| text.replace(secret, MASK))
    }
}

fn replace<'a>(fields: impl IntoIterator<Item = &'a mut Untrusted>, mask: impl Fn(&str) -> String) {
    fields.into_iter().for_each(|field| *field = mask(field.as_data()).into());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reply_is_never_better_than_the_end_of_its_run() {
        let fault_of = |status, state| match final_status(status, state, "POST /order is in doubt.")
        {
            Status::Error(fault) => Some(fault),
            _ => None,
        };
        assert_eq!(fault_of(Status::Ok, RunState::Done), None);
        assert_eq!(fault_of(Status::Ok, RunState::Failed).unwrap().code, Code::Unfinished);
        for status in
            [Status::Ok, Status::Error(Fault::new(Code::Script, "It threw.", "Try again."))]
        {
            let fault = fault_of(status, RunState::Unknown).unwrap();
            assert_eq!(
                (&fault.reason, &fault.next),
                (&unknown_outcome().reason, &unknown_outcome().next)
            );
            // The stored reply passes through this again each time that it is read.
            let again = fault_of(Status::Error(fault), RunState::Unknown).unwrap();
            assert_eq!(again.message.matches("POST /order").count(), 1);
        }
    }
}
